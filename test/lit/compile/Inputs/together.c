#include "libone.h"
#include "libtwo.h"

#include <assert.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { COUNT = 1 << 20 };
static float x[COUNT], one[COUNT], two[COUNT];

/* A folder has a link for each folder in it, and two more. */
static int threads(void) {
  struct stat folder;
  assert(!stat("/proc/self/task", &folder));
  return (int)folder.st_nlink - 2;
}

int main(void) {
  x[COUNT - 2] = 9;
  one_set_threads(3);
  two_set_threads(3);
  assert(!one_main(COUNT, x, one, NULL) && !two_main(COUNT, x, two, NULL));
  printf("%g %g\nthreads: %d\n", one[COUNT - 2], two[COUNT - 2], threads());
  fflush(stdout);
  if (fork() == 0) {
    assert(!one_main(COUNT, x, two, NULL));
    printf("child: %g, threads: %d\n", two[COUNT - 2], threads());
    return 0;
  }
  int status;
  return wait(&status) < 0 || status;
}
