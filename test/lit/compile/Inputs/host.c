#include "guest.h"

#include <assert.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static sem_t loading, forked;
static int allocations;

int __real_posix_memalign(void **memory, size_t alignment, size_t bytes);

/* The first allocation is that of the constants, so this holds a thread in the middle of loading. */
int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes) {
  if (__atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED) == 0) {
    sem_post(&loading);
    sem_wait(&forked);
  }
  return __real_posix_memalign(memory, alignment, bytes);
}

static void *load(void *unused) {
  int64_t square;
  assert(guest_square(3, &square, NULL) == TORSH_OK && square == 9);
  return unused;
}

static void fork_while_loading(void) {
  pthread_t thread;
  sem_init(&loading, 0, 0);
  sem_init(&forked, 0, 0);
  pthread_create(&thread, NULL, load, NULL);
  sem_wait(&loading);
  if (fork() == 0) {
    int64_t square = 0;
    alarm(60);
    guest_square(7, &square, NULL);
    _exit(square);
  }
  int status;
  wait(&status);
  printf("the child gave %d\n", WEXITSTATUS(status));
  sem_post(&forked);
  pthread_join(thread, NULL);
}

/* If a worker took the signal, it would end the process. */
static void signal_after_hiring(void) {
  float x[64];
  sigset_t wanted, before;
  guest_set_threads(2);
  assert(guest_fill(64, x, NULL) == TORSH_OK);
  /* A new thread blocks every signal until it has started. */
  usleep(100000);
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &wanted, &before);
  assert(!sigismember(&before, SIGTERM));
  kill(getpid(), SIGTERM);
  int taken;
  sigwait(&wanted, &taken);
  puts("the host took the signal");
}

int main(void) {
  fork_while_loading();
  signal_after_hiring();
  return 0;
}
