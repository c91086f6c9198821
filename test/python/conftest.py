"""Finds the package `torsh_opt` where tools/build-python puts it, unless it is installed."""

import os
import sys

from harness import TORSH_RUN

sys.path.append(str(TORSH_RUN.with_name("python")))
# A test must compile what it runs, and leave the user's cache of compiled code alone.
os.environ["TORSH_CACHE"] = "off"
