"""What a module and its functions share, and how that travels to another process."""

import os
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from . import _native

# A scheduler unpickles a task's function anew for each task, and must not compile it each time.
MOST_REMEMBERED = 8


@dataclass(frozen=True)
class Settings:
    """The choices of `compile`. A None is filled in by the process that compiles."""

    opt_level: int
    passes: str | None
    strict: bool
    cpu: str | None
    threads: int | None
    specializations: int

    def __post_init__(self) -> None:
        if self.opt_level not in range(4):
            raise ValueError(f"opt_level must be 0, 1, 2 or 3, not {self.opt_level!r}")
        if self.threads is not None and self.threads < 1:
            raise ValueError(f"threads must be at least 1, not {self.threads}")
        if not 0 <= self.specializations <= 256:
            raise ValueError(f"specializations must be 0 to 256, not {self.specializations}")


class Function(_native.Function):
    """One function of a module. Call it with an argument for each parameter, by place or by name.

    It returns None, a NumPy array, or a tuple of them.
    """

    _program: "Program"

    def __reduce__(self) -> tuple[Any, ...]:
        return Program.function, (self._program, self.name)

    def __repr__(self) -> str:
        parameters = ", ".join(f"{name}: {ty}" for name, ty in self.parameters.items())
        return f"<torsh_opt.Function {self.name}({parameters})>"


@dataclass(frozen=True)
class Program:
    """Code and its settings. It pickles as its source and weights, never as machine code."""

    code: _native.Code
    settings: Settings
    # The same in every process that it is sent to.
    identity: bytes = field(default_factory=lambda: os.urandom(16))

    def function(self, name: str | None) -> Function:
        function = Function(self.code, name)
        function._program = self
        return function

    def __reduce__(self) -> tuple[Any, ...]:
        return receive, (self.code.bundle(), self.settings, self.identity)


# The latest last. Each step on it is atomic, so it needs no lock, which a fork could leave held.
received: OrderedDict[bytes, Program] = OrderedDict()


def receive(bundle: "_native._Bundle", settings: Settings, identity: bytes) -> Program:
    """Unpickles a program. One that came lately is used again, with all that it has compiled."""
    if (program := received.get(identity)) is None:
        program = Program(_native.Code.from_bundle(bundle, settings), settings, identity)
        program = received.setdefault(identity, program)
    with suppress(KeyError):
        received.move_to_end(identity)
        while len(received) > MOST_REMEMBERED:
            received.popitem(last=False)
    return program
