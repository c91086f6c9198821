/* For generated programs that call a library: arguments come from standard input, results go to
 * standard output, and a failure's message goes to standard error. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static torsh_error error;

/* Memory that is not zeroed, and that ends where a page starts which cannot be touched. */
static void *room(size_t bytes) {
  size_t page = sysconf(_SC_PAGESIZE), usable = (bytes + page - 1) / page * page;
  char *start = mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED || mprotect(start + usable, page, PROT_NONE)) abort();
  return memset(start + usable - bytes, 0xa5, bytes);
}

static void *take(size_t bytes) {
  void *data = room(bytes);
  if (fread(data, 1, bytes, stdin) != bytes) abort();
  return data;
}

/* Writes the extents, and then the elements. */
static void give(const void *data, size_t element_bytes, int rank, const int64_t *shape) {
  size_t count = 1;
  for (int axis = 0; axis < rank; axis++) count *= shape[axis];
  fwrite(shape, sizeof *shape, rank, stdout);
  if (count) fwrite(data, element_bytes, count, stdout);
}

static void check(torsh_status status) {
  if (status == TORSH_OK) return;
  fputs(error.message, stderr);
  exit(1);
}
