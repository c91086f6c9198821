"""The cache of compiled code, and the memory that loading takes, through `torsh-run`."""

import os
import resource
import shutil
import subprocess
import sys

import harness
import numpy as np
import pytest
from harness import ROOT, TORSH_RUN, random
from onnx_models import model, save
from safetensors.numpy import save_file

PICK = "func @main(%x: f32[N], %i: i64) -> f32 { return %x[%i] * 2.0 }"


class Runner:
    """Runs programs with a cache of its own, and tells hits by what they leave there."""

    def __init__(self, folder):
        self.folder, self.cache = folder, folder / "cache"
        self.environment = {"TORSH_CACHE": str(self.cache)}

    def start(self, program, *flags, command=TORSH_RUN, **options):
        if isinstance(program, str):
            (self.folder / "main.tir").write_text(program)
            program = self.folder / "main.tir"
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        options |= {"env": self.environment, "cwd": self.folder}
        return subprocess.Popen([command, program, *flags], **pipes, **options)

    def entries(self):
        return {file: file.stat().st_ino for file in self.cache.glob("torsh-*.code")}

    def run(self, *arguments, **options):
        """What it prints, and whether it wrote an entry."""
        before = self.entries()
        output = self.start(*arguments, **options).communicate(timeout=300)[0]
        return output.strip(), not self.entries().items() <= before.items()

    def pick(self, *flags, text=PICK, **options):
        return self.run(text, "-input=x=[1.5, 2.5]", "-input=i=1", *flags, **options)


@pytest.fixture
def runner(tmp_path):
    return Runner(tmp_path)


def test_a_second_run_loads_the_code_of_the_first(runner):
    assert [runner.pick(), runner.pick()] == [("5.0", True), ("5.0", False)]
    assert (
        '"cached":true'
        in runner.run(PICK, "-random-inputs", "-dim=N=2", "-input=i=0", "-bench", "-json")[0]
    )
    assert runner.cache.stat().st_mode & 0o777 == 0o700


def test_all_that_changes_the_code_changes_the_key(runner):
    oldest = {"x86_64": "x86-64", "aarch64": "neoverse-n1"}[os.uname().machine]
    runner.pick("-threads=1")
    for flag in ["-O1", "-fp=strict", "-passes=cse", f"-mcpu={oldest}", "-threads=2"]:
        assert runner.pick("-threads=1", flag) == ("5.0", True), flag
    assert runner.pick("-threads=1", text=PICK.replace("2.0", "4.0")) == ("10.0", True)
    assert runner.run(PICK, "-threads=1", "-input=x=[1, 2, 3]", "-input=i=2") == ("6.0", True)
    two = "func @a() -> i8 { return @b() + 1 } func @b() -> i8 { return 1 }"
    assert [runner.run(two, f"-entry={name}")[0] for name in "ab"] == ["2", "1"]
    ones = "func @main(%n: i64) -> i64 { return sum(stage (%i in 0..%n) { yield 1 }) }"
    assert [runner.run(ones, f"-input=n={n}")[0] for n in [3, 4]] == ["3", "4"]


def test_another_build_of_the_compiler_has_its_own_entries(runner):
    runner.pick()
    copy = shutil.copy(TORSH_RUN, runner.folder / "torsh-run")
    assert runner.pick(command=copy) == ("5.0", False)
    with open(copy, "r+b") as file:
        build_id = file.read(4096).index(b"\3\0\0\0GNU\0") + 8
        file.seek(build_id)
        file.write(b"another!")
    assert runner.pick(command=copy) == ("5.0", True)


def test_errors_of_cached_code_have_their_own_lines(runner):
    for text, line, is_new in [(PICK, 1, True), (PICK, 1, False), ("\n" + PICK, 2, True)]:
        output, wrote = runner.run(text, "-input=x=[1]", "-input=i=7")
        assert (f"main.tir:{line}:49: error:" in output, wrote) == (True, is_new), output


def test_arguments_are_checked_against_what_a_pass_made_of_the_signature(runner):
    text = "func @main(%x: f32[N], %k: f32) -> f32 { return sum(%x) * %k }"
    flags = ["-input=x=[1, 2]", "-input=k=3", "-passes=specialize<k=3>"]
    assert (
        runner.run(text, *flags)[0]
        == runner.run(text, *flags)[0]
        == runner.run(text, *flags, "-cache=off")[0]
    )


def test_stored_weights_are_read_afresh(runner):
    text = """func @main(%x: f32[8, 64]) -> f32[8, 64] {
      %w = const(file = "w.safetensors", name = "w") : f32[64, 64]
      return matmul(%x, %w * %w[0, 0])
    }"""
    np.save(runner.folder / "x.npy", x := random((8, 64)))
    for number, w in enumerate([random((64, 64)), random((64, 64)).T.copy() + 1]):
        save_file({"w": w}, runner.folder / "w.safetensors")
        assert runner.run(text, "-input=x=x.npy", "-output=.") == ("", number == 0)
        actual = np.load(runner.folder / "0.npy")
        assert harness.mismatch(actual, x @ (w * w[0, 0]), harness.Match.SUM) is None
    save_file({"w": w[:1]}, runner.folder / "w.safetensors")
    assert "is `f32[1, 64]`, not `f32[64, 64]`" in runner.run(text, "-input=x=x.npy")[0]


