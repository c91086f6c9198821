"""Checks how ONNX files are read and written: weights, names, damage, refusals and progress."""

import contextlib
import os
import pty
import subprocess
import time

import harness
import numpy as np
import onnx
import pytest
from harness import DTYPES, array, random, torsh_run
from onnx_models import ROUTES, TORSH_IMPORT, model, outputs, save, text_of, torsh_import
from safetensors.numpy import load_file, save_file

WEIGHTS = random((4, 8))


def dense():
    return model("(float[n, 4] x) => (y) { [layer] y = MatMul(x, w) }", w=WEIGHTS)


def with_external_data(**entries):
    built = dense()
    [tensor] = built.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    return built


def refusal(built, folder):
    process = torsh_import(save(built, folder), "-o", folder / "model.tir")
    assert process.returncode == 1, process.stderr
    assert not (folder / "model.tir").exists()
    return process.stderr


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("is_raw", [True, False])
def test_weights_of_every_type(is_raw, route, tmp_path):
    weights = {elem: random((17,), elem) for elem in DTYPES}
    built = model(f"() => ({', '.join(f'w_{elem}' for elem in weights)}) {{}}")
    for elem, x in weights.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        listed = onnx.helper.make_tensor(
            f"w_{elem}", code, x.shape, x.tobytes() if is_raw else x, is_raw
        )
        built.graph.initializer.append(listed)
    for actual, expected in zip(outputs(built, {}, route, tmp_path), weights.values(), strict=True):
        assert harness.mismatch(actual, expected, harness.Match.BITS) is None


def test_weights_go_beside_the_text_and_not_in_it(tmp_path):
    (tmp_path / "text").mkdir()
    text_of(dense(), tmp_path, "-o", tmp_path / "text/net.tir")
    assert sorted(os.listdir(tmp_path / "text")) == ["net.safetensors", "net.tir"]
    stored = 'const(file = "net.safetensors", name = "w") : f32[4, 8]'
    assert stored in (tmp_path / "text/net.tir").read_text()


def test_an_import_overwrites_only_weights_that_it_wrote(tmp_path):
    file, text, weights = save(dense(), tmp_path), tmp_path / "a.tir", tmp_path / "a.safetensors"
    assert [torsh_import(file, "-o", text).returncode for _ in range(2)] == [0, 0]
    save_file({"mine": WEIGHTS}, weights)
    assert "this command did not write it" in torsh_import(file, "-o", text).stderr
    assert list(load_file(weights)) == ["mine"]


@pytest.mark.parametrize("output", ["model.onnx", "data.safetensors", "data.tir"])
def test_an_import_does_not_overwrite_its_input(output, tmp_path):
    where = {"save_as_external_data": True, "location": "data.safetensors", "size_threshold": 0}
    onnx.save(dense(), tmp_path / "model.onnx", **where)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert torsh_import(tmp_path / "model.onnx", "-o", tmp_path / output).returncode == 1
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_model_comes_from_standard_input(tmp_path):
    with save(dense(), tmp_path).open("rb") as file:
        assert "matmul(%x, %w)" in torsh_import(stdin=file).stdout


@pytest.mark.parametrize("route", ROUTES)
def test_names_stay_text(route, tmp_path):
    built = dense()
    names = {"x": "in put:0", "w": '") }\n// \\', "y": "%y"}
    for value in [*built.graph.input, *built.graph.output, *built.graph.initializer]:
        value.name = names[value.name]
    built.graph.node[0].CopyFrom(onnx.helper.make_node("MatMul", [*names.values()][:2], ["%y"]))
    built.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "for"
    [y] = outputs(built, {names["x"]: np.eye(4, dtype=np.float32)}, route, tmp_path)
    np.testing.assert_array_equal(y, WEIGHTS)


@pytest.mark.parametrize("route", ROUTES)
def test_external_data(route, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/all").write_bytes(b"abc" + WEIGHTS.tobytes() + b"de")
    (tmp_path / "link").symlink_to("data/all")
    built = with_external_data(location="link", offset=3, length=WEIGHTS.nbytes)
    [y] = outputs(built, {"x": np.eye(4, dtype=np.float32)}, route, tmp_path)
    np.testing.assert_array_equal(y, WEIGHTS)


@pytest.mark.parametrize("location", ["../other", "{}/other", "file-link", "folder-link/other"])
def test_external_data_stays_in_the_models_folder(location, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "other").write_bytes(WEIGHTS.tobytes())
    (folder / "file-link").symlink_to(tmp_path / "other")
    (folder / "folder-link").symlink_to(tmp_path)
    built = with_external_data(location=location.format(tmp_path))
    assert "is outside the model's folder" in refusal(built, folder)


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "absent"}, "No such file"),
        ({"location": "."}, "not a regular file"),
        ({"location": "data", "offset": 1}, "runs past the end of `data`"),
        ({"location": "data", "offset": "-1"}, "`offset` is not a number"),
        ({"location": "data", "length": 8}, "it has 8 bytes, but `f32[4, 8]` has 128"),
        ({}, "no `location`"),
    ],
)
def test_damaged_external_data(entries, cause, tmp_path):
    (tmp_path / "data").write_bytes(WEIGHTS.tobytes())
    assert cause in refusal(with_external_data(**entries), tmp_path)


