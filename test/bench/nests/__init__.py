"""Thirty nests from other fields than PolyBench's: the sizes and inputs for the files here."""

from functools import partial
from pathlib import Path

import numpy as np
from loop_kernel import Kernel, below, centred

Nest = partial(Kernel, Path(__file__).parent)
# With whole numbers, no order of adding rounds, and so none changes which centre is nearest.
WHOLE = {name: lambda uniform: np.floor(uniform * 100) for name in ("points", "centres")}
PICTURES = {name: below(256) for name in ("image", "left", "right")}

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
    Nest("decimate", dict(C=6, N=100_000, T=63, L=400_059), lambda s: 2 * s.C * s.N * s.T),
    Nest(
        "spectrogram",
        dict(F=1000, K=201, N=400, L=160_240),
        lambda s: 4 * s.F * s.K * s.N,
        {name: centred for name in ("x", "cosine", "sine")},
    ),
    Nest("time-warp", dict(N=2100, M=1900), lambda s: 5 * s.N * s.M),
    Nest("stereo", dict(shifts=40, H=375, W=450), lambda s: 75 * s.shifts * s.H * s.W, PICTURES),
    Nest("dilate", dict(H=900, W=1200, K=9), lambda s: 2 * s.H * s.W * s.K**2),
    Nest("integral-image", dict(H=2160, W=3840), lambda s: 2 * s.H * s.W, PICTURES),
    Nest("kendall", dict(V=30, N=2500), lambda s: 3 * s.V * s.N**2),
    Nest("normal-equations", dict(N=20_000, P=90), lambda s: 2 * s.N * s.P**2),
    Nest("rolling-variance", dict(width=60, N=2500, S=300), lambda s: 4 * s.width * s.N * s.S),
    Nest(
        "page-rank",
        dict(steps=20, N=1500),
        lambda s: 2 * s.steps * s.N**2,
        {"degree": lambda uniform: 700 + 100 * uniform},
    ),
    Nest("common-neighbours", dict(N=700), lambda s: 4 * s.N**3, {"edges": below(2)}),
    Nest(
        "viterbi",
        dict(T=1500, S=150),
        lambda s: 2 * s.T * s.S**2,
        {name: below(1000) for name in ("move", "emit")},
    ),
    Nest(
        "recurrent-layer",
        dict(T=100, B=24, D=80, H=200),
        lambda s: 2 * s.T * s.B * s.H * (s.D + s.H),
        {name: lambda uniform: centred(uniform) / 4 for name in ("input", "hidden")},
    ),
    Nest(
        "quantized-dense",
        dict(B=300, D=784, O=500),
        lambda s: 2 * s.B * s.D * s.O,
        {"x": below(256), "w": lambda uniform: centred(uniform) * 250, "bias": below(10_000)},
    ),
    Nest("factorize", dict(N=1200, M=1500, R=30), lambda s: 4 * s.N * s.M * s.R),
]
