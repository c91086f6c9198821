// Measures one limit of this machine on pinned threads, and prints it in flops or bytes a second.
//
//   probe fma_f32|fma_f64|min_plus_f32 THREADS
//   probe read THREADS BYTES     (from whichever cache or memory holds that many bytes)

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#if defined(__AVX512F__)
#include <immintrin.h>
#define VECTOR_BYTES 64
#define MINIMUM _mm512_min_ps
#define REGISTER "v"
#elif defined(__AVX__)
#include <immintrin.h>
#define VECTOR_BYTES 32
#define MINIMUM _mm256_min_ps
#define REGISTER "x"
#elif defined(__aarch64__)
#include <arm_neon.h>
#define VECTOR_BYTES 16
#define MINIMUM vminq_f32
#define REGISTER "w"
#else
#error "the probe needs AVX or NEON"
#endif

typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));
typedef double Doubles __attribute__((vector_size(VECTOR_BYTES)));

enum {
  // Enough independent sums to hide latency, and few enough for 16 registers.
  CHAINS = 12,
  // Prefetchers fetch more when they follow several streams.
  STREAMS = 4,
  // Each trial takes a few milliseconds, and the best one counts.
  STEPS = 1 << 20,
  BYTES_PER_TRIAL = 64 << 20,
  TRIALS = 6,
  // Below this the loop's overhead would be measured, and not the cache.
  LEAST_BYTES = 16 << 10,
  HUGE_PAGE = 2 << 20,
};

// Hides a value from the compiler, so that it can neither fold nor drop the work on it.
#define OPAQUE(value) __asm__ volatile("" : "+" REGISTER(value))
#define UNROLLED _Pragma("GCC unroll 16")

// A kernel does one trial on one thread, and returns how much work that was.
typedef double Kernel(const char *memory, size_t bytes);

#define ARITHMETIC(name, Vector, step)                                                             \
  static double name(const char *memory, size_t bytes) {                                           \
    Vector a = {0}, b = {0}, sums[CHAINS] = {0};                                                   \
    OPAQUE(b);                                                                                     \
    for (int i = 0; i < STEPS; i++) {                                                              \
      UNROLLED for (int chain = 0; chain < CHAINS; chain++) {                                      \
        OPAQUE(a);                                                                                 \
        Vector sum = sums[chain];                                                                  \
        sum = step;                                                                                \
        OPAQUE(sum);                                                                               \
        sums[chain] = sum;                                                                         \
      }                                                                                            \
    }                                                                                              \
    return 2.0 * STEPS * CHAINS * sizeof a / sizeof a[0];                                          \
  }

ARITHMETIC(fma_f32, Floats, sum + a * b)
ARITHMETIC(fma_f64, Doubles, sum + a * b)
ARITHMETIC(min_plus_f32, Floats, MINIMUM(sum, a + b))

static double read_all(const char *memory, size_t bytes) {
  const volatile Floats *vectors = (const Floats *)memory;
  size_t length = bytes / VECTOR_BYTES / STREAMS / 2 * 2, passes = BYTES_PER_TRIAL / bytes + 1;
  for (size_t pass = 0; pass < passes; pass++) {
    for (size_t i = 0; i < length; i += 2) {
      UNROLLED for (int load = 0; load < 2 * STREAMS; load++) {
        Floats loaded = vectors[load / 2 * length + i + load % 2];
        OPAQUE(loaded);
      }
    }
  }
  return (double)passes * length * STREAMS * VECTOR_BYTES;
}

static const struct {
  const char *name;
  Kernel *kernel;
} KERNELS[] = {
    {"fma_f32", fma_f32}, {"fma_f64", fma_f64}, {"min_plus_f32", min_plus_f32}, {"read", read_all}};

typedef struct {
  Kernel *kernel;
  size_t bytes;
  pthread_barrier_t *barrier;
  int cpu;
  pthread_t thread;
  double best_rate;
} Worker;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

static void fail(const char *message) {
  fprintf(stderr, "probe: %s\n", message);
  exit(1);
}

static void *work(void *argument) {
  Worker *worker = argument;
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(worker->cpu, &only);
  void *memory;
  if (sched_setaffinity(0, sizeof only, &only)) fail("cannot pin a thread");
  if (posix_memalign(&memory, HUGE_PAGE, worker->bytes)) fail("out of memory");
  madvise(memory, worker->bytes, MADV_HUGEPAGE);
  memset(memory, 1, worker->bytes);
  for (int trial = 0; trial < TRIALS; trial++) {
    pthread_barrier_wait(worker->barrier);
    double start = now(), amount = worker->kernel(memory, worker->bytes);
    double rate = amount / (now() - start);
    if (rate > worker->best_rate) worker->best_rate = rate;
  }
  free(memory);
  return NULL;
}

int main(int count, char **arguments) {
  Kernel *kernel = NULL;
  for (size_t i = 0; count > 2 && i < sizeof KERNELS / sizeof *KERNELS; i++) {
    if (!strcmp(arguments[1], KERNELS[i].name)) kernel = KERNELS[i].kernel;
  }
  if (!kernel) fail("usage: probe KERNEL THREADS [BYTES]");
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  int threads = atoi(arguments[2]);
  if (threads < 1 || threads > CPU_COUNT(&allowed)) fail("each thread needs a CPU of its own");
  size_t bytes = count > 3 ? strtoull(arguments[3], NULL, 10) / threads : 0;

  pthread_barrier_t barrier;
  pthread_barrier_init(&barrier, NULL, threads);
  Worker workers[threads];
  for (int i = 0, cpu = 0; i < threads; i++, cpu++) {
    while (!CPU_ISSET(cpu, &allowed)) cpu++;
    workers[i] = (Worker){kernel, bytes > LEAST_BYTES ? bytes : LEAST_BYTES, &barrier, cpu};
    if (pthread_create(&workers[i].thread, NULL, work, &workers[i])) fail("cannot start a thread");
  }
  double total = 0;
  for (int i = 0; i < threads; i++) {
    pthread_join(workers[i].thread, NULL);
    total += workers[i].best_rate;
  }
  printf("%g\n", total);
}
