"""How soon a model is ready from a cold cache and a warm one, and the most memory that it takes."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import catalog
import numpy as np
import onnx
from case import Options
from model import Arrays
from report import duration, grid, processor

PEAK = Path(__file__).parents[1] / "peak.py"
SIDES = ["cold", "warm", "ONNX Runtime"]

# What a process takes to run this is its own code and LLVM's, or Python's and the peer's.
EMPTY_MODEL = """<ir_version: 9, opset_import: ["": 18]>
empty (float[64, 64] x) => (float[64, 64] y) { y = MatMul(x, x) }"""

PEER = """
import json, sys, time, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2
start = time.perf_counter()
session = onnxruntime.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
print(json.dumps({"compile_s": time.perf_counter() - start}))
feed = {name: numpy.load(file) for _, name, file in (it.split("=", 2) for it in sys.argv[2:])}
for _ in range(3):
    session.run(None, feed)
"""


class Start(NamedTuple):
    seconds: float
    peak_bytes: float


def start(command: list[str]) -> Start:
    output = subprocess.check_output([sys.executable, "-S", PEAK, *command], text=True)
    times, peak = output.splitlines()
    return Start(json.loads(times)["compile_s"], int(peak))


def measure(file: Path, feed: Arrays, rounds: int) -> list[Start]:
    """The medians of each side, in a process of its own. Each round has a new cache."""
    starts = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            arguments = [str(file)]
            for number, (name, array) in enumerate(feed.items()):
                np.save(f"{folder}/{number}.npy", array)
                arguments.append(f"-input={name}={folder}/{number}.npy")
            flags = ["-threads=2", "-bench", "-json", f"-cache={folder}/cache"]
            ours = [f"{os.environ['TORSH_BIN']}/torsh-run", *arguments, *flags]
            starts.append(
                [start(it) for it in [ours, ours, [sys.executable, "-c", PEER, *arguments]]]
            )
    return [Start(*map(median, zip(*side, strict=True))) for side in zip(*starts, strict=True)]


def markdown(options: Options, pattern: str, rounds: int) -> str:
    models = [model for model in catalog.MODELS if re.search(pattern, model.name)]
    if not models:
        sys.exit(f"error: no case in ready matches `{pattern}`")
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(onnx.parser.parse_model(EMPTY_MODEL), empty := Path(folder, "empty.onnx"))
        bases = [it.peak_bytes for it in measure(empty, {"x": np.ones((64, 64), np.float32)}, 1)]
    rows = []
    for model in models:
        starts = list(zip(SIDES, measure(model.onnx(), model.feed(), rounds), bases, strict=True))
        times = {f"ready, {side}": duration(it.seconds) for side, it, _ in starts}
        peaks = {f"MB, {side}": f"{(it.peak_bytes - base) / 1e6:.0f}" for side, it, base in starts}
        rows.append({"model": model.name} | times | peaks)
    less = ", ".join(f"{base / 1e6:.0f} MB {side}" for side, base in zip(SIDES, bases, strict=True))
    notes = [
        f"- Memory is the peak resident size, less that for a model with no weights: {less}.",
        f"- Two threads. Figures are medians; rounds: {rounds}. {processor()}.",
    ]
    return "\n".join([*grid(list(rows[0]), rows), "", *notes])
