"""Modules: opening them, calling their functions, and running passes on them."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native
from .errors import CompileError
from .program import Function, Program, Settings


class Forwarded(property):
    """A method that is some other callable. A `def` would add half to a tiny call's time."""

    def __call__(self, instance: object, /, *args: Any, **kwargs: Any) -> Any:
        return self.__get__(instance)(*args, **kwargs)


class Module:
    """What `compile` gives.

    `module(…)` calls the entry function, and `module.name(…)` or `module["name"](…)` any function.
    Iterating gives their names, and `str(module)` the IR. It has no methods that could hide one.
    """

    def __init__(self, program: Program, entry: str | None) -> None:
        self._program, self._entry_name = program, entry
        self._names = dict.fromkeys(program.code.function_names())

    @cached_property
    def _entry(self) -> Callable[..., Any]:
        program, name = self._program, self._entry_name
        try:
            return program.function(name)
        except CompileError:
            # Only a call is a mistake: `hasattr` and `inspect` look this up too.
            return lambda *args, **kwargs: program.function(name)(*args, **kwargs)

    if TYPE_CHECKING:

        def __call__(self, /, *args: Any, **kwargs: Any) -> Any: ...

    else:
        __call__ = Forwarded(attrgetter("_entry"))

    def __getitem__(self, name: str) -> Function:
        if name not in self._names:
            raise KeyError(self._lacks(name))
        return self._program.function(name)

    def __getattr__(self, name: str) -> Function:
        if name not in self._names:
            raise AttributeError(self._lacks(name))
        # From now on it is found without this method.
        function = self.__dict__[name] = self[name]
        return function

    def _lacks(self, name: str) -> str:
        return f"the module has no function `@{name}`; it has: {', '.join(self)}"

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self})

    def __str__(self) -> str:
        return self._program.code.text()

    def __repr__(self) -> str:
        return f"<torsh_opt.Module {self._program.code.name}: {', '.join(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._program, self._entry_name)


def compile(
    source: str | os.PathLike[str],
    *,
    entry: str | None = None,
    opt_level: int = 3,
    passes: str | None = None,
    strict: bool = False,
    cpu: str | None = None,
    threads: int | None = None,
    specializations: int = 4,
) -> Module:
    """Reads and checks `.tir` text, or the `.tir` or `.onnx` file at a `pathlib.Path`.

    Each function gets its machine code at its first call, for the shapes of that call.

    Args:
        entry: What `module(…)` calls. By default `@main`, or else the only function that nothing
            calls.
        opt_level: The `-O` level, from 0 to 3.
        passes: Passes to run in place of the level's, as in `"tile<sizes=32,64>,vectorize"`.
        strict: Whether floating-point results must have the reference interpreter's bits.
        cpu: The CPU to compile for, by LLVM's name. By default it is the one that runs the call.
        threads: How many threads a call may use. By default, the cores that the process may use.
        specializations: How many shapes of arguments get code of their own. All later ones share
            code with symbolic sizes.
    """
    settings = Settings(opt_level, passes, strict, cpu, threads, specializations)
    if isinstance(source, os.PathLike):
        code = _native.Code.open(Path(source), settings)
    elif not isinstance(source, str):
        raise TypeError(f"the source must be a str or a pathlib.Path, not {type(source).__name__}")
    elif source.lower().endswith((".tir", ".onnx")) and "{" not in source:
        raise CompileError(f"error: a str is `.tir` text; for a file, pass `Path({source!r})`")
    else:
        code = _native.Code.parse(source, settings)
    program = Program(code, settings)
    return Module(program, None if entry is None else program.function(entry).name)


@dataclass(frozen=True)
class Transformed:
    """A module after some passes, their remarks, and the text of each `print<…>` among them."""

    module: Module
    remarks: list[str]
    reports: list[str]


def run_passes(module: Module, passes: str) -> Transformed:
    """Runs passes, as `torsh-opt -passes=` lists them, on a copy of a module.

    The new module has the same settings, so its calls still go through the whole `-O` pipeline.
    """
    code, remarks, reports = module._program.code.run_passes(passes)
    changed = Module(Program(code, module._program.settings), module._entry_name)
    return Transformed(changed, remarks, reports)


def passes() -> dict[str, str]:
    """The description of each pass, by its name."""
    return dict(_native.list_passes())
