#include "libbusy.h"

#include <assert.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREADS = 8, CALLS = 125000, WARMING_CALLS = 5000 };
/* Enough elements for the pool to be used. */
enum { LARGE = 40000, LARGE_EVERY = 1000 };
/* A thread that has not yet met a busy arena, or made a large call in each, may still add that. */
enum { ARENA_BYTES = 2 * LARGE * sizeof(int64_t) };

static pthread_barrier_t barrier;
static long calls, failures;

static void call(int64_t thread, int64_t number) {
  bool fails = number % 7 == 6;
  int64_t indices[2] = {thread, fails ? 4096 + thread : number % 4096};
  int64_t count = number % LARGE_EVERY ? 2 + number % 5 * 2 : LARGE, *sums, shape[1];
  torsh_error error;
  torsh_status status = busy_look_up(2, indices, &count, &sums, shape, &error);
  __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED);
  if (fails) {
    char wanted[32];
    sprintf(wanted, "index %d is out", (int)indices[1]);
    assert(status == TORSH_OUT_OF_BOUNDS && strstr(error.message, wanted));
    __atomic_add_fetch(&failures, 1, __ATOMIC_RELAXED);
    return;
  }
  assert(status == TORSH_OK && shape[0] == count);
  assert(sums[count - 1] == count / 2 * (thread * thread + indices[1] * indices[1]));
  free(sums);
}

static void *work(void *thread) {
  for (int64_t number = 0; number < CALLS; number++) {
    if (number == 0 || number == WARMING_CALLS) {
      pthread_barrier_wait(&barrier);
      pthread_barrier_wait(&barrier);
    }
    call((intptr_t)thread, number);
  }
  return NULL;
}

/* The bytes that are allocated once every thread has reached the barrier. */
static long allocated_at_barrier(void) {
  pthread_barrier_wait(&barrier);
  struct mallinfo2 heap = mallinfo2();
  pthread_barrier_wait(&barrier);
  return heap.uordblks + heap.hblkhd;
}

int main(void) {
  pthread_t threads[THREADS];
  pthread_barrier_init(&barrier, NULL, THREADS + 1);
  busy_set_threads(2);
  for (intptr_t at = 0; at < THREADS; at++) pthread_create(&threads[at], NULL, work, (void *)at);
  allocated_at_barrier();
  long warm = allocated_at_barrier();
  for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
  struct mallinfo2 heap = mallinfo2();
  long growth = heap.uordblks + heap.hblkhd - warm;
  printf("%ld calls, %ld failed\n", calls, failures);
  printf(growth < THREADS * ARENA_BYTES ? "memory: level\n" : "growth: %ld bytes\n", growth);
  return 0;
}
