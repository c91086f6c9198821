"""Compiles the C parts of the benchmarks for this machine."""

import os
import subprocess
from pathlib import Path

BUILD = Path(__file__).resolve().parents[2] / "target" / "bench"


def build(source: Path, *flags: str) -> Path:
    """The program or library made from `source`. It is rebuilt each time, as the CPU may differ."""
    BUILD.mkdir(parents=True, exist_ok=True)
    output = BUILD / source.stem
    compiler = [os.environ.get("CC", "cc"), "-O2", "-march=native", "-ffp-contract=fast"]
    subprocess.run([*compiler, str(source), *flags, "-o", str(output)], check=True)
    return output
