#include "faults.h"

#include "show.h"

int main(void) {
  float x[5] = {0}, picked;
  int32_t count = 0;
  show(faults_pick(4, x, -1, &count, &picked, &error));
  show(faults_pick(4, x, 3, &count, &picked, &error));
  show(faults_pick(-1, x, 0, &count, &picked, &error));
  show(faults_pick(INT64_C(1) << 47, x, 0, &count, &picked, &error));
  show(faults_pick(4, NULL, 0, &count, &picked, &error));
  show(faults_pick(4, x, 0, &count, NULL, &error));
  show(faults_pick(4, (float *)((char *)x + 2), 0, &count, &picked, &error));
  show(faults_pick(4, x, 0, (int32_t *)&x[3], &picked, &error));
  show(faults_pick(4, x, 0, &count, (float *)&count, &error));
  show(faults_pick(4, x, 0, &count, &x[4], &error));
  printf("calls: %d\n", count);

  int32_t numbers[3] = {0}, results[3];
  show(faults_divide(0, 0, numbers, numbers, 1, results, &error));
  show(faults_divide(4, 3, numbers, numbers, 0, results, &error));
  show(faults_divide(3, 3, numbers, numbers, 1, results, &error));
  show(faults_divide(4, 3, numbers, numbers, 1, results, &error));

  uint8_t *bytes = NULL;
  int64_t shape[1] = {-1};
  show(faults_fill((int64_t[]){INT64_C(1) << 48}, &bytes, shape, &error));
  if (!bytes && shape[0] == -1) puts("untouched");

  show(faults_uses_broken(results, &error));
  show(faults_uses_broken(results, &error));
  show(faults_load(&error));
  return faults_uses_broken(results, NULL) != TORSH_DIVISION_BY_ZERO;
}
