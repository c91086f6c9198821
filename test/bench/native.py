"""Installs the native peers, and compiles the C parts of the benchmarks for this machine."""

import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "target" / "bench"


def install(peer: str) -> None:
    """Installs a peer that is no Python package, if it is missing."""
    subprocess.run([ROOT / "tools" / "setup", peer], check=True)


def build(source: Path, *flags: str) -> Path:
    """The program or library made from `source`. It is rebuilt each time, as the CPU may differ."""
    BUILD.mkdir(parents=True, exist_ok=True)
    output = BUILD / source.stem
    compiler = [os.environ.get("CC", "cc"), "-O2", "-march=native", "-ffp-contract=fast"]
    subprocess.run([*compiler, str(source), *flags, "-o", str(output)], check=True)
    return output
