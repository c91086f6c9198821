"""Checks models against ONNX Runtime, straight from ONNX and through `torsh-import`."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import catalog
import numpy as np
import onnxruntime
from model import Array, Arrays, Model

BINARIES = Path(os.environ.get("TORSH_BIN", Path(__file__).parents[2] / "target" / "release"))
# As a share of the largest element of each output.
TOLERANCE = 1e-4
ROUTES = ["direct", "imported"]


class CheckError(Exception):
    """A command failed, or gave a wrong result."""


def reference(onnx: Path, feed: Arrays) -> list[Array]:
    """ONNX Runtime's outputs, on one thread so that none is left spinning."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return list(onnxruntime.InferenceSession(onnx, options).run(None, feed))


def prepare(onnx: Path, feed: Arrays, folder: Path) -> list[str]:
    """Saves the inputs in `folder` and their outputs in `expected` there, and gives the flags."""
    (folder / "expected").mkdir(exist_ok=True)
    for position, output in enumerate(reference(onnx, feed)):
        np.save(folder / "expected" / f"{position}.npy", output)
    for name, array in feed.items():
        np.save(folder / f"{name}.npy", array)
    return [f"-input={name}={folder / name}.npy" for name in feed]


def run(tool: str, *arguments: str | Path) -> None:
    command = [str(word) for word in (BINARIES / tool, *arguments)]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        raise CheckError(f"{shlex.join(command)} gave {process.returncode}:\n{process.stderr}")


def largest_error(actual: Path, expected: Path) -> float:
    """Compares two folders of outputs."""
    names = sorted(file.name for file in expected.iterdir())
    if (written := sorted(file.name for file in actual.iterdir())) != names:
        raise CheckError(f"the outputs are {written}, not {names}")
    errors = []
    for name in names:
        ours, theirs = np.load(actual / name), np.load(expected / name)
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            raise CheckError(
                f"{name} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
            )
        errors.append(float(np.abs(ours - theirs).max() / np.abs(theirs).max()))
        if not errors[-1] <= TOLERANCE:
            raise CheckError(f"{name} is off by {errors[-1]:.1e} of its largest element")
    return max(errors)


def check(onnx: Path, flags: Sequence[str], folder: Path, route: str) -> float:
    """Runs a model whose `folder` is prepared, and gives its error if that is tolerable."""
    with tempfile.TemporaryDirectory() as scratch:
        program, out = onnx, Path(scratch, "out")
        if route == "imported":
            program = Path(scratch, "model.tir")
            run("torsh-import", onnx, "-o", program)
        run("torsh-run", program, *flags, f"-output={out}")
        return largest_error(out, folder / "expected")


def verdict(model: Model, flags: Sequence[str], route: str) -> float | None:
    try:
        return check(model.onnx(), flags, model.onnx().parent, route)
    except CheckError as error:
        print(f"error: {model.name}, {route}: {error}", file=sys.stderr)
        return None


def main() -> None:
    parser = argparse.ArgumentParser(prog="test/models/run", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--prepare", action="store_true", help="only print how to run each")
    arguments = parser.parse_args()
    models = [model for name, model in catalog.BY_NAME.items() if re.search(arguments.filter, name)]
    if not models:
        parser.error(f"`{arguments.filter}` matches none of {', '.join(catalog.BY_NAME)}")

    if not arguments.prepare:
        print(f"| model | source | {' | '.join(ROUTES)} |\n| --- | --- | ---: | ---: |")
    failures = 0
    for model in models:
        onnx = model.onnx()
        flags = prepare(onnx, model.feed(), onnx.parent)
        if arguments.prepare:
            print(shlex.join(["torsh-run", str(onnx), *flags]), flush=True)
            continue
        errors = [verdict(model, flags, route) for route in ROUTES]
        failures += None in errors
        cells = ["failed" if error is None else f"{error:.1e}" for error in errors]
        print(f"| {model.name} | {model.source} | {' | '.join(cells)} |", flush=True)
    if failures:
        sys.exit(f"error: {failures} of {len(models)} models failed")


if __name__ == "__main__":
    main()
