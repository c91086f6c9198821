"""The named ops, broadcasting and slices: one generator of cases for each family."""

import itertools
import json
from functools import partial

import numpy as np
import references
from harness import FLOATS, Match, array, case, random
from scalar_cases import erf, sigmoid

NAN, INF = np.nan, np.inf
# The options of a case in which elements only move, in which sizes of 1 broadcast, and in which no
# size is symbolic.
EXACT = {"match": Match.BITS}
STRETCH = {"constant_sizes": [1]}
CONSTANT = {"constant_sizes": range(100)}


def call(name, arity, attrs):
    operands = [f"%{letter}" for letter in "abcde"[:arity]]
    return f"{name}({', '.join(operands + [f'{k} = {json.dumps(v)}' for k, v in attrs.items()])})"


def op(name, *inputs, reference=None, options=None, **attrs):
    """A case of one op. Its reference, by default its namesake, gets the attributes too."""
    reference = partial(reference or getattr(references, name), **attrs)
    return case(call(name, len(inputs), attrs), reference, *inputs, **(options or {}))


def broadcasting():
    pairs = [((1, 1, 3), (3,)), ((5, 1), (1, 7)), ((), (2, 3)), ((0, 3), (1,)), ((), ())]
    for left, right in pairs:
        yield case("%a - %b", np.subtract, random(left), 3 * random(right), **STRETCH)
    yield case("%a * %b", np.multiply, random((1, 17)), random((17,))[None])
    inputs = random((3, 1), "bool"), random((5,), "i16"), array(4, "i16")
    yield case("select(%a, %b, %c)", np.where, *inputs, **STRETCH)


def subscripts():
    x = random((3, 5, 7))
    yield case("%a[1, :, 2..6]", lambda a: a[1, :, 2:6], x, **EXACT)
    yield case("%a[:, %b, %b..%b + 3]", lambda a, b: a[:, b, b : b + 3], x, 4, **EXACT)
    yield case("%a[9, 4..2, :]", lambda a: a[0, 4:2], x)
    yield case("%a[%b, %b..%b, 0]", lambda a, _: a[0, :0, 0], x, -6)

    def stored(statement, update):
        def reference(a, b):
            update(a := a.copy(), b)
            return a

        text = f"%m = alloc() : mut f32[3, 5, 7]\n%m[:, :, :] = %a\n{statement}\ncopy(%m)"
        return case(text, reference, x, random((1, 7)), **STRETCH)

    yield stored("%m[1, 1..4, :] = %b", lambda a, b: np.copyto(a[1, 1:4], b))
    yield stored("%m[2, 0, :] = %b", lambda a, b: np.copyto(a[2, 0], b[0]))
    yield stored("%m[:, 4, 2..3] = 1.5", lambda a, _: a[:, 4, 2].fill(1.5))
    yield stored("%m[7, 2..2, :] = %b", lambda *_: None)
    yield stored("%m[:, :, :] += %m * %b", lambda a, b: np.copyto(a, a + a * b))
    yield stored("%m[:, :, :] = %m", lambda *_: None)
    yield stored(
        "%m[0, 0, 1..7] = %m[0, 0, 0..6]", lambda a, _: np.copyto(a[0, 0, 1:], a[0, 0, :6])
    )
    for result in ["reshape(%m, shape = [3])", "squeeze(%m, axes = [])", "f32(%m)"]:
        text = f"%m = alloc() : mut f32[3]\n%m[:] = %a\n%old = {result}\n%m[:] = 0.0\ncopy(%old)"
        yield case(text, np.copy, random((3,)), **EXACT)


def activations():
    def gelu(x, approximate="none"):
        if approximate == "tanh":
            return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
        return x / 2 * (1 + erf(x / np.sqrt(2)))

    special = array([NAN, INF, -INF, 0, -20, 20])
    for x in [special, array(-0.75), random((0,)), *(random((37,), t) for t in FLOATS)]:
        yield op("relu", x, reference=lambda x: np.maximum(x, 0))
        yield op("silu", x, reference=lambda x: x * sigmoid(x))
        yield op("gelu", x, reference=gelu)
        yield op("gelu", x, reference=gelu, approximate="tanh")
    yield op("relu", random((13,), "i8"), reference=lambda x: np.maximum(x, 0))


