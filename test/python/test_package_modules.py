"""Modules in Python: opening them, shapes, passes and printed IR, pickling, and the examples."""

import copy
import inspect
import os
import pickle
import platform
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import onnx
import onnx_models
import pytest
from harness import ROOT, random
from processes import python
from safetensors.numpy import save_file

import torsh_opt
from torsh_opt import ArgumentError, CompileError

DENSE = """
func @layer(%x: f32[B, 3]) -> f32[B, 2] {
  %w = const(name = "w") : f32[3, 2]
  return matmul(%x, %w)
}
func @main(%x: f32[B, 3]) -> f32[B, 2] {
  %y = @layer(%x, file = "w.safetensors")
  %b = const(file = "b.safetensors", name = "b") : f32[2]
  return %y + %b
}
"""
W, B = random((3, 2)), random((2,))
TOTAL = "func @total(%x: f32[N]) -> f32 { return sum(%x) }"


def dense_text(folder):
    save_file({"w": W}, folder / "w.safetensors")
    save_file({"b": B}, folder / "b.safetensors")
    (folder / "dense.tir").write_text(DENSE)
    return torsh_opt.compile(folder / "dense.tir")


def dense_model(folder, **how):
    graph = "(float[n, 3] x) => (float[n, 2] y) { y = Gemm(x, w, b) }"
    onnx.save(onnx_models.model(graph, w=W, b=B), folder / "dense.onnx", **how)
    return torsh_opt.compile(folder / "dense.onnx")


def dense_external(folder):
    return dense_model(folder, save_as_external_data=True, size_threshold=0)


def dense_after_passes(folder):
    # Weights that are this few would be written into the text.
    w = np.zeros((3, 200), np.float32)
    w[:, :2] = W
    graph = """(float[n, 3] x) => (float[n, 2] y) {
      wide = MatMul(x, w)  narrow = Gather<axis = 1>(wide, first)  y = Add(narrow, b)
    }"""
    built = onnx_models.model(graph, w=w, b=B, first=np.arange(2))
    module = torsh_opt.run_passes(torsh_opt.compile(onnx_models.save(built, folder)), "cse").module
    assert "safetensors" in str(module)
    return module


@pytest.mark.parametrize("make", [dense_text, dense_model, dense_external, dense_after_passes])
def test_a_module_keeps_its_weights_and_pickles_with_them(make, tmp_path):
    module, x = make(tmp_path), random((5, 3))
    for file in tmp_path.iterdir():
        file.unlink()
    np.testing.assert_allclose(module(x=x), x @ W + B, atol=1e-5)
    received = python(
        """
        module, x = pickle.load(sys.stdin.buffer)
        assert module.main.compilations == 0
        print(json.dumps(module(x).tolist()))
        """,
        input=pickle.dumps((module, x)),
    )
    assert received == module(x).tolist()


@pytest.mark.parametrize("make", [dense_text, dense_model, dense_external, dense_after_passes])
def test_a_module_keeps_its_weights_when_their_files_are_overwritten(make, tmp_path):
    module = make(tmp_path)
    for rows, spoil in enumerate([bytes, lambda old: bytes(len(old)), lambda _: b""], start=1):
        for file in tmp_path.iterdir():
            file.write_bytes(spoil(file.read_bytes()))
        for x in [random((1, 3)), random((rows, 3))]:
            np.testing.assert_allclose(module(x), x @ W + B, atol=1e-5)


def test_weights_that_come_after_opening_are_refused(tmp_path):
    (tmp_path / "dense.tir").write_text(DENSE)
    early = torsh_opt.compile(tmp_path / "dense.tir")
    with pytest.raises(CompileError, match="No such file"):
        early(random((1, 3)))
    dense_text(tmp_path)
    with pytest.raises(CompileError, match="missing or unreadable when the program was opened"):
        early(random((1, 3)))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates an older x86-64")
@pytest.mark.skipif(not shutil.which("qemu-x86_64"), reason="it needs qemu-user")
def test_a_pickle_runs_on_a_cpu_that_lacks_the_sender_s_instructions():
    module, x = torsh_opt.compile(TOTAL), np.ones(100, np.float32)
    assert module(x) == 100
    receive = "module, x = pickle.load(sys.stdin.buffer); print(module(x))"
    # NumPy's OpenBLAS may be set to use this machine's kernels.
    older = ["env", "OPENBLAS_CORETYPE=Nehalem", "qemu-x86_64", "-cpu", "Nehalem"]
    assert python(receive, within=older, input=pickle.dumps((module, x))) == 100


