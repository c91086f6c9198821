"""Checks that an op stops the run at its own line when its operands turn out wrong."""

import pytest
from harness import array, random, torsh_run

SIGNATURE = "func @main(%x: f32[M, N], %y: f32[K], %empty: f32[E], %ids: i64[I], %n: i64) -> f32 {"
INPUTS = {
    "x": random((2, 3)),
    "y": random((4,)),
    "empty": random((0,)),
    "ids": array([0, -1], "i64"),
    "n": array(2**62 + 1, "i64"),
}
FAULTS = {
    "%x + %y": "size mismatch",
    "%y + %y[0..I - 1]": "size mismatch",
    "matmul(%x, %y)": "size mismatch",
    "%y[1..K + 1]": "out of bounds",
    "%x[M, :]": "out of bounds",
    "gather(%y, %ids)": "out of bounds",
    "scatter(%y, %ids, 1.0)": "out of bounds",
    "nll_loss(%x, %ids)": "out of bounds",
    "f32(argmax(%empty))": "at least one element",
    'pad(%empty, pads = [1, 0], mode = "edge")': "at least one element",
    "reshape(%x, shape = [K, -1])": "size mismatch",
    # These sizes multiply to the right number only by wrapping around.
    "reshape(%y, shape = [%n, K])": "size mismatch",
    "squeeze(%x, axes = [0])": "size mismatch",
    "rotary_embedding(%x, %x, %x)": "size mismatch",
    "f32(floordiv(%ids, %ids))": "division by zero",
}


@pytest.mark.parametrize("flag", ["-interpret", "-O0", "-O3"])
@pytest.mark.parametrize("expression", FAULTS)
def test_fault(expression, flag, tmp_path):
    source = tmp_path / "fault.tir"
    source.write_text(f"{SIGNATURE}\n%result = {expression}\nreturn sum(%result)\n}}")
    process = torsh_run(source, INPUTS, [flag], tmp_path)
    assert process.returncode == 1, process.stderr
    first_line = process.stderr.splitlines()[0]
    assert "fault.tir:2:" in first_line
    assert FAULTS[expression] in first_line
