"""Our side: `torsh-run -bench`, with the operands as run-time inputs."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from case import Job, Timing


def run(program: str | Path, job: Job) -> Timing:
    """Times the entry function of some `.tir` text, or of a file."""
    binary = f"{os.environ['TORSH_BIN']}/torsh-run"
    file, text = (str(program), "") if isinstance(program, Path) else ("-", program)
    with tempfile.TemporaryDirectory() as folder:
        command = [binary, file, "-bench", "-json", f"-threads={job.threads}", f"-output={folder}"]
        for name, array in job.inputs.items():
            np.save(f"{folder}/{name}.npy", array)
            command.append(f"-input={name}={folder}/{name}.npy")
        seconds = json.loads(subprocess.check_output(command, input=text, text=True))["median_s"]
        result = np.load(f"{folder}/0.npy")
    version = subprocess.check_output([binary, "-version"], text=True).splitlines()[0]
    return Timing(seconds, result, version)
