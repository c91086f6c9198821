"""What a group of benchmarks is made of.

A group is a module in groups/ with a function `cases(options)`; one that times no programs has
`markdown(options, pattern, rounds)` in its place. A peer is a module in sides/ with a function
that, given its own arguments by `functools.partial`, is a `Side`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

PROGRAMS = Path(__file__).with_name("programs")

Array = NDArray[Any]
Inputs = Mapping[str, Array]
# A program's one result, or else its `mut` arguments by name.
Result = Array | Mapping[str, Array]
# The kinds of arithmetic whose peak probe.c measures.
Arithmetic = Literal["fma_f32", "fma_f64", "min_plus_f32"]


@dataclass(frozen=True)
class Options:
    """The choices on the command line that a group may follow."""

    quick: bool
    parallel: bool
    random: int
    seed: int
    batch: int
    # Empty for the group's usual ones.
    peers: tuple[str, ...]


@dataclass(frozen=True)
class Job:
    """One timing: the operands, and the threads to use."""

    inputs: Inputs
    threads: int


@dataclass(frozen=True)
class Timing:
    """The median time of a call, its result, and the version of what ran."""

    seconds: float
    result: Result
    version: str
    compile_seconds: float | None = None


# It runs in a process of its own, so it must pickle.
Side = Callable[[Job], Timing]


@dataclass(frozen=True)
class Case:
    """One row of the table. Rows with the same name differ only in their threads."""

    name: str
    # `.tir` text, or a `.tir` or ONNX file, whose entry function has a parameter for each input.
    program: str | Path
    inputs: Callable[[], Inputs]
    reference: Callable[[Inputs], Result]
    peers: Mapping[str, Side]
    arithmetic: Arithmetic
    flops: int
    # The bytes that any implementation must read or write.
    footprint: int
    threads: int = 1
    # For `torsh-run`.
    flags: tuple[str, ...] = ()
    # The largest error that a result may have, as a share of the reference's largest element.
    tolerance: float = 1e-4
    # The peer whose compile time ours is compared with.
    compile_peer: str | None = None

    def against(self, peers: Sequence[str]) -> "Case":
        """The same case with only these peers."""
        kept = {name: side for name, side in self.peers.items() if name in peers}
        compile_peer = self.compile_peer if self.compile_peer in kept else None
        return replace(self, peers=kept, compile_peer=compile_peer)


def random_inputs(dtype: type[np.floating[Any]], **shapes: tuple[int, ...]) -> Inputs:
    """Normally distributed operands, the same on every run."""
    generator = np.random.default_rng(0)
    return {name: generator.standard_normal(shape).astype(dtype) for name, shape in shapes.items()}
