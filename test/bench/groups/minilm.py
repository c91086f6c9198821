"""examples/minilm.tir on one text, against ONNX Runtime on the published export.

The export stops before pooling, so only our time includes that.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import minilm
import minilm_onnx
import numpy as np
from case import Case, Job, Options, Timing
from sides import onnx_runtime

LAYERS, FEATURES, HIDDEN = 6, 384, 1536
# Each layer has four square matrices for attention, and two for its feed-forward block.
WEIGHTS = LAYERS * (4 * FEATURES * FEATURES + 2 * FEATURES * HIDDEN)


def peer(model: Path, job: Job) -> Timing:
    timing = onnx_runtime.run(model, {}, replace(job, inputs=minilm_onnx.feed(job.inputs)))
    assert isinstance(timing.result, np.ndarray)
    return replace(timing, result=minilm_onnx.pool(job.inputs, timing.result))


def cases(options: Options) -> Iterator[Case]:
    minilm.fetch_weights()
    text = " ".join(minilm.SENTENCES * 3)
    for tokens in [128] if options.quick else [16, 128]:
        for threads in [1, 2]:
            yield Case(
                name=f"MiniLM-L6, {tokens} tokens",
                program=minilm.PROGRAM,
                inputs=partial(minilm.tokenize, [text], tokens),
                reference=minilm_onnx.embed,
                peers={"ONNX Runtime": partial(peer, minilm_onnx.MODEL.onnx())},
                arithmetic="fma_f32",
                flops=2 * tokens * (WEIGHTS + LAYERS * 2 * tokens * FEATURES),
                footprint=4 * WEIGHTS,
                threads=threads,
            )
