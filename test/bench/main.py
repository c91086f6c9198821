"""Times a group of cases against its peers, checks every result, and prints a Markdown table."""

import argparse
import importlib
import os
import pkgutil
import re
import subprocess
import sys
from dataclasses import fields

import groups
import report
from case import Options
from measure import WrongResultError, measure


def main() -> None:
    names = [module.name for module in pkgutil.iter_modules(groups.__path__)]
    parser = argparse.ArgumentParser(prog="test/bench/run", description=__doc__)
    parser.add_argument("group", choices=names)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for the names")
    parser.add_argument("--quick", action="store_true", help="fewer cases, and one round")
    parser.add_argument("--parallel", action="store_true", help="plain loops on two threads too")
    parser.add_argument("--rounds", type=int, help="how often the sides alternate (default: 3)")
    parser.add_argument("--random", type=int, default=0, metavar="N", help="N random matmul shapes")
    parser.add_argument("--seed", type=int, default=0, help="which random shapes")
    parser.add_argument("--batch", type=int, default=1, metavar="N", help="the models' batch size")
    parser.add_argument(
        "--peers",
        type=lambda names: tuple(name.strip() for name in names.split(",")),
        default=(),
        metavar="A,B",
        help="only these peers, as the table's columns name them",
    )
    arguments = parser.parse_intermixed_args()
    if arguments.batch < 1:
        parser.error("--batch must be at least 1")
    rounds = max(1, arguments.rounds or (1 if arguments.quick else 3))

    group = importlib.import_module(f"groups.{arguments.group}")
    options = Options(**{field.name: getattr(arguments, field.name) for field in fields(Options)})
    if hasattr(group, "markdown"):
        print(group.markdown(options, arguments.filter, rounds))
        return
    cases = [
        case.against(options.peers) if options.peers else case
        for case in group.cases(options)
        if re.search(arguments.filter, case.name) and case.threads <= len(os.sched_getaffinity(0))
    ]
    if not cases:
        parser.error(f"no case in {arguments.group} matches `{arguments.filter}`")
    if absent := [peer for peer in options.peers if all(peer not in case.peers for case in cases)]:
        parser.error(f"no case in {arguments.group} has the peer `{absent[0]}`")
    rows = []
    for number, case in enumerate(cases, 1):
        print(f"[{number}/{len(cases)}] {case.name}", file=sys.stderr)
        try:
            rows.append(measure(case, rounds))
        except (WrongResultError, subprocess.CalledProcessError) as error:
            print(f"error: {error}", file=sys.stderr)
    if rows:
        print(report.markdown(rows, rounds))
    if len(rows) < len(cases):
        sys.exit(f"error: {len(cases) - len(rows)} of {len(cases)} cases failed and are left out")


if __name__ == "__main__":
    main()
