"""Checks every op against NumPy, interpreted and compiled."""

import re

import numpy as np
import pytest
import scalar_cases
from harness import DTYPES, MODES, ROOT, array, case, check_cases, random
from tensor_cases import FAMILIES


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("elem", DTYPES)
def test_elementwise_ops(elem, mode, tmp_path):
    check_cases(list(scalar_cases.cases(elem)), mode, tmp_path)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("family", FAMILIES)
def test_tensor_ops(family, mode, tmp_path):
    check_cases(list(family()), mode, tmp_path)


@pytest.mark.parametrize("mode", ["interpret", "O0", "O3"])
def test_ops_stay_valid_when_their_sizes_are_fixed(mode, tmp_path):
    """With these sizes as constants, the attributes would be refused."""
    cases = [
        case("reshape(%a, shape = [dim(%a, 0), -1])", np.copy, random((0, 3))),
        case("reshape(%a[2..dim(%a, 0)], shape = [dim(%a, 0) - 2])", np.copy, random((0,))),
    ]
    check_cases(cases, mode, tmp_path)


@pytest.mark.parametrize("mode", ["O0", "O3"])
def test_a_long_sum_stays_accurate(mode, tmp_path):
    """A running total in `f32` would stop growing at 2^24."""
    text = f"sum(broadcast(%a, shape = [{2**25}]))"
    check_cases([case(text, lambda a: a * 2**25, array(1))], mode, tmp_path)


def test_no_op_or_attribute_is_left_out():
    """The reference lists them all, since a Rust test keeps it up to date."""
    batches = [*map(scalar_cases.cases, DTYPES), *(family() for family in FAMILIES)]
    texts = "\n".join(each.text for batch in batches for each in batch)
    signatures = re.findall(r"^\| `(\w+)\((.*?)\)` \|", (ROOT / "docs/ops.md").read_text(), re.M)
    assert signatures
    for name, parameters in signatures:
        uses = "".join(re.findall(rf"\b{name}\(.*", texts))
        assert uses, f"no case uses `{name}`"
        for attribute in re.findall(r"(\w+) = ", parameters):
            assert f" {attribute} = " in uses, f"no case gives `{name}` its `{attribute}`"
