"""XLA, through `jax.jit` on the kernels of jax_kernels.py, with the inputs on the device."""

import os
import time

import catalog
from case import Job, Timing

from sides.clock import time_calls


def run(name: str, job: Job) -> Timing:
    """Times a kernel of the catalog."""
    # XLA has no setting for its threads: it starts one for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: job.threads])
    import jax
    import jax_kernels

    # Handing each call to another thread only adds to the time of a call that is waited for.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    kernel = getattr(jax_kernels, name.removeprefix("kernels/"))
    weights = catalog.BY_NAME[name].constants().values()
    inputs = [jax.device_put(array) for array in job.inputs.values()]
    start = time.perf_counter()
    compiled = jax.jit(lambda *operands: kernel(*operands, *weights)).lower(*inputs).compile()
    ready = time.perf_counter() - start
    seconds = time_calls(lambda: compiled(*inputs).block_until_ready())
    return Timing(seconds, jax.device_get(compiled(*inputs)), f"JAX {jax.__version__}", ready)
