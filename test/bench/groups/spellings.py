"""Matmul and attention written as loops, each against our own named op on the same inputs."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from case import PROGRAMS, Array, Case, Inputs, Options, Side, random_inputs
from sides import torsh

MATMUL, ATTENTION = PROGRAMS / "matmul_spellings.tir", PROGRAMS / "attention_spellings.tir"
# The twelfth, `flat`, has a signature of its own.
SPELLINGS = [
    *("ijk", "ikj", "jki", "kij", "swapped_operands", "scalar_accumulator", "zeroed_inside"),
    *("zeroed_before", "hoisted_factor", "row_buffer", "backwards_from_one"),
]


def against(program: Path, entry: str) -> dict[str, Side]:
    return {"named op": partial(torsh.run, program, [f"-entry={entry}"])}


def matmul(spelling: str, m: int, n: int, k: int) -> Case:
    return Case(
        name=f"matmul {m}x{n}x{k}, {spelling.replace('_', ' ')}",
        program=MATMUL,
        flags=(f"-entry={spelling}",),
        inputs=partial(random_inputs, np.float32, a=(m, k), b=(k, n)),
        reference=lambda inputs: np.matmul(inputs["a"], inputs["b"], dtype=np.float64),
        peers=against(MATMUL, "named"),
        arithmetic="fma_f32",
        flops=2 * m * n * k,
        footprint=4 * (m * k + k * n + m * n),
    )


def flat_matmul(m: int, n: int, k: int) -> Case:
    def inputs() -> Inputs:
        sizes = {"m": np.array(m), "n": np.array(n), "depth": np.array(k)}
        return {**sizes, **random_inputs(np.float32, a=(m * k,), b=(k * n,))}

    def reference(inputs: Inputs) -> Array:
        a, b = inputs["a"].reshape(m, k), inputs["b"].reshape(k, n)
        return np.ravel(np.matmul(a, b, dtype=np.float64))

    peers = against(MATMUL, "named_flat")
    return replace(matmul("flat", m, n, k), inputs=inputs, reference=reference, peers=peers)


def attention_reference(inputs: Inputs) -> Array:
    q, k, v = (inputs[name].astype(np.float64) for name in "qkv")
    weights = np.exp(q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1]))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True) @ v)


def attention(heads: int, tokens: int, features: int) -> Case:
    shape = (heads, tokens, features)
    return Case(
        name=f"attention, {heads} heads of {tokens}x{features}",
        program=ATTENTION,
        flags=("-entry=loops",),
        inputs=partial(random_inputs, np.float32, q=shape, k=shape, v=shape),
        reference=attention_reference,
        peers=against(ATTENTION, "named"),
        arithmetic="fma_f32",
        flops=4 * heads * tokens * tokens * features,
        footprint=4 * 4 * heads * tokens * features,
    )


def cases(options: Options) -> Iterator[Case]:
    sizes = (200, 220, 240) if options.quick else (1000, 1100, 1200)
    yield from (matmul(spelling, *sizes) for spelling in SPELLINGS)
    yield flat_matmul(*sizes)
    yield attention(2, 128, 64) if options.quick else attention(12, 512, 64)
