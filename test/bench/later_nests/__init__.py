"""Fifteen nests that were written after the tuning: the sizes and inputs for the files here."""

from functools import partial
from pathlib import Path

from loop_kernel import Kernel, below, centred

Nest = partial(Kernel, Path(__file__).parent)
PICTURES = {name: below(256) for name in ("image", "left", "right")}

KERNELS = [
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
