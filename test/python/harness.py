"""Runs `.tir` text through `torsh-run`, and compares what comes out with NumPy's answer."""

import enum
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
TORSH_RUN = Path(os.environ.get("TORSH_BIN", ROOT / "target/release")) / "torsh-run"

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
INTEGERS = {
    f"{kind[0]}{bits}": getattr(np, f"{kind}{bits}")
    for kind in ["int", "uint"]
    for bits in [8, 16, 32, 64]
}
DTYPES = FLOATS | INTEGERS | {"bool": np.bool_}
ELEMS = {np.dtype(dtype): elem for elem, dtype in DTYPES.items()}

# Each way to run an op: the flag, and whether the parameters' sizes are symbolic.
MODES = {
    "interpret-constant": ("-interpret", False),
    "interpret": ("-interpret", True),
    "O0": ("-O0", True),
    "O3": ("-O3", True),
}


def is_float(array):
    return ELEMS[array.dtype] in FLOATS


def random(shape, elem="f32"):
    """Values of about unit size that depend only on the shape and the type; small integers."""
    generator = np.random.default_rng([*shape, len(shape), list(DTYPES).index(elem)])
    if elem in FLOATS:
        return generator.standard_normal(shape).astype(DTYPES[elem])
    low, high = (0, 2) if elem == "bool" else (-9, 10)
    return generator.integers(low, high, shape).astype(DTYPES[elem])


def array(values, elem="f32"):
    return np.array(values, DTYPES[elem])


class Match(enum.Enum):
    """How near a float must be to its reference. NaNs and infinities always match exactly."""

    BITS = "the same value, and the same sign of zero"
    ULPS = "within the 4 ULP that a math function may be off, and 1 for the reference"
    SUM = "within the rounding of a sum of terms as large as the largest result, or as 1"


def mismatch(actual, expected, match):
    """Says how a result differs from its reference, or gives None."""
    if expected.dtype == ml_dtypes.bfloat16:
        actual = actual.astype(expected.dtype)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} is not {expected.dtype}{expected.shape}"
    agrees = floats_agree(actual, expected, match) if is_float(expected) else actual == expected
    if agrees.all():
        return None
    first = tuple(map(int, np.argwhere(~agrees)[0]))
    return f"{np.sum(~agrees)} differ; at {first}, {actual[first]} is not {expected[first]}"


@np.errstate(all="ignore")
def floats_agree(actual, expected, match):
    info = ml_dtypes.finfo(expected.dtype)
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    both_nan, is_finite = np.isnan(actual) & np.isnan(expected), np.isfinite(expected)
    if match is Match.BITS:
        return both_nan | (actual == expected) & (np.signbit(actual) == np.signbit(expected))
    if match is Match.ULPS:
        scale, ulps = np.maximum(np.abs(expected), float(info.smallest_normal)), 5
    else:
        scale, ulps = np.abs(expected).max(where=is_finite, initial=1), 32
    # The 16-bit types compute in `f32`, so only their last rounding shows.
    limit = scale * float(info.eps) * (1 if info.bits == 16 else ulps)
    return both_nan | (actual == expected) | is_finite & (np.abs(actual - expected) <= limit)


def torsh_run(source, inputs, flags, folder):
    """Runs a `.tir` file on arrays by name. The outputs go to `folder / "out"`."""
    command = [TORSH_RUN, source, *flags, f"-output={folder / 'out'}"]
    for name, value in inputs.items():
        is_bf16 = value.dtype == ml_dtypes.bfloat16
        np.save(folder / f"{name}.npy", value.astype(np.float32) if is_bf16 else value)
        command.append(f"-input={name}={folder / name}.npy")
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


def outputs(source, inputs, flags, folder):
    """The results and `mut` arguments of a run that must succeed, by the names of their files."""
    process = torsh_run(source, inputs, flags, folder)
    assert process.returncode == 0, process.stderr
    return {file.stem: np.load(file) for file in (folder / "out").iterdir()}


def type_of(value, sizes=None):
    return f"{ELEMS[value.dtype]}[{', '.join(map(str, sizes or value.shape))}]"


@dataclass
class Case:
    """Lines of `.tir` over the inputs `%a`, `%b`, …; the last is the expression to check."""

    text: str
    inputs: list
    expected: list
    match: Match
    # The sizes that stay constant when the others are symbolic.
    constant_sizes: tuple

    def __str__(self):
        return f"{self.text} on {', '.join(map(type_of, self.inputs))}"


@np.errstate(all="ignore")
def case(text, reference, *inputs, match=Match.SUM, elem=None, constant_sizes=()):
    """A case whose `reference` computes on floats in `f64`, and gives an array or a list of them.

    Float results are then rounded to `elem`, which by default is the type of the first input.
    """
    inputs = [np.asarray(value) for value in inputs]
    results = reference(*(x.astype(np.float64) if is_float(x) else x for x in inputs))
    results = [np.asarray(x) for x in (results if isinstance(results, list) else [results])]
    dtype = DTYPES[elem] if elem else inputs[0].dtype
    expected = [x.astype(dtype) if is_float(x) else x for x in results]
    return Case(text, inputs, expected, match, constant_sizes)


def function_of(cases, is_symbolic):
    """One function with the results of all the cases, and its arguments by name."""
    params, arguments, body, results = [], {}, [], []
    for number, each in enumerate(cases):
        for letter, value in zip("abcde", each.inputs, strict=False):
            name = f"{letter}_{number}"
            sizes = [
                f"{name.upper()}_{axis}"
                if is_symbolic and size not in each.constant_sizes
                else size
                for axis, size in enumerate(value.shape)
            ]
            params.append(f"%{name}: {type_of(value, sizes)}")
            arguments[name] = value
        *statements, expression = re.sub(r"%\w+", rf"\g<0>_{number}", each.text).split("\n")
        names = [f"%result{position}_{number}" for position in range(len(each.expected))]
        body += [*statements, f"{', '.join(names)} = {expression}"]
        results += names
    types = [type_of(x, ["?"] * x.ndim) for each in cases for x in each.expected]
    signature = f"func @main({', '.join(params)}) -> ({', '.join(types)}) {{"
    return "\n".join([signature, *body, f"return {', '.join(results)}", "}"]), arguments


def check_cases(cases, mode, folder):
    """Runs all the cases in one process, and reports every one that fails."""
    flag, is_symbolic = MODES[mode]
    text, arguments = function_of(cases, is_symbolic)
    (folder / "cases.tir").write_text(text)
    actual = outputs(folder / "cases.tir", arguments, [flag], folder)
    wanted = [(each, expected) for each in cases for expected in each.expected]
    failures = [
        f"{each}: {problem}"
        for position, (each, expected) in enumerate(wanted)
        if (problem := mismatch(actual[str(position)], expected, each.match))
    ]
    assert not failures, "\n".join(failures)
