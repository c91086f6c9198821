"""PolyBench's 30 kernels: the sizes and inputs for the `.tir` files beside this one."""

from functools import partial
from pathlib import Path

import numpy as np
from case import Array
from loop_kernel import Kernel, below, centred, constant

Nest = partial(Kernel, Path(__file__).parent)


def dominant(uniform: Array) -> Array:
    """Symmetric with a dominant diagonal: positive definite, and safe to factor without pivots."""
    matrix: Array = (uniform + uniform.T) / 2
    np.fill_diagonal(matrix, len(matrix))
    return matrix


def autocorrelation(uniform: Array) -> Array:
    """Its Toeplitz matrix has a dominant diagonal, yet it decays too slowly to go subnormal."""
    return 0.3 * uniform / np.arange(1, len(uniform) + 1) ** 2


# The sizes keep PolyBench's proportions, but for gramschmidt: with its M < N, the columns would be
# dependent and the last of them pure rounding error.
KERNELS = [
    Nest("correlation", dict(M=720, N=840), lambda s: s.M**2 * s.N),
    Nest("covariance", dict(M=720, N=840), lambda s: s.M**2 * s.N),
    Nest("gemm", dict(NI=600, NJ=660, NK=720), lambda s: 2 * s.NI * s.NJ * s.NK),
    Nest("gemver", dict(N=3000), lambda s: 8 * s.N**2),
    Nest("gesummv", dict(N=3400), lambda s: 4 * s.N**2),
    Nest("symm", dict(M=500, N=600), lambda s: 2 * s.M**2 * s.N),
    Nest("syr2k", dict(M=500, N=600), lambda s: 2 * s.M * s.N**2),
    Nest("syrk", dict(M=600, N=720), lambda s: s.M * s.N**2),
    Nest("trmm", dict(M=600, N=720), lambda s: s.M**2 * s.N),
    Nest("2mm", dict(NI=480, NJ=540, NK=660, NL=720), lambda s: 2 * s.NI * s.NJ * (s.NK + s.NL)),
    Nest(
        "3mm",
        dict(NI=400, NJ=450, NK=500, NL=550, NM=600),
        lambda s: 2 * s.NJ * (s.NI * s.NK + s.NL * s.NM + s.NI * s.NL),
    ),
    Nest("atax", dict(M=3800, N=4200), lambda s: 4 * s.M * s.N),
    Nest("bicg", dict(M=3800, N=4200), lambda s: 4 * s.M * s.N),
    Nest("doitgen", dict(NQ=105, NR=112, NP=120), lambda s: 2 * s.NQ * s.NR * s.NP * s.NP),
    Nest("mvt", dict(N=3600), lambda s: 4 * s.N**2),
    Nest("cholesky", dict(N=1000), lambda s: s.N**3 // 3, {"a": dominant}),
    Nest("durbin", dict(N=8000), lambda s: 2 * s.N**2, {"r": autocorrelation}),
    Nest("gramschmidt", dict(M=600, N=500), lambda s: 2 * s.M * s.N**2, {"a": centred}),
    Nest("lu", dict(N=800), lambda s: 2 * s.N**3 // 3, {"a": dominant}),
    Nest("ludcmp", dict(N=800), lambda s: 2 * s.N**3 // 3, {"a": dominant}),
    Nest("trisolv", dict(N=6000), lambda s: s.N**2, {"l": dominant}),
    Nest("deriche", dict(W=2048, H=1080), lambda s: 30 * s.W * s.H, {"alpha": constant(0.25)}),
    Nest("floyd-warshall", dict(N=700), lambda s: 2 * s.N**3, {"path": below(1_000_000)}),
    Nest(
        "nussinov", dict(N=1000), lambda s: s.N**3 // 3, {"bases": below(4), "table": constant(0)}
    ),
    Nest("adi", dict(steps=40, N=400), lambda s: 26 * s.steps * s.N**2),
    Nest("fdtd-2d", dict(T=200, NX=500, NY=600), lambda s: 11 * s.T * s.NX * s.NY),
    Nest("heat-3d", dict(steps=100, N=70), lambda s: 16 * s.steps * s.N**3),
    Nest("jacobi-1d", dict(steps=4000, N=16000), lambda s: 6 * s.steps * s.N),
    Nest("jacobi-2d", dict(steps=200, N=650), lambda s: 10 * s.steps * s.N**2),
    Nest("seidel-2d", dict(steps=50, N=600), lambda s: 9 * s.steps * s.N**2),
]
