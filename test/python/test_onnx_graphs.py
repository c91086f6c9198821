"""Checks what the node tests leave out: open sizes, subgraphs, functions and rare attributes."""

import numpy as np
import pytest
from harness import array, random
from onnx_models import ROUTES, assert_matches_onnx_runtime, model, outputs, text_of


def ints(values):
    return array(values, "i64")


# Each is a mistake that has been reported against another compiler: a model, its inputs, and the
# right answer.
FAULTS = {
    "backward slice": (
        "(float[n] x, int64[1] s, int64[1] e, int64[1] k) => (y) { y = Slice(x, s, e, '', k) }",
        [array(range(10, 18)), ints([6]), ints([1]), ints([-2])],
        [16, 14, 12],
    ),
    "negative start": (
        "(float[n] x, int64[1] s, int64[1] e) => (y) { y = Slice(x, s, e) }",
        [array([1, 2, 3, 4, 5]), ints([-3]), ints([5])],
        [3, 4, 5],
    ),
    "empty backward slice": (
        "(float[n] x, int64[1] s, int64[1] e, int64[1] k) => (y) { y = Slice(x, s, e, '', k) }",
        [random((8,)), ints([2]), ints([6]), ints([-1])],
        [],
    ),
    "reflected axis of 1": (
        "(float[m, n] x, int64[4] p) => (y) { y = Pad<mode = 'reflect'>(x, p) }",
        [array([[3, 4]]), ints([1, 1, 1, 1])],
        [[4, 3, 4, 3]] * 3,
    ),
    "broadcast across ranks": (
        "(float[1, 1, n] x, float[n] b) => (y) { y = Add(x, b) }",
        [array([[[1, 2, 3]]]), array([10, 20, 30])],
        [[[11, 22, 33]]],
    ),
    "allowzero after a reshape": (
        """(float[n, 4, 3] x, int64[3] a, int64[3] b) => (y) {
            t = Reshape(x, a)  y = Reshape<allowzero = 1>(t, b) }""",
        [random((0, 4, 3)), ints([2, 6, -1]), ints([0, 0, 5])],
        np.zeros((0, 0, 5)),
    ),
    "reduction over no axes": (
        "(float[n] x) => (y) { y = ReduceSumSquare<noop_with_empty_axes = 1>(x) }",
        [array([2, -3])],
        [4, 9],
    ),
    "signed minimum": (
        "(int32[n] x) => (y) { y = ReduceMin<keepdims = 0>(x) }",
        [array([7, 3, 9], "i32")],
        3,
    ),
    "NaN in max, min and relu": (
        """(float[n] x, float[n] t) => (y) {
            a = Max(x, t)  b = Max(t, x)  c = Min(x, t)  d = Min(t, x)  e = Relu(x)
            y = Concat<axis = 0>(a, b, c, d, e) }""",
        [array([np.nan]), array([2])],
        [np.nan] * 5,
    ),
    "NaN in argmax": ("(float[n] x) => (y) { y = ArgMax(x) }", [array([1, np.nan, 5, 3])], [1]),
    "dividing the least integer": (
        "(int32[n] a, int32[n] b) => (y) { y = Div(a, b) }",
        [array([-(2**31), -7], "i32"), array([-1, 2], "i32")],
        [-(2**31), -3],
    ),
    "variance of large numbers": (
        "(float[n] x, float[n] s) => (y) { y = LayerNormalization(x, s) }",
        [array([60000, 60001, 60002, 60003]), array([1] * 4)],
        np.array([-1.5, -0.5, 0.5, 1.5]) / np.sqrt(1.25 + 1e-5),
    ),
    "zeros before a max pool": (
        """(float[1, 1, n] x) => (y) <int64[6] p = {0, 0, 1, 0, 0, 1}> {
            t = Pad(x, p)  y = MaxPool<kernel_shape = [2]>(t) }""",
        [array([[[-3, -1, -2]]])],
        [[[0, -1, -1, 0]]],
    ),
    "transpose that moves nothing": (
        """(float[n, n] a, float[n, n] b) => (y) <float c = {0}> {
            t = Transpose<perm = [0, 1]>(a)  y = Gemm(t, b, c) }""",
        [array([[1, 2], [3, 4]]), array([[5, 6], [7, 8]])],
        [[19, 22], [43, 50]],
    ),
    "batch norm after groups": (
        """(float[1, 2, 1] x) => (y) <float[2, 2, 1] w = {1, 2, 3, 4}, float[4] z = {0, 0, 0, 0},
            float[4] s = {1, 10, 100, 1000}, float[4] v = {1, 1, 1, 1}> {
            t = ConvTranspose<group = 2>(x, w)
            y = BatchNormalization<epsilon = 0.0>(t, s, z, z, v) }""",
        [array([[[1], [2]]])],
        [[[1], [20], [600], [8000]]],
    ),
    "crop before a convolution": (
        """(float[1, 1, n] x) => (y) <int64[6] p = {0, 0, -1, 0, 0, 0}, float[1, 1, 2] w = {1, 1}> {
            t = Pad(x, p)  y = Conv(t, w) }""",
        [array([[[1, 2, 3, 4, 5]]])],
        [[[5, 7, 9]]],
    ),
}

