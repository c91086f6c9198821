/* Prints how a call ended. */
#include <stdio.h>

static torsh_error error;

static void show(torsh_status status) {
  printf("%d %s\n", (int)status, status == TORSH_OK ? "ok" : error.message);
}
