"""Tells lit how to run the tests here. TORSH_BIN names the folder of the commands under test."""

import os
import subprocess
import sys
from pathlib import Path

import lit.formats

here = Path(__file__).resolve().parent
root = here.parents[1]
commands = Path(os.environ.get("TORSH_BIN", root / "target/release")).resolve()
llvm = subprocess.check_output([root / "tools/llvm-config", "--bindir"], text=True).strip()

if not (commands / "torsh-opt").exists():
    lit_config.fatal(f"no torsh-opt in {commands}: run `cargo build --release`, or set TORSH_BIN")

config.name = "torsh-opt"
config.test_format = lit.formats.ShTest()
config.suffixes = [".tir"]
config.excludes = ["Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(commands / "lit")
config.environment["PATH"] = os.pathsep.join([str(commands), llvm, config.environment["PATH"]])
config.environment["TORSH_CACHE"] = "off"
config.substitutions.append(("%{examples}", str(root / "examples")))
warnings = "-Wall -Wextra -pedantic -Werror"
config.substitutions.append(("%{cc}", f"cc -std=gnu99 {warnings}"))
config.substitutions.append(("%{cxx}", f"c++ -x c++ {warnings}"))
config.substitutions.append(("%{python}", sys.executable))
