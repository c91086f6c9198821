"""The least time in which this machine could run a case."""

import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import native
from case import Case


@dataclass(frozen=True)
class Limit:
    """The resource that binds a case, its rate, and the time that the case takes at that rate."""

    seconds: float
    per_second: float
    unit: str


@cache
def probe() -> Path:
    return native.build(Path(__file__).with_name("probe.c"), "-pthread")


def rate(*arguments: str | int) -> float:
    return float(subprocess.check_output([str(probe()), *map(str, arguments)]))


def measure(case: Case) -> Limit:
    """Peak arithmetic, or the bandwidth of whichever cache holds the case's data, measured now."""
    peak = rate(case.arithmetic, case.threads)
    bandwidth = rate("read", case.threads, case.footprint)
    compute = Limit(case.flops / peak, peak, "FLOP")
    memory = Limit(case.footprint / bandwidth, bandwidth, "B")
    return max(compute, memory, key=lambda limit: limit.seconds)
