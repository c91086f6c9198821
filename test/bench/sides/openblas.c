// Repeats a CBLAS product on row-major operands. A call through NumPy costs a microsecond, which
// would hide OpenBLAS's own speed on small shapes.

#include <stdint.h>

enum { ROW_MAJOR = 101, PLAIN = 111, TRANSPOSED = 112 };

// NumPy's build of OpenBLAS has 64-bit sizes.
typedef int64_t Size;

// c[m, n] = a[m, k] b[k, n]. As in NumPy, a product with one row or one column goes to gemv.
#define REPEAT(name, Real)                                                                         \
  void name(void (*gemm)(int, int, int, Size, Size, Size, Real, const Real *, Size, const Real *,  \
                         Size, Real, Real *, Size),                                                \
            void (*gemv)(int, int, Size, Size, Real, const Real *, Size, const Real *, Size, Real, \
                         Real *, Size),                                                            \
            const Real *a, const Real *b, Real *c, Size m, Size n, Size k, Size calls) {           \
    while (calls--) {                                                                              \
      if (n == 1) {                                                                                \
        gemv(ROW_MAJOR, PLAIN, m, k, 1, a, k, b, 1, 0, c, 1);                                      \
      } else if (m == 1) {                                                                         \
        gemv(ROW_MAJOR, TRANSPOSED, k, n, 1, b, n, a, 1, 0, c, 1);                                 \
      } else {                                                                                     \
        gemm(ROW_MAJOR, PLAIN, PLAIN, m, n, k, 1, a, k, b, n, 0, c, n);                            \
      }                                                                                            \
    }                                                                                              \
  }

REPEAT(repeat_s, float)
REPEAT(repeat_d, double)
