#include "libkit.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  float x[] = {1, 2, 3};
  assert(!kit_scale(3, 2, x, NULL) && !kit_scale(0, 2, NULL, NULL));
  printf("scale: %g %g %g\n", x[0], x[1], x[2]);

  int32_t squares[] = {1, 4, 9}, steps[2];
  assert(!kit_steps(3, squares, steps, NULL) && !kit_steps(0, NULL, NULL, NULL));
  printf("steps: %d %d\n", steps[0], steps[1]);

  double total;
  int8_t narrow[] = {0, 77};
  bool flag;
  const uint16_t half_one = 0x3c00;
  assert(!kit_scalars(-3, 65535, 0.5, true, half_one, -65535, -200, 200, -13, -7, false, &total,
                      narrow, &flag, NULL));
  printf("scalars: %g %d %d %d\n", total, narrow[0], narrow[1], flag);

  int64_t *pairs, shape[2];
  assert(!kit_pairs((int64_t[]){3}, &pairs, shape, NULL));
  printf("pairs: %d by %d, %d\n", (int)shape[0], (int)shape[1], (int)pairs[5]);
  free(pairs);
  assert(!kit_pairs((int64_t[]){-4}, &pairs, shape, NULL));
  printf("pairs: %d by %d\n", (int)shape[0], (int)shape[1]);
  free(pairs);

  float first[2], second[2], same[2];
  int64_t sum;
  assert(!kit_load(NULL) && !kit_copies((float[]){1, 2}, first, second, same, &sum, NULL));
  printf("copies: %g %g %g %d\n", first[1], second[1], same[1], (int)sum);
  return 0;
}
