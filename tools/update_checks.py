#!/usr/bin/env python3
"""Rewrites the CHECK lines of lit tests from what their commands print today.

lit runs each test with a stand-in for FileCheck that records its input, so a RUN line means
just what it does in the suite. TORSH_BIN names the folder of the commands, as it does for lit.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

STAND_IN = """#!/bin/sh
call=$(mktemp -d {records}/XXXXXX)
printf '%s\\n' "$@" > "$call/arguments"
cat > "$call/input"
"""

FUNCTION = re.compile(r'func (@(?:\w+|"(?:[^"\\]|\\.)*"))\(')

# What FileCheck would take for a pattern's brackets, and lit for a keyword such as `RUN:`.
SPECIAL = re.compile(r"[\[{]{2,}|(?<=[A-Z]{3})[:.]")

# Output may quote line numbers, which new check lines move, so it takes more than one round.
MOST_ROUNDS = 4


class Refusal(Exception):
    """Why a test cannot be updated."""


def run_lit(test: Path, commands: Path) -> None:
    """Runs a test with the commands in a folder, which must pass."""
    llvm = subprocess.check_output([ROOT / "tools/llvm-config", "--bindir"], text=True).strip()
    environment = os.environ | {"TORSH_BIN": str(commands)}
    command = [f"{llvm}/lit", "--verbose", str(test)]
    lit = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if lit.returncode != 0:
        raise Refusal(f"it fails:\n{lit.stdout}{lit.stderr}")


def record(test: Path, commands: Path) -> list[tuple[list[str], str]]:
    """The prefixes and the input of each call of FileCheck in a test."""
    with tempfile.TemporaryDirectory() as folder:
        records, stand_ins = Path(folder, "records"), Path(folder, "commands")
        records.mkdir()
        stand_ins.mkdir()
        for command in commands.glob("torsh-*"):
            (stand_ins / command.name).symlink_to(command)
        (stand_ins / "FileCheck").write_text(STAND_IN.format(records=shlex.quote(str(records))))
        (stand_ins / "FileCheck").chmod(0o755)
        run_lit(test, stand_ins)
        calls = []
        for call in records.iterdir():
            lists = re.findall(r"-check-prefix(?:es)?[=\n](.*)", (call / "arguments").read_text())
            # lit keeps a test's temporary files beside the commands.
            output = (call / "input").read_text().replace(str(stand_ins), str(commands))
            calls.append((",".join(lists or ["CHECK"]).split(","), output))
        return calls


def output_for(prefix: str, calls: list[tuple[list[str], str]]) -> str:
    """The one text that the lines of a prefix are checked against."""
    uses = [(prefixes, output) for prefixes, output in calls if prefix in prefixes]
    if not uses:
        raise Refusal(f"no RUN line gives FileCheck the prefix {prefix}")
    if any(len(prefixes) > 1 for prefixes, _ in uses):
        raise Refusal(f"a RUN line uses {prefix} together with another prefix")
    if len({output for _, output in uses}) > 1:
        raise Refusal(f"the RUN lines that use {prefix} print different text")
    return uses[0][1]


def pattern_for(line: str, folders: list[Path]) -> str:
    """A pattern that matches a line, wherever the `folders` are on another machine."""
    parts = re.split("|".join(re.escape(f"{folder}/") for folder in folders), line.strip())

    def escape(special: re.Match[str]) -> str:
        return "{{" + "".join(f"[{character}]" for character in special[0]) + "}}"

    return "{{.*}}".join(SPECIAL.sub(escape, part) for part in parts)


def check_lines(
    prefix: str, output: str, homes: dict[str, int], folders: list[Path]
) -> dict[int, list[str]]:
    """The check lines for an output, by the line of the test that they go above.

    Those of a function go to its line in `homes`, unless that would change their order.
    """
    placed: dict[int, list[str]] = {}
    home, suffix = min(homes.values()), ""
    for line in output.splitlines():
        if not line.strip():
            suffix = ""
            continue
        if function := FUNCTION.match(line):
            home, suffix = max(home, homes.get(function[1], home)), "-LABEL"
        indent = line[: len(line) - len(line.lstrip())]
        directive = f"{prefix}{suffix}:".ljust(len(f"{prefix}-LABEL:"))
        placed.setdefault(home, []).append(f"// {directive} {indent}{pattern_for(line, folders)}")
        suffix = "-NEXT"
    return placed


def rewrite(text: str, outputs: dict[str, str], folders: list[Path]) -> str:
    """A test's text with new lines for each prefix of the `outputs`, in place of the old."""
    prefixes = "|".join(map(re.escape, outputs))
    check = re.compile(
        rf"\s*//\s*(?:{prefixes})(?:-(?:NEXT|SAME|NOT|DAG|LABEL|EMPTY|COUNT-\d+))?(?:{{\w+}})?:"
    )
    lines = [line for line in text.split("\n") if not check.match(line)]
    homes: dict[str, int] = {}
    for number, line in enumerate(lines):
        if function := FUNCTION.match(line):
            homes.setdefault(function[1], number)
    homes = homes or {"": len(lines) - 1}
    placed = [check_lines(prefix, output, homes, folders) for prefix, output in outputs.items()]
    new = []
    for number, line in enumerate(lines):
        new += [*(added for checks in placed for added in checks.get(number, [])), line]
    return "\n".join(new)


def update(test: Path, prefixes: list[str], commands: Path) -> None:
    """Rewrites a test until it is stable, and runs it. On any failure it is put back."""
    original = test.read_bytes()
    try:
        for _ in range(MOST_ROUNDS):
            text, calls = test.read_text(), record(test, commands)
            wanted = prefixes or sorted({prefix for used, _ in calls for prefix in used})
            outputs = {prefix: output_for(prefix, calls) for prefix in wanted or ["CHECK"]}
            new = rewrite(text, outputs, [commands, test.parent, ROOT])
            if new == text:
                break
            test.write_text(new)
        run_lit(test, commands)
    except BaseException:
        test.write_bytes(original)
        raise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tests", nargs="+", type=Path, metavar="TEST")
    parser.add_argument("--prefix", action="append", default=[], help="rewrite only this one")
    arguments = parser.parse_args()
    commands = Path(os.environ.get("TORSH_BIN", ROOT / "target/release")).resolve()
    status = 0
    for test in arguments.tests:
        try:
            update(test.resolve(), arguments.prefix, commands)
        except (Refusal, OSError, UnicodeError) as problem:
            print(f"error: {test} is left as it was: {problem}", file=sys.stderr)
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