def reductions():
    def over(function, **fixed):
        def reference(x, axes=None, keepdims=False):
            options = {key: setting(x) for key, setting in fixed.items()}
            return function(x, None if axes is None else tuple(axes), keepdims=keepdims, **options)

        return reference

    def limits(x):
        if x.dtype.kind in "iu":
            return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
        return (False, True) if x.dtype == bool else (-INF, INF)

    extremes = {
        "reduce_max": over(np.max, initial=lambda x: limits(x)[0]),
        "reduce_min": over(np.min, initial=lambda x: limits(x)[1]),
    }
    numeric = extremes | {
        "sum": over(np.sum, dtype=lambda x: x.dtype),
        "prod": over(np.prod, dtype=lambda x: x.dtype),
    }
    special = array([[1, NAN, 2], [INF, 1, -INF], [-INF, -INF, -INF]])
    for name, reference in (numeric | {"mean": over(references.mean)}).items():
        reduce = partial(op, name, reference=reference)
        yield reduce(random((3, 5, 2)))
        yield reduce(random((3, 5, 7)), axes=[-1, 0], keepdims=True)
        yield reduce(random((1, 3)), axes=[])
        yield reduce(random((3, 0)), axes=[1])
        yield reduce(random((0, 3)), axes=[1])
        yield reduce(array(2.5))
        yield reduce(special, axes=[1])
        yield from (reduce(random((7, 19), elem), axes=[0]) for elem in ["f16", "bf16", "f64"])
    for name, reference in numeric.items():
        for shape, elem in [((3, 37), "i8"), ((3, 37), "u64"), ((2, 0), "i32")]:
            yield op(name, random(shape, elem), reference=reference, axes=[1])
    for (name, reference), shape in itertools.product(extremes.items(), [(11, 2), (2, 0)]):
        yield op(name, random(shape, "bool"), reference=reference, axes=[1])
    # A single running total in the element type would stall or drift.
    yield case("sum(%a)", np.sum, np.ones(5003, np.float16))
    yield case("mean(%a)", np.mean, np.full(5003, 60000, np.float16))
    yield case("sum(broadcast(%a, shape = [100003]))", lambda a: a * 100003, array(0.1))


def positions_and_scans():
    special = array([[1, NAN, 5, NAN], [-INF, -INF, -INF, -INF], [0, -0.0, INF, INF]])
    for name, reference in [("argmax", np.argmax), ("argmin", np.argmin)]:
        search = partial(op, name, reference=reference)
        yield search(special, axis=1)
        yield search(random((3, 5, 7)))
        yield search(random((3, 5)), keepdims=True)
        yield search(random((0, 1)), axis=-1)
        yield search(array(2.0))
        for elem in ["bf16", "f64", "i8", "u32", "bool"]:
            yield search(random((2, 37, 3), elem), axis=-2, keepdims=elem == "i8")
    yield case("argmax(transpose(%a))", lambda a: np.argmax(a.T), array([[1, 2, 9], [4, 5, 6]]))

    def cumsum(x, axis=None, exclusive=False, reverse=False):
        flip = partial(np.flip, axis=axis) if reverse else np.asarray
        sums = flip(np.cumsum(flip(x), axis, dtype=x.dtype))
        return sums - x if exclusive else sums

    scan = partial(op, "cumsum", reference=cumsum)
    yield from (scan(random(shape)) for shape in [(3, 5), (), (0, 2)])
    yield from (scan(random((3, 13, 2), elem), axis=1) for elem in ["f16", "f64", "u8"])
    yield scan(random((2, 0)), axis=1)
    yield scan(array([-0.0, -0.0, 1, INF, -INF]), options=EXACT)
    for exclusive, reverse in [(True, False), (False, True), (True, True)]:
        yield scan(random((3, 7), "i32"), axis=-1, exclusive=exclusive, reverse=reverse)

    for name in ["softmax", "log_softmax"]:
        yield from (op(name, random((5, 37), elem)) for elem in FLOATS)
        yield from (
            op(name, random(shape), axis=0) for shape in [(7, 3, 2), (1, 3), (0, 3), (3, 0)]
        )
        yield op(name, array([[1000, 1001, -INF], [-INF, -INF, -INF], [1, NAN, 2]]))
    yield case("softmax(%a * 1e12)", lambda _: array([1, 0]), array([1.1, 0.5]))


