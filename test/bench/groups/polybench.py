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
from case import Arithmetic, Case, Options
from loop_kernel import Kernel
from polybench import KERNELS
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
# The peak that binds a kernel, and its tolerance.
FLOATS: dict[str, tuple[Arithmetic, float]] = {"f64": ("fma_f64", 1e-9), "f32": ("fma_f32", 1e-4)}
INTEGERS: tuple[Arithmetic, float] = ("min_plus_f32", 0)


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
    elems = {param.elem for param in kernel.params}
    arithmetic, tolerance = next((FLOATS[elem] for elem in FLOATS if elem in elems), INTEGERS)
    return Case(
        name=kernel.name,
        program=kernel.path,
        inputs=kernel.inputs,
        reference=partial(c_loops.reference, kernel.path, kernel.sizes),
        peers={
            name: partial(c_loops.run, compiler, kernel.path, kernel.sizes, options.quick)
            for name, compiler in compilers(kernel, threads).items()
        },
        arithmetic=arithmetic,
        flops=kernel.flops(SimpleNamespace(**kernel.sizes)),
        footprint=footprint(kernel),
        threads=threads,
        tolerance=tolerance,
        compile_peer="Polly" if threads == 1 else None,
    )


def cases(options: Options) -> Iterator[Case]:
    return cases_of(KERNELS, options)


def cases_of(kernels: list[Kernel], options: Options) -> Iterator[Case]:
    native.install("clang")
    for kernel in kernels:
        for threads in [1, 2] if options.parallel else [1]:
            yield case(kernel, threads, options)
