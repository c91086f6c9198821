"""examples/minilm.tir, on the published weights and real sentences, against ONNX Runtime."""

import subprocess
import sys

import minilm
import minilm_onnx
import numpy as np
import pytest

BATCHES = {
    "padded": [
        *minilm.SENTENCES,
        "Yes.",
        "",
        "Naïve cafés in Zürich charge 4,50 € for an espresso!",
    ],
    "long": [" ".join(minilm.SENTENCES * 2)],
}


@pytest.mark.parametrize("batch", BATCHES)
def test_embeddings_match_onnx_runtime(batch):
    sentences = BATCHES[batch]
    expected = minilm_onnx.embed(minilm.tokenize(sentences))
    np.testing.assert_allclose(minilm.embed(sentences), expected, rtol=0, atol=1e-4)


def test_the_command_pairs_sentences_by_meaning():
    cat, stocks, kitten, shares = sentences = [
        "The cat sleeps on the sofa.",
        "Stock prices fell sharply on Monday.",
        "A kitten is napping on the couch.",
        "Shares dropped at the start of the week.",
    ]
    output = subprocess.check_output([sys.executable, minilm.__file__, *sentences], text=True)
    closest = [line.split(": ")[1] for line in output.splitlines()[1::2]]
    assert closest == [kitten, shares, cat, stocks]
