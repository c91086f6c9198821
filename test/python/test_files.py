"""What goes into and comes out of `torsh-run`: `.npy` files, safetensors files and printed text."""

import json
import subprocess

import ml_dtypes
import numpy as np
import pytest
from harness import DTYPES, TORSH_RUN, random, type_of


def run(folder, text, *flags):
    (folder / "main.tir").write_text(text)
    command = [TORSH_RUN, folder / "main.tir", "-interpret", *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def error_of(process):
    assert process.returncode == 1
    return process.stderr


def identity(type_):
    return f"func @main(%x: {type_}) -> {type_} {{ return %x }}"


def round_trip(folder, type_, value):
    np.save(folder / "x.npy", value)
    process = run(folder, identity(type_), f"-input=x={folder}/x.npy", f"-output={folder}/a/b")
    assert process.returncode == 0, process.stderr
    return np.load(folder / "a/b/0.npy")


@pytest.mark.parametrize("elem", [elem for elem in DTYPES if elem != "bf16"])
@pytest.mark.parametrize("shape", [(), (5,), (2, 0), (2, 3, 4)])
def test_any_order_and_endianness_is_read(tmp_path, elem, shape):
    value = np.asarray(random(shape, elem))
    foreign = value.astype(value.dtype.newbyteorder(">"), order="F")
    for stored in [value, foreign]:
        result = round_trip(tmp_path, type_of(value), stored)
        np.testing.assert_array_equal(result, value, strict=True)


def test_bf16_comes_as_raw_bytes_or_float32_and_goes_as_float32(tmp_path):
    value = random((7,))
    rounded = value.astype(ml_dtypes.bfloat16)
    for stored in [value, rounded]:
        result = round_trip(tmp_path, "bf16[N]", stored)
        np.testing.assert_array_equal(result, rounded.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("value", "keep", "message"),
    [
        (np.ones(4), slice(None), "convert the float64 array with `.astype(numpy.float32)`"),
        (np.ones(4, "f4"), slice(-1), "x.npy`: it is truncated"),
        (np.ones(4, "f4"), slice(20), "x.npy`: its header is not understood"),
        (np.ones(4, "f4"), slice(1, None), "x.npy`: it is not a `.npy` file"),
        (np.ones(4, "c8"), slice(None), "x.npy`: its type '<c8'"),
    ],
)
def test_a_bad_input_file_is_explained(tmp_path, value, keep, message):
    file = tmp_path / "x.npy"
    np.save(file, value)
    file.write_bytes(file.read_bytes()[keep])
    assert message in error_of(run(tmp_path, identity("f32[N]"), f"-input=x={file}"))


def test_outputs_stay_in_their_folder_and_apart(tmp_path):
    flags = ["-random-inputs", f"-output={tmp_path}/out"]
    run(tmp_path, 'func @main(%"../c": mut f32[2]) -> i64 { return 1 }', *flags)
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == [".._c.npy", "0.npy"]
    clash = run(tmp_path, "func @main(%0: mut f32[2]) -> i64 { return 1 }", *flags)
    assert "two outputs would be written" in error_of(clash)


def save_weights(file, tensors, misalignment=0):
    """Writes `f32` tensors as safetensors, starting so many bytes past an aligned position."""
    index, data = {}, b""
    for name, value in tensors.items():
        offsets = [len(data), len(data) + value.nbytes]
        index[name] = {"dtype": "F32", "shape": value.shape, "data_offsets": offsets}
        data += value.tobytes()
    header = json.dumps(index).encode()
    header += b" " * ((misalignment - len(header)) % 8)
    file.write_bytes(len(header).to_bytes(8, "little") + header + data)


@pytest.mark.parametrize("misalignment", [0, 1])
def test_calls_complete_the_names_of_weights(tmp_path, misalignment):
    tensors = {f"net.{layer}.w": random((2, layer + 3))[:, :2].copy() for layer in range(2)}
    save_weights(tmp_path / "w.safetensors", tensors, misalignment)
    text = """
        func @layer() -> f32[2, 2] { %w = const(name = "w") : f32[2, 2]  return %w }
        func @net() -> f32[2, 2] { return @layer(prefix = "0.") - @layer(prefix = "1.") }
        func @main() -> f32[2, 2] { return @net(file = "w.safetensors", prefix = "net.") }
    """
    assert run(tmp_path, text).stdout == f"{tensors['net.0.w'] - tensors['net.1.w']}\n"


@pytest.mark.parametrize(
    ("name", "type_", "keep", "message"),
    [
        ("fc.wieght", "f32[2]", slice(None), "did you mean `fc.weight`?"),
        ("fc.weight", "f32[3]", slice(None), "w.safetensors` is `f32[2]`, not `f32[3]`"),
        ("fc.weight", "i32[2]", slice(None), "w.safetensors` is `f32[2]`, not `i32[2]`"),
        ("fc.weight", "f32[2]", slice(-1), "w.safetensors`: it is truncated"),
        ("fc.weight", "f32[2]", slice(0), "w.safetensors`: it is not a whole safetensors file"),
    ],
)
def test_a_bad_weight_is_explained(tmp_path, name, type_, keep, message):
    file = tmp_path / "w.safetensors"
    save_weights(file, {"fc.weight": random((2,))})
    file.write_bytes(file.read_bytes()[keep])
    constant = f'const(file = "w.safetensors", name = "{name}") : {type_}'
    error = error_of(run(tmp_path, f"func @main() -> {type_} {{\n%w = {constant}\nreturn %w }}"))
    assert "main.tir:2:" in error
    assert message in error


PRINTED = [
    *(random(shape, elem) for shape in [(3,), (4, 30), (2, 2, 2, 3)] for elem in ["f32", "f64"]),
    *(random(shape, elem) for shape in [(60,), (2000,), (7, 6, 50)] for elem in ["i32", "bool"]),
    *(np.array(x, "f4") for x in [0.1, -0.0, 1e-5, 1e20, np.nan, [1, 2.5, -np.inf], [np.nan]]),
    *(np.array(x) for x in [True, [True], -3, 1e15, [1e-5, 1], [1.5e200, np.nan, -1], [1, 1001.0]]),
    random((40, 40)),
    random((5,), "f16"),
    np.zeros((2, 0)),
]


@pytest.mark.parametrize("value", PRINTED, ids=type_of)
def test_results_print_as_numpy_prints_them(tmp_path, value):
    np.save(tmp_path / "x.npy", value)
    process = run(tmp_path, identity(type_of(value)), f"-input=x={tmp_path}/x.npy")
    assert process.stdout == str(value) + "\n"


def test_a_closed_pipe_ends_the_run_quietly():
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([TORSH_RUN, "-interpret"], **pipes) as process:
        process.stdout.close()
        _, errors = process.communicate(b"func @main() -> i64 { return 1 }")
    assert (process.returncode, errors) == (0, b"")
