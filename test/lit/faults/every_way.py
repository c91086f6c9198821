"""Runs the calls that a `.tir` file's comments list in every way, and checks each outcome.

    // PASSES: licm                   also run these passes, for the calls up to the next blank line
    // CALL: @f(x=[1, 2], n=3) -> [4, 5] 6       the results, and then the `mut` arguments
    // EACH: @g(x=[1, 2]) -> [4, 5]              elementwise: also with each list repeated
    // CALL: @h(x=1) -> ~0.333333                within a few roundings
    // CALL: @k(n=0) -> error: division by zero

A call is interpreted and compiled, with sizes fixed and symbolic, and with its arguments given at
run time and as constants.
"""

import math
import re
import subprocess
import sys
from pathlib import Path

# So many copies fill whole vectors of any type, and leave a tail.
REPEATS = 67
TOLERANCE = 4e-6
# In seconds. A call takes milliseconds.
HANG = 120


def ways(text, entry, args, pipelines):
    """Yields the text and the commands, each piped into the next, of every way to make a call."""
    run = ["torsh-run", f"-entry={entry}", *(f"-input={name}={arg}" for name, arg in args.items())]
    for flag in ["-interpret", "-O0", "-O3", "-fp=strict"]:
        yield text, [[*run, flag]]
    yield text, [["torsh-opt", "-O3"], [*run, "-O0"]]
    for passes in pipelines:
        yield text, [[*run, f"-passes={passes}"]]
    if args:
        text += with_constants(text, entry, args)
        yield text, [["torsh-run", "-entry=with_constants"]]
        for passes in [passes for passes in pipelines if "<" not in passes]:
            yield text, [["torsh-run", "-entry=with_constants", f"-passes=inline,fold,{passes}"]]


def with_constants(text, entry, args):
    """A function that makes the call with constant arguments, and returns what would be printed."""
    params, results = re.search(rf"func @{entry}\((.*?)\)(.*?)\{{", text, re.DOTALL).groups()
    types = [(elem, axes.count(",") + bool(axes)) for elem, axes in find_types(results)]
    outputs = [f"%result{position}" for position in range(len(types))]
    call = f"{', '.join(outputs)} = " if outputs else ""
    body, passed = [], []
    for name, is_buffer, elem in re.findall(r"%(\w+): (mut )?(\w+)", params):
        shape = shape_of(args[name])
        passed.append(f"%{name}" if shape else args[name])
        if shape:
            body.append(f"%{name}{'_0' * bool(is_buffer)} = const({args[name]}) : {elem}{shape}")
        if is_buffer:
            body.append(f"%{name} = alloc() : mut {elem}{shape}")
            body.append(f"%{name}[{', '.join(':' * len(shape))}] = %{name}_0")
            outputs.append(f"%{name}")
            types.append((elem, len(shape)))
    body += [f"{call}@{entry}({', '.join(passed)})", f"return {', '.join(outputs)}"]
    declared = ", ".join(f"{elem}[{', '.join('?' * rank)}]" for elem, rank in types)
    return "\n".join([f"func @with_constants() -> ({declared}) {{", *body, "}"])


def find_types(text):
    return re.findall(r"(\w+)(?:\[(.*?)\])?", text)


def shape_of(literal):
    value = eval(re.sub(r"[^\[\], ]+", "0", literal))
    shape = []
    while isinstance(value, list):
        shape.append(len(value))
        value = value[0] if value else 0
    return shape


def outcome(text, commands):
    """What the last command prints, or the first error."""
    for command in commands:
        process = subprocess.run(command, input=text, capture_output=True, text=True, timeout=HANG)
        if process.returncode:
            return f"status {process.returncode}: {process.stderr}"
        text = process.stdout
    return re.sub(r"%\w+ =", "", text)


def matches(found, wanted):
    if wanted.startswith("error: "):
        located = rf"status 1: <stdin>:\d+:\d+: error: .*{re.escape(wanted[7:])}"
        return re.match(located, found) is not None
    found, wanted = (re.findall(r"[\[\]]|[^\s\[\],]+", text.lower()) for text in (found, wanted))
    return len(found) == len(wanted) and all(map(is_same, found, wanted))


def is_same(found, wanted):
    if wanted.startswith("~"):
        return math.isclose(float(found), float(wanted[1:]), rel_tol=TOLERANCE)
    # NumPy prints 1.0 as `1.`, and 1e20 as `1.e+20`.
    return found == wanted or ("." in found and repr(float(found)) == repr(float(wanted)))


def repeated(text):
    return re.sub(r"\[(.*?)\]", lambda list_: f"[{', '.join([list_[1]] * REPEATS)}]", text)


def calls(text):
    """Yields each call's line number, function, arguments, outcome and passes."""
    pipelines = []
    for number, line in enumerate(text.splitlines(), 1):
        if not line:
            pipelines = []
        elif line.startswith("// PASSES:"):
            pipelines += line.split()[2:]
        elif line.startswith(("// CALL:", "// EACH:")):
            for form in [line, repeated(line)] if line.startswith("// EACH:") else [line]:
                entry, args, wanted = re.search(r"@(\w+)\((.*)\) -> (.*)", form).groups()
                args = dict(re.findall(r"(\w+)=(.*?)(?=, \w+=|$)", args))
                yield number, entry, args, wanted, pipelines


def main(file):
    text = Path(file).read_text()
    failures = [
        f"{file}:{number}: {' | '.join(map(' '.join, commands))} gave\n{found}"
        for number, entry, args, wanted, pipelines in list(calls(text)) or sys.exit("no calls")
        for module, commands in ways(text, entry, args, pipelines)
        if not matches(found := outcome(module, commands), wanted)
    ]
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main(sys.argv[1])
