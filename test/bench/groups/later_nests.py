"""Nests from the same fields as those of `nests`, written after the tuning."""

from collections.abc import Iterator

from case import Case, Options
from later_nests import KERNELS

from groups.polybench import cases_of


def cases(options: Options) -> Iterator[Case]:
    return cases_of(KERNELS, options)
