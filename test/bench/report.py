"""Formats measurements as Markdown."""

import platform
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean, median

from measure import OURS, Row


def duration(seconds: float) -> str:
    for unit, size in [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)]:
        if seconds >= size:
            return f"{seconds / size:.4g} {unit}"
    return f"{seconds * 1e9:.4g} ns"


def cells(row: Row, rows: Sequence[Row]) -> dict[str, str]:
    """A row's text by column. A side's time on several threads shows its gain over one."""
    case, limit = row.case, row.limit
    serial = next((r for r in rows if r.case.name == case.name and r.case.threads == 1), row)
    text = {"case": case.name, "threads": str(case.threads)}
    for side, seconds in row.seconds.items():
        scaling = "" if serial is row else f" (scales {serial.seconds[side] / seconds:.2f}×)"
        text[side] = duration(seconds) + scaling
    ours = row.seconds[OURS]
    return text | {
        "ratio": "" if row.ratio is None else f"{row.ratio:.2f}×",
        "GFLOP/s": f"{case.flops / ours / 1e9:.1f}",
        "share of limit": f"{limit.seconds / ours:.0%}",
        "limit": f"{limit.per_second / 1e9:.0f} G{limit.unit}/s",
    }


def grid(columns: Sequence[str], texts: Sequence[Mapping[str, str]]) -> Iterator[str]:
    yield f"| {' | '.join(columns)} |"
    yield "| --- |" + " ---: |" * (len(columns) - 1)
    for text in texts:
        yield f"| {' | '.join(text.get(column, '') for column in columns)} |"


def table(rows: Sequence[Row]) -> Iterator[str]:
    texts = [cells(row, rows) for row in rows]
    sides = dict.fromkeys(side for row in rows for side in row.seconds)
    columns = ["case", "threads", *sides, "ratio", "GFLOP/s", "share of limit", "limit"]
    return grid(columns, texts)


def compile_times(rows: Sequence[Row]) -> Iterator[str]:
    """A second table, for the cases that compare compile times."""
    texts, shares = [], []
    for row in rows:
        if peer := row.case.compile_peer:
            times = row.compile_seconds
            shares.append(times[OURS] / times[peer])
            text = {side: duration(seconds) for side, seconds in times.items()}
            texts.append({"compiling": row.case.name, **text, f"over {peer}": f"{shares[-1]:.2f}"})
    if texts:
        yield ""
        yield from grid(list(texts[0]), texts)
        yield ""
        yield f"- Our compile time over the peer's: median {median(shares):.2f}."


def summary(rows: Sequence[Row]) -> Iterator[str]:
    for threads in sorted({row.case.threads for row in rows}):
        ratios = {r.case.name: r.ratio for r in rows if r.case.threads == threads and r.ratio}
        if ratios:
            worst = min(ratios, key=ratios.__getitem__)
            yield (
                f"- {threads} thread{'s' * (threads > 1)}: geometric mean "
                f"{geometric_mean(ratios.values()):.2f}×; worst {ratios[worst]:.2f}× ({worst})."
            )


def processor() -> str:
    fields = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    if "model name" not in fields:
        return platform.machine()
    vectors = "AVX-512" if "avx512f" in fields.get("flags", "").split() else "no AVX-512"
    return f"{fields['model name']} (family {fields.get('cpu family')}, {vectors})"


def markdown(rows: Sequence[Row], rounds: int) -> str:
    """The table, its summary, and what it was measured on."""
    versions = dict.fromkeys(version for row in rows for version in row.versions.values())
    notes = [
        f"- The ratio is the best peer's time over ours. Times are medians; rounds: {rounds}.",
        f"- {'; '.join([processor(), *versions])}.",
    ]
    return "\n".join([*table(rows), "", *summary(rows), *notes, *compile_times(rows)])
