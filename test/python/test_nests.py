"""Each benchmark nest computes at -O3 what the interpreter does, and so does its copy in C."""

from dataclasses import replace

import later_nests
import nests
import numpy as np
import polybench
import pytest
from harness import outputs
from sides import c_loops

# Odd, so that every tile has a remainder. They fall, as gramschmidt needs more rows than columns.
SMALL_SIZES = [37, 29, 23, 19, 13]
# For the kernels whose arrays have three axes, as the interpreter is slow.
SMALLER_SIZES = [19, 5, 13]
STEPS = 3
# Where one size bounds another, or there are too many for the interpreter.
RELATED = {
    "fir": dict(N=137, T=29, L=165),
    "blur": dict(K=5),
    "template-match": dict(TH=3, TW=5),
    "conv-layer": dict(O=7, C=5, H=6, W=19, K=3),
    "decimate": dict(C=3, N=37, T=11, L=155),
    "spectrogram": dict(F=5, K=19, N=23, L=663),
    "stereo": dict(shifts=5, H=7, W=45),
    "dilate": dict(K=3),
    "rolling-variance": dict(width=7),
    "viterbi": dict(T=7),
    "recurrent-layer": dict(T=4),
    "beamformer": dict(T=11),
    "upsample": dict(N=53, P=3, T=7, L=59),
    "separable-blur": dict(K=5),
    "local-means": dict(H=10, W=27),
    "filter-gradient": dict(B=2, O=7, C=5, K=3, N=19, L=21),
}
# As a share of the largest result.
TOLERANCE = {"float64": 1e-10, "float32": 1e-5}


@pytest.mark.parametrize(
    "kernel",
    polybench.KERNELS + nests.KERNELS + later_nests.KERNELS,
    ids=lambda kernel: kernel.name,
)
def test_kernel(kernel, tmp_path):
    is_cubic = any(len(param.axes) == 3 for param in kernel.params)
    small = iter(SMALLER_SIZES if is_cubic else SMALL_SIZES)
    chosen = {"steps": STEPS, "T": STEPS} | RELATED.get(kernel.name, {})
    sizes = {name: chosen.get(name) or next(small) for name in kernel.sizes}
    inputs = replace(kernel, sizes=sizes).inputs()
    actual = outputs(kernel.path, inputs, ["-check"], tmp_path)
    expected = c_loops.reference(kernel.path, sizes, inputs)
    assert actual.keys() == expected.keys()
    for name, array in expected.items():
        tolerance = TOLERANCE.get(array.dtype.name, 0) * np.abs(array).max()
        np.testing.assert_allclose(actual[name], array, rtol=0, atol=tolerance)
