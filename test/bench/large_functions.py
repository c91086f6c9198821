"""Writes functions of any number of ops, for timing the compiler itself."""

import random
from collections.abc import Iterator
from typing import NamedTuple

# Our name for each op, and MLIR's.
ARITHMETIC = {
    "add": "arith.addf",
    "sub": "arith.subf",
    "mul": "arith.mulf",
    "div": "arith.divf",
    "min": "arith.minimumf",
    "max": "arith.maximumf",
}
# How often an op's second operand is a new copy of an earlier op. A fifth of all ops are copies.
COPY_CHANCE = 0.25


class Op(NamedTuple):
    """A scalar op on two values. Values 0 and 1 are the parameters, and then come the ops."""

    name: str
    left: int
    right: int


def scalar_chain(count: int) -> list[Op]:
    """About `count` ops with duplicates. None is dead, as MLIR's CSE would remove those too."""
    generator = random.Random(0)
    ops, latest = [Op("add", 0, 1)], 2
    while len(ops) < count:
        other = generator.randrange(len(ops) + 2)
        if generator.random() < COPY_CHANCE:
            ops.append(generator.choice(ops))
            other = len(ops) + 1
        ops.append(Op(generator.choice(list(ARITHMETIC)), latest, other))
        latest = len(ops) + 1
    return ops


def as_tir(ops: list[Op]) -> Iterator[str]:
    yield "func @main(%0: f32, %1: f32) -> f32 {"
    for value, op in enumerate(ops, 2):
        yield f"  %{value} = {op.name}(%{op.left}, %{op.right}) : f32"
    yield f"  return %{len(ops) + 1}\n}}"


def as_mlir(ops: list[Op]) -> Iterator[str]:
    yield "func.func @main(%0: f32, %1: f32) -> f32 {"
    for value, op in enumerate(ops, 2):
        yield f"  %{value} = {ARITHMETIC[op.name]} %{op.left}, %{op.right} : f32"
    yield f"  return %{len(ops) + 1} : f32\n}}"


# One op a line. It takes the scalar `%s<` and the tensor `%t<`, and leaves `%s#` and `%t#`. It has
# work for most passes: a duplicate, a constant, dead code, an invariant and a forwardable store.
SECTION = """\
  %a# = mul(%s<, %x)
  %b# = mul(%s<, %x)
  %two# = add(1.0, 1.0)
  %c# = add(%a#, %two#)
  %d# = max(%c#, %b#)
  %dead# = sub(%d#, %x)
  %e# = div(%d#, %c#)
  %flipped# = transpose(%t<, perm = [1, 0])
  %product# = matmul(%flipped#, %w)
  %scaled# = mul(%product#, %e#)
  %active# = relu(%scaled#)
  %t# = add(%active#, %t<)
  %row# = alloc() : mut f32[N]
  for %i in 0..N {
    for %j in 0..N {
      %invariant = mul(%e#, %x)
      %element = %t#[%i, %j]
      %term = mul(%element, %invariant)
      %old = %row#[%i]
      %new = add(%old, %term)
      %row#[%i] = %new
    }
  }
  for %i in 0..N {
    %total = %row#[%i]
    %before = %out[%i]
    %after = add(%before, %total)
    %out[%i] = %after
  }
  %out[0] = %e#
  %stored# = %out[0]
  %s# = add(%stored#, %d#)"""
SECTION_OPS = sum(line.strip() != "}" for line in SECTION.splitlines())


def mixed(count: int) -> Iterator[str]:
    """About `count` ops: scalar chains, tensor ops, loops, loads and stores."""
    sections = count // SECTION_OPS
    params = "%x: f32, %s0: f32, %t0: f32[N, N], %w: f32[N, N], %out: mut f32[N]"
    yield f"func @main({params}) -> (f32, f32[N, N]) {{"
    for number in range(1, sections + 1):
        yield SECTION.replace("<", str(number - 1)).replace("#", str(number))
    yield f"  return %s{sections}, %t{sections}\n}}"
