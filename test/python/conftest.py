"""Finds the package `torsh_opt` where tools/build-python puts it, unless it is installed."""

import sys

from harness import TORSH_RUN

sys.path.append(str(TORSH_RUN.with_name("python")))
