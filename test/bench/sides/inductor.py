"""`torch.compile`, with the weights frozen and the sizes fixed."""

import ctypes
import os
import sys
import tempfile
import time
from pathlib import Path

import catalog
from case import Job, Timing

from sides.clock import time_calls


def run(name: str, job: Job) -> Timing:
    """Times a row of the catalog. The cache starts empty, so the compile time is a first one."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = cache
        import torch
        import torch_export
        from torch._inductor import config

        # conda-forge's build links to a SLEEF of its own. Unless the generated code can find that,
        # Inductor's probe for vector instructions fails, and it silently emits scalar code.
        if (sleef := Path(sys.prefix, "lib", "libsleef.so")).exists():
            ctypes.CDLL(str(sleef), ctypes.RTLD_GLOBAL)
            config.cpp.vec_isa_ok = True
        config.freezing = True
        torch.set_num_threads(job.threads)
        module = torch_export.build(catalog.BY_NAME[name])
        inputs = [torch.tensor(array) for array in job.inputs.values()]
        with torch.no_grad():
            start = time.perf_counter()
            compiled = torch.compile(module, dynamic=False)
            result = compiled(*inputs)
            ready = time.perf_counter() - start
            seconds = time_calls(lambda: compiled(*inputs))
    return Timing(seconds, result.numpy(), f"PyTorch {torch.__version__}", ready)
