"""`matmul` against OpenBLAS, in both precisions. A shape is MxNxK, for [M, K] times [K, N]."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from case import Case, Options, random_inputs
from sides import openblas

Shape = tuple[int, int, int]

# A quick run takes the first shape of each kind.
SHAPES: dict[str, list[Shape]] = {
    "square": [(128, 128, 128), (1024, 1024, 1024)],
    "skinny M": [(8, 1024, 1024)],
    "skinny N": [(1024, 8, 1024)],
    "skinny K": [(1024, 1024, 8)],
    "tiny": [(4, 4, 4), (16, 16, 16)],
    "odd": [(31, 37, 41), (509, 255, 381)],
    "matrix-vector": [(256, 1, 256), (2048, 1, 2048)],
    "vector-matrix": [(1, 1024, 1024)],
}
# Products with at least this many terms also run on two threads.
LARGE = 200_000_000
LARGEST_RANDOM_SIZE = 2048


def shapes(options: Options) -> Iterator[tuple[str, Shape]]:
    if not options.random:
        for kind, listed in SHAPES.items():
            yield from ((kind, shape) for shape in listed[: 1 if options.quick else None])
    generator = np.random.default_rng(options.seed)
    for _ in range(options.random):
        # Uniform in the logarithm, so that tiny and skinny shapes are as likely as large ones.
        m, n, k = (int(LARGEST_RANDOM_SIZE**share) for share in generator.random(3))
        yield "random", (m, n, k)


def product(kind: str, shape: Shape, elem: str, threads: int) -> Case:
    m, n, k = shape
    dtype = np.float32 if elem == "f32" else np.float64
    # With one row or one column, that operand is a vector.
    rows, columns = [m] * (m > 1 or n == 1), [n] * (n > 1)
    a, b, c = [*rows, k], [k, *columns], rows + columns
    params = f"%a: {elem}{a}, %b: {elem}{b}"
    return Case(
        name=f"{elem} {kind} {m}x{n}x{k}",
        program=f"func @main({params}) -> {elem}{c} {{ return matmul(%a, %b) }}",
        inputs=partial(random_inputs, dtype, a=tuple(a), b=tuple(b)),
        reference=lambda inputs: np.matmul(inputs["a"], inputs["b"], dtype=np.float64),
        peers={"OpenBLAS": partial(openblas.product, openblas.loop_library())},
        arithmetic="fma_f32" if elem == "f32" else "fma_f64",
        flops=2 * m * n * k,
        footprint=(m * k + k * n + m * n) * np.dtype(dtype).itemsize,
        threads=threads,
        tolerance=1e-4 if elem == "f32" else 1e-12,
    )


def cases(options: Options) -> Iterator[Case]:
    for elem in ["f32", "f64"]:
        for kind, shape in shapes(options):
            for threads in [1, 2] if np.prod(shape) >= LARGE else [1]:
                yield product(kind, shape, elem, threads)
