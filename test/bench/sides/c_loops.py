"""A C compiler, on the same loops as a `.tir` file."""

import ctypes
import hashlib
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import loop_nest
import native
import numpy as np
from case import Inputs, Job, Timing
from loop_nest import Sizes

from sides.clock import aligned, time_updates

Compiler = tuple[str, ...]

NATIVE = ("-O3", "-march=native", "-fPIC")
FAST = (*NATIVE, "-mprefer-vector-width=512", "-ffast-math", "-ffp-contract=fast")
STRICT = ("gcc", *NATIVE, "-ffp-contract=off")
GCC = ("gcc", *FAST)
CLANG = ("clang-22", *FAST, "-fveclib=libmvec")
POLLY = (*CLANG, "-mllvm", "-polly")
POLLY_PARALLEL = (
    *POLLY,
    *("-fopenmp", "-mllvm", "-polly-parallel", "-mllvm", "-polly-omp-backend=LLVM"),
)


@cache
def describe(compiler: Compiler, *flags: str) -> str:
    return subprocess.check_output([*compiler, *flags], text=True, stdin=subprocess.DEVNULL)


def build(compiler: Compiler, source: str, may_reuse: bool) -> tuple[Path, float]:
    """A shared library, and the time that compiling it took, without the link."""
    # The predefined macros tell the compiler's version, and what `native` means here.
    key = repr((compiler, source, describe(compiler, "-w", "-dM", "-E", "-")))
    folder = native.BUILD / "loops" / hashlib.sha256(key.encode()).hexdigest()[:16]
    library, record = folder / "kernel.so", folder / "seconds"
    if not (may_reuse and record.exists()):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "kernel.c").write_text(source)
        start = time.perf_counter()
        subprocess.run([*compiler, "-c", "kernel.c"], cwd=folder, check=True)
        seconds = time.perf_counter() - start
        link = [*compiler, "-w", "-shared", "kernel.o", "-lm", "-o", library.name]
        subprocess.run(link, cwd=folder, check=True)
        record.write_text(str(seconds))
    return library, float(record.read_text())


@dataclass(frozen=True)
class Loaded:
    """A compiled kernel, bound to copies of its inputs."""

    call: Callable[[], object]
    updated: Inputs
    compile_seconds: float


def load(compiler: Compiler, path: Path, sizes: Sizes, inputs: Inputs, may_reuse: bool) -> Loaded:
    text = path.read_text()
    library, seconds = build(compiler, loop_nest.to_c(text, sizes), may_reuse)
    params = [param for param in loop_nest.params(text) if param.name not in sizes]
    arrays = [aligned(inputs[param.name]) for param in params]
    # `data_as` keeps its array alive.
    arguments = [
        array.ctypes.data_as(ctypes.c_void_p) if array.ndim else ctypes.c_double(array.item())
        for array in arrays
    ]
    kernel = ctypes.CDLL(str(library)).kernel
    updated = {p.name: array for p, array in zip(params, arrays, strict=True) if p.is_mutable}
    return Loaded(lambda: kernel(*arguments), updated, seconds)


def reference(path: Path, sizes: Sizes, inputs: Inputs) -> Inputs:
    """The `mut` arguments after a call that rounds as the loops are written."""
    kernel = load(STRICT, path, sizes, inputs, may_reuse=True)
    kernel.call()
    return kernel.updated


def run(compiler: Compiler, path: Path, sizes: Sizes, is_quick: bool, job: Job) -> Timing:
    """A quick run reuses an earlier build and its compile time, and makes a slow call only once."""
    kernel = load(compiler, path, sizes, job.inputs, may_reuse=is_quick)

    def restore() -> None:
        for name, array in kernel.updated.items():
            np.copyto(array, job.inputs[name])

    seconds = time_updates(kernel.call, restore, least=1 if is_quick else 3)
    version = describe(compiler[:1], "--version").splitlines()[0]
    return Timing(seconds, kernel.updated, version, kernel.compile_seconds)
