"""Runs Python that uses `torsh_opt` in a process of its own."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import torsh_opt

IMPORTS = "import json, os, pickle, sys, threading, time, numpy as np, torsh_opt\n"
# NumPy's own threads would be counted as ours.
ENVIRONMENT = os.environ | {
    "PYTHONPATH": str(Path(torsh_opt.__file__).parents[1]),
    "OPENBLAS_NUM_THREADS": "1",
}


def python(program, *arguments, parse=True, within=(), input=None):
    """What a file or some text prints, as JSON or else as text. `within` is a command's start."""
    source = [program] if isinstance(program, Path) else ["-c", IMPORTS + textwrap.dedent(program)]
    command = [*within, sys.executable, *source, *arguments]
    process = subprocess.run(
        command, input=input, env=ENVIRONMENT, capture_output=True, timeout=600, check=False
    )
    assert process.returncode == 0, process.stderr.decode()
    return json.loads(process.stdout) if parse else process.stdout.decode()
