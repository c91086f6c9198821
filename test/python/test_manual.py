"""Runs the examples of the README and the manual, and follows their links.

The tutorial and the page on C have tests of their own, which also check what they print.
"""

import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from harness import ROOT, TORSH_RUN
from onnx import TensorProto, helper, save

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text(), re.M | re.S)


def shell(command, folder, text=""):
    path = f"{TORSH_RUN.parent.resolve()}{os.pathsep}{os.environ['PATH']}"
    run = subprocess.run(
        ["sh", "-ec", command],
        cwd=folder,
        env=os.environ | {"PATH": path},
        input=text,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, f"{command}\n{run.stderr}"
    return run.stdout + run.stderr


@pytest.fixture
def folder(tmp_path):
    """Has the examples, and the model and the photograph that the pages speak of."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    image, bright = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", 3])
        for name in ["image", "bright"]
    )
    graph = helper.make_graph(
        [helper.make_node("Relu", ["image"], ["bright"])], "g", [image], [bright]
    )
    save(helper.make_model(graph), tmp_path / "model.onnx")
    np.save(tmp_path / "photo.npy", np.ones((1, 3), np.float32))
    return tmp_path


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    is_ours = re.compile(r"torsh-(opt|run|import|compile) (examples/|model\.onnx)").match
    return [line.removesuffix(" | less") for line in lines if is_ours(line) and line[-1] != "\\"]


def pages_with(find):
    found = [page for page in PAGES if page.name != "tutorial.md" and find(page)]
    assert found
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pages_with(commands)
def test_commands_succeed(page, folder):
    for command in commands(page):
        shell(command, folder)


@pages_with(lambda page: blocks(page, "tir"))
def test_programs_compile(page, tmp_path):
    for program in blocks(page, "tir"):
        shell("torsh-opt -O3 -verify-each -disable-output", tmp_path, program)


@pages_with(lambda page: blocks(page, "python"))
def test_python_runs(page, tmp_path):
    package = shlex.quote(str(TORSH_RUN.with_name("python").resolve()))
    shell(f"PYTHONPATH={package} {sys.executable} -", tmp_path, "".join(blocks(page, "python")))


def test_readme_prints_what_it_shows(tmp_path):
    (tmp_path / "gemm.tir").write_text(blocks(PAGES[0], "tir")[0])
    sessions = blocks(PAGES[0], "console")[0].split("$ ")[1:]
    assert sessions
    for command, *shown in map(str.splitlines, sessions):
        printed = shell(command, tmp_path)
        assert [line for line in shown if line not in printed] == []


def test_the_pass_is_the_example():
    (shown,) = blocks(ROOT / "docs/writing-a-pass.md", "rust")
    assert shown in (ROOT / "examples/custom_pass.rs").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings]
            assert anchor in slugs, f"{file}#{anchor}"
