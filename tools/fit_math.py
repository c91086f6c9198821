"""Fits the polynomials of the vector math prelude, and rewrites the ends of its files with them.

Run it as `python tools/fit_math.py`, with NumPy and mpmath installed. Each fit minimises the
largest relative error of the math function that uses it. Coefficients are rounded one at a time,
lowest power first, and the rest are fitted again to make up for each rounding.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import mpmath as mp
import numpy as np
from numpy.typing import NDArray

Real = Any  # An mpmath number.
Reals = NDArray[Any]

PRELUDE = Path(__file__).resolve().parent.parent / "src" / "prelude"
MARKER = "// The rest of this file is written by tools/fit_math.py.\n"
FLOATS: dict[str, type[np.floating[Any]]] = {"f32": np.float32, "f64": np.float64}
SAMPLES = 300
LAWSON_STEPS = 300
# The c of @erf_f32. Near 0.4 the fit is good, and the first steps' values lie just under powers of
# two where the result's do, so they round finely. This one makes 2 c / sqrt(pi) an `f32` as well.
ERF_CONSTANT = float(np.float32(0.4005432))

mp.mp.dps = 60


@dataclass(frozen=True)
class Fit:
    """A polynomial that is to approximate `target` from `low` to `high`."""

    name: str
    formula: str
    target: Callable[[Real], Real]
    low: Real
    high: Real
    degree: int
    # The lowest coefficients, where they must be exact.
    fixed: tuple[float, ...] = ()
    # An error in the polynomial, divided by this, is the relative error of the math function.
    # Without one, the target itself divides.
    scale: Callable[[Real], Real] | None = None


def erf_seed(a: Real) -> Real:
    """What two steps of v + v^2 turn into `ERF_CONSTANT` erf(a) / erfc(a)."""
    v = ERF_CONSTANT * mp.erf(a) / mp.erfc(a)
    for _ in range(2):
        v = 2 * v / (mp.sqrt(1 + 4 * v) + 1)
    return v


def erf_scale(a: Real) -> Real:
    """Rounding takes less of the error budget as erf nears 1, so the fit may take more there."""
    allowance = 1 + 2.5 * a**6 / (1 + a**6)
    return allowance * mp.diff(erf_seed, a) / mp.diff(mp.erf, a) * mp.erf(a) / a


def fits(elem: str) -> Iterator[Fit]:
    """What the prelude needs for one element type."""
    single = elem == "f32"
    # Argument reductions round, so the ranges are a little wider than in theory.
    half_ln2 = mp.log(2) / 2 * 1.0001
    square = (mp.pi / 4 * (1.06 if single else 1.0001)) ** 2

    yield Fit("exp", "exp(x)", mp.exp, -half_ln2, half_ln2, 5 if single else 11, fixed=(1,))
    yield Fit(
        "tanh",
        "(exp(2 x) - 1) / x",
        lambda x: mp.expm1(2 * x) / x,
        -half_ln2 / 2,
        half_ln2 / 2,
        5 if single else 10,
        fixed=(2,),
    )
    # `pow` takes the first terms of its logarithm apart, with twice the digits.
    first = 1 if single else 2
    yield Fit(
        "atanh",
        f"the series of 2 atanh(s) from s^{2 * first + 1} on, over that power, with x = s^2",
        lambda x: 2 * mp.nsum(lambda k: x**k / (2 * (k + first) + 1), [0, mp.inf]),
        0,
        (3 - mp.sqrt(8)) ** 2,
        3 if single else 7,
        scale=lambda x: 2 / x**first,
    )
    if single:
        yield Fit("fine_exp", "exp(x)", mp.exp, -half_ln2, half_ln2, 6, fixed=(1, 1))
        yield Fit(
            "erf",
            "v / x, for the v of @erf_f32,",
            lambda x: erf_seed(x) / x,
            0,
            3.92,
            9,
            scale=erf_scale,
        )
        yield Fit(
            "log",
            "(log(1 + x) - x) / x^2",
            lambda x: (mp.log1p(x) - x) / x**2,
            mp.sqrt(0.5) - 1,
            mp.sqrt(2) - 1,
            7,
            scale=lambda x: mp.log1p(x) / x**2,
        )
    else:
        yield Fit(
            "erf",
            "erf(a) / a - 1 with x = a^2",
            lambda x: mp.erf(mp.sqrt(x)) / mp.sqrt(x) - 1,
            0,
            1,
            11,
            scale=lambda x: mp.erf(mp.sqrt(x)) / mp.sqrt(x),
        )
        yield Fit(
            "erfc",
            "erfc(x + 1)^(1/8)",
            lambda x: mp.root(mp.erfc(x + 1), 8),
            0,
            4.93,
            17,
            scale=lambda x: mp.erf(x + 1) / (8 * mp.root(mp.erfc(x + 1), 8) ** 7),
        )
        yield Fit(
            "log",
            "2 (atanh(s) - s) / s^3 with x = s^2",
            lambda x: 2 * (mp.atanh(mp.sqrt(x)) / mp.sqrt(x) - 1) / x,
            0,
            (3 - mp.sqrt(8)) ** 2,
            6,
            scale=lambda x: 2 / x,
        )
    yield Fit(
        "sin",
        "sin(r) / r with x = r^2",
        lambda x: mp.sinc(mp.sqrt(x)),
        0,
        square,
        3 if single else 6,
        fixed=(1,),
    )
    yield Fit(
        "cos",
        "cos(r) with x = r^2",
        lambda x: mp.cos(mp.sqrt(x)),
        0,
        square,
        3 if single else 6,
        fixed=(1,),
    )


def orthonormalize(columns: list[Reals]) -> list[Reals]:
    """Gram-Schmidt. Powers of x are too nearly dependent to be fitted in floating point."""
    basis: list[Reals] = []
    for column in columns:
        for unit in basis:
            column = column - unit * unit.dot(column)
        basis.append(column / mp.sqrt(column.dot(column)))
    return basis


def lawson(basis: Reals, goal: Reals) -> Reals:
    """The mix of `basis` whose largest distance from `goal` is least, by reweighted squares."""
    weights = np.ones(len(goal))
    for _ in range(LAWSON_STEPS):
        mix = np.linalg.solve(basis * weights @ basis.T, basis * weights @ goal)
        weights *= abs(mix @ basis - goal)
        weights = weights / weights.max() + 1e-9
    return mix


def solve(fit: Fit, elem: str) -> tuple[list[float], float]:
    """The coefficients, lowest power first, and the largest weighted error that they leave."""
    middle, radius = mp.mpf(fit.high + fit.low) / 2, mp.mpf(fit.high - fit.low) / 2
    x = np.array([middle + radius * mp.cospi((i + 0.5) / SAMPLES) for i in range(SAMPLES)])
    weight = 1 / np.vectorize(fit.scale or fit.target)(x)
    columns = [weight * x**power for power in range(fit.degree + 1)]
    basis = orthonormalize(columns[::-1])
    error = weight * np.vectorize(fit.target)(x)
    coefficients = list(fit.fixed)
    for power, column in enumerate(columns):
        if power >= len(fit.fixed):
            # Only the last vector of the basis involves this power, so it gives the coefficient.
            shares = [unit.dot(error) for unit in basis]
            residue = error - sum(unit * share for unit, share in zip(basis, shares, strict=True))
            share = shares[-1] + lawson(np.array(basis, float), residue.astype(float))[-1]
            coefficients.append(float(FLOATS[elem](share / basis[-1].dot(column))))
        error = error - column * coefficients[power]
        basis.pop()
    return coefficients, float(max(abs(error)))


def function(fit: Fit, elem: str) -> str:
    """The `.tir` function that evaluates a fit by Horner's rule."""
    coefficients, error = solve(fit, elem)
    literals = [
        np.format_float_scientific(FLOATS[elem](c), trim="0", exp_digits=1).replace("e+0", "")
        for c in coefficients
    ]
    span = f"[{float(fit.low):.3g}, {float(fit.high):.3g}]"
    lines = [
        f"\n// {fit.formula} on {span}, with a weighted error of {error:.1e}.",
        f"func @{fit.name}_polynomial_{elem}(%x: {elem}) -> {elem} {{",
    ]
    higher = literals.pop()
    for power in reversed(range(1, len(literals))):
        lines.append(f"  %p{power} = fma(%x, {higher}, {literals[power]})")
        higher = f"%p{power}"
    return "\n".join([*lines, f"  return fma(%x, {higher}, {literals[0]})", "}\n"])


def main() -> None:
    for elem in FLOATS:
        path = PRELUDE / f"math_{elem}.tir"
        by_hand, _ = path.read_text().split(MARKER)
        path.write_text(by_hand + MARKER + "".join(function(fit, elem) for fit in fits(elem)))


if __name__ == "__main__":
    main()
