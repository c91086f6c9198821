"""Reads a `.tir` function of plain loops and writes the same loops in C, line for line.

It takes one statement a line, over scalars, and leaves it to the C compiler to reject the rest.
The floats must be all `f64` or all `f32`, and only `i32` and `i64` integers may have arithmetic.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

# The value of each size, and of each `i64` parameter.
Sizes = Mapping[str, int]

C_TYPES = {
    "f32": "float",
    "f64": "double",
    "i8": "signed char",
    "u8": "unsigned char",
    "i32": "int",
    "i64": "long",
}
DTYPES = {elem: np.dtype(f"{elem[0]}{int(elem[1:]) // 8}") for elem in C_TYPES}
PRELUDE = """\
#define select(condition, a, b) ((condition) ? (a) : (b))
#define max(a, b) ((a) >= (b) ? (a) : (b))
#define min(a, b) ((a) <= (b) ? (a) : (b))
#define shr(a, b) ((a) >> (b))
#define abs(a) _Generic(a, double: __builtin_fabs, float: __builtin_fabsf, int: __builtin_abs)(a)
double sqrt(double), exp(double), pow(double, double);
float sqrtf(float), expf(float), powf(float, float);
"""
FUNCTION = re.compile(r"func @main\((?P<params>.*?)\) \{(?P<body>.*)", re.DOTALL)
# Applied in this order to the body, once its `%` signs are gone.
REWRITES = [
    (r"for (\w+) in (.+)\.\.(.+) reverse \{", r"for (long \1 = \3 - 1; \1 >= \2; \1--) {"),
    (r"for (\w+) in (.+)\.\.(.+) \{", r"for (long \1 = \2; \1 < \3; \1++) {"),
    (r"if (.+) \{", r"if (\1) {"),
    (rf"\b({'|'.join(C_TYPES)})\(", r"(\1)("),
    (r"^( *)(\w+) = (?!alloc)", r"\1const __auto_type \2 = "),
    (r"(\w+) = alloc\(\) : mut (\w+)\[\]", r"\2 \1 = 0"),
    (r"(\w+) = alloc\(\) : mut (\w+)(\[.+\])", r"\2 \1\3 = {0}"),
    (r"\[\]", ""),
    (r", (?=[^][]*\])(?![^][(]*\))", "]["),
    (r"^.*=.*[^{\n]$", r"\g<0>;"),
]


@dataclass(frozen=True)
class Param:
    """A parameter of the function. Each of its axes is the name of a size."""

    name: str
    is_mutable: bool
    elem: str
    axes: list[str]

    def shape(self, sizes: Sizes) -> tuple[int, ...]:
        return tuple(sizes[axis] for axis in self.axes)

    def in_c(self) -> str:
        declaration = f"{'' if self.is_mutable else 'const '}{self.elem} {self.name}"
        return declaration + (f"[restrict {']['.join(self.axes)}]" if self.axes else "")


def part(text: str, name: str) -> str:
    function = FUNCTION.search(text)
    if not function:
        raise ValueError("expected `func @main(…) {`, with no results")
    return function[name]


def params(text: str) -> list[Param]:
    found = re.findall(r"%(\w+): (mut )?(\w+)(?:\[(.*?)\])?", part(text, "params"))
    return [
        Param(name, bool(mutable), elem, re.findall(r"\w+", axes))
        for name, mutable, elem, axes in found
    ]


def to_c(text: str, sizes: Sizes) -> str:
    """A function `kernel` in which `sizes` are constants, and which takes the other parameters."""
    body = part(text, "body").replace("%", "")
    for pattern, replacement in REWRITES:
        body = re.sub(pattern, replacement, body, flags=re.MULTILINE)
    if any(param.elem == "f32" for param in params(text)):
        body = re.sub(r"\b(\d+\.\d+(e\d+)?|sqrt|exp|pow)\b", r"\1f", body)
    arguments = ", ".join(param.in_c() for param in params(text) if param.name not in sizes)
    return "\n".join(
        [
            *(f"typedef {c_type} {elem};" for elem, c_type in C_TYPES.items()),
            *(f"#define {name} {size}" for name, size in sizes.items()),
            PRELUDE,
            f"void kernel({arguments}) {{{body}",
        ]
    )