def test_a_process_compiles_what_it_receives_once():
    module = torsh_opt.compile(TOTAL, opt_level=1)
    for sent in [module, module.total, module]:
        assert pickle.loads(pickle.dumps(sent))([1, 2]) == 3
    assert copy.deepcopy(module).total.compilations == 1
    assert pickle.loads(pickle.dumps(module)).total.ir() == module.total.ir()
    assert module.total.ir() != torsh_opt.compile(TOTAL).total.ir()


def test_an_error_pickles():
    with pytest.raises(CompileError) as raised:
        torsh_opt.compile("\nfunc @f() -> f32 { return %y }")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (type(error), error.line, error.column) == (CompileError, 2, 27)
    assert str(error).startswith("<text>:2:27: error:")
    assert "return %y" in str(error)


def test_new_shapes_stop_compiling():
    module = torsh_opt.compile(TOTAL)
    assert [module(np.ones(n, "f4")) for n in range(100)] == list(range(100))
    assert module.total.compilations == 5


def test_a_prepared_function_never_compiles_in_a_call():
    total = torsh_opt.compile(TOTAL).total
    total.prepare(np.ones(8, "f4"))
    total.prepare_general()
    assert total.compilations == 2
    assert [total(np.ones(n, "f4")) for n in (8, 9, 10)] == [8, 9, 10]
    assert total.compilations == 2


def onnx_function(graph, folder, **settings):
    return torsh_opt.compile(onnx_models.save(onnx_models.model(graph), folder), **settings).main


def test_a_model_is_compiled_for_the_values_that_act_as_shapes_and_no_others(tmp_path):
    graph = "(float[6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }"
    reshape = onnx_function(graph, tmp_path, specializations=2)
    for shape, compilations in [((2, 3), 1), ((2, 3), 1), ((3, 2), 2), ((6, 1), 3), ((1, 6), 3)]:
        x = np.random.default_rng().random(6, np.float32)
        np.testing.assert_array_equal(reshape(x, shape), x.reshape(shape))
        assert reshape.compilations == compilations


def test_a_model_with_no_general_code_keeps_specialising(tmp_path):
    graph = "(float[2, 3] x, int64[1] axes) => (float[a, b, c] y) { y = Unsqueeze(x, axes) }"
    unsqueeze, x = onnx_function(graph, tmp_path, specializations=1), random((2, 3))
    for axis in [0, 1, 2, 1, 0, 2]:
        np.testing.assert_array_equal(unsqueeze(x, [axis]), np.expand_dims(x, axis))
    assert unsqueeze.compilations == 3
    with pytest.raises(CompileError, match="must be known"):
        unsqueeze.prepare_general()


def test_an_open_size_of_a_model_broadcasts_after_many_shapes_too(tmp_path):
    graph = "(float[m] x, float[n] y) => (float[k] z) { z = Add(x, y) }"
    add = onnx_function(graph, tmp_path, specializations=0)
    assert add([1, 2], [3, 4]).tolist() == [4, 6]
    assert add([1, 2], [3]).tolist() == [4, 5]
    with pytest.raises(torsh_opt.Error, match="Add"):
        add([1, 2], [3, 4, 5])
    with pytest.raises(ArgumentError, match="rank mismatch"):
        add([[1]], [1])


SHAPES_ONLY = {
    "broadcast": ("t = Add(a, b)", [(1, 2), (3, 2)], (3, 2)),
    "choice": ("c = IsNaN(a)  t = Where(c, b, b)", [(1, 2), (3, 2)], (3, 2)),
    "zero copies an axis": ("r = Shape(b)  t = Reshape(a, r)", [(2, 3), (0, 3)], (2, 3)),
    "zero copies an axis of nothing": ("r = Shape(b)  t = Reshape(a, r)", [(2, 0), (0, 0)], (2, 0)),
}


@pytest.mark.parametrize("name", SHAPES_ONLY)
def test_general_code_gives_a_model_s_shapes_where_no_element_is_used(name, tmp_path):
    nodes, shapes, expected = SHAPES_ONLY[name]
    graph = f"""(float[n, k] a, float[m, l] b) => (y) {{
        {nodes}  s = Shape(t)  y = ConstantOfShape(s) }}"""
    function = onnx_function(graph, tmp_path)
    function.prepare_general()
    assert function(*(np.ones(shape, "f4") for shape in shapes)).shape == expected


@pytest.mark.parametrize("specializations", [0, 4])
def test_a_prepared_broadcast_never_compiles_in_a_call(specializations, tmp_path):
    graph = "(float[m] x, float[n] y) => (float[k] z) { z = Add(x, y) }"
    add = onnx_function(graph, tmp_path, specializations=specializations)
    add.prepare_general()
    add.prepare([1], [1, 2, 3])
    assert add.compilations == 2
    assert add([1], [1, 2, 3]).tolist() == [2, 3, 4]
    assert add.compilations == 2


