"""Nests from signal processing, imaging, statistics, graphs and learning, against C compilers."""

from collections.abc import Iterator

from case import Case, Options
from nests import KERNELS

from groups.polybench import cases_of


def cases(options: Options) -> Iterator[Case]:
    return cases_of(KERNELS, options)