def test_what_the_importer_folds_is_in_the_key(runner):
    graph = "(float[4] x, int64[2] s) => (y) { r = Reshape(x, s) y = Mul(r, k) }"
    for k, shape, is_new in [
        (2, [2, 2], True),
        (3, [2, 2], True),
        (3, [1, 4], True),
        (2, [2, 2], False),
    ]:
        file = save(model(graph, k=np.float32([k])), runner.folder)
        flags = ["-input=x=[1, 1, 1, 1]", f"-input=s={shape}", "-output=."]
        assert runner.run(file, *flags) == ("", is_new)
        assert np.array_equal(np.load(runner.folder / "0.npy"), np.full(shape, k))


def test_a_damaged_entry_is_replaced(runner):
    runner.pick(text=PICK.replace("2.0", "4.0"))
    [other] = runner.entries()
    runner.pick()
    [entry] = runner.entries().keys() - {other}
    whole = entry.read_bytes()
    flips = [
        whole[:at] + bytes([whole[at] ^ 1]) + whole[at:][1:] for at in [0, len(whole) // 2, -1]
    ]
    for damaged in [b"", whole[:-1], whole + b"\0", bytes(len(whole)), other.read_bytes(), *flips]:
        entry.write_bytes(damaged)
        assert runner.pick() == ("5.0", True)
    entry.chmod(0o666)
    assert runner.pick() == ("5.0", True), "others could have written it"
    entry.unlink()
    os.mkfifo(entry)
    assert runner.pick() == ("5.0", True)
    entry.unlink()
    entry.mkdir()
    assert runner.pick() == ("5.0", False)


def test_a_cache_that_cannot_be_written_is_no_error(runner):
    (runner.folder / "file").touch()
    (runner.folder / "read-only").mkdir(0o500)
    for place in ["file", "file/below", "read-only"]:
        assert runner.pick(f"-cache={place}") == ("5.0", False)
    small_files = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))  # noqa: E731
    assert runner.pick(preexec_fn=small_files) == ("5.0", False)


def test_concurrent_writers_leave_one_whole_entry(runner):
    (file := runner.folder / "pick.tir").write_text(PICK)
    processes = [runner.start(file, "-input=x=[1.5, 2.5]", "-input=i=1") for _ in range(8)]
    assert [process.communicate()[0] for process in processes] == ["5.0\n"] * 8
    assert len(os.listdir(runner.cache)) == 1
    assert runner.pick() == ("5.0", False)


@pytest.mark.parametrize(("count", "size", "left"), [(3, 400_000, 2), (1000, 0, 998)])
def test_the_entries_unused_for_longest_make_room(runner, count, size, left):
    runner.environment["TORSH_CACHE_MB"] = "1"
    runner.pick()
    [used] = runner.entries()
    (users := runner.cache / "notes.code").write_bytes(bytes(2 << 20))
    fillers = [runner.cache / f"torsh-{number}.code" for number in range(count)]
    for age, file in enumerate([users, used, *fillers]):
        file.write_bytes(bytes(size)) if file in fillers else None
        os.utime(file, (age, age))
    assert [runner.pick(), runner.pick("-O1")] == [("5.0", False), ("5.0", True)]
    assert [file for file in [users, used, *fillers] if file.exists()] == [
        users,
        used,
        *fillers[-left:],
    ]


@pytest.mark.parametrize(
    ("variables", "flags", "place"),
    [
        ({}, [], None),
        ({"HOME": "home"}, [], "home/.cache/torsh-opt"),
        ({"HOME": "home", "XDG_CACHE_HOME": "xdg"}, [], "xdg/torsh-opt"),
        ({"XDG_CACHE_HOME": "xdg", "TORSH_CACHE": "own"}, [], "own"),
        ({"TORSH_CACHE": "own"}, ["-cache=flag"], "flag"),
        ({"HOME": "home", "TORSH_CACHE": None}, [], None),
        ({"HOME": "home"}, ["-cache=off"], None),
    ],
)
def test_where_the_cache_is(runner, variables, flags, place):
    runner.environment = {
        name: str(runner.folder / it) if it else "off" for name, it in variables.items()
    }
    assert runner.pick(*flags)[0] == "5.0"
    found = [file.parent for file in runner.folder.rglob("*.code")]
    assert found == ([runner.folder / place] if place else [])


@pytest.mark.parametrize("route", ["onnx", "tir"])
def test_loading_holds_each_weight_about_once(runner, route):
    """Each weight is scaled by one `init` function, and packed by another. In the ONNX file most
    are not aligned, and so are copied too."""

    def peak(layers):
        weights = {f"w{n}": random((512, 512)) / (20 + n) for n in range(layers)}
        nodes = [f"v{n} = Mul(w{n}, k) x{n + 1} = MatMul(x{n}, v{n})" for n in range(layers)]
        graph = f"(float[32, 512] x0) => (x{layers}) {{ {' '.join(nodes)} }}"
        file = save(
            model(graph, k=np.linspace(1, 2, 512, dtype=np.float32), **weights), runner.folder
        )
        if route == "tir":
            text = file.with_suffix(".tir")
            subprocess.run([TORSH_RUN.with_name("torsh-import"), file, "-o", text], check=True)
            file = text
        np.save(runner.folder / "x.npy", x := random((32, 512)))
        flags = ["-input=x0=x.npy", "-output=."]
        assert runner.run(file, *flags) == ("", True)
        output, wrote = runner.run(
            ROOT / "test/bench/peak.py", TORSH_RUN, file, *flags, command=sys.executable
        )
        for w in weights.values():
            x = x @ (w * np.linspace(1, 2, 512))
        assert np.abs(np.load(runner.folder / "0.npy") - x).max() < 1e-4 * np.abs(x).max()
        assert not wrote
        return int(output)

    assert peak(49) - peak(1) < 1.4 * (48 << 20)
