"""Every op of the language at ordinary and awkward shapes, as `.tir`, as NumPy and as ONNX."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

Shape = tuple[int, ...]

FLOATS = ["f32", "f64"]
INTEGERS = ["i32", "u8"]
NUMBERS = FLOATS + INTEGERS

PRIMES = (331, 397)
# The first five have about as many elements each, which the second-level cache nearly holds.
MATRICES = [(256, 512), PRIMES, (43691, 3), (3, 43691), (131071, 1)]
HIGH_RANK = (7, 11, 13, 5, 3, 9)
LARGE = (2053, 2039)


@dataclass(frozen=True)
class Indices:
    """An operand of positions below `limit`."""

    shape: Shape
    limit: int


@dataclass(frozen=True)
class OpCase:
    """An op on the operands `a`, `b` and `c`. The ONNX nodes define `y`, unless there are none."""

    tir: str
    numpy: str
    onnx: str
    operands: Sequence[Shape | Indices]
    types: Sequence[str] = tuple(NUMBERS)


def constant(name: str, numbers: Sequence[int]) -> str:
    return f"{name} = Constant<value_ints: ints = {list(numbers)}>() "


UNARY = [
    ("copy", "a.copy()", "Identity", NUMBERS),
    ("neg", "-a", "Neg", NUMBERS),
    ("abs", "abs(a)", "Abs", NUMBERS),
    ("not", "~a", "BitwiseNot", INTEGERS),
    ("relu", "np.maximum(a, 0)", "Relu", NUMBERS),
    *(
        (name, f"np.{name}(a)", name.title(), FLOATS)
        for name in ["floor", "ceil", "round", "sqrt", "exp", "log", "sin", "cos", "tanh"]
    ),
    ("erf", "erf(a)", "Erf", FLOATS),
    ("sigmoid", "1 / (1 + np.exp(-a))", "Sigmoid", FLOATS),
    ("gelu", "a / 2 * (1 + erf(a * 0.5**0.5))", "Gelu", FLOATS),
    ("silu", "a / (1 + np.exp(-a))", "Swish", FLOATS),
]
BINARY = [
    ("sub", "a - b", "Sub", NUMBERS),
    ("mul", "a * b", "Mul", NUMBERS),
    ("div", "a / b", "Div", FLOATS),
    ("min", "np.minimum(a, b)", "Min", NUMBERS),
    ("max", "np.maximum(a, b)", "Max", NUMBERS),
    ("pow", "a ** b", "Pow", NUMBERS),
    ("mod", "a % b", "Mod", NUMBERS),
    ("floordiv", "a // b", "Div", INTEGERS),
    ("floordiv", "a // b", "", FLOATS),
    ("lt", "a < b", "Less", NUMBERS),
    ("le", "a <= b", "LessOrEqual", NUMBERS),
    ("gt", "a > b", "Greater", NUMBERS),
    ("ge", "a >= b", "GreaterOrEqual", NUMBERS),
    ("eq", "a == b", "Equal", NUMBERS),
    ("ne", "a != b", "", NUMBERS),
    ("and", "a & b", "BitwiseAnd", INTEGERS),
    ("or", "a | b", "BitwiseOr", INTEGERS),
    ("xor", "a ^ b", "BitwiseXor", INTEGERS),
    ("shl", "a << b", 'BitShift<direction = "LEFT">', INTEGERS),
    ("shr", "a >> b", 'BitShift<direction = "RIGHT">', INTEGERS),
]


def elementwise() -> Iterator[OpCase]:
    """Each op at one shape, and one op at each shape, since they share all but the arithmetic."""
    for name, formula, node, types in UNARY:
        yield OpCase(f"{name}(%a)", formula, f"y = {node}(a)", [PRIMES], types)
    for name, formula, node, types in BINARY:
        yield OpCase(f"{name}(%a, %b)", formula, node and f"y = {node}(a, b)", [PRIMES] * 2, types)
    yield OpCase("fma(%a, %b, %c)", "a * b + c", "", [PRIMES] * 3, FLOATS)
    where = "m = Less(a, b) y = Where(m, a, c)"
    yield OpCase("select(%a < %b, %a, %c)", "np.where(a < b, a, c)", where, [PRIMES] * 3)
    for name, dtype, code in [
        ("f32", "f4", 1),
        ("f64", "f8", 11),
        ("i32", "i4", 6),
        ("u8", "u1", 2),
    ]:
        others = [other for other in NUMBERS if other != name]
        cast = f"y = Cast<to = {code}>(a)"
        yield OpCase(f"{name}(%a)", f"a.astype('{dtype}')", cast, [PRIMES], others)
    for shape in [*MATRICES, HIGH_RANK, LARGE, (1,)]:
        for other in dict.fromkeys([shape, shape[-1:], (*shape[:-1], 1)]):
            yield OpCase("add(%a, %b)", "a + b", "y = Add(a, b)", [shape, other])


def along(shape: Shape, axis: int) -> Iterator[OpCase]:
    """The ops that work along one axis."""
    axes, size, at = constant("axes", [axis]), shape[axis], f"<axis = {axis}>"
    reductions = [
        ("sum", f"a.sum({axis}, a.dtype)", "Sum", NUMBERS),
        ("reduce_max", f"a.max({axis})", "Max", NUMBERS),
    ]
    if shape == PRIMES:
        reductions += [
            ("prod", f"a.prod({axis}, a.dtype)", "Prod", NUMBERS),
            ("mean", f"a.mean({axis})", "Mean", FLOATS),
            ("reduce_min", f"a.min({axis})", "Min", NUMBERS),
        ]
        node = f"y = ArgMin<axis = {axis}, keepdims = 0>(a)"
        yield OpCase(f"argmin(%a, axis = {axis})", f"a.argmin({axis})", node, [shape])
        formula, node = f"np.log(softmax(a, {axis}))", f"y = LogSoftmax{at}(a)"
        yield OpCase(f"log_softmax(%a, axis = {axis})", formula, node, [shape], FLOATS)
    for name, formula, kind, types in reductions:
        node = f"{axes}y = Reduce{kind}<keepdims = 0>(a, axes)"
        yield OpCase(f"{name}(%a, axes = {axis})", formula, node, [shape], types)
    node = f"y = ArgMax<axis = {axis}, keepdims = 0>(a)"
    yield OpCase(f"argmax(%a, axis = {axis})", f"a.argmax({axis})", node, [shape])
    node = f"axis = Constant<value_int = {axis}>() y = CumSum(a, axis)"
    yield OpCase(f"cumsum(%a, axis = {axis})", f"a.cumsum({axis}, a.dtype)", node, [shape])
    formula, node = f"softmax(a, {axis})", f"y = Softmax{at}(a)"
    yield OpCase(f"softmax(%a, axis = {axis})", formula, node, [shape], FLOATS)
    formula, node = f"np.concatenate([a, b], {axis})", f"y = Concat{at}(a, b)"
    yield OpCase(f"concat(%a, %b, axis = {axis})", formula, node, [shape, shape])
    formula, node = f"a.take(b, {axis})", f"y = Gather{at}(a, b)"
    yield OpCase(f"gather(%a, %b, axis = {axis})", formula, node, [shape, Indices((size,), size)])
    for start, end, step in [(0, size, 2), (-1, -size - 1, -1)]:
        bounds = f"starts = {start}, ends = {end}, axes = {axis}, steps = {step}"
        formula = f"a[{':, ' * axis}{start}:{end}:{step}].copy()"
        node = f"{constant('s', [start])}{constant('e', [end])}{constant('t', [step])}{axes}"
        yield OpCase(f"slice(%a, {bounds})", formula, f"{node}y = Slice(a, s, e, axes, t)", [shape])


def whole(shape: Shape) -> Iterator[OpCase]:
    """The ops that take all of a tensor."""
    rank = len(shape)
    yield OpCase("sum(%a)", "a.sum(dtype=a.dtype)", "y = ReduceSum<keepdims = 0>(a)", [shape])
    yield OpCase("argmax(%a)", "a.argmax()", "", [shape])
    yield OpCase("transpose(%a)", "a.T.copy()", "y = Transpose(a)", [shape])
    node = f"{constant('s', [prod(shape)])}y = Reshape(a, s)"
    yield OpCase("reshape(%a, shape = -1)", "a.flatten()", node, [shape])
    formula = f"np.broadcast_to(a, {shape}).copy()"
    node = f"{constant('s', shape)}y = Expand(a, s)"
    for part in dict.fromkeys([shape[-1:], (*shape[:-1], 1)]):
        yield OpCase(f"broadcast(%a, shape = {list(shape)})", formula, node, [part])
    if rank == 2 and min(shape) > 1:
        for mode in ["constant", "reflect", "edge", "wrap"]:
            node = f'{constant("p", [1] * 4)}y = Pad<mode = "{mode}">(a, p)'
            tir = f'pad(%a, pads = [1, 1, 1, 1], mode = "{mode}")'
            yield OpCase(tir, f"np.pad(a, 1, '{mode}')", node, [shape])
    row = [shape, shape[-1:]]
    formula, node = "normalize(a - a.mean(-1, keepdims=True)) * b", "y = LayerNormalization(a, b)"
    yield OpCase("layer_norm(%a, %b)", formula, node, row, FLOATS)
    yield OpCase("rms_norm(%a, %b)", "normalize(a) * b", "y = RMSNormalization(a, b)", row, FLOATS)


def products() -> Iterator[OpCase]:
    pairs: list[list[Shape]] = [
        [(128, 128), (128, 128)],
        [(67, 71), (71, 73)],
        [PRIMES, PRIMES[1:]],
        [PRIMES[:1], PRIMES],
        [(43691, 3), (3, 3)],
        [(3, 43691), (43691, 3)],
        [(331, 1), (1, 397)],
        [(4099, 4, 4), (4099, 4, 4)],
        [(131071,), (131071,)],
    ]
    for shapes in pairs:
        yield OpCase("matmul(%a, %b)", "a @ b", "y = MatMul(a, b)", shapes)
    for equation, each in {"ij,ij->i": PRIMES, "bij,bkj->bik": (31, 23, 29)}.items():
        tir, node = f'einsum(%a, %b, equation = "{equation}")', f'Einsum<equation = "{equation}">'
        yield OpCase(tir, f"np.einsum('{equation}', a, b)", f"y = {node}(a, b)", [each] * 2)
    node = "y = Attention(a, b, c)"
    formula = "softmax(a @ b.swapaxes(2, 3) / a.shape[3] ** 0.5, 3) @ c"
    for shape in [(1, 4, 128, 64), (3, 5, 37, 23)]:
        yield OpCase("attention(%a, %b, %c)", formula, node, [shape] * 3, FLOATS)


def windows() -> Iterator[OpCase]:
    for image, outputs in [((1, 16, 32, 32), 16), ((2, 3, 97, 101), 5), ((1, 1, 331, 397), 1)]:
        for step in [1, 2]:
            view, strides = f"windows(a, {step})", f"strides = [{step}, {step}]"
            formula = f"np.einsum('nchwij,ocij->nohw', {view}, b, optimize=True)"
            operands = [image, (outputs, image[1], 3, 3)]
            yield OpCase(
                f"conv(%a, %b, {strides})", formula, f"y = Conv<{strides}>(a, b)", operands
            )
            window = f"kernel_shape = [3, 3], {strides}"
            formula, node = f"{view}.max((4, 5))", f"y = MaxPool<{window}>(a)"
            yield OpCase(f"max_pool(%a, {window})", formula, node, [image])
            formula, node = f"{view}.mean((4, 5))", f"y = AveragePool<{window}>(a)"
            yield OpCase(f"average_pool(%a, {window})", formula, node, [image], FLOATS)
        formula = "spread(np.einsum('nchw,coij->nohiwj', a, b, optimize=True))"
        node, operands = (
            "y = ConvTranspose<strides = [2, 2]>(a, b)",
            [image, (image[1], outputs, 2, 2)],
        )
        yield OpCase("conv_transpose(%a, %b, strides = [2, 2])", formula, node, operands, FLOATS)
        formula = "(a - c[:, None, None]) / np.sqrt(b + 1e-5)[:, None, None] * c[:, None, None]"
        node, channels = "y = BatchNormalization(a, c, b, c, b)", image[1:2]
        tir, formula = "batch_norm(%a, %c, %b, %c, %b)", f"{formula} + b[:, None, None]"
        yield OpCase(tir, formula, node, [image, channels, channels], FLOATS)


def others() -> Iterator[OpCase]:
    for shape in [PRIMES, (43691, 3)]:
        rows, labels = shape[0], Indices(shape[:1], shape[1])
        tir = 'scatter(%a, %b, %c, reduction = "add")'
        node = (
            f'{constant("one", [1])}i = Unsqueeze(b, one) y = ScatterND<reduction = "add">(a, i, c)'
        )
        yield OpCase(tir, "add_at(a, b, c)", node, [shape, Indices((rows,), rows), shape])
        picked = f"[np.arange({rows}), b]"
        formula, node = f"-a{picked}.mean()", "y = NegativeLogLikelihoodLoss(a, b)"
        yield OpCase("nll_loss(%a, %b)", formula, node, [shape, labels], FLOATS)
        formula, node = (
            f"-np.log(softmax(a, 1){picked}).mean()",
            "y = SoftmaxCrossEntropyLoss(a, b)",
        )
        yield OpCase("cross_entropy(%a, %b)", formula, node, [shape, labels], FLOATS)
    for name, formula in [
        ("mse_loss(%a, %b)", "np.square(a - b)"),
        ("l1_loss(%a, %b)", "abs(a - b)"),
        ("huber_loss(%a, %b)", "np.where(abs(a - b) < 1, (a - b) ** 2 / 2, abs(a - b) - 0.5)"),
        ("binary_cross_entropy(%a / 2, %b)", "-(b * np.log(a / 2) + (1 - b) * np.log(1 - a / 2))"),
        ("binary_cross_entropy_with_logits(%a, %b)", "np.logaddexp(a, 0) - a * b"),
    ]:
        yield OpCase(name, f"({formula}).mean()", "", [PRIMES] * 2, FLOATS)
    halves = "a[..., :32] * b - a[..., 32:] * c, a[..., 32:] * b + a[..., :32] * c"
    operands = [(1, 8, 257, 64), (257, 32), (257, 32)]
    tir = "rotary_embedding(%a, %b, %c)"
    yield OpCase(tir, f"np.concatenate([{halves}], -1)", "", operands, FLOATS)


def all_cases() -> Iterator[OpCase]:
    yield from elementwise()
    for shape in [*MATRICES, HIGH_RANK, LARGE]:
        yield from whole(shape)
        for axis in dict.fromkeys([0, len(shape) // 2, len(shape) - 1]):
            yield from along(shape, axis)
    yield from products()
    yield from windows()
    yield from others()
