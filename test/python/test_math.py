"""Sweeps the compiled math functions against `long double`. `pytest -s` shows the errors."""

import math

import numpy as np
import pytest
from harness import DTYPES, ROOT, outputs

POINTS = 1 << 16
MOST_ULPS = 4


def erf(x):
    """By a series whose terms are all of one sign. Past 7 the result is 1 to 22 digits."""
    x = np.clip(x, -7, 7)
    series = np.ones_like(x)
    for n in range(150, 0, -1):
        series = 1 + series * (2 * x * x) / (2 * n + 1)
    return x * series * np.exp(-x * x) / np.sqrt(np.arctan(np.longdouble(1)))


def sigmoid(x):
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


# Each function's reference, its range, and the sign that it takes when its argument is negated.
FUNCTIONS = {
    "exp": (np.exp, (0, np.inf), None),
    "log": (np.log, (-np.inf, np.inf), None),
    "sigmoid": (sigmoid, (0, 1), None),
    "tanh": (np.tanh, (-1, 1), -1),
    "erf": (erf, (-1, 1), -1),
    "sin": (np.sin, (-1, 1), -1),
    "cos": (np.cos, (-1, 1), 1),
}
FAR = [1e3, 1e4, 1e30, np.inf]
EXACT = {
    "exp": {0: 1} | {x: np.inf for x in FAR} | {-x: 0 for x in FAR},
    "log": {1: 0},
    "sigmoid": {0: 0.5} | {x: 1 for x in FAR} | {-x: 0 for x in FAR},
    "tanh": {x: 1 for x in [20, *FAR]},
    "erf": {x: 1 for x in [6, *FAR]},
    "sin": {0: 0},
    "cos": {0: 1},
}


def compiled(op, elem, folder, *operands):
    names = "xy"[: len(operands)]
    params = ", ".join(f"%{name}: {elem}[N]" for name in names)
    call = f"{op}({', '.join(f'%{name}' for name in names)})"
    (folder / "math.tir").write_text(f"func @main({params}) -> {elem}[N] {{ return {call} }}")
    inputs = {name: np.asarray(x, DTYPES[elem]) for name, x in zip(names, operands, strict=True)}
    return outputs(folder / "math.tir", inputs, ["-O3"], folder)["0"].astype(DTYPES[elem])


def landmarks(dtype):
    """Where a function changes its method or its result changes class, with the floats beside."""
    info = np.finfo(dtype)
    extremes = [info.smallest_subnormal, info.smallest_normal, info.max]
    points = [0, 0.5, 1, 2, 3, 2**0.5, 0.5**0.5, 2**20, 1e11, np.inf, np.nan, *extremes]
    points = np.array([*points, *np.abs(np.log(extremes))], dtype)
    points = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf)])
    return np.concatenate([points, -points])


def sweep(dtype):
    """Every magnitude, most densely where the functions vary and where sin and cos are 0."""
    generator = np.random.default_rng(0)
    any_bits = np.frombuffer(generator.bytes(POINTS * np.dtype(dtype).itemsize), dtype)
    parts = [
        landmarks(dtype),
        any_bits[np.isfinite(any_bits)],
        np.finfo(dtype).smallest_normal * 2 ** generator.uniform(-np.finfo(dtype).nmant, 2, 1000),
        2 ** generator.uniform(-12, 3, POINTS),
        2 ** generator.uniform(0, 40, POINTS),
        np.round(2 ** generator.uniform(0, 37, POINTS)) * (np.pi / 2),
        *(generator.uniform(-reach, reach, POINTS) for reach in [2, 20, 110, 760]),
    ]
    return np.concatenate(parts).astype(dtype)