def contractions():
    shapes = [
        ((13, 7), (7, 19)),
        ((1, 1), (1, 1)),
        ((7,), (7,)),
        ((7,), (2, 7, 3)),
        ((2, 3, 7), (7,)),
        ((2, 3, 5), (5, 7)),
        ((3, 0), (0, 2)),
        ((0, 3), (3, 2)),
    ]
    for left, right in shapes:
        yield case("matmul(%a, %b)", np.matmul, random(left), random(right))
    yield case("matmul(%a, %b)", np.matmul, random((2, 1, 3, 5)), random((3, 5, 2)), **STRETCH)
    yield case("matmul(%a, %b)", np.matmul, array([[INF, 1], [1, 2]]), array([[0, 1], [NAN, 1]]))
    for elem in ["f16", "bf16", "f64", "i8", "u16", "i64"]:
        yield case("matmul(%a, %b)", np.matmul, random((5, 67), elem), random((67, 3), elem))
    # Each product overflows `f16`, and their sum does not.
    yield case("matmul(%a, %b)", np.matmul, array([300, 300], "f16"), array([300, -299], "f16"))

    equations = {
        "bij, bjk -> bik": [(2, 3, 5), (2, 5, 7)],
        "ij,jk": [(3, 1), (5, 2)],
        "ba": [(2, 3)],
        "aB,c": [(2, 3), (5,)],
        "ii": [(5, 5)],
        "iji->ji": [(3, 2, 3)],
        "i,i->": [(0,), (0,)],
        ",i->i": [(), (3,)],
        "...ij,...jk": [(2, 1, 3, 5), (7, 5, 2)],
        "i...j,j->...i": [(2, 3, 5, 7), (7,)],
        "i...->...": [(3,)],
        "ij,jk,kl,j->li": [(2, 3), (3, 5), (5, 7), (3,)],
    }
    for equation, shapes in equations.items():
        text = call("einsum", len(shapes), {"equation": equation})
        yield case(text, partial(np.einsum, equation), *map(random, shapes), **STRETCH)


def convolutions():
    def conv(name, x, w, bias=None, elem="f32", **attrs):
        shapes = [x, w] if bias is None else [x, w, (bias,)]
        return op(name, *(random(shape, elem) for shape in shapes), **attrs)

    forward = partial(conv, "conv")
    yield forward((2, 3, 11), (5, 3, 3), 5)
    yield forward((1, 3, 7, 11), (5, 3, 3, 2), strides=[2, 3], pads=[1, 0, 2, 3], dilations=[1, 2])
    yield forward((1, 2, 3, 5, 7), (3, 2, 2, 3, 3), 3, strides=2, pads=[0, 1, 2])
    yield forward((2, 6, 5, 5), (4, 3, 3, 3), 4, group=2, pads=1)
    yield forward((1, 5, 7, 7), (5, 1, 3, 3), group=5, options=CONSTANT)
    yield forward((1, 3, 2), (2, 3, 5))
    yield forward((1, 0, 5), (2, 0, 3), 2)
    yield forward((1, 2, 0), (3, 2, 1), pads=1)
    for auto_pad in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
        yield forward((1, 2, 7, 6), (3, 2, 2, 3), strides=[1, 2], auto_pad=auto_pad)
    yield from (forward((1, 3, 13), (2, 3, 5), 2, elem, pads=2) for elem in ["f16", "f64", "i32"])
    depthwise = partial(references.conv, group=3)
    yield case("conv(%a, %b, group = dim(%a, 1))", depthwise, random((1, 3, 5)), random((3, 1, 2)))

    backward = partial(conv, "conv_transpose")
    yield backward((2, 3, 7), (3, 5, 3), 5)
    yield backward((1, 3, 5, 3), (3, 2, 3, 2), strides=[2, 3], pads=[1, 0, 2, 1], dilations=[1, 2])
    yield backward((1, 4, 2, 3, 2), (4, 3, 2, 2, 3), 6, group=2, strides=2, output_padding=1)
    yield backward((1, 2, 1, 1), (2, 2, 1, 1), group=2, elem="bf16")
    yield backward((1, 3, 5), (3, 1, 2), group=3, strides=3, options=CONSTANT)
    yield backward((1, 2, 0), (2, 2, 3), 2)
    yield op("conv_transpose", array([[[1, 2]]]), array([[[INF, 1]]]), strides=3)


