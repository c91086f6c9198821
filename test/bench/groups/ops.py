"""Each op alone, called from Python on one thread, against NumPy and ONNX Runtime."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean, median

import numpy as np
import onnx
import onnxruntime
from case import Array, Inputs, Options
from measure import compare, run_alone
from numpy.lib.stride_tricks import sliding_window_view
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidGraph
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel
from op_cases import LARGE, NUMBERS, Indices, OpCase, Shape, all_cases
from report import duration, grid, processor
from scipy.special import erf
from sides import onnx_runtime
from sides.clock import aligned, time_calls

import torsh_opt

DTYPES = {"f32": "f4", "f64": "f8", "i32": "i4", "u8": "u1", "i64": "i8", "bool": "?"}
TYPE_NAMES = {np.dtype(code): name for name, code in DTYPES.items()}
# There are over a thousand cases, so each side gets this long in a round.
SECONDS = 0.004
WORST_SHOWN = 12


def softmax(x: Array, axis: int) -> Array:
    weights: Array = np.exp(x - x.max(axis, keepdims=True))
    weights /= weights.sum(axis, keepdims=True)
    return weights


def add_at(x: Array, rows: Array, updates: Array) -> Array:
    result = x.copy()
    np.add.at(result, rows, updates)
    return result


# What the cases' formulas may call.
FUNCTIONS = {
    "np": np,
    "erf": erf,
    "softmax": softmax,
    "add_at": add_at,
    "normalize": lambda x: x / np.sqrt(np.square(x).mean(-1, keepdims=True) + 1e-5),
    "windows": lambda x, step: sliding_window_view(x, (3, 3), (2, 3))[:, :, ::step, ::step],
    "spread": lambda x: x.reshape(*x.shape[:2], 2 * x.shape[2], -1),
}


@dataclass(frozen=True)
class Row:
    name: str
    elem: str
    seconds: dict[str, float]

    @property
    def ratio(self) -> float:
        return (
            min(time for side, time in self.seconds.items() if side != "torsh")
            / self.seconds["torsh"]
        )


def operand(kind: Shape | Indices, elem: str, generator: np.random.Generator) -> Array:
    """Positive numbers, which every op takes. Floats are near 1, so that products stay finite."""
    if isinstance(kind, Indices):
        return aligned(generator.integers(0, kind.limit, kind.shape))
    if elem.startswith("f"):
        return aligned(generator.uniform(0.5, 1.5, kind).astype(DTYPES[elem]))
    return aligned(generator.integers(1, 100, kind, DTYPES[elem]))


def tir_type(array: Array) -> str:
    return f"{TYPE_NAMES[array.dtype]}{list(array.shape)}"


def onnx_call(nodes: str, inputs: Inputs, result: Array) -> Callable[[], Array] | None:
    """A call of ONNX Runtime, if it has these ops for these types."""

    def declare(name: str, array: Array) -> str:
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        sizes = str(list(array.shape)) if array.ndim else ""
        return f"{onnx.TensorProto.DataType.Name(code).lower()}{sizes} {name}"

    parameters = ", ".join(declare(name, array) for name, array in inputs.items())
    graph = f"op ({parameters}) => ({declare('y', result)}) {{ {nodes} }}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 24]> {graph}')
    try:
        session = onnx_runtime.start(model.SerializeToString(), {}, threads=1)
        return onnx_runtime.bind(session, inputs)
    except (Fail, InvalidGraph, NoKernel):
        return None


def measure(name: str, case: OpCase, elem: str, rounds: int) -> Row:
    generator = np.random.default_rng(0)
    arrays = [operand(kind, elem, generator) for kind in case.operands]
    inputs = dict(zip("abc", arrays, strict=False))
    formula = eval(f"lambda {', '.join(inputs)}: {case.numpy}", FUNCTIONS)
    result = np.asarray(formula(*arrays))
    parameters = ", ".join(f"%{name}: {tir_type(array)}" for name, array in inputs.items())
    text = f"func @main({parameters}) -> {tir_type(result)} {{ return {case.tir} }}"
    ours = torsh_opt.compile(text, threads=1).main
    if result.dtype.kind == "f":
        wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in arrays]
        compare(ours(*arrays), np.asarray(formula(*wide)), 1e-4, name)
    else:
        compare(ours(*arrays), result, 0, name)
    sides = {"torsh": lambda: ours(*arrays), "NumPy": lambda: formula(*arrays)}
    if call := case.onnx and onnx_call(case.onnx, inputs, result):
        sides["ONNX Runtime"] = call
    times = [{side: time_calls(sides[side], SECONDS) for side in sides} for _ in range(rounds)]
    return Row(name, elem, {side: median(each[side] for each in times) for side in sides})


def rows_of(options: Options, pattern: str, rounds: int) -> list[Row]:
    onnxruntime.set_default_logger_severity(4)
    rows = []
    for case in all_cases():
        shapes = [kind.shape if isinstance(kind, Indices) else kind for kind in case.operands]
        if options.quick and (LARGE in shapes or str(list(LARGE)) in case.tir):
            continue
        for elem in case.types:
            name = f"{case.tir} on {elem} {', '.join(str(list(shape)) for shape in shapes)}"
            if re.search(pattern, name):
                rows.append(measure(name, case, elem, rounds))
    return sorted(rows, key=lambda row: row.ratio)


def markdown(options: Options, pattern: str, rounds: int) -> str:
    """The worst rows, or with a filter all of them, and the mean for each element type."""
    rows = run_alone(1, partial(rows_of, options, pattern, rounds))
    if not rows:
        raise SystemExit(f"error: no case in ops matches `{pattern}`")
    texts = [
        {"case": f"`{row.name}`", "ratio": f"{row.ratio:.2f}×"}
        | {side: duration(time) for side, time in row.seconds.items()}
        for row in (rows if pattern else rows[:WORST_SHOWN])
    ]
    lines = [*grid(["case", "torsh", "NumPy", "ONNX Runtime", "ratio"], texts), ""]
    for label, types in [("all", NUMBERS), *((f"`{elem}`", [elem]) for elem in NUMBERS)]:
        if ratios := [row.ratio for row in rows if row.elem in types]:
            slow, mean = sum(ratio < 0.8 for ratio in ratios), geometric_mean(ratios)
            lines += [
                f"- {label}: {len(ratios)} cases, geometric mean {mean:.2f}×, {slow} under 0.8×."
            ]
    versions = f"NumPy {np.__version__}; ONNX Runtime {onnxruntime.__version__}"
    return "\n".join([*lines, f"- One thread; rounds: {rounds}. {processor()}; {versions}."])
