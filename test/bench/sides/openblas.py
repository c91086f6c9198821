"""The OpenBLAS that NumPy ships, called from a C loop."""

import ctypes
from functools import cache
from pathlib import Path

import native
import numpy as np
from case import Job, Timing
from threadpoolctl import threadpool_info

from sides.clock import aligned, time_batches


@cache
def loop_library() -> Path:
    return native.build(Path(__file__).with_suffix(".c"), "-shared", "-fPIC")


def product(loop: Path, job: Job) -> Timing:
    """Times `a @ b`, where either may be a vector. `loop` comes from `loop_library`."""
    a, b = aligned(job.inputs["a"]), aligned(job.inputs["b"])
    c = aligned(np.zeros(a.shape[:-1] + b.shape[1:], a.dtype))
    k = len(b)
    letter = "s" if a.dtype == np.float32 else "d"
    info = next(pool for pool in threadpool_info() if pool["internal_api"] == "openblas")
    library = ctypes.CDLL(info["filepath"])
    arguments = [
        *(library[f"scipy_cblas_{letter}{routine}64_"] for routine in ["gemm", "gemv"]),
        *(ctypes.c_void_p(array.ctypes.data) for array in [a, b, c]),
        *map(ctypes.c_int64, [a.size // k, b.size // k, k]),
    ]
    repeat = ctypes.CDLL(str(loop))[f"repeat_{letter}"]
    seconds = time_batches(lambda calls: repeat(*arguments, ctypes.c_int64(calls)))
    return Timing(seconds, c, f"OpenBLAS {info['version']} with {info['architecture']} kernels")
