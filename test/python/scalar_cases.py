"""Every elementwise op on every element type, over all pairs of that type's special values."""

import math

import ml_dtypes
import numpy as np
from harness import DTYPES, FLOATS, INTEGERS, Match, case

erf = np.vectorize(math.erf, otypes=[np.float64])


def sigmoid(x):
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def special_values(elem):
    if elem == "bool":
        return np.array([False, True])
    if elem in INTEGERS:
        info = np.iinfo(DTYPES[elem])
        values = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 64, 100, info.max - 1, info.max]
        values += [-1, -2, -7, info.min + 1, info.min] if info.min else []
        return np.array(values, DTYPES[elem])
    info = ml_dtypes.finfo(DTYPES[elem])
    values = [0, info.smallest_subnormal, 0.3, 0.5, 1, 2.5, 3, 7.5, 300, info.max, np.inf]
    values = np.array(values, np.float64)
    return np.array([*values, *-values, np.nan]).astype(DTYPES[elem])


def integer_power(base, exponent):
    def power(base, exponent):
        if exponent < 0 and abs(base) != 1:
            return 0
        return pow(base, abs(exponent), 2**64)

    wrapped = [power(int(x), int(y)) for x, y in zip(base, exponent, strict=True)]
    return np.array(wrapped, np.uint64).astype(base.dtype)


def cast(x, elem):
    if x.dtype != np.float64 or elem not in INTEGERS:
        return x.astype(DTYPES[elem])
    info = np.iinfo(DTYPES[elem])
    saturated = [0 if math.isnan(v) else int(min(max(v, info.min), info.max)) for v in x.tolist()]
    return np.array(saturated, DTYPES[elem])


ON_ANY = {
    "copy(%a)": np.copy,
    "lt(%a, %b)": np.less,
    "le(%a, %b)": np.less_equal,
    "gt(%a, %b)": np.greater,
    "ge(%a, %b)": np.greater_equal,
    "eq(%a, %b)": np.equal,
    "ne(%a, %b)": np.not_equal,
    "select(%a < %b, %a, %b)": lambda a, b: np.where(a < b, a, b),
}
ON_NUMBERS = {
    "add(%a, %b)": np.add,
    "sub(%a, %b)": np.subtract,
    "mul(%a, %b)": np.multiply,
    "neg(%a)": np.negative,
    "abs(%a)": np.abs,
}
ON_BITS = {
    "and(%a, %b)": np.bitwise_and,
    "or(%a, %b)": np.bitwise_or,
    "xor(%a, %b)": np.bitwise_xor,
    "not(%a)": np.invert,
}
# NumPy's shifts also move everything out when the count is over-wide or negative.
ON_INTEGERS = {
    "shl(%a, %b)": np.left_shift,
    "shr(%a, %b)": np.right_shift,
    "pow(%a, %b)": integer_power,
}
ON_FLOATS = {
    "div(%a, %b)": np.divide,
    "floor(%a)": np.floor,
    "ceil(%a)": np.ceil,
    "round(%a)": np.rint,
    "sqrt(%a)": np.sqrt,
}
MATH = {
    "exp(%a)": np.exp,
    "log(%a)": np.log,
    "sin(%a)": np.sin,
    "cos(%a)": np.cos,
    "tanh(%a)": np.tanh,
    "erf(%a)": erf,
    "sigmoid(%a)": sigmoid,
    "pow(%a, %b)": np.power,
    "fma(%a, %b, %a)": lambda a, b: (a.astype(np.longdouble) * b + a).astype(np.float64),
}
DIVISIONS = {"mod(%a, %b)": np.mod, "floordiv(%a, %b)": np.floor_divide}
EXTREMES = {"min(%a, %b)": np.minimum, "max(%a, %b)": np.maximum}


def cases(elem):
    values = special_values(elem)
    left, right = np.repeat(values, len(values)), np.tile(values, len(values))

    def table(ops, match=Match.BITS, where=...):
        for text, reference in ops.items():
            inputs = [left[where], right[where]] if "%b" in text else [values]
            yield case(text, reference, *inputs, match=match)

    yield from table(ON_ANY)
    # Of two zeros, `min` and `max` may give either.
    yield from table(EXTREMES, Match.ULPS)
    if elem in FLOATS:
        yield from table(ON_NUMBERS | ON_FLOATS)
        yield from table(MATH | DIVISIONS, Match.ULPS)
    else:
        yield from table(ON_BITS)
    if elem in INTEGERS:
        yield from table(ON_NUMBERS | ON_INTEGERS)
        yield from table(DIVISIONS, where=right != 0)
    for to, dtype in DTYPES.items():
        yield case(f"{to}(%a)", lambda a, to=to: cast(a, to), values, match=Match.BITS, elem=to)
        if to in INTEGERS and elem != "bool" and np.dtype(dtype).itemsize == values.itemsize:
            numbers = values[values == values]
            bits = numbers.view(dtype)
            yield case(
                f"%bits = bitcast(%a) : {to}[{len(bits)}]\n%bits",
                lambda _, bits=bits: bits,
                numbers,
            )