def pooling():
    x = random((2, 3, 7, 8))
    for name in ["max_pool", "average_pool"]:
        yield op(name, x, kernel_shape=[2, 3])
        yield op(name, x, kernel_shape=3, strides=2, pads=1)
        yield op(name, x, kernel_shape=[2, 3], pads=[1, 2, 0, 1], dilations=2)
        yield op(name, x, kernel_shape=2, strides=[2, 4], pads=[0, 0, 0, 1], ceil_mode=True)
        yield op(name, x, kernel_shape=2, pads=[0, 0, 2, 1], ceil_mode=True)
        yield op(name, x, kernel_shape=[2, 3], strides=2, auto_pad="SAME_LOWER")
        yield op(name, random((1, 2, 3, 5, 2), "f16"), kernel_shape=2)
        yield op(name, random((1, 1, 2)), kernel_shape=5, strides=2)
        yield op(name, array([[[-3, -1, NAN, -2, -INF, -INF]]]), kernel_shape=2, pads=1)
    for ceil_mode in [False, True]:
        attrs = {"strides": 2, "pads": 1, "ceil_mode": ceil_mode, "count_include_pad": True}
        yield op("average_pool", x, kernel_shape=3, **attrs)
    yield op("max_pool", random((1, 2, 13), "i8"), kernel_shape=3, pads=2)
    zero_padded = "max_pool(pad(%a, pads = [1, 1], axes = [2]), kernel_shape = 2)"
    yield case(zero_padded, lambda _: array([[[0, -1, -1, 0]]]), array([[[-3, -1, -2]]]))


def shapes():
    move = partial(op, options=EXACT)
    x = random((2, 3, 5))
    reshapes = [(x, [5, 6]), (x, [-1]), (x, [3, -1, 2]), (random((0, 4, 3)), [2, 6, -1])]
    reshapes += [(random((0, 4)), [0, 0, 5]), (array(1.5), [1, 1]), (random((1, 1), "bool"), [])]
    for each, shape in reshapes:
        yield move("reshape", each, reference=np.reshape, shape=shape)
    yield case("reshape(%a, shape = [dim(%a, 0), -1])", lambda a: a.reshape(2, -1), x, **EXACT)
    yield case("reshape(%a, shape = [%b, -1, %c])", lambda a, b, c: a.reshape(b, -1, c), x, 5, 2)

    def transpose(x, perm=None):
        return np.transpose(x, perm)

    yield from (move("transpose", random(s), reference=transpose) for s in [(17, 19), (0, 2), ()])
    for perm in [[1, 2, 0], [0, -1, -2], [0, 1, 2]]:
        yield move("transpose", random((2, 3, 5), "i16"), reference=transpose, perm=perm)
    for own, shape in [((3, 1), [2, 3, 5]), ((), [7]), ((1,), [0]), ((), [])]:
        yield op("broadcast", random(own), reference=np.broadcast_to, shape=shape, options=STRETCH)
    yield op("squeeze", random((1, 3, 1, 0)), reference=np.squeeze, options=CONSTANT)
    for shape, axes in [((1, 3, 1), [-1]), ((1, 1), [1, 0])]:
        yield move(
            "squeeze", random(shape), reference=lambda x, axes: x.squeeze(tuple(axes)), axes=axes
        )
    for shape, axes in [((3, 5), [-1, 0, 2]), ((), [0])]:
        yield move(
            "unsqueeze", random(shape), reference=lambda x, axes: np.expand_dims(x, axes), axes=axes
        )


