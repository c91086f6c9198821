"""Runs the sides of one case in turn, checks their results and keeps their median times."""

import multiprocessing
import os
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import TypeVar

import limits
import numpy as np
from case import Array, Case, Job, Result, Side, Timing
from sides import torsh

Outcome = TypeVar("Outcome")

OURS = "torsh"
# Without these, a side that allocates in each call would pay for page faults each time.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36)}


class WrongResultError(Exception):
    """A side disagrees with the reference."""


@dataclass(frozen=True)
class Row:
    """What was measured of a case. The dictionaries have an entry for each side."""

    case: Case
    seconds: dict[str, float]
    # Only for the sides that compile.
    compile_seconds: dict[str, float]
    versions: dict[str, str]
    limit: limits.Limit

    @property
    def ratio(self) -> float | None:
        """How many times as fast as the best peer we are, if there is one."""
        best = min((self.seconds[peer] for peer in self.case.peers), default=None)
        return None if best is None else best / self.seconds[OURS]


def run_alone(threads: int, work: Callable[[], Outcome]) -> Outcome:
    """Runs a peer in a new process, so that its idle threads never spin while another is timed."""
    count = str(threads)
    os.environ.update(KEEP_FREED_MEMORY, OPENBLAS_NUM_THREADS=count, OMP_NUM_THREADS=count)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work).result()


def run_peer(side: Side, job: Job) -> Timing:
    return run_alone(job.threads, partial(side, job))


def by_name(result: Result) -> Mapping[str, Array]:
    return result if isinstance(result, Mapping) else {"the result": result}


def check(case: Case, side: str, result: Result, expected: Result) -> None:
    for name, array in by_name(expected).items():
        compare(by_name(result)[name], array, case.tolerance, f"{side} on {case.name}: {name}")


def compare(result: Array, expected: Array, tolerance: float, where: str) -> None:
    if result.shape != expected.shape:
        raise WrongResultError(f"{where} has shape {result.shape}, not {expected.shape}")
    error = np.abs(np.subtract(result, expected, dtype=np.float64)).max()
    largest = np.abs(expected, dtype=np.float64).max()
    if not error <= tolerance * largest:
        raise WrongResultError(f"{where} is off by {error:.1e}, in elements of up to {largest:.1e}")


def medians(times: Mapping[str, list[float]]) -> dict[str, float]:
    return {name: median(samples) for name, samples in times.items()}


def measure(case: Case, rounds: int) -> Row:
    """Each round runs the probe and then every side, so that drift affects them all alike."""
    job = Job(case.inputs(), case.threads)
    expected = case.reference(job.inputs)
    sides: dict[str, Side] = {OURS: partial(torsh.run, case.program, case.flags)}
    sides |= {name: partial(run_peer, peer) for name, peer in case.peers.items()}
    times: dict[str, list[float]] = defaultdict(list)
    compile_times: dict[str, list[float]] = defaultdict(list)
    versions, bounds = {}, []
    for _ in range(rounds):
        bounds.append(limits.measure(case))
        for name, side in sides.items():
            timing = side(job)
            check(case, name, timing.result, expected)
            times[name].append(timing.seconds)
            if timing.compile_seconds is not None:
                compile_times[name].append(timing.compile_seconds)
            versions[name] = timing.version
    limit = min(bounds, key=lambda limit: limit.seconds)
    return Row(case, medians(times), medians(compile_times), versions, limit)
