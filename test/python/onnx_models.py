"""Writes small ONNX models from ONNX's own text form, and runs them by either route."""

import subprocess

import harness
import numpy as np
import onnx
import onnxruntime

TORSH_IMPORT = harness.TORSH_RUN.with_name("torsh-import")
# `torsh-run` sees the shapes and values of the inputs; `torsh-import` must leave them to the run.
ROUTES = ["direct", "imported"]


def model(graph, opset=18, **weights):
    """A model of `(inputs) => (outputs) { nodes }`, which functions may follow."""
    opsets = f'["": {opset}, "local": 1]'
    parsed = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> main {graph}")
    parsed.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return parsed


def save(built, folder):
    (folder / "model.onnx").write_bytes(built.SerializeToString())
    return folder / "model.onnx"


def torsh_import(*arguments, **options):
    command = [TORSH_IMPORT, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def text_of(built, folder, *flags):
    process = torsh_import(save(built, folder), *flags)
    assert process.returncode == 0, process.stderr
    return process.stdout


def program(built, route, folder):
    """The file that `torsh-run` is given."""
    if route == "direct":
        return save(built, folder)
    text_of(built, folder, "-o", folder / "model.tir")
    return folder / "model.tir"


def outputs(built, inputs, route, folder):
    found = harness.outputs(program(built, route, folder), inputs, [], folder)
    return [found[str(position)] for position in range(len(found))]


def assert_matches_onnx_runtime(built, inputs, route, folder):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    expected = onnxruntime.InferenceSession(built.SerializeToString(), options).run(None, inputs)
    for actual, wanted in zip(outputs(built, inputs, route, folder), expected, strict=True):
        problem = harness.mismatch(actual, np.asarray(wanted), harness.Match.SUM)
        assert problem is None, problem
