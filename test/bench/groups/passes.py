"""What each family of passes gains alone, over plain lowering. LLVM optimises both sides."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from case import PROGRAMS, Array, Case, Options, random_inputs
from sides import torsh

FAMILIES = PROGRAMS / "families.tir"


def family(
    entry: str, passes: str, n: int, flops: int, reference: Callable[[Array, Array], Array]
) -> Case:
    return Case(
        name=f"{passes} at {n}x{n}",
        program=FAMILIES,
        flags=(f"-entry={entry}", f"-passes={passes}"),
        inputs=partial(random_inputs, np.float32, a=(n, n), b=(n, n)),
        reference=lambda inputs: reference(inputs["a"].astype(np.float64), inputs["b"]),
        peers={"no passes": partial(torsh.run, FAMILIES, [f"-entry={entry}", "-passes="])},
        arithmetic="fma_f32",
        flops=flops,
        footprint=3 * 4 * n * n,
    )


def cases(options: Options) -> Iterator[Case]:
    n = 128 if options.quick else 512
    yield family("dataflow", "dataflow", n // 2, 2 * (n // 2) ** 3, lambda a, b: 10 * a @ b)
    yield family("loop", "loop", n, 2 * n**3, lambda a, b: a @ b)
    yield family("layout", "layout", n, 2 * n**3, lambda a, b: a @ np.maximum(b, 0))
    wide, levels = 4 * n, "lift,expand,fuse,lower"
    yield family("levels", levels, wide, 3 * wide**2, lambda a, b: (a + b) * (a - 1))
