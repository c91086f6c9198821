"""Timing and memory for the peers that are called from Python."""

import time
from collections.abc import Callable
from statistics import median

import numpy as np
from case import Array

MEASURE_SECONDS = 0.25
WARM_UP_SHARE = 0.4
# The least share of one sample, so that reading the clock is no part of a tiny call's time.
SAMPLE_SHARE = 0.004
LEAST_SAMPLES = 5
CACHE_LINE = 64


def time_batches(repeat: Callable[[int], object], seconds: float = MEASURE_SECONDS) -> float:
    """The median time of a call, where `repeat(n)` makes n of them."""

    def sample(calls: int) -> float:
        start = time.perf_counter()
        repeat(calls)
        return time.perf_counter() - start

    calls, warm = 1, time.perf_counter() + seconds * WARM_UP_SHARE
    while time.perf_counter() < warm:
        if sample(calls) < seconds * SAMPLE_SHARE:
            calls *= 2
    samples: list[float] = []
    while sum(samples) < seconds or len(samples) < LEAST_SAMPLES:
        samples.append(sample(calls))
    return median(samples) / calls


def time_calls(call: Callable[[], object], seconds: float = MEASURE_SECONDS) -> float:
    """The median time of a call that is long enough for Python's overhead not to count."""

    def repeat(calls: int) -> None:
        for _ in range(calls):
            call()

    return time_batches(repeat, seconds)


def time_updates(call: Callable[[], object], restore: Callable[[], object], least: int) -> float:
    """The median time of `least` or more long calls, each after a `restore` outside the clock."""
    samples: list[float] = []
    deadline = time.perf_counter() + MEASURE_SECONDS
    while time.perf_counter() < deadline or len(samples) < least:
        restore()
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return median(samples)


def aligned(array: Array) -> Array:
    """A copy that starts on a cache line, as our own arrays do."""
    memory = np.empty(array.nbytes + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
