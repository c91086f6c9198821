"""Fifteen nests from other fields than PolyBench's: the sizes and inputs for the files here."""

from functools import partial
from pathlib import Path

import numpy as np
from loop_kernel import Kernel, below, centred

Nest = partial(Kernel, Path(__file__).parent)
# With whole numbers, no order of adding rounds, and so none changes which centre is nearest.
WHOLE = {name: lambda uniform: np.floor(uniform * 100) for name in ("points", "centres")}

KERNELS = [
    Nest("fir", dict(N=1_000_000, T=101, L=1_000_100), lambda s: 2 * s.N * s.T),
    Nest("biquads", dict(C=48, N=96_000), lambda s: 9 * s.C * s.N),
    Nest("autocorrelation", dict(N=200_000, LAGS=1000), lambda s: 2 * s.N * s.LAGS, {"x": centred}),
    Nest(
        "blur",
        dict(H=1080, W=1920, K=7),
        lambda s: 2 * s.H * s.W * s.K**2,
        {"image": below(256), "weights": below(10), "out": below(256)},
    ),
    Nest("sobel", dict(H=2160, W=3840), lambda s: 18 * s.H * s.W),
    Nest("template-match", dict(H=480, W=640, TH=21, TW=27), lambda s: 3 * s.H * s.W * s.TH * s.TW),
    Nest("block-dct", dict(B=32_400, S=8), lambda s: 4 * s.B * s.S**3),
    Nest("standardize", dict(N=10_000, M=300), lambda s: 6 * s.N * s.M),
    Nest("density", dict(N=5000, M=2500, D=2), lambda s: s.N * s.M * (3 * s.D + 3)),
    Nest("distances", dict(N=1500, D=100), lambda s: 3 * s.N**2 * s.D),
    Nest("triangles", dict(N=600), lambda s: 2 * s.N**3, {"edges": below(2)}),
    Nest(
        "bellman-ford",
        dict(steps=10, S=50, N=700),
        lambda s: 2 * s.steps * s.S * s.N**2,
        {"length": below(100_000), "distance": below(1_000_000)},
    ),
    Nest("k-means", dict(N=100_000, K=40, D=20), lambda s: 3 * s.N * s.K * s.D, WHOLE),
    Nest(
        "conv-layer",
        dict(O=48, C=40, H=90, W=120, K=3),
        lambda s: 2 * s.O * s.C * s.H * s.W * s.K**2,
        {"w": centred},
    ),
    Nest(
        "softmax-gradient",
        dict(N=10_000, D=300, C=20),
        lambda s: 4 * s.N * s.D * s.C,
        {"x": centred, "w": centred},
    ),
]
