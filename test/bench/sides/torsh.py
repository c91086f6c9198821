"""Our side: `torsh-run -bench`, with the operands as run-time inputs."""

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from case import Job, Timing


def run(program: str | Path, flags: Sequence[str], job: Job) -> Timing:
    """Times the entry function of some `.tir` text, or of a file."""
    binary = f"{os.environ['TORSH_BIN']}/torsh-run"
    file, text = (str(program), "") if isinstance(program, Path) else ("-", program)
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        command = [
            binary,
            file,
            *flags,
            "-bench",
            "-json",
            f"-threads={job.threads}",
            f"-output={out}",
        ]
        for name, array in job.inputs.items():
            np.save(f"{folder}/{name}.npy", array)
            command.append(f"-input={name}={folder}/{name}.npy")
        times = json.loads(subprocess.check_output(command, input=text, text=True))
        outputs = {file.stem: np.load(file) for file in out.iterdir()}
    version = subprocess.check_output([binary, "-version"], text=True).splitlines()[0]
    return Timing(times["median_s"], outputs.get("0", outputs), version, times["compile_s"])
