"""Runs the `onnx` package's node tests through `torsh-run`, and makes the table of docs/onnx.md.

As a script it runs the cases whose names match a pattern, and passes on any flags:

    python test/python/onnx_nodes.py 'resize|gather' -interpret
"""

import collections
import enum
import os
import pickle
import re
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
from harness import ELEMS, ROOT, TORSH_RUN

# Making the cases takes the package several seconds.
CACHE = ROOT / "target" / f"onnx-nodes-{onnx.__version__}"
RANDOM_OPS = re.compile("Random|Bernoulli|Multinomial")


@dataclass
class Case:
    name: str
    # The op under test, which an expanded case spells out in other ops.
    op: str
    input_names: list
    expected: list
    rtol: float
    atol: float


class Verdict(enum.Enum):
    PASSED = "the outputs are within the case's own tolerances"
    REFUSED = "an error says that something is not supported"
    WRONG = "anything else"


def nodes(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes(attribute.g)


def is_counted(case):
    """Whether a case uses ONNX's own ops at inference, on plain numeric tensors, none random."""
    graph = case.model.graph
    plain = {onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in ELEMS}
    return (
        all(value.type.tensor_type.elem_type in plain for value in [*graph.input, *graph.output])
        and not any(node.domain or RANDOM_OPS.match(node.op_type) for node in nodes(graph))
        and "training" not in case.name
    )


def as_array(value):
    is_proto = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_proto else np.asarray(value)


def write_cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        collected = collect_testcases(None)
    ops = {case.name: case.model.graph.node[-1].op_type for case in collected}
    written = []
    for case in filter(is_counted, collected):
        folder = CACHE / case.name
        folder.mkdir(parents=True, exist_ok=True)
        onnx.save(case.model, folder / "model.onnx")
        [(inputs, expected)] = case.data_sets
        for position, value in enumerate(map(as_array, inputs)):
            is_bf16 = value.dtype == ml_dtypes.bfloat16
            np.save(folder / f"{position}.npy", value.astype(np.float32) if is_bf16 else value)
        op = ops.get(re.sub(r"_expanded(_ver\d+)?$", "", case.name), ops[case.name])
        names = [value.name for value in case.model.graph.input]
        written.append((case.name, op, names, [*map(as_array, expected)], case.rtol, case.atol))
    (CACHE / "index.new").write_bytes(pickle.dumps(written))
    (CACHE / "index.new").replace(CACHE / "index")


def cases():
    if not (CACHE / "index").exists():
        write_cases()
    return [Case(*fields) for fields in pickle.loads((CACHE / "index").read_bytes())]


def difference(case, actual, expected):
    """Says how an output is outside the tolerances, as ONNX's own runner applies them."""
    rtol = case.rtol
    if expected.dtype == ml_dtypes.bfloat16:
        # That runner allows two units in the last place of this type.
        expected, rtol = expected.astype(np.float32), max(rtol, 2**-6)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"{actual.dtype}{actual.shape} is not {expected.dtype}{expected.shape}"
    with np.errstate(all="ignore"):
        is_float = expected.dtype.kind == "f"
        agrees = (
            np.isclose(actual, expected, rtol, case.atol, True) if is_float else actual == expected
        )
    if np.all(agrees):
        return None
    first = tuple(map(int, np.argwhere(~agrees)[0]))
    return f"{np.sum(~agrees)} differ; at {first}, {actual[first]} is not {expected[first]}"


def run(case, flags=(), program=None):
    """Runs the model of a case, or a `program` made of it. Gives a verdict and its reason."""
    folder = CACHE / case.name
    inputs = [f"-input={name}={folder / f'{at}.npy'}" for at, name in enumerate(case.input_names)]
    with tempfile.TemporaryDirectory() as out:
        command = [TORSH_RUN, program or folder / "model.onnx", *flags, *inputs, f"-output={out}"]
        process = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
        if process.returncode != 0:
            return failure(process)
        for position, expected in enumerate(case.expected):
            if problem := difference(case, np.load(Path(out) / f"{position}.npy"), expected):
                return Verdict.WRONG, f"output {position}: {problem}"
    return Verdict.PASSED, ""


def failure(process):
    """The verdict on a command that failed."""
    is_clear = process.returncode == 1 and re.search("unsupported|not support", process.stderr)
    return Verdict.REFUSED if is_clear else Verdict.WRONG, process.stderr


def run_all(chosen, run_one):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(run_one, chosen))
    return [(case, *outcome) for case, outcome in zip(chosen, outcomes, strict=True)]


def table(outcomes):
    """Markdown that says how many cases pass, in all and for each op."""
    totals = collections.Counter(case.op for case, _, _ in outcomes)
    passes = collections.Counter(c.op for c, verdict, _ in outcomes if verdict is Verdict.PASSED)
    rows = {"all": [], "some": [], "none": []}
    for op, total in sorted(totals.items()):
        row = "all" if passes[op] == total else "some" if passes[op] else "none"
        rows[row].append(f"`{op}` {total}" if row == "all" else f"`{op}` {passes[op]}/{total}")
    passed, count = passes.total(), totals.total()
    lines = [f"{passed:,} of {count:,} cases pass, which is {passed / count:.1%}.", ""]
    lines += ["| cases that pass | ops, each with its number of cases |", "| --- | --- |"]
    return "\n".join(lines + [f"| {row} | {', '.join(ops)} |" for row, ops in rows.items() if ops])


def main(pattern, *flags):
    chosen = [case for case in cases() if re.search(pattern, case.name)]
    outcomes = run_all(chosen, lambda case: run(case, flags))
    for case, verdict, reason in outcomes:
        if verdict is not Verdict.PASSED:
            print(verdict.name, case.name, re.search(r"(error: |output).*|$", reason)[0] or reason)
    print(table(outcomes).partition("\n")[0])


if __name__ == "__main__":
    main(*sys.argv[1:])
