"""MiniLM as ONNX Runtime computes it: the reference for the tests and the benchmarks."""

from collections.abc import Mapping
from typing import Any

import catalog
import check
import numpy as np
from numpy.typing import NDArray

Tokens = Mapping[str, NDArray[np.int64]]

# It stops before pooling.
MODEL = catalog.BY_NAME["minilm-published"]


def feed(tokens: Tokens) -> Tokens:
    """The inputs of minilm.tir, as the export names them."""
    types = np.zeros_like(tokens["ids"])
    return {"input_ids": tokens["ids"], "attention_mask": tokens["mask"], "token_type_ids": types}


def pool(tokens: Tokens, hidden: NDArray[Any]) -> NDArray[np.float64]:
    """The mean of each sentence's token vectors, at unit length."""
    total = (hidden * tokens["mask"][:, :, None]).sum(axis=1)
    return np.asarray(total / np.linalg.norm(total, axis=1, keepdims=True))


def embed(tokens: Tokens) -> NDArray[np.float64]:
    """One row for each sentence."""
    (hidden,) = check.reference(MODEL.onnx(), feed(tokens))
    return pool(tokens, hidden)
