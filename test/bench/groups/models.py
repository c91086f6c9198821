"""Whole models from ONNX files, with the time that each side takes to be ready."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from case import Case, Options
from onnx_case import onnx_case

# Inductor and IREE run them too, when `--peers` names them.
PEERS = ["ONNX Runtime", "OpenVINO"]


@dataclass(frozen=True)
class Work:
    """A model on one input: its multiply-adds, by direct convolution, and the weights it reads."""

    title: str
    model: str
    sizes: dict[str, int]
    products: int
    weights: int


def transformer(title: str, model: str, tokens: int, features: int, vocabulary: int = 0) -> Work:
    """Six layers, each with four square matrices and two of four times the size; then logits."""
    weights = 6 * 12 * features**2 + vocabulary * features
    products = tokens * (weights + 6 * 2 * tokens * features)
    return Work(f"{title}, {tokens} tokens", model, {"sequence": tokens}, products, weights)


WORK = [
    Work("ResNet-18", "resnet-18", {}, 1_814_000_000, 11_680_000),
    Work("ResNet-50", "resnet-50", {}, 4_089_000_000, 25_500_000),
    Work("MobileNetV2", "mobilenet-v2", {}, 301_000_000, 3_470_000),
    transformer("MiniLM-L6", "minilm", 16, 384),
    transformer("MiniLM-L6", "minilm", 128, 384),
    transformer("DistilGPT2", "distilgpt2", 64, 768, vocabulary=50257),
    # These were added after the tuning.
    Work("ResNeXt-50", "resnext-50", {}, 4_230_000_000, 25_000_000),
    Work("MNASNet", "mnasnet", {}, 314_000_000, 4_360_000),
    Work("DeiT-Tiny", "deit-tiny", {}, 1_254_000_000, 5_700_000),
]


def cases(options: Options) -> Iterator[Case]:
    for work in WORK:
        case = onnx_case(
            work.title + (f", batch {options.batch}" if options.batch > 1 else ""),
            work.model,
            work.sizes | {"batch": options.batch},
            options.peers or PEERS,
            flops=2 * options.batch * work.products,
            footprint=4 * work.weights,
        )
        if not options.quick:
            yield replace(case, threads=1)
        yield replace(case, compile_peer=next(iter(case.peers), None))
