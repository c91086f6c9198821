"""Libraries from `torsh-compile`, called from C here and under qemu, against NumPy.

`test/lit/compile` has the interface itself, and `test/fuzz` has random programs.
"""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
import scalar_cases
from c_caller import AARCH64, HOST, TORSH_COMPILE, Machine, call_all, run
from harness import ROOT, Match, function_of, is_float, mismatch, random
from safetensors.numpy import save_file
from test_examples import FILES, SIZES, SOURCES

MACHINES = {
    "host": HOST,
    "aarch64": AARCH64,
    "oldest-x86": Machine(("-mcpu=x86-64",), launcher=("qemu-x86_64", "-cpu", "qemu64")),
}


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("file", FILES)
def test_the_examples_with_symbolic_sizes(file, machine, tmp_path):
    source = ROOT / f"examples/{file}.tir"
    with np.errstate(all="ignore"):
        cases = [
            (function.__name__, *function(*sizes))
            for function, all_sizes in SIZES.items()
            for sizes in all_sizes
            if SOURCES[function.__name__] == source
        ]
    calls = [
        (name, inputs, {key: value.shape for key, value in expected.items()})
        for name, inputs, expected in cases
    ]
    outputs = call_all(source, calls, MACHINES[machine], tmp_path)
    for (name, _, expected), actual in zip(cases, outputs, strict=True):
        assert actual.keys() == expected.keys()
        for key, value in expected.items():
            wanted = value.astype(actual[key].dtype) if is_float(value) else value
            assert not mismatch(actual[key], wanted, Match.SUM), name


def check_ops(cases, machine, folder):
    text, arguments = function_of(cases, is_symbolic=True)
    (folder / "cases.tir").write_text(text)
    wanted = [(each, expected) for each in cases for expected in each.expected]
    shapes = {str(position): expected.shape for position, (_, expected) in enumerate(wanted)}
    (actual,) = call_all(folder / "cases.tir", [("main", arguments, shapes)], machine, folder)
    failures = [
        f"{each}: {problem}"
        for position, (each, expected) in enumerate(wanted)
        if (problem := mismatch(actual[str(position)], expected, each.match))
    ]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("elem", ["f16", "f32", "i8", "u64"])
def test_elementwise_ops_on_aarch64(elem, tmp_path):
    check_ops(list(scalar_cases.cases(elem)), AARCH64, tmp_path)


WEIGHTED = """
func @main(%x: f32[B, 37]) -> (f32[B, 65], i8[3]) {
  %w = const(file = "w.safetensors", name = "w") : f32[37, 65]
  %odd = const(file = "w.safetensors", name = "odd") : i8[3]
  return matmul(%x, %w * 2.0), %odd
}
"""


@pytest.fixture
def weighted(tmp_path):
    """A module, and its weights."""
    weights = {"odd": random((3,), "i8"), "w": random((37, 65))}
    save_file(weights, tmp_path / "w.safetensors")
    (tmp_path / "weighted.tir").write_text(WEIGHTED)
    return tmp_path / "weighted.tir", weights


@pytest.mark.parametrize("machine", ["host", "aarch64"])
def test_a_library_holds_its_weights(machine, weighted, tmp_path):
    (source, weights), x = weighted, random((9, 37))
    call = ("main", {"x": x}, {"0": (9, 65), "1": (3,)})
    (actual,) = call_all(source, [call], MACHINES[machine], tmp_path)
    assert not mismatch(actual["0"], x @ (2 * weights["w"]), Match.SUM)
    assert (actual["1"] == weights["odd"]).all()


def test_weights_are_held_once_for_all_cpus_and_never_in_the_text(weighted, tmp_path):
    source, weights = weighted
    folder = tmp_path / 'a "b" \\ é'
    folder.mkdir()
    for name in ["w.so", "w.s", "w.ll"]:
        run(TORSH_COMPILE, source, "-O0", "-mcpu=x86-64,haswell", "-o", folder / name)
    (tmp_path / "w.safetensors").unlink()
    assert (folder / "w.ll").stat().st_size < 100_000
    run("cc", "-shared", folder / "w.s", "-o", folder / "assembled.so")
    for name in ["w.so", "w.weights", "assembled.so"]:
        assert (folder / name).read_bytes().count(weights["w"].tobytes()) == 1
    # The assembler skips the mark that the file of weights starts with.
    for name in ["w.so", "assembled.so"]:
        assert (folder / name).read_bytes().index(weights["w"].tobytes()) % 64 == 0
    names = {"w.so", "w.h", "w.s", "w.ll", "w.weights", "assembled.so"}
    assert {file.name for file in folder.iterdir()} == names


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ("net.o", "this command did not write it"),
        ("net.s", "this command did not write it"),
        ("w.ll", "it is an input"),
        ("link.a", "it is an input"),
        ("source.s", "it is an input"),
    ],
)
def test_the_user_s_files_are_not_overwritten(output, reason, tmp_path):
    save_file({"w": random((64,))}, tmp_path / "w.weights")
    (tmp_path / "link.a").symlink_to("w.weights")
    (tmp_path / "net.h").write_text("int mine(void);")
    (tmp_path / "net.weights").write_text("trained for a month")
    text = (
        'func @f() -> f32[64] { %w = const(file = "w.weights", name = "w") : f32[64]  return %w }'
    )
    (tmp_path / "source.s").write_text(text)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    command = [TORSH_COMPILE, tmp_path / "source.s", "-O0", "-o", tmp_path / output]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 1
    assert reason in process.stderr
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_the_c_example_names_its_picture(tmp_path):
    built = {"TORSH_PYTHON": sys.executable, "TORSH_BIN": str(TORSH_COMPILE.parent.resolve())}
    command, environment = ROOT / "examples/classify-c", os.environ | built
    lines = subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).splitlines()
    assert " cat" in lines[-5] or "tabby" in lines[-5]


def test_the_manual(tmp_path):
    manual = (ROOT / "docs/embedding-c.md").read_text()
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", manual, re.M | re.S)
    texts = dict(blocks)
    (tmp_path / "table.tir").write_text(texts[""])
    (tmp_path / "main.c").write_text(texts["c"])
    script = "".join(text for language, text in blocks if language == "sh")
    path = os.pathsep.join([str(TORSH_COMPILE.parent.resolve()), os.environ["PATH"]])
    printed = run("sh", "-ec", script, cwd=tmp_path, env=os.environ | {"PATH": path})
    assert printed.decode() == texts["text"]
