"""The exceptions. Each prints as the commands would, with the source line underlined."""


class Error(Exception):
    """Any of them. `line` and `column` count from 1, and are None if it has no place."""

    def __init__(self, message: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(message)
        self.line, self.column = line, column


class CompileError(Error):
    """The program, its weights or the settings are wrong."""


class ArgumentError(Error, TypeError, ValueError):
    """The arguments do not suit the function. Nothing has run."""


class RunError(Error, RuntimeError):
    """The run stopped, as at an index out of bounds. `mut` arguments may be partly updated."""


class InternalError(Error):
    """The compiler has a bug. The message says how to reproduce it."""
