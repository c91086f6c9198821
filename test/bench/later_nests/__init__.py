"""Fifteen nests that were written after the tuning: the sizes and inputs for the files here."""

from functools import partial
from pathlib import Path

from loop_kernel import Kernel, below, centred

Nest = partial(Kernel, Path(__file__).parent)

KERNELS = [
    Nest("beamformer", dict(D=181, T=4000, S=36), lambda s: 8 * s.D * s.T * s.S),
    Nest("goertzel", dict(F=600, K=50, N=205), lambda s: 3 * s.F * s.K * s.N, {"x": centred}),
    Nest("upsample", dict(N=480_000, P=3, T=25, L=480_024), lambda s: 2 * s.N * s.P * s.T),
    Nest("separable-blur", dict(H=1080, W=1440, K=15), lambda s: 4 * s.H * s.W * s.K),
    Nest("local-means", dict(H=300, W=400), lambda s: 49 * 31 * s.H * s.W),
    Nest("seams", dict(H=1500, W=2000), lambda s: 3 * s.H * s.W, {"energy": below(256)}),
    Nest("ranks", dict(N=1800, V=21), lambda s: 2 * s.N**2 * s.V),
    Nest("mahalanobis", dict(N=30_000, D=50), lambda s: 2 * s.N * s.D**2),
    Nest(
        "bootstrap",
        dict(R=400, N=3000, V=26),
        lambda s: s.R * s.N * s.V,
        {"draws": lambda uniform: uniform * uniform.shape[1]},
    ),
    Nest("widest-paths", dict(N=550), lambda s: 2 * s.N**3, {"width": below(100_000)}),
    Nest("spring-layout", dict(N=3300), lambda s: 15 * s.N**2, {"edges": below(2)}),
    Nest("modularity", dict(N=2200, C=19), lambda s: 2 * s.N**2 * s.C),
    Nest("norm-gradient", dict(N=3500, C=300), lambda s: 8 * s.N * s.C),
    Nest("support-vectors", dict(N=4000, S=900, D=30), lambda s: 3 * s.N * s.S * s.D),
    Nest(
        "filter-gradient",
        dict(B=10, O=40, C=30, K=5, N=1000, L=1004),
        lambda s: 2 * s.B * s.O * s.C * s.K * s.N,
    ),
]