HEADS = """(float[batch, time, 12] x) => (y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[2] rest = {3, -1}> {
    s = Shape(x)  b = Gather(s, zero)  t = Gather(s, one)
    shape = Concat<axis = 0>(b, t, rest)  y = Reshape(x, shape) }"""

UNTIL = """(float[n] x, int64 most) => (y, rows) <bool yes = {1}, float limit = {20}> {
    y, rows = Loop(most, yes, x) <body = body (int64 i, bool c, float[n] s) => (go, next, row) {
        next = Add(s, s)  row = Neg(next)  top = ReduceMax<keepdims = 0>(next)
        go = Less(top, limit) }> }"""

BRANCH = """(float[n] x) => (y) <float zero = {0}> {
    total = ReduceSum(x)  c = Greater(total, zero)
    y = If(c) <then_branch = a () => (p) { p = Concat<axis = 0>(x, x) },
        else_branch = b () => (q) { q = Neg(x) }> }"""

RECURRENT = {"x": random((5, 3, 2)), "n": array([5, 2, 3], "i32"), "h": random((2, 3, 4))}


def recurrent(op, gates, attributes):
    graph = f"""(float[t, b, 2] x, int32[b] n, float[2, b, 4] h) => (y, last) {{
        y, last = {op}<hidden_size = 4, direction = 'bidirectional', {attributes}>(x, w, r, c, n, h)
        }}"""
    shapes = {"w": (2, 4 * gates, 2), "r": (2, 4 * gates, 4), "c": (2, 8 * gates)}
    return graph, list(RECURRENT.values()), {name: random(it) for name, it in shapes.items()}


# A model, its inputs, and perhaps its weights.
GRAPHS = {
    "heads": (HEADS, [random((2, 5, 12))]),
    "shape from data": (
        "(float[a, b, c] x, int64[3] s) => (y) { y = Reshape(x, s) }",
        [random((2, 3, 4)), ints([-1, 0, 2])],
    ),
    "either side expands": (
        "(float[a, b] x, int64[3] s) => (y) { y = Expand(x, s) }",
        [random((1, 3)), ints([2, 4, 1])],
    ),
    "sum of sizes": (
        """(float[past] a, float[now] b, float['past + now'] mask) => (y) {
            t = Concat<axis = 0>(a, b)  y = Mul(t, mask) }""",
        [random((3,)), random((2,)), random((5,))],
    ),
    "k from an input": (
        "(float[m, n] x, int64[1] k) => (y, at) { y, at = TopK<axis = 0>(x, k) }",
        [np.round(random((37, 3))), ints([20])],
    ),
    "size from data": (
        """(float[m, n] x) => (y) {
            r = Relu(x)  at = NonZero(r)  t = Transpose(at)  y = GatherND(x, t) }""",
        [random((4, 5))],
    ),
    "loop that stops early": (UNTIL, [array([1, 3]), ints(100)]),
    "loop that reaches its count": (UNTIL, [array([1, 3]), ints(2)]),
    "loop whose values grow": (
        """(float[n] x) => (y, z) <int64 three = {3}, bool yes = {1}> {
            none = SequenceEmpty()
            y, all = Loop(three, yes, x, none) <body = body (int64 i, bool c, float[?] s,
                seq(float[?]) seen) => (bool go, float[?] next, seq(float[?]) more) {
                go = Identity(c)  next = Concat<axis = 0>(s, x)  more = SequenceInsert(seen, s) }>
            z = ConcatFromSequence<axis = 0>(all) }""",
        [array([1, 3])],
    ),
    "first branch": (BRANCH, [array([1, 2])]),
    "second branch": (BRANCH, [array([-1, -2])]),
    "scan along other axes": (
        """(float[m] s, float[m, n] x) => (y, rows) {
            y, rows = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [1],
                scan_input_directions = [1], scan_output_axes = [-1], scan_output_directions = [1],
                body = body (a, b) => (next, row) { next = Add(a, b)  row = Mul(a, b) }> }""",
        [random((2,)), random((2, 5))],
    ),
    "functions": (
        """(float[n] x) => (y, z) { y = local.twice<slope = 0.5>(x)  z = local.twice(x) }
        <domain: 'local', opset_import: ['': 18, 'local': 1]>
        twice <slope: float = 0.25> (a) => (c) {
            b = local.once<alpha: float = @slope>(a)  c = local.once(b) }
        <domain: 'local', opset_import: ['': 18]>
        once <alpha> (a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }""",
        [random((9,))],
    ),
    "sequences": (
        """(float[n, 5] x) => (y, count) <int64 two = {2}, int64 last = {-1}> {
            parts = SplitToSequence<axis = 1>(x, two)  end = SequenceAt(parts, last)
            fewer = SequenceErase(parts, two)  more = SequenceInsert(fewer, end, last)
            y = ConcatFromSequence<axis = -1>(more)  count = SequenceLength(more) }""",
        [random((3, 5))],
    ),
    "resizing open sizes": (
        """(float[1, 2, h, w] x) => (y, z) <float[4] s = {1, 1, 2, 0.75}> {
            y = Resize<mode = 'linear'>(x, '', s)  z = Resize(x, '', s) }""",
        [random((1, 2, 5, 8))],
    ),
    "nearest pixels at scales that f32 rounds": (
        """(float[1, 1, 20, 20] x) => (y, z) <float[4] s = {1, 1, 1.2, 0.6}> {
            y = Resize<coordinate_transformation_mode = 'asymmetric', nearest_mode = 'floor'>(
                x, '', s)
            z = Resize(x, '', s) }""",
        [random((1, 1, 20, 20))],
    ),
    "LSTM": recurrent("LSTM", 4, "clip = 1.5"),
    "GRU": recurrent("GRU", 3, "linear_before_reset = 1"),
    "RNN": recurrent("RNN", 1, "activations = ['LeakyRelu', 'Elu'], activation_alpha = [0.1, 0.7]"),
}


