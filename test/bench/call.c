/* Times calls of a library from torsh-compile, and prints the median in seconds.
 *
 *   call THREADS FILE...
 *
 * Each file holds one tensor, and the last gets the result. ARGUMENTS is what the function takes,
 * in which `tensors[N]` is the tensor of a file. */
#include "libtimed.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

/* The same as in `torsh-run -bench`. */
#define WARMING_SECONDS 0.1
#define TIMED_SECONDS 1.0
#define BATCH_SECONDS 20e-6
#define HUGE_PAGE (2 << 20)

enum { MOST_TENSORS = 8, MOST_BATCHES = 1 << 17 };

static void *tensors[MOST_TENSORS];
static double samples[MOST_BATCHES];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

/* The seconds that each of so many calls takes. */
static double time_batch(long calls) {
  torsh_error error;
  double start = now();
  for (long call = 0; call < calls; call++) {
    if (timed_main(ARGUMENTS, &error) != TORSH_OK) {
      fprintf(stderr, "%s\n", error.message);
      exit(1);
    }
  }
  return (now() - start) / calls;
}

/* Reads a file into memory like that of torsh-run's arrays, and gives its size. */
static size_t read_tensor(const char *path, void **tensor) {
  FILE *file = fopen(path, "rb");
  if (!file || fseek(file, 0, SEEK_END)) abort();
  size_t bytes = ftell(file);
  int is_large = bytes >= HUGE_PAGE / 2;
  rewind(file);
  if (posix_memalign(tensor, is_large ? HUGE_PAGE : 64, bytes + is_large * HUGE_PAGE)) abort();
  if (is_large) madvise(*tensor, bytes + HUGE_PAGE, MADV_HUGEPAGE);
  if (fread(*tensor, 1, bytes, file) != bytes) abort();
  fclose(file);
  return bytes;
}

static int compare(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

int main(int count, char **arguments) {
  size_t bytes = 0;
  timed_set_threads(atoi(arguments[1]));
  for (int at = 2; at < count; at++) bytes = read_tensor(arguments[at], &tensors[at - 2]);

  long calls = 1, batches = 0;
  for (double end = now() + WARMING_SECONDS; now() < end;) {
    calls = 1 + BATCH_SECONDS / time_batch(calls);
  }
  for (double end = now() + TIMED_SECONDS; batches < MOST_BATCHES && (batches < 3 || now() < end);) {
    samples[batches++] = time_batch(calls);
  }
  qsort(samples, batches, sizeof *samples, compare);
  printf("%g\n", samples[batches / 2]);

  FILE *result = fopen(arguments[count - 1], "wb");
  return !result || fwrite(tensors[count - 3], 1, bytes, result) != bytes || fclose(result);
}
