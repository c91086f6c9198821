"""Checks the importer against the `onnx` package's node tests, compiled at the default level."""

import dataclasses
import os

import numpy as np
import onnx
import onnx_nodes
import pytest
from harness import ROOT
from onnx.reference import ReferenceEvaluator
from onnx_nodes import CACHE, Verdict

DOCS = ROOT / "docs/onnx.md"
MARKER = (
    "<!-- Generated. To update: UPDATE_DOCS=1 .venv/bin/pytest test/python/test_onnx_nodes.py -->"
)

# These cases expect the reference's own rounding errors, so they count as misses. Each must match
# the same op in `float64` instead, within the same tolerances.
ROUNDED = {"test_attention_4d_causal_fp16_expanded", "test_dft_inverse", "test_dft_inverse_opset19"}


@pytest.fixture(scope="module")
def outcomes():
    return onnx_nodes.run_all(onnx_nodes.cases(), onnx_nodes.run)


def test_each_miss_is_a_clear_refusal(outcomes):
    wrong = [
        f"{case.name}: {reason}"
        for case, verdict, reason in outcomes
        if verdict is Verdict.WRONG and case.name not in ROUNDED
    ]
    assert not wrong, "\n".join(wrong)


def test_nine_in_ten_pass(outcomes):
    assert sum(verdict is Verdict.PASSED for _, verdict, _ in outcomes) >= 0.9 * len(outcomes)


@pytest.mark.parametrize("name", sorted(ROUNDED))
def test_a_case_with_rounded_outputs_matches_the_precise_ones(name):
    [case] = [case for case in onnx_nodes.cases() if case.name == name]
    inputs = [np.load(CACHE / name / f"{at}.npy") for at in range(len(case.input_names))]
    inputs = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
    model = onnx.load(CACHE / name.removesuffix("_expanded") / "model.onnx")
    precise = ReferenceEvaluator(model).run(None, dict(zip(case.input_names, inputs, strict=True)))
    expected = [x.astype(like.dtype) for x, like in zip(precise, case.expected, strict=True)]
    assert onnx_nodes.run(dataclasses.replace(case, expected=expected)) == (Verdict.PASSED, "")


def test_the_docs_have_this_runs_table(outcomes):
    written = DOCS.read_text()
    wanted = f"{written[: written.index(MARKER)]}{MARKER}\n\n{onnx_nodes.table(outcomes)}\n"
    if os.environ.get("UPDATE_DOCS"):
        DOCS.write_text(wanted)
    assert DOCS.read_text() == wanted
