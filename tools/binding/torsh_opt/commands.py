"""The commands, as the scripts that the wheel installs."""

import signal
import sys
from functools import partial

from . import _native


def main(name: str) -> int:
    # Python's own handler would wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command([name, *sys.argv[1:]])


torsh_compile = partial(main, "torsh-compile")
torsh_import = partial(main, "torsh-import")
torsh_lsp = partial(main, "torsh-lsp")
torsh_opt = partial(main, "torsh-opt")
torsh_reduce = partial(main, "torsh-reduce")
torsh_run = partial(main, "torsh-run")