def build(graph, inputs, weights=None):
    built = model(graph.replace("'", '"'), **weights or {})
    return built, {value.name: x for value, x in zip(built.graph.input, inputs, strict=True)}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", FAULTS)
def test_fault(name, route, tmp_path):
    graph, inputs, expected = FAULTS[name]
    [actual] = outputs(*build(graph, inputs), route, tmp_path)
    assert actual.shape == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=1e-6)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", GRAPHS)
def test_graph(name, route, tmp_path):
    assert_matches_onnx_runtime(*build(*GRAPHS[name]), route, tmp_path)


def test_arithmetic_on_shapes_leaves_only_sizes(tmp_path):
    assert text_of(model(HEADS), tmp_path).splitlines() == [
        "func @main(%x: f32[batch, time, 12]) -> f32[batch, time, 3, 4] {",
        "  %y = reshape(%x, shape = [batch, time, 3, 4]) : f32[batch, time, 3, 4]",
        "  return %y",
        "}",
    ]
    assert "f32[2, time, 3, 4]" in text_of(model(HEADS), tmp_path, "-dim=batch=2")


def test_axes_are_sizes_or_sums_of_them(tmp_path):
    graph = '(float[past] a, float["past + 1"] b, float[?, "2*half"] c) => (y) { y = Neg(b) }'
    signature = '(%a: f32[past], %b: f32[past + 1], %c: f32[c_0, "2*half"]) -> f32[past + 1]'
    assert signature in text_of(model(graph), tmp_path)


def test_a_run_does_not_hold_an_input_to_a_sum(tmp_path):
    built = model('(float[past] a, float["past + 1"] b) => (y) { y = Neg(b) }')
    assert_matches_onnx_runtime(built, {"a": random((2,)), "b": random((7,))}, "direct", tmp_path)


def test_softmax_flattens_before_opset_13(tmp_path):
    built = model("(float[a, b, c] x) => (y) { y = Softmax(x) }", opset=11)
    assert_matches_onnx_runtime(built, {"x": random((2, 3, 4))}, "imported", tmp_path)


@pytest.mark.parametrize("elem", ["float", "double"])
def test_rare_functions_are_accurate_at_every_scale(elem, tmp_path):
    names = ["Expm1", "Log1p", "Sinh", "Cosh", "Tan", "Asin", "Acos", "Atan"]
    names += ["Asinh", "Acosh", "Atanh"]
    nodes = " ".join(f"{name.lower()} = {name}(x)" for name in names)
    built = model(f"({elem}[n] x) => ({', '.join(names).lower()}) {{ {nodes} }}", opset=29)
    sizes = [0, 1, np.inf, *np.geomspace(1e-30, 1e30, 500), *np.linspace(0, 3, 500)]
    x = np.array([*sizes, *np.negative(sizes), np.nan], {"float": "f4", "double": "f8"}[elem])
    for name, actual in zip(names, outputs(built, {"x": x}, "direct", tmp_path), strict=True):
        with np.errstate(all="ignore"):
            expected = getattr(np, name.lower())(x.astype(np.longdouble)).astype(x.dtype)
        np.testing.assert_allclose(actual, expected, rtol=8 * np.finfo(x.dtype).eps, err_msg=name)


def test_random_ops_have_their_distributions(tmp_path):
    graph = """(float[n] x) => (a, b, c) { a = RandomNormalLike<mean = 3.0, scale = 2.0>(x)
        b = RandomUniformLike<low = 1.0, high = 5.0>(x)  c = RandomUniformLike(x) }"""
    a, b, c = outputs(model(graph), {"x": random((100_000,))}, "direct", tmp_path)
    found = [a.mean(), a.std(), np.mean(a > 5), b.mean(), b.min(), b.max(), np.corrcoef(b, c)[0, 1]]
    np.testing.assert_allclose(found, [3, 2, 0.159, 3, 1, 5, 0], atol=0.03)
