"""PolyBench's 30 kernels: the sizes and inputs for the `.tir` files beside this one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import loop_nest
import numpy as np
from case import Array, Inputs
from loop_nest import Sizes

# Makes an input out of numbers that are uniform between 0 and 1.
Recipe = Callable[[Array], Array]


def dominant(uniform: Array) -> Array:
    """Symmetric with a dominant diagonal: positive definite, and safe to factor without pivots."""
    matrix: Array = (uniform + uniform.T) / 2
    np.fill_diagonal(matrix, len(matrix))
    return matrix


def autocorrelation(uniform: Array) -> Array:
    """Its Toeplitz matrix has a dominant diagonal, yet it decays too slowly to go subnormal."""
    return 0.3 * uniform / np.arange(1, len(uniform) + 1) ** 2


def centred(uniform: Array) -> Array:
    return uniform - 0.5


def below(limit: int) -> Recipe:
    return lambda uniform: uniform * limit


def constant(value: float) -> Recipe:
    return lambda uniform: np.full_like(uniform, value)


@dataclass(frozen=True)
class Kernel:
    """A kernel at the sizes that are timed."""

    name: str
    sizes: Sizes
    # The leading term of its count of operations, with invariant factors taken out of the sums.
    flops: Callable[[SimpleNamespace], int]
    recipes: Mapping[str, Recipe] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return Path(__file__).with_name(f"{self.name}.tir")

    @property
    def params(self) -> list[loop_nest.Param]:
        return loop_nest.params(self.path.read_text())

    def inputs(self) -> Inputs:
        """The same on every run."""
        generator = np.random.default_rng(0)
        inputs = {}
        for param in self.params:
            if param.name in self.sizes:
                value = np.array(self.sizes[param.name])
            else:
                recipe = self.recipes.get(param.name, np.asarray)
                value = recipe(generator.random(param.shape(self.sizes)))
            inputs[param.name] = value.astype(loop_nest.DTYPES[param.elem], copy=False)
        return inputs


# The sizes keep PolyBench's proportions, but for gramschmidt: with its M < N, the columns would be
# dependent and the last of them pure rounding error.
KERNELS = [
    Kernel("correlation", dict(M=720, N=840), lambda s: s.M**2 * s.N),
    Kernel("covariance", dict(M=720, N=840), lambda s: s.M**2 * s.N),
    Kernel("gemm", dict(NI=600, NJ=660, NK=720), lambda s: 2 * s.NI * s.NJ * s.NK),
    Kernel("gemver", dict(N=3000), lambda s: 8 * s.N**2),
    Kernel("gesummv", dict(N=3400), lambda s: 4 * s.N**2),
    Kernel("symm", dict(M=500, N=600), lambda s: 2 * s.M**2 * s.N),
    Kernel("syr2k", dict(M=500, N=600), lambda s: 2 * s.M * s.N**2),
    Kernel("syrk", dict(M=600, N=720), lambda s: s.M * s.N**2),
    Kernel("trmm", dict(M=600, N=720), lambda s: s.M**2 * s.N),
    Kernel("2mm", dict(NI=480, NJ=540, NK=660, NL=720), lambda s: 2 * s.NI * s.NJ * (s.NK + s.NL)),
    Kernel(
        "3mm",
        dict(NI=400, NJ=450, NK=500, NL=550, NM=600),
        lambda s: 2 * s.NJ * (s.NI * s.NK + s.NL * s.NM + s.NI * s.NL),
    ),
    Kernel("atax", dict(M=3800, N=4200), lambda s: 4 * s.M * s.N),
    Kernel("bicg", dict(M=3800, N=4200), lambda s: 4 * s.M * s.N),
    Kernel("doitgen", dict(NQ=105, NR=112, NP=120), lambda s: 2 * s.NQ * s.NR * s.NP * s.NP),
    Kernel("mvt", dict(N=3600), lambda s: 4 * s.N**2),
    Kernel("cholesky", dict(N=1000), lambda s: s.N**3 // 3, {"a": dominant}),
    Kernel("durbin", dict(N=8000), lambda s: 2 * s.N**2, {"r": autocorrelation}),
    Kernel("gramschmidt", dict(M=600, N=500), lambda s: 2 * s.M * s.N**2, {"a": centred}),
    Kernel("lu", dict(N=800), lambda s: 2 * s.N**3 // 3, {"a": dominant}),
    Kernel("ludcmp", dict(N=800), lambda s: 2 * s.N**3 // 3, {"a": dominant}),
    Kernel("trisolv", dict(N=6000), lambda s: s.N**2, {"l": dominant}),
    Kernel("deriche", dict(W=2048, H=1080), lambda s: 30 * s.W * s.H, {"alpha": constant(0.25)}),
    Kernel("floyd-warshall", dict(N=700), lambda s: 2 * s.N**3, {"path": below(1_000_000)}),
    Kernel(
        "nussinov", dict(N=1000), lambda s: s.N**3 // 3, {"bases": below(4), "table": constant(0)}
    ),
    Kernel("adi", dict(steps=40, N=400), lambda s: 26 * s.steps * s.N**2),
    Kernel("fdtd-2d", dict(T=200, NX=500, NY=600), lambda s: 11 * s.T * s.NX * s.NY),
    Kernel("heat-3d", dict(steps=100, N=70), lambda s: 16 * s.steps * s.N**3),
    Kernel("jacobi-1d", dict(steps=4000, N=16000), lambda s: 6 * s.steps * s.N),
    Kernel("jacobi-2d", dict(steps=200, N=650), lambda s: 10 * s.steps * s.N**2),
    Kernel("seidel-2d", dict(steps=50, N=600), lambda s: 9 * s.steps * s.N**2),
]