def test_only_the_eight_latest_broadcasts_keep_their_code(tmp_path):
    graph = "(float[m] x, float[n] y) => (float[k] z) { z = Add(x, y) }"
    add = onnx_function(graph, tmp_path, specializations=0, opt_level=0)
    for count in [*range(2, 10), 2, 10, 2]:
        assert add([1], [1] * count).tolist() == [2] * count
    assert add.compilations == 1 + 9
    add([1], [1] * 3)
    assert add.compilations == 1 + 10


def test_a_module_with_no_single_entry_has_its_functions():
    text = 'func @passes() -> i64 { return 1 }  func @"a.b"(%x: mut f32[N]) { return }'
    module = torsh_opt.compile(text)
    assert list(module) == ["passes", "a.b"]
    assert str(inspect.signature(module)).startswith("(*args")
    assert {"__call__", "passes"} <= dict(inspect.getmembers(module)).keys()
    assert module.passes() == torsh_opt.compile(text, entry="passes")() == 1
    assert repr(module["a.b"]) == "<torsh_opt.Function a.b(x: mut f32[N])>"
    with pytest.raises(CompileError, match="call one by its name"):
        module()
    with pytest.raises(AttributeError, match="it has: passes"):
        module.absent  # noqa: B018


@pytest.mark.parametrize(
    ("source", "settings", "words"),
    [
        ("model.onnx", {}, "pass `Path"),
        (Path("absent.tir"), {}, "cannot read `absent.tir`"),
        (TOTAL, {"entry": "totl"}, "did you mean `total`"),
        (TOTAL, {"passes": "unrol"}, "did you mean `unroll`"),
        (TOTAL, {"cpu": "abacus"}, "unknown CPU"),
    ],
)
def test_mistakes_show_when_compiling(source, settings, words):
    with pytest.raises(CompileError, match=words):
        torsh_opt.compile(source, **settings)


@pytest.mark.parametrize("settings", [{"opt_level": 4}, {"threads": 0}, {"specializations": -1}])
def test_a_setting_out_of_range_is_refused(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        torsh_opt.compile(TOTAL, **settings)


def test_strict_keeps_the_order_of_a_loop():
    text = """func @f(%x: f32[N]) -> f32 {
      return for %i in 0..N with (%sum = 0.0) { yield %sum + %x[%i] }
    }"""
    x = np.full(100_000, 0.1, np.float32)
    in_order = np.cumsum(x)[-1]
    assert torsh_opt.compile(text, strict=True)(x) == in_order != torsh_opt.compile(text)(x)


def test_passes_give_a_new_module_with_their_remarks_and_reports():
    module = torsh_opt.compile(ROOT / "examples/matmul.tir", entry="loops")
    done = torsh_opt.run_passes(module, "print<stages>,unroll<loop=k;factor=4>")
    assert "matmul" in done.reports[0]
    assert any("matmul.tir:7" in remark for remark in done.remarks)
    assert [str(each).count("%b[") for each in (module, done.module)] == [1, 4]
    ones = np.ones((384, 384), np.float32)
    assert (done.module(ones, ones) == 384).all()
    assert {"unroll", "layout"} <= torsh_opt.passes().keys()


def test_a_function_prints_at_each_level():
    total, x = torsh_opt.compile(TOTAL).total, np.ones(1234, "f4")
    assert "f32[N]" in total.ir()
    assert "f32[1234]" in total.ir(x)
    assert "define" in total.llvm_ir(x)
    assert ".globl" in total.assembly()
    assert total.compilations == 0


def test_the_stubs_match_the_native_module():
    environment = os.environ | {"PYTHONPATH": str(Path(torsh_opt.__file__).parents[1])}
    command = [sys.executable, "-m", "mypy.stubtest", "torsh_opt._native"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout


def test_the_wheel_has_a_script_for_each_command():
    scripts = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"]
    commands = tomllib.loads((ROOT / "Cargo.toml").read_text())["bin"]
    assert scripts.keys() == {command["name"] for command in commands}
    for name, place in scripts.items():
        module, function = place.split(":")
        start = f"import sys, {module}; sys.exit({module}.{function}())"
        printed = python(start, "-version", parse=False)
        assert printed == f"{name} {torsh_opt.__version__}\n"


def test_the_training_example_learns():
    printed = python(ROOT / "examples/train.py", parse=False)
    assert float(printed.split()[-1]) > 0.98


def test_the_dask_example_compiles_at_most_once_on_each_worker():
    printed = python(ROOT / "examples/dask_map.py", "--points=160000", parse=False)
    assert "agree with NumPy" in printed
    assert re.search(r"each worker: \[[01], 1\]", printed), printed
