"""PolyBench's kernels as naive loops, against C compilers on the same loops.

Only the C compilers know the sizes when they compile.
"""

from collections.abc import Iterator
from functools import partial
from math import prod
from types import SimpleNamespace

import loop_nest
import native
import numpy as np
from case import Case, Options
from polybench import KERNELS, Kernel
from sides import c_loops

# By the number of threads.
EARLY = ("-mllvm", "-polly-position=early")
COMPILERS: dict[int, dict[str, c_loops.Compiler]] = {
    1: {
        "gcc": c_loops.GCC,
        "clang": c_loops.CLANG,
        "Polly": c_loops.POLLY,
        "early Polly": (*c_loops.POLLY, *EARLY),
    },
    2: {"Polly": c_loops.POLLY_PARALLEL},
}
# With -ffast-math, Polly 22 gets `w` of gemver wrong, unless it runs early. It is as fast there.
EARLY_FOR = {"gemver"}


def compilers(kernel: Kernel, threads: int) -> dict[str, c_loops.Compiler]:
    chosen = COMPILERS[threads]
    if kernel.name in EARLY_FOR:
        return chosen | {"Polly": (*chosen["Polly"], *EARLY)}
    return chosen


def footprint(kernel: Kernel) -> int:
    # A triangular solve never touches half of its matrix.
    share = 2 if kernel.name == "trisolv" else 1
    arrays = [(p.shape(kernel.sizes), np.dtype(loop_nest.DTYPES[p.elem])) for p in kernel.params]
    return sum(prod(shape) * dtype.itemsize for shape, dtype in arrays) // share


def case(kernel: Kernel, threads: int, options: Options) -> Case:
    is_float = any(param.elem == "f64" for param in kernel.params)
    return Case(
        name=kernel.name,
        program=kernel.path,
        inputs=kernel.inputs,
        reference=partial(c_loops.reference, kernel.path, kernel.sizes),
        peers={
            name: partial(c_loops.run, compiler, kernel.path, kernel.sizes, options.quick)
            for name, compiler in compilers(kernel, threads).items()
        },
        arithmetic="fma_f64" if is_float else "min_plus_f32",
        flops=kernel.flops(SimpleNamespace(**kernel.sizes)),
        footprint=footprint(kernel),
        threads=threads,
        tolerance=1e-9 if is_float else 0,
        compile_peer="Polly" if threads == 1 else None,
    )


def cases(options: Options) -> Iterator[Case]:
    native.install("clang")
    for kernel in KERNELS:
        for threads in [1, 2] if options.parallel else [1]:
            yield case(kernel, threads, options)
