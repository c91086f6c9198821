"""Calls the functions of a compiled library from a C program, which it writes from the header."""

import re
import subprocess
from dataclasses import dataclass

import numpy as np
from harness import DTYPES, ROOT, TORSH_RUN

TORSH_COMPILE = TORSH_RUN.with_name("torsh-compile")


@dataclass(frozen=True)
class Machine:
    """The flags that compile for it, its C compiler, and the words that start a program on it."""

    flags: tuple = ()
    compiler: str = "cc"
    launcher: tuple = ()


HOST = Machine()
AARCH64 = Machine(
    ("-mtriple=aarch64-linux-gnu",),
    "aarch64-linux-gnu-gcc",
    ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"),
)


def run(*command, **options):
    process = subprocess.run(command, capture_output=True, timeout=600, check=False, **options)
    assert process.returncode == 0, process.stderr.decode()
    return process.stdout


def statements(header, function, inputs, result_shapes):
    """C code for one call, and the name, type and rank of each output that it writes."""
    pattern = rf"/\* `@{function}`([^/]*)\*/\ntorsh_status (\w+)\(([^)]*)\)"
    comment, symbol, prototype = re.search(pattern, header).groups()
    types = {name: ty for ty, name in re.findall(r"(\w+) \**(\w+),", prototype)}
    rows = re.findall(r"^ \*   (\w+?)_(\w+) .*?(?:(\w+)(?:\[(.*)\])?`.*)?$", comment, re.M)
    sizes = {
        size: extent
        for role, name, _, axes in rows
        if role.startswith("in") and axes
        for size, extent in zip(axes.split(", "), inputs[name].shape, strict=True)
    }
    before, passed, after, outputs = [], [], [], []
    for role, name, elem, axes in rows:
        own, rank = f"{role}_{name}", len(axes.split(", ")) if axes else 0
        if role in ("dim", "shape"):
            passed.append(str(sizes[name]) if role == "dim" else own)
            continue
        width, is_open = np.dtype(DTYPES[elem]).itemsize, "?" in axes
        shape = (result_shapes[name] if role == "out" else inputs[name].shape) or (1,)
        source = f"{'room' if role == 'out' else 'take'}({width * int(np.prod(shape))})"
        extents = "-1" if is_open else ", ".join(map(str, shape))
        before.append(f"{types[own]} *{own} = {'NULL' if is_open else source};")
        passed.append(("&" if is_open else "*" if role == "in" and not axes else "") + own)
        if role != "in":
            before.append(f"int64_t shape_{name}[{max(rank, 1)}] = {{{extents}}};")
            after.append(f"give({own}, {width}, {rank}, shape_{name});")
            outputs.append((name, DTYPES[elem], rank))
    call = f"check({symbol}({', '.join([*passed, '&error'])}));"
    return "\n".join(["{", *before, call, *after, "}"]), outputs


def call_all(source, calls, machine, folder, flags=()):
    """Makes each call: a function, its arguments in order, and the shape of each result by name.

    It gives the results and the `mut` arguments of each, by name.
    """
    run(TORSH_COMPILE, source, *machine.flags, *flags, "-o", folder / "libunder_test.a")
    header = (folder / "libunder_test.h").read_text()
    blocks, outputs = zip(*(statements(header, *call) for call in calls), strict=True)
    transport = (ROOT / "test/c/transport.h").read_text()
    (folder / "main.c").write_text("\n".join([header, transport, "int main(void) {", *blocks, "}"]))
    run(machine.compiler, "main.c", "libunder_test.a", "-lm", "-pthread", "-o", "main", cwd=folder)
    given = b"".join(value.tobytes() for _, inputs, _ in calls for value in inputs.values())
    written = memoryview(run(*machine.launcher, folder / "main", input=given))

    def take(dtype, count):
        nonlocal written
        values = np.frombuffer(written, dtype, count)
        written = written[values.nbytes :]
        return values

    def read(dtype, rank):
        shape = take(np.int64, rank)
        return take(dtype, shape.prod()).reshape(shape)

    return [{name: read(dtype, rank) for name, dtype, rank in each} for each in outputs]
