"""A CPU tensor compiler: compile `.tir` text or an ONNX model, and call it on arrays.

>>> import torsh_opt
>>> module = torsh_opt.compile("func @twice(%x: f32[N]) -> f32[N] { return 2.0 * %x }")
>>> module([1, 2, 3])
array([2., 4., 6.], dtype=float32)
"""

from ._native import VERSION
from .errors import ArgumentError, CompileError, Error, InternalError, RunError
from .module import Module, Transformed, compile, passes, run_passes
from .program import Function

__version__ = VERSION
__all__ = [
    "ArgumentError",
    "CompileError",
    "Error",
    "Function",
    "InternalError",
    "Module",
    "RunError",
    "Transformed",
    "compile",
    "passes",
    "run_passes",
]
