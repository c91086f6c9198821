#include "wide.h"

#include "show.h"

int main(void) {
  float x[100], y[100] = {0};
  for (int at = 0; at < 100; at++) x[at] = at;
  printf("cpu: %s\n", wide_cpu() ? wide_cpu() : "none");
  show(wide_square(100, x, y, &error));
  show(wide_load(&error));
  printf("%g\n", y[99]);
  return 0;
}