def test_damaged_bytes_are_an_error_or_another_valid_model(tmp_path):
    whole, file = dense().SerializeToString(), tmp_path / "model.onnx"
    for damaged in [b"", b"<html>", whole[:9], whole[:100], whole[:-1]]:
        file.write_bytes(damaged)
        assert "it is damaged, or is not an ONNX model" in torsh_import(file).stderr
    weights_start = whole.index(WEIGHTS.tobytes())
    for at in [*range(weights_start), *range(weights_start + WEIGHTS.nbytes, len(whole))]:
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 3]) + whole[at + 1 :])
        process = torsh_import(file)
        assert (process.returncode, "error: " in process.stderr) in [(0, False), (1, True)]


def test_one_error_lists_every_unsupported_op(tmp_path):
    graph = """(float[2] x, bool c) => (y) {
        [first] a = Frobnicate(x)  [second] b = local.fancy(a)  [third] d = Relu<bend = 1>(b)
        y = If(c) <then_branch = t () => (p) { [inner] p = Frobnicate(d) },
            else_branch = e () => (q) { q = local.wrapper(d) }> }
        <domain: "local", opset_import: ["": 18]> wrapper (a) => (b) { b = Frobnicate(a) }"""
    message = refusal(model(graph), tmp_path)
    assert message.count("error: ") == 1
    assert "uses 3 unsupported ops" in message
    assert "`Frobnicate`, in 3 nodes: `first`, `b`, `inner`" in message
    assert "`local.fancy`, in 1 node: `second`" in message
    assert "`Relu` with the attribute `bend`, in 1 node: `third`" in message


REFUSALS = {
    "(float[2] x) => (y) { y = Add(x, z) }": "`z` is used before anything defines it",
    "(float[2] x, float[3] z) => (y) { [sum] y = Add(x, z) }": "Add `sum` of (x, z)",
    "(float[2] x) => (y) { y = Softmax<axis = 1.0>(x) }": "`axis` of `Softmax` has the wrong type",
    "(float[2] x) => (y) { y = Conv() }": "`Conv` needs its input 0",
    "(float[2] x) => (y, z) { y, z = Relu(x) }": "does not support the output `z`",
    "(string[2] x) => (y) { y = Identity(x) }": "strings are not supported",
    "(seq(float[2]) x) => (y) { y = Identity(x) }": "the input `x` is not a tensor",
    "(float[2] x) => (y) { y = SequenceConstruct(x) }": "a sequence is not supported here",
    "(float[2] x) => (y) { s = SequenceConstruct(x)  y = Not(s) }": "only tensors exist",
    "(float[2] x, int64[1] a) => (y) { y = ReduceSum(x, a) }": "`%a` must be known before the run",
    """(float[2] x, int64 n) => (y) { y = Loop(n, "", x) <body = b (i, c, s) => (c, t) {
        t = Concat<axis = 0>(s, s) }> }""": "shape changes between iterations",
    """(float[2] x) => (y) { y = local.f(x) }
        <domain: "local", opset_import: ["local": 1]> f (a) => (b) { b = local.f(a) }""": "nest",
}


@pytest.mark.parametrize("graph", REFUSALS, ids=REFUSALS.values())
def test_refusal(graph, tmp_path):
    assert REFUSALS[graph] in refusal(model(graph), tmp_path)


def test_a_later_opset_is_refused(tmp_path):
    built = model("(float[2] x) => (y) { y = Relu(x) }", opset=99)
    assert "opset 99 is not supported" in refusal(built, tmp_path)


def test_an_error_at_run_time_names_its_node(tmp_path):
    file = save(model("(int64[n] i) => (y) { [lookup] y = Gather(w, i) }", w=WEIGHTS), tmp_path)
    process = torsh_run(file, {"i": array([1, 4], "i64")}, [], tmp_path)
    assert "index 4 is out of bounds" in process.stderr
    assert "Gather `lookup` of (w, i)" in process.stderr


def test_a_profile_names_nodes(tmp_path):
    process = torsh_run(save(dense(), tmp_path), {"x": random((64, 4))}, ["-profile"], tmp_path)
    assert "MatMul `layer` of (x, w)" in process.stdout


def test_long_work_shows_progress_on_a_terminal(tmp_path):
    # The command waits for as long as nothing reads its output.
    os.mkfifo(tmp_path / "model.tir")
    screen, terminal = pty.openpty()
    command = [TORSH_IMPORT, save(dense(), tmp_path), "-o", tmp_path / "model.tir"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stderr=terminal, env=environment) as process:
        os.close(terminal)
        os.set_blocking(screen, False)
        shown, deadline = b"", time.monotonic() + 60
        while b"writing" not in shown and time.monotonic() < deadline:
            time.sleep(0.1)
            with contextlib.suppress(BlockingIOError):
                shown += os.read(screen, 1000)
        (tmp_path / "model.tir").read_text()
    os.close(screen)
    assert process.returncode == 0
    assert b"writing" in shown
