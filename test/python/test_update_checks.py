"""tools/update_checks.py, on lit tests in a folder of their own."""

import subprocess
import sys

import pytest
from harness import ROOT

CONFIG = f"""
lit_config.load_config(config, {str(ROOT / "test/lit/lit.cfg.py")!r})
config.test_source_root = config.test_exec_root = __import__("os").path.dirname(__file__)
"""

TEST = """\
// DEFINE: %{opt} = torsh-opt %s -passes=cse
// RUN: %{opt} \\
// RUN:   | FileCheck %s

// A comment stays.
// CHECK-LABEL: @gone
func @twice(%x: f32) -> f32 {
  // CHECK-NOT: exp
  return exp(%x) + exp(%x)
}

func @table() -> i64[1, 1] { return const([[7]]) }
"""


@pytest.fixture
def test(tmp_path):
    (tmp_path / "lit.cfg.py").write_text(CONFIG)
    return tmp_path / "case.tir"


def update(test, *flags):
    command = [sys.executable, ROOT / "tools/update_checks.py", test, *flags]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_checks_of_each_function_go_above_it(test):
    test.write_text(TEST)
    assert update(test).stderr == ""
    assert test.read_text().split("\n\n", 1)[1] == (
        "// A comment stays.\n"
        "// CHECK-LABEL: func @twice(%x: f32) -> f32 {\n"
        "// CHECK-NEXT:    %0 = exp(%x) : f32\n"
        "// CHECK-NEXT:    %1 = add(%0, %0) : f32\n"
        "// CHECK-NEXT:    return %1\n"
        "// CHECK-NEXT:  }\n"
        "func @twice(%x: f32) -> f32 {\n"
        "  return exp(%x) + exp(%x)\n"
        "}\n"
        "\n"
        "// CHECK-LABEL: func @table() -> i64[1, 1] {\n"
        "// CHECK-NEXT:    %0 = const({{[[][[]}}7]]) : i64[1, 1]\n"
        "// CHECK-NEXT:    return %0\n"
        "// CHECK-NEXT:  }\n"
        "func @table() -> i64[1, 1] { return const([[7]]) }\n"
    )


def test_remarks_get_the_line_numbers_of_the_new_file_and_no_path(test):
    run = "torsh-opt %s -passes=cse -disable-output -pass-remarks=cse 2>&1"
    test.write_text(f"// RUN: {run} | FileCheck %s --check-prefix=REMARK\n{TEST}")
    assert update(test).stderr == ""
    test.write_text("// CHECK-NOT: own\n" + test.read_text())
    assert update(test, "--prefix=REMARK").stderr == ""
    text = test.read_text()
    line = text.splitlines().index("  return exp(%x) + exp(%x)") + 1
    assert f"{{{{.*}}}}case.tir:{line}:20: remark: reused an earlier result" in text
    assert str(test.parent) not in text
    assert text.startswith("// CHECK-NOT: own\n")


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("torsh-opt %s | FileCheck %s", "print different text"),
        ("torsh-opt %s -passes=none", "unknown pass"),
        ("torsh-opt %s | FileCheck %s --check-prefixes=CHECK,MORE", "another prefix"),
    ],
)
def test_a_test_that_cannot_be_updated_is_left_as_it_was(test, line, reason):
    test.write_text(text := f"// RUN: {line}\n{TEST}")
    process = update(test)
    assert (process.returncode, test.read_text()) == (1, text)
    assert reason in process.stderr
