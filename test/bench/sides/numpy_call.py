"""One NumPy function, writing into a result that it need not allocate."""

from collections.abc import Callable

import numpy as np
from case import Array, Job, Timing

from sides.clock import aligned, time_calls


def run(function: Callable[..., Array], job: Job) -> Timing:
    """Times `function` on the inputs, in their order."""
    operands = [aligned(array) for array in job.inputs.values()]
    result = aligned(function(*operands))
    seconds = time_calls(lambda: function(*operands, out=result))
    return Timing(seconds, result, f"NumPy {np.__version__}")