def slices():
    def onnx_slice(x, starts=None, ends=None, axes=None, steps=None):
        given = axes or starts or ends or steps
        subscripts = [slice(None)] * x.ndim
        for entry, axis in enumerate(axes or range(len(given))):
            start, end, step = (each and int(each[entry]) for each in (starts, ends, steps))
            # ONNX clamps a backward start to the first element, where NumPy would take nothing.
            start = start and max(start, -x.shape[axis])
            subscripts[axis] = slice(start, end, step)
        return x[tuple(subscripts)]

    cut = partial(op, "slice", reference=onnx_slice, options=EXACT)
    least, most = -(2**63), 2**63 - 1
    x = random((5, 7, 3))
    yield cut(x, starts=[1, -5], ends=[-1, 100])
    yield cut(x, starts=[most, 1], ends=[least, most], axes=[-2, 0], steps=[-2, 3])
    yield cut(x, steps=[-1, least, most])
    yield cut(x, ends=[2])
    yield cut(random((0, 2)), starts=[-1], ends=[least], steps=[-1])
    bounds = [
        (6, 1),
        (2, 6),
        (-3, 8),
        (-20, 20),
        (20, -20),
        (-20, least),
        (least, most),
        (most, -1),
    ]
    row = random((8,), "i32")
    for (start, end), step in itertools.product(bounds, [1, -2]):
        yield cut(row, starts=[start], ends=[end], steps=[step])
        text = f"slice(%a, starts = [%b], ends = [%c], steps = [{step}])"
        yield case(
            text, lambda a, b, c, step=step: onnx_slice(a, [b], [c], None, [step]), row, start, end
        )

    def concat(*parts, axis=0):
        return np.concatenate(parts, axis)

    join = partial(op, "concat", reference=concat, options=EXACT)
    yield join(random((2, 3)))
    yield join(random((2, 3), "u8"), random((1, 3), "u8"))
    yield join(*(random((3, size)) for size in [0, 17, 1, 0, 5]), axis=-1)

    def split(x, axis=0, sizes=None, sections=None):
        return np.split(x, sections or np.cumsum(sizes)[:-1], axis)

    yield op("split", random((3, 7)), reference=split, options=EXACT, axis=-1, sizes=[2, 0, 5])
    for shape in [(6, 5), (0,)]:
        yield op("split", random(shape), reference=split, options=EXACT, sections=3)
    text = "split(%a, sizes = [%b, dim(%a, 0) - %b])"
    yield case(text, lambda a, b: np.split(a, [b]), random((7,)), 2)


def padding():
    pad = partial(op, "pad", options=EXACT)
    x = random((3, 5))
    for mode in ["constant", "reflect", "edge", "wrap"]:
        yield pad(x, pads=[1, 2, 0, 3], mode=mode)
        yield pad(x, pads=[11, 13], axes=[-1], mode=mode)
        yield pad(x, pads=[-1, 3, 2, -2], mode=mode)
        yield pad(array([[3, 4]], "i8"), pads=[1, 1, 1, 1], mode=mode)
        yield pad(random((0, 2)), pads=[0, 1, 0, 1], mode=mode)
        text = f'pad(%a, pads = [%b, %c, %c, %b], mode = "{mode}")'
        yield case(
            text, lambda a, b, c, mode=mode: references.pad(a, [b, c, c, b], mode=mode), x, -1, 2
        )
    yield pad(random((0,)), pads=[2, 1], value=-1.5)
    yield pad(random((3,), "i16"), pads=[0, 1], value=-7)
    yield case("pad(%a, pads = [-3, 0, -1, 0])", lambda a: a[:0], x)
    yield case("pad(%a, %b, pads = [0, 1])", np.append, random((2,), "i64"), 2**62 + 1)


def gather_and_scatter():
    def gather(x, indices, axis=0):
        return np.take(x, indices.astype(np.int64), axis)

    x, rows = random((5, 3, 7)), array([[4, 0], [1, 4]], "i64")
    take = partial(op, "gather", reference=gather, options=EXACT)
    yield take(x, rows)
    yield take(x, array([2, 2, 0], "u8"), axis=-2)
    yield take(x, array(6, "i32"), axis=2)
    yield take(random((3,), "bool"), array(1, "u64"))
    yield take(random((0, 3)), array([], "i16"))

    table, places = random((3, 5)), array([[4, 0, 4], [1, 1, 1]], "i32")
    for reduction in ["none", "add", "mul", "max", "min"]:
        yield op("scatter", table, places, random((2, 3)), axis=-1, reduction=reduction)
        yield op("scatter", x, rows, random((2, 2, 3, 7)), reduction=reduction)
    yield op("scatter", table, places % 3, random((2, 3)))
    yield op("scatter", table, places, random((3, 2, 3)), axis=1)
    yield op("scatter", x, array([2, 2], "u8"), random((7,)), axis=1)
    yield op("scatter", table, array(1, "i64"), array(9.0))
    yield op("scatter", random((5,), "i8"), array([3, 1, 3], "i64"), array([1, 2, 3], "i8"))
    yield op("scatter", table, array([], "i64"), random((0, 5)))