def assert_accurate(label, actual, exact, *operands):
    """NaNs and zeros must match, signs included. Infinity counts as the float after the largest."""
    info = np.finfo(actual.dtype)
    assert np.array_equal(np.isnan(actual), np.isnan(exact))
    assert np.array_equal(*(np.signbit(y[~np.isnan(y)]) for y in [actual, exact]))
    assert not actual[exact == 0].any()
    assert np.isinf(actual[np.isinf(exact)]).all()
    overflow = np.longdouble(2) ** info.maxexp
    got, wanted = (np.clip(y.astype(np.longdouble), -overflow, overflow) for y in [actual, exact])
    _, exponent = np.frexp(np.maximum(np.abs(wanted), info.smallest_normal))
    errors = np.ldexp(np.abs(got - wanted), info.nmant + 1 - exponent)
    worst = np.nanargmax(errors)
    report = f"{label}: {errors[worst]:.2f} ULP at {', '.join(str(x[worst]) for x in operands)}"
    print(report)
    assert errors[worst] <= MOST_ULPS, report


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize("elem", ["f32", "f64"])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_accuracy_range_and_symmetry(op, elem, tmp_path):
    reference, (low, high), parity = FUNCTIONS[op]
    x = sweep(DTYPES[elem])
    y, mirrored = np.split(compiled(op, elem, tmp_path, np.concatenate([x, -x])), 2)
    assert_accurate(f"{op} {elem}", y, reference(x.astype(np.longdouble)), x)
    assert not ((y < low) | (y > high)).any()
    if parity:
        assert np.array_equal(mirrored, parity * y, equal_nan=True)


@pytest.mark.parametrize("elem", ["f16", "f32", "f64"])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_exact_values(op, elem, tmp_path):
    assert compiled(op, elem, tmp_path, list(EXACT[op])).tolist() == list(EXACT[op].values())


@pytest.mark.parametrize("op", FUNCTIONS)
def test_every_f16(op, tmp_path):
    x = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    exact = FUNCTIONS[op][0](x.astype(np.float32).astype(np.longdouble))
    assert_accurate(f"{op} f16", compiled(op, "f16", tmp_path, x), exact, x)


@pytest.mark.parametrize("elem", ["f32", "f64"])
def test_pow(elem, tmp_path):
    dtype, generator = DTYPES[elem], np.random.default_rng(1)
    bases = sweep(dtype)[::4]
    # Exponents that spread the results over the whole range, and whole ones for negative bases.
    reach = 1.2 * np.finfo(dtype).maxexp
    exponents = generator.uniform(-reach, reach, len(bases)) / np.log2(np.abs(bases))
    exponents[::2] = np.round(exponents[::2])
    grid_x, grid_y = np.meshgrid(landmarks(dtype), landmarks(dtype))
    x, y = np.append(bases, grid_x), np.append(exponents, grid_y).astype(dtype)
    exact = np.power(x.astype(np.longdouble), y.astype(np.longdouble))
    assert_accurate(f"pow {elem}", compiled("pow", elem, tmp_path, x, y), exact, x, y)


def test_exact_powers(tmp_path):
    powers = compiled("pow", "f32", tmp_path, [2, -3, 10, 9, 4095], [-149, 15, 10, 0.5, 2])
    assert powers.tolist() == [2**-149, -(3**15), 10**10, 3, 4095**2]


@pytest.mark.parametrize(("elem", "digits"), [("f32", 24), ("f64", 53)])
def test_whole_powers_and_roots_are_exact(elem, digits, tmp_path):
    powers = [
        (x, n, x**n)
        for x in range(2, 100_000)
        for n in range(1, digits)
        if n * math.log2(x) < digits
    ]
    roots = [(power, 1 / n, x) for x, n, power in powers if n in (2, 4, 8)]
    x, y, exact = np.array(powers + roots).T
    np.testing.assert_array_equal(compiled("pow", elem, tmp_path, x, y), exact)


def test_a_sample_of_every_f32(tmp_path):
    stride = {"stride": np.array(4099, np.int64)}
    errors = outputs(ROOT / "test/every_f32.tir", stride, [], tmp_path)
    assert all(0.4 < error <= MOST_ULPS for error in errors.values()), errors
