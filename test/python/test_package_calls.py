"""Calls from Python: what goes in, what comes out, and what is refused."""

import array as standard_array
import gc
import resource
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from harness import DTYPES, random

import torsh_opt
from torsh_opt import ArgumentError, RunError

M = torsh_opt.compile(
    """
    func @twice(%x: f32[M, N]) -> f32[M, N] { return %x + %x }
    func @add_to(%to: mut f32[M, N], %x: f32[M, N]) { %to[:, :] += %x  return }
    func @pick(%x: f32[N], %at: i64) -> f32 {
      return %x[%at]
    }
    func @scalars(%a: f32, %b: i8, %c: u64, %d: bool) -> (f32, i8, u64, bool) {
      return %a, %b, %c, %d
    }
    func @bytes(%x: u8[N]) -> u8[N] { return %x }
    func @half(%x: f16[N]) -> f16[N] { return %x }
    func @wide(%a: u64[M], %b: f64[N], %c: f64) -> (u64[M], f64[N], f64) { return %a, %b, %c }
    func @count(%n: mut i64[]) { %n[] += 1  return }
    func @upto(%n: i64[1]) -> i64[?] { return stage (%i in 0..%n[0]) { yield %i } }
    """,
    specializations=0,
)


class Foreign:
    """An array that offers only DLPack."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class OldForeign(Foreign):
    def __dlpack__(self):
        return self.array.__dlpack__()


def unaligned(x):
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


LAYOUTS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-1],
    "strided": lambda x: x[1::2, ::3],
    "column": lambda x: x[:, 2:3],
    "empty": lambda x: x[:0],
    "swapped": lambda x: x.astype(">f4"),
    "unaligned": unaligned,
    "field": lambda x: np.rec.fromarrays([x > 0, x])["f1"],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_read_and_written(layout):
    x = LAYOUTS[layout](random((7, 10)))
    before = np.array(x, np.float32)
    np.testing.assert_array_equal(M.twice(x), 2 * before, strict=True)
    assert M.add_to(x, before) is None
    np.testing.assert_array_equal(x, 2 * before)


@pytest.mark.parametrize("layout", ["dense", "transposed", "reversed", "strided", "empty"])
def test_dlpack_is_read_and_written(layout):
    x = LAYOUTS[layout](random((7, 10)))
    before, references = x.copy(), sys.getrefcount(x)
    np.testing.assert_array_equal(M.twice(OldForeign(x)), 2 * before)
    M.add_to(Foreign(x), Foreign(before))
    np.testing.assert_array_equal(x, 2 * before)
    assert sys.getrefcount(x) == references


def test_writing_back_leaves_the_gaps_alone():
    x = np.zeros((2, 4), np.float32)
    M.add_to(x[:, ::2], np.broadcast_to(np.float32(1), (2, 2)))
    assert x.tolist() == [[1, 0, 1, 0]] * 2


@pytest.mark.parametrize("wrap", [np.asarray, Foreign, memoryview])
def test_only_an_array_with_gaps_is_copied(wrap):
    def allocated(to, x):
        tracemalloc.start()
        M.add_to(wrap(to), wrap(x))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    to, x = np.zeros((2, 512, 512), np.float32)
    assert allocated(to, x) < x.nbytes / 10 < x.nbytes <= allocated(to, x.T)


def test_every_element_type_goes_in_and_out():
    template = "func @{0}_(%x: {0}[N], %y: {0}) -> ({0}[N], {0}) {{ return %x, %y }}"
    module = torsh_opt.compile("".join(map(template.format, DTYPES)), opt_level=0)
    for elem in DTYPES:
        x = random((5,), elem)
        same, first = module[f"{elem}_"](x[::-1], x[0])
        np.testing.assert_array_equal(same, x[::-1], strict=True)
        np.testing.assert_array_equal(first, x[0, ...], strict=True)


def test_numbers_and_lists_take_the_type_of_their_parameter():
    def scalars(*args):
        return [result.item() for result in M.scalars(*args)]

    assert scalars(0.1, -128, 2**64 - 1, True) == [np.float32(0.1), -128, 2**64 - 1, True]
    assert scalars(3, np.int64(5), np.array(7, "u8"), np.False_) == [3, 5, 7, False]
    assert scalars(np.float64("inf"), 0, 0, False)[0] == np.inf
    assert M.twice([[1, 2.5]]).tolist() == [[2, 5]]
    assert M.twice([np.ones(2), np.ones(2, "f4"), (np.int8(3), 10**20)])[2, 1] == np.float32(2e20)
    assert M.wide([0, 2**64 - 1], [10**20, 10**40], 10**40)[0].tolist() == [0, 2**64 - 1]
    assert [it.tolist() for it in M.wide([], [10**20, 10**40], 10**40)[1:]] == [[1e20, 1e40], 1e40]
    assert M.bytes(b"abc").tolist() == [97, 98, 99]
    assert M.bytes([]).shape == (0,)
    assert M.bytes(standard_array.array("B", b"ab")).tolist() == [97, 98]


def test_arguments_may_be_named():
    assert M.pick([4, 5], at=1) == M.pick(at=1, x=[4, 5]) == 5


def test_a_buffer_of_rank_0_is_written():
    M.count(n := np.array(41))
    assert n == 42


def read_only(x):
    x.flags.writeable = False
    return x


SQUARE = np.ones((4, 4), np.float32)
SLIDING = np.lib.stride_tricks.as_strided(np.zeros(8, np.float32), (4, 4), (4, 4))
MASKED = np.ma.array(SQUARE, mask=np.eye(4))
ENDLESS = []
ENDLESS.append(ENDLESS)
REFUSED = [
    (
        lambda: M.twice(np.ones((2, 2))),
        r"`%x` is `f32\[M, N\]`, but was given an array of float64(.|\n)*astype\(numpy.float32\)",
    ),
    (lambda: M.twice(np.ones((2, 2), ">f8")), "an array of >f8"),
    (lambda: M.twice(SQUARE.astype("i4")), "an array of int32"),
    (lambda: M.twice(Foreign(SQUARE.astype("c8"))), "its element type is not supported"),
    (lambda: M.twice(SQUARE[0]), "rank mismatch"),
    (lambda: M.twice(None), "was given a `NoneType`"),
    (lambda: M.twice([[1], [2, 3]]), "cannot pass the argument for `%x`"),
    (lambda: M.bytes([1.5]), "was given `1.5`"),
    (lambda: M.bytes([256]), "was given `256`"),
    (lambda: M.bytes([np.array(256)]), "was given `256`"),
    (lambda: M.bytes([None]), "was given a `NoneType`"),
    (lambda: M.bytes([1j]), "was given a `complex`"),
    (lambda: M.bytes(ENDLESS), "nested too deeply"),
    (lambda: M.half([70000]), "was given `70000`"),
    (lambda: M.twice([[1e300]]), r"was given `1e\+300`"),
    (lambda: M.twice([np.array([1e300])]), r"was given `1e\+300`"),
    (lambda: M.twice([[10**40]]), "was given `10+`"),
    (lambda: M.twice(MASKED), "a masked array"),
    (lambda: M.twice(list(MASKED)), "a masked array"),
    (lambda: M.add_to(MASKED[::2], SQUARE[:2]), "a masked array"),
    (lambda: M.add_to(SQUARE.copy(), SQUARE[:3]), "size mismatch"),
    (lambda: M.add_to(read_only(SQUARE.copy()), SQUARE), "`%to` is `mut`, but .* read-only"),
    (lambda: M.add_to(Foreign(read_only(SQUARE.copy())), SQUARE), "read-only"),
    (lambda: M.add_to(OldForeign(SQUARE.copy()), SQUARE), "read-only"),
    (lambda: M.add_to([[1.0]], [[1.0]]), "read-only"),
    (lambda: M.count(3), "read-only"),
    (lambda: M.add_to(SQUARE, SQUARE), "overlaps that of `%x`"),
    (lambda: M.add_to(SQUARE, SQUARE.T), "overlaps that of `%x`"),
    (lambda: M.add_to(SQUARE[:2], Foreign(SQUARE[2:0:-1])), "overlaps that of `%x`"),
    (lambda: M.add_to(SLIDING, SQUARE), "overlaps itself"),
    (lambda: M.scalars(1e39, 0, 0, True), r"`%a` is `f32`, but was given `1e\+39`"),
    (lambda: M.scalars(0, 128, 0, True), "was given `128`"),
    (lambda: M.scalars(0, 1.0, 0, True), "was given `1.0`"),
    (lambda: M.scalars(0, 0, -1, True), "was given `-1`"),
    (lambda: M.scalars(0, 0, 10**50, True), "cannot pass the argument for `%c`"),
    (lambda: M.scalars(0, 0, 0, 1), "was given `1`"),
    (lambda: M.pick([1]), "no argument for `at`"),
    (lambda: M.pick([1], 0, 0), "too many arguments"),
    (lambda: M.pick([1], 0, at=0), "`at` twice"),
    (lambda: M.pick([1], att=0), "did you mean `at`"),
]


@pytest.mark.parametrize(("call", "words"), REFUSED, ids=range(len(REFUSED)))
def test_a_wrong_argument_is_refused_at_its_parameter(call, words):
    with pytest.raises(ArgumentError, match=words) as raised:
        call()
    assert "func @" in str(raised.value)
    assert (SQUARE == 1).all()


def test_arguments_may_interleave_or_touch():
    x = np.ones((4, 4), np.float32)
    M.add_to(x[:, ::2], x[:, 1::2])
    M.add_to(x[:2], x[2:])
    assert x[:, :2].tolist() == [[4, 2], [4, 2], [2, 1], [2, 1]]


def test_a_failed_run_shows_its_source_line():
    with pytest.raises(RunError, match="index 2 is out of bounds") as raised:
        M.pick([1, 2], 2)
    assert (raised.value.line, raised.value.column) == (5, 14)
    assert "return %x[%at]" in str(raised.value)


@pytest.mark.parametrize("count", [3, 100_000])
def test_results_stay_the_caller_s_own(count):
    kept = []
    for fill in range(6):
        result = M.twice(np.full((1, count + fill % 2), fill, np.float32))
        if fill % 3 != 1:
            kept.append((fill, result[0, 1:]))
    assert all((view == 2 * fill).all() and view.flags.writeable for fill, view in kept)
    ranges = [M.upto([n]) for n in (count, 0, count, 2 * count)]
    assert all((each == np.arange(len(each))).all() for each in ranges)
    assert [len(each) for each in ranges] == [count, 0, count, 2 * count]


def test_a_result_outlives_its_module():
    result = torsh_opt.compile("func @f(%x: f32[N]) -> f32[N] { return -%x }")(np.ones(9999, "f4"))
    gc.collect()
    assert (result == -1).all()


def test_large_results_reuse_their_pages():
    x = np.ones((1024, 1024), np.float32)
    for _ in range(3):
        result = M.twice(x)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for rows in range(1000, 1024):
        result = M.twice(x[:rows])
    assert resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before < 24
    assert result.shape == (1023, 1024)


def test_python_runs_during_a_call():
    text = """func @climb(%progress: mut i64[N], %n: i64) {
      for %i in 0..%n { %progress[mod(%i, N)] += 1 }
      return
    }"""
    climb = torsh_opt.compile(text, opt_level=0, specializations=0)
    progress, seen = np.zeros(1, np.int64), set()
    thread = threading.Thread(target=climb, args=(progress, 50_000_000))
    thread.start()
    while thread.is_alive():
        seen.add(int(progress[0]))
        thread.join(0.001)
    assert seen - {0, 50_000_000}
