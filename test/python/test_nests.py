"""Each PolyBench kernel computes at -O3 what the interpreter does, and so does its copy in C."""

from dataclasses import replace

import numpy as np
import pytest
from harness import outputs
from polybench import KERNELS
from sides import c_loops

# Odd, so that every tile has a remainder. They fall, as gramschmidt needs more rows than columns.
SMALL_SIZES = [37, 29, 23, 19, 13]
# For the kernels whose arrays have three axes, as the interpreter is slow.
SMALLER_SIZES = [19, 5, 13]
STEPS = 3


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_kernel(kernel, tmp_path):
    is_cubic = any(len(param.axes) == 3 for param in kernel.params)
    small = iter(SMALLER_SIZES if is_cubic else SMALL_SIZES)
    sizes = {name: STEPS if name in ("steps", "T") else next(small) for name in kernel.sizes}
    inputs = replace(kernel, sizes=sizes).inputs()
    actual = outputs(kernel.path, inputs, ["-check"], tmp_path)
    expected = c_loops.reference(kernel.path, sizes, inputs)
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_allclose(actual[name], array, rtol=0, atol=1e-10 * np.abs(array).max())
