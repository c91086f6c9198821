"""What a call from Python costs, against NumPy and against the same code under `torsh-run`."""

import re
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

import numpy as np
from case import Array, Job, Options, random_inputs
from measure import compare
from report import duration, grid, processor
from sides import torsh
from sides.clock import aligned, time_batches

import torsh_opt


@dataclass(frozen=True)
class Call:
    name: str
    text: str
    # The same as a NumPy expression of the parameters.
    formula: str
    shapes: dict[str, tuple[int, ...]]


def dense(rows: int, size: int) -> Call:
    text = """func @main(%x: f32[B, I], %w: f32[I, O], %b: f32[O]) -> f32[B, O] {
      return matmul(%x, %w) + %b
    }"""
    shapes = {"x": (rows, size), "w": (size, size), "b": (size,)}
    return Call(f"dense {rows}x{size}x{size}", text, "x @ w + b", shapes)


def add(count: int) -> Call:
    text = "func @main(%x: f32[N], %y: f32[N]) -> f32[N] { return %x + %y }"
    return Call(f"add {count}", text, "x + y", {"x": (count,), "y": (count,)})


CALLS = [dense(1, 4), dense(8, 32), dense(512, 512), add(1 << 16), add(1 << 20), add(1 << 24)]


def timer(
    call: Call, expression: str, inputs: dict[str, Array], **names: object
) -> Callable[[], float]:
    """Checks an expression, and gives what times it. Each result is dropped before the next."""
    scope = inputs | names
    expected = eval(call.formula, {name: x.astype(np.float64) for name, x in inputs.items()})
    compare(eval(expression, scope), expected, 1e-4, f"{expression} on {call.name}")
    return lambda: time_batches(timeit.Timer(expression, globals=scope).timeit)


def row(call: Call, rounds: int) -> dict[str, str]:
    inputs = {name: aligned(x) for name, x in random_inputs(np.float32, **call.shapes).items()}
    own, general = (torsh_opt.compile(call.text, threads=1, specializations=n) for n in (1, 0))
    arguments = ", ".join(inputs)
    sides = {
        "module(…)": timer(call, f"module({arguments})", inputs, module=own),
        "module.main(…)": timer(call, f"module.main({arguments})", inputs, module=own),
        "symbolic sizes": timer(call, f"module.main({arguments})", inputs, module=general),
        "torsh-run": lambda: torsh.run(call.text, [], Job(inputs, threads=1)).seconds,
        "NumPy": timer(call, call.formula, inputs),
    }
    samples = [{name: side() for name, side in sides.items()} for _ in range(rounds)]
    times = {name: duration(median(sample[name] for sample in samples)) for name in sides}
    return {"call": call.name} | times


def markdown(options: Options, pattern: str, rounds: int) -> str:
    calls = CALLS[:3] if options.quick else CALLS
    rows = [row(call, rounds) for call in calls if re.search(pattern, call.name)]
    if not rows:
        raise SystemExit(f"error: no case in calls matches `{pattern}`")
    notes = f"- One thread; medians of {rounds} rounds. {processor()}; NumPy {np.__version__}."
    return "\n".join([*grid(list(rows[0]), rows), "", notes])
