"""What a call through C costs, against the same call under `torsh-run`, from tiny to large."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import median

import native
import numpy as np
from case import Array, Job, Options, random_inputs
from measure import compare
from report import duration, grid, processor
from sides import torsh

PROGRAM = """
func @main(%x: f32[B, I], %w: f32[I, O], %b: f32[O]) -> f32[B, O] {
  return matmul(%x, %w) + %b
}
"""
# B, I and O, and the threads.
ROWS = [
    ((1, 4, 4), 1),
    ((1, 64, 64), 1),
    ((64, 256, 256), 1),
    ((1024, 1024, 1024), 1),
    ((1024, 1024, 1024), 2),
]
TOLERANCE = 1e-4

# It gives the seconds for a call, and the result.
Timer = Callable[[], tuple[float, Array]]


def through_torsh_run(job: Job) -> tuple[float, Array]:
    timing = torsh.run(PROGRAM, (), job)
    assert not isinstance(timing.result, Mapping)
    return timing.seconds, timing.result


def through_c(job: Job, sizes: Mapping[str, int], are_fixed: bool, folder: Path) -> Timer:
    """Builds the library and the program, and gives what runs that."""
    folder.mkdir()
    flags = [f"-dim={name}={size}" for name, size in sizes.items() if are_fixed]
    compiler, library = f"{os.environ['TORSH_BIN']}/torsh-compile", folder / "libtimed.so"
    command = [compiler, *flags, f"-threads={job.threads}", "-o", str(library)]
    subprocess.run(command, input=PROGRAM, text=True, check=True)
    shape = (sizes["B"], sizes["O"])
    tensors = {**job.inputs, "result": np.zeros(shape, np.float32)}
    arguments = [] if are_fixed else [str(size) for size in sizes.values()]
    arguments += [f"tensors[{position}]" for position in range(len(tensors))]
    source = Path(__file__).parents[1] / "call.c"
    built = native.build(source, f"-I{folder}", f"-DARGUMENTS={','.join(arguments)}", str(library))
    shutil.copy(built, folder)

    def run() -> tuple[float, Array]:
        for name, tensor in tensors.items():
            tensor.tofile(folder / name)
        seconds = subprocess.check_output(["./call", str(job.threads), *tensors], cwd=folder)
        return float(seconds), np.fromfile(folder / "result", np.float32).reshape(shape)

    return run


def measure(sizes: Mapping[str, int], threads: int, rounds: int) -> Iterator[tuple[str, float]]:
    """The median time of each way to call."""
    batch, inner, outer = sizes.values()
    inputs = random_inputs(np.float32, x=(batch, inner), w=(inner, outer), b=(outer,))
    job, expected = Job(inputs, threads), inputs["x"].astype(np.float64) @ inputs["w"] + inputs["b"]
    with tempfile.TemporaryDirectory() as folder:
        timers: dict[str, Timer] = {
            "`torsh-run`": partial(through_torsh_run, job),
            "C, sizes fixed": through_c(job, sizes, True, Path(folder, "fixed")),
            "C, sizes passed": through_c(job, sizes, False, Path(folder, "passed")),
        }
        times: dict[str, list[float]] = {side: [] for side in timers}
        for _ in range(rounds):
            for side, timer in timers.items():
                seconds, result = timer()
                compare(result, expected, TOLERANCE, f"{side}: the result")
                times[side].append(seconds)
    return ((side, median(samples)) for side, samples in times.items())


def markdown(options: Options, pattern: str, rounds: int) -> str:
    rows = []
    for sizes, threads in ROWS[:1] if options.quick else ROWS:
        name = "×".join(map(str, sizes))
        if re.search(pattern, name) and threads <= len(os.sched_getaffinity(0)):
            times = measure(dict(zip("BIO", sizes, strict=True)), threads, rounds)
            cells = {side: duration(seconds) for side, seconds in times}
            rows.append({"`x @ w + b`": name, "threads": str(threads), **cells})
    if not rows:
        sys.exit(f"error: no case in c_calls matches `{pattern}`")
    note = f"- Times are medians; rounds: {rounds}. {processor()}."
    return "\n".join([*grid(list(rows[0]), rows), "", note])