def normalization():
    for elem in FLOATS:
        x, scale = random((3, 2, 37), elem), random((37,), elem)
        yield op("layer_norm", x, scale, scale[::-1])
        yield op("rms_norm", x, scale)
        statistics = random((4, 2), elem)
        yield op("batch_norm", x, *statistics[:3], np.abs(statistics[3]))
    for name in ["layer_norm", "rms_norm"]:
        yield op(name, random((3, 5, 7)), random((5, 1)), axis=1, epsilon=0.5, options=STRETCH)
        yield from (op(name, random(shape)) for shape in [(0, 3), (3, 0), (3, 1)])
        yield op(name, array([[60000, 60001, 60002, 60003], [1, NAN, 2, 3], [0, 0, 0, 0]]))
    yield op("batch_norm", random((1, 3)), *np.abs(random((4, 3))), epsilon=0.25)


def attention():
    def attend(q, k, v, *mask, elem="f32", **attrs):
        return op("attention", *(random(shape, elem) for shape in (q, k, v)), *mask, **attrs)

    sizes = (2, 3, 5, 7), (2, 3, 11, 7), (2, 3, 11, 13)
    yield from (attend(*sizes, elem=elem) for elem in FLOATS)
    yield attend(*sizes, causal=True, scale=0.25)
    yield attend(*sizes, random((2, 1, 1, 11)), options=STRETCH)
    yield attend(*sizes, random((5, 11), "bool"), causal=True)
    yield attend((2, 6, 3, 5), (2, 2, 7, 5), (2, 2, 7, 3), options=CONSTANT)
    yield attend((3, 2, 5), (1, 7, 5), (7, 3), options=STRETCH)
    for queries, keys, features in [(1, 1, 1), (0, 3, 2), (3, 0, 2), (3, 2, 0)]:
        yield attend((queries, features), (keys, features), (keys, 2))

    def rotate(x, table, *positions, elem="f32", **attrs):
        angles = random(table, "f64")
        tables = (array(function(angles), elem) for function in (np.cos, np.sin))
        return op("rotary_embedding", random(x, elem), *tables, *positions, **attrs)

    for interleaved in [False, True]:
        yield rotate((3, 5, 14), (5, 7), interleaved=interleaved, options=CONSTANT)
        yield rotate((2, 3, 5, 7), (2, 5, 2), interleaved=interleaved, elem="f16")
    yield rotate((2, 3, 2, 6), (7, 3), array([[6, 0], [1, 1]], "i64"))
    yield rotate((0, 2), (0, 1))


def losses():
    def of_difference(cost):
        return lambda x, target, **attrs: references.reduce_loss(cost(x - target), **attrs)

    def with_logits(x, target, **attrs):
        return references.reduce_loss(np.logaddexp(0, x) - x * target, **attrs)

    x, target = random((5, 7)), random((7,))
    chances, outcomes = array([0, 1, 0, 0.3, 0.999]), array([0, 1, 1, 0.6, 0])
    labels, weight = array([6, 0, 3, 3, 1], "i32"), np.abs(random((7,)))
    for reduction in ["mean", "sum", "none"]:
        loss = partial(op, reduction=reduction)
        yield loss("mse_loss", x, target, reference=of_difference(np.square))
        yield loss("l1_loss", x, target, reference=of_difference(np.abs))
        yield loss("huber_loss", x, target, delta=0.75)
        yield loss("binary_cross_entropy", chances, outcomes)
        logits = array([-200, 200, 0, 1.5, -3])
        yield loss("binary_cross_entropy_with_logits", logits, outcomes, reference=with_logits)
        yield loss("nll_loss", x, labels, weight, ignore_index=3)
        yield loss("cross_entropy", x, labels)
    yield op("huber_loss", random((37,), "f16"), random((1, 37), "f16"))
    yield op("huber_loss", random((0,)), random((0,)))
    for name in ["nll_loss", "cross_entropy"]:
        yield op(
            name, random((2, 3, 2), "bf16"), array([[2, -100], [0, 1]], "i64"), ignore_index=-100
        )
        yield op(name, target, array(4, "u8"), weight)
        yield op(name, random((0, 3)), array([], "i64"))


FAMILIES = [
    broadcasting,
    subscripts,
    activations,
    reductions,
    positions_and_scans,
    contractions,
    convolutions,
    pooling,
    shapes,
    slices,
    padding,
    gather_and_scatter,
    normalization,
    attention,
    losses,
]
