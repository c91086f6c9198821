"""How near the cost model's choice of tiles is to the best that a search finds."""

import os
import re
import subprocess
from collections.abc import Callable
from functools import cache
from statistics import geometric_mean, median

import numpy as np
from case import PROGRAMS, Options, random_inputs
from measure import compare
from report import duration, grid, processor
from sides.clock import aligned, time_calls

import torsh_opt

# Each variant takes the place of one pass of `-O3`.
VARIANTS = [
    *(("register-tile", f"register-tile<rank={rank}>") for rank in [1, 2, 3, 4, 6, 8, 12, 16, 24]),
    *(("fuse-tiles", f"fuse-tiles<cache={share}>") for share in [0.25, 0.5, 2, 4]),
    *(("tile", f"tile<cache={share}>") for share in [0.25, 0.5, 2, 4]),
    *((name, "dce") for name in ["fuse-tiles", "prefetch", "stream-stores"]),
]
SECONDS = 0.03


@cache
def usual_passes() -> list[str]:
    command = [f"{os.environ['TORSH_BIN']}/torsh-opt", "-O3", "-print-pipeline-passes"]
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True).strip().split(",")


def row(name: str, text: str, rounds: int) -> tuple[float, dict[str, str]]:
    default = torsh_opt.compile(text, entry=name, threads=1)[name]
    shapes = {
        parameter: tuple(map(int, re.findall(r"\d+", kind.partition("[")[2])))
        for parameter, kind in default.parameters.items()
    }
    inputs = [aligned(x) for x in random_inputs(np.float32, **shapes).values()]
    expected = default(*inputs)

    def timer(old: str, new: str) -> Callable[[], float]:
        passes = ",".join(new if step == old else step for step in usual_passes())
        function = torsh_opt.compile(text, entry=name, passes=passes, threads=1)[name]
        compare(function(*inputs), expected, 1e-4, f"{new} on {name}")
        return lambda: time_calls(lambda: function(*inputs), SECONDS)

    timers = {
        f"`{new}`" if new != "dce" else f"no `{old}`": timer(old, new) for old, new in VARIANTS
    }
    # The winner is timed again, since the least of many noisy times is too low.
    winner = min(timers, key=lambda variant: timers[variant]())
    sides = [timer("", ""), timers[winner]]
    ours, best = map(
        median, zip(*([side() for side in sides] for _ in range(3 * rounds)), strict=True)
    )
    cells = {"default": duration(ours), "best other": duration(best), "found with": winner}
    return ours / best, {"program": name, **cells, "over it": f"{ours / best:.2f}"}


def markdown(options: Options, pattern: str, rounds: int) -> str:
    text = (PROGRAMS / "varied.tir").read_text()
    names = [name for name in torsh_opt.compile(text) if re.search(pattern, name)]
    if not names:
        raise SystemExit(f"error: no case in search matches `{pattern}`")
    ratios, rows = zip(*(row(name, text, rounds) for name in names), strict=True)
    summary = f"geometric mean {geometric_mean(ratios):.2f}, worst {max(ratios):.2f}"
    return "\n".join([*grid(list(rows[0]), rows), "", f"- One thread: {summary}. {processor()}."])
