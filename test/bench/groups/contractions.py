"""Other contractions that go through the same register tile as `matmul`, in `f32`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from case import Array, Case, Inputs, Options, random_inputs
from sides import numpy_call

BATCHED = """
func @main(%a: f32[B, M, K], %b: f32[B, K, N]) -> f32[B, M, N] {
  return matmul(%a, %b)
}
"""
MIN_PLUS = """
func @main(%a: f32[M, K], %b: f32[K, N]) -> f32[M, N] {
  %c = stage (%i in 0..M, %j in 0..N) reduce min (%k in 0..K) {
    yield %a[%i, %k] + %b[%k, %j]
  }
  return %c
}
"""


def batched(batch: int, m: int, n: int, k: int) -> Case:
    return Case(
        name=f"batched {batch} of {m}x{n}x{k}",
        program=BATCHED,
        inputs=partial(random_inputs, np.float32, a=(batch, m, k), b=(batch, k, n)),
        reference=lambda inputs: np.matmul(inputs["a"], inputs["b"], dtype=np.float64),
        peers={"NumPy": partial(numpy_call.run, np.matmul)},
        arithmetic="fma_f32",
        flops=2 * batch * m * n * k,
        footprint=4 * batch * (m * k + k * n + m * n),
    )


def min_plus_reference(inputs: Inputs) -> Array:
    return np.array([(row[:, None] + inputs["b"]).min(axis=0) for row in inputs["a"]])


def min_plus(m: int, n: int, k: int) -> Case:
    """No library has this product, so it is judged by the machine's peak of `add` and `min`."""
    return Case(
        name=f"min-plus {m}x{n}x{k}",
        program=MIN_PLUS,
        inputs=partial(random_inputs, np.float32, a=(m, k), b=(k, n)),
        reference=min_plus_reference,
        peers={},
        arithmetic="min_plus_f32",
        flops=2 * m * n * k,
        footprint=4 * (m * k + k * n + m * n),
        tolerance=0,
    )


def cases(options: Options) -> Iterator[Case]:
    count = 1 if options.quick else None
    batches = [(2048, 16, 16, 16), (64, 64, 64, 64), (12, 512, 512, 64), (100, 23, 29, 31)]
    yield from (batched(*sizes) for sizes in batches[:count])
    squares = [(512, 512, 512), (1024, 1024, 1024), (251, 257, 263)]
    yield from (min_plus(*sizes) for sizes in squares[:count])
