"""The compiler's own speed on large functions: against mlir-opt, and how each pass's time grows.

The filter chooses among the passes, and the row `mlir-opt`.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from math import inf
from pathlib import Path
from statistics import median

import large_functions
import native
from case import Options
from report import duration, grid, processor

MLIR_OPT = "mlir-opt-22"
OPS, QUICK_OPS = 300_000, 3_000
# The large function has this many times the ops of the small one, so linear passes grow as much.
GROWTH = 10
# A pass that is quadratic would otherwise run for hours.
PATIENCE_SECONDS = 400


def torsh_opt() -> str:
    return f"{os.environ['TORSH_BIN']}/torsh-opt"


def write(path: Path, lines: Iterable[str]) -> Path:
    path.write_text("\n".join(lines) + "\n")
    return path


def count_ops(path: Path) -> int:
    return len(re.findall(r"^ *%\w+ = ", path.read_text(), re.MULTILINE))


def against_mlir(folder: Path, count: int, rounds: int) -> Iterator[str]:
    """Times whole processes that parse, verify, run CSE and print to a file."""
    native.install("mlir")
    ops = large_functions.scalar_chain(count)
    ours = write(folder / "chain.tir", large_functions.as_tir(ops))
    theirs = write(folder / "chain.mlir", large_functions.as_mlir(ops))
    commands: dict[str, list[str | Path]] = {
        "torsh-opt": [torsh_opt(), ours, "-passes=cse"],
        "mlir-opt": [MLIR_OPT, theirs, "--cse"],
    }
    duplicates = len(ops) - len(set(ops))
    times: dict[str, list[float]] = {side: [] for side in commands}
    for _ in range(rounds):
        for side, command in commands.items():
            start = time.perf_counter()
            subprocess.run([*command, "-o", folder / side], check=True)
            times[side].append(time.perf_counter() - start)
            if (removed := len(ops) - count_ops(folder / side)) != duplicates:
                sys.exit(f"error: {side} removed {removed} ops, of {duplicates} duplicates")
    seconds = {side: median(samples) for side, samples in times.items()}
    row = {
        "parse, verify, CSE and print": f"{len(ops):,} ops, {duplicates:,} removed",
        **{side: duration(each) for side, each in seconds.items()},
        "ratio": f"{seconds['mlir-opt'] / seconds['torsh-opt']:.2f}×",
    }
    return grid(list(row), [row])


def time_pass(name: str, path: Path) -> float:
    """The time in the pass alone, without parsing. It is infinite if the pass was stopped."""
    command = [torsh_opt(), str(path), f"-passes={name}", "-time-passes", "-disable-output"]
    try:
        process = subprocess.run(
            command,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return inf
    total = re.search(r"Total Execution Time: (\S+)", process.stderr)
    if process.returncode or not total:
        sys.exit(f"error: `{name}` failed on {path.name}:\n{process.stderr}")
    return float(total[1])


def median_time(name: str, path: Path, rounds: int) -> float:
    first = time_pass(name, path)
    if first == inf:
        return inf
    return median([first, *(time_pass(name, path) for _ in range(rounds - 1))])


def growth(folder: Path, names: list[str], count: int, rounds: int) -> Iterator[str]:
    counts = [count // GROWTH, count]
    paths = [write(folder / f"{ops}.tir", large_functions.mixed(ops)) for ops in counts]
    columns = ["pass", *(f"{ops:,} ops" for ops in counts), f"growth ({GROWTH}× is linear)"]
    rows = []
    for number, name in enumerate(names, 1):
        print(f"[{number}/{len(names)}] {name}", file=sys.stderr)
        small, large = (median_time(name, path, rounds) for path in paths)
        times = [f"over {PATIENCE_SECONDS} s" if t == inf else duration(t) for t in (small, large)]
        ratio = f"{large / small:.1f}×" if small > 0 and large < inf else ""
        rows.append(dict(zip(columns, [f"`{name}`", *times, ratio], strict=True)))
    return grid(columns, rows)


def markdown(options: Options, pattern: str, rounds: int) -> str:
    count = QUICK_OPS if options.quick else OPS
    listing = subprocess.check_output([torsh_opt(), "-print-passes"], text=True)
    names = [name for name in re.findall(r"^\S+", listing, re.M) if re.search(pattern, name)]
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        if re.search(pattern, "mlir-opt"):
            lines += [*against_mlir(Path(folder), count, rounds), ""]
        if names:
            lines += [*growth(Path(folder), names, count, rounds), ""]
    if not lines:
        sys.exit(f"error: no case in scale matches `{pattern}`")
    return "\n".join([*lines, f"- Times are medians; rounds: {rounds}. {processor()}."])
