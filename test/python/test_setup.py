"""`tools/setup` on a bare machine, which is a PATH of stand-ins that only record their calls."""

import os
import shutil
import subprocess

from harness import ROOT

# A user who is not root, so that everything that changes the machine goes through this `sudo`.
BARE = {"id": "echo 1000", "sudo": "", "cargo": ""}


def setup(folder, programs):
    """Runs `tools/setup build`, and gives the process and the commands that it called."""
    for name in ["bash", "dirname"]:
        (folder / name).symlink_to(shutil.which(name))
    for name, body in programs.items():
        record = f'echo "{name} $*" >> {folder}/calls'
        drain = 'if [ "$1" = tee ]; then read -r line; fi'
        (folder / name).write_text(f"#!/bin/sh\n{record}\n{drain}\n{body}\n")
        (folder / name).chmod(0o755)
    (folder / "calls").touch()
    command = [ROOT / "tools/setup", "build"]
    environment = {"PATH": os.fspath(folder)}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.stdout == ""
    return process, (folder / "calls").read_text()


def test_it_installs_only_what_is_missing_and_says_so(tmp_path):
    process, calls = setup(tmp_path, BARE | {"apt-get": "", "cc": "", "c++": ""})
    assert process.returncode == 0
    assert "installing llvm-22-dev" in process.stderr
    assert calls.splitlines()[-1].startswith("sudo env DEBIAN_FRONTEND=noninteractive apt-get")
    assert "build-essential" not in calls
    assert "apt.llvm.org" not in calls


def test_it_adds_llvm_s_repository_where_the_distribution_has_no_llvm(tmp_path):
    process, calls = setup(tmp_path, BARE | {"apt-get": "exit 100", "curl": ""})
    assert process.returncode == 0
    assert "adding apt.llvm.org" in process.stderr
    assert calls.index("sudo tee /etc/apt/sources.list.d") < calls.index("build-essential")


def test_without_apt_it_names_what_is_needed(tmp_path):
    process, calls = setup(tmp_path, BARE)
    assert process.returncode == 1
    assert "C and C++ compilers" in process.stderr
    assert "LLVM 22" in process.stderr
    assert "sudo" not in calls
