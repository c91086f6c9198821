#include "idle.h"

#include <stdio.h>
#include <string.h>

/* Each path, and then its contents with `;` for the end of a line. */
static char **files;

FILE *__wrap_fopen(const char *path, const char *mode) {
  for (char **file = files; *file; file += 2) {
    for (char *end; (end = strchr(file[1], ';'));) *end = '\n';
    if (!strcmp(file[0], path)) return fmemopen(file[1], strlen(file[1]), mode);
  }
  return NULL;
}

int __wrap_sched_getaffinity(int thread, size_t bytes, unsigned char *set) {
  memset(set, 0, bytes);
  set[0] = set[bytes - 1] = 0xff;
  return thread;
}

int main(int count, char **arguments) {
  const int counts[] = {3, 1000, -1};
  files = arguments + (count > 0);
  printf("%d", idle_threads());
  for (int at = 0; at < 3; at++) {
    idle_set_threads(counts[at]);
    printf(" %d", idle_threads());
  }
  puts("");
  return idle_nothing(NULL);
}
