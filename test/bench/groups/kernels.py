"""Tensor pipelines, written in PyTorch and exported to ONNX, against five peers on two threads."""

from collections.abc import Iterator, Mapping

from case import Case, Options
from onnx_case import onnx_case

PEERS = ["ONNX Runtime", "OpenVINO", "Inductor", "XLA", "IREE"]

MLP_WEIGHTS = 64 * 128 + 128 * 128 + 128 * 10
# Each kernel's title, its operations as written (a math function counts as one), and the elements
# that it must read or write.
WORK = {
    "gemm": ("GEMM", 2 * 1024**3, 3 * 1024**2),
    "batched_gemm": ("batched GEMM", 2 * 2048 * 16**3, 3 * 2048 * 16**2),
    "convolution": ("3×3 convolution", 2 * 9 * 64**2 * 56**2, 2 * 64 * 56**2 + 9 * 64**2),
    "softmax": ("softmax", 5 * 4096 * 1000, 2 * 4096 * 1000),
    "add_norm_gelu": ("add, layer norm, GELU", 13 * 2048 * 768, 3 * 2048 * 768),
    "attention": ("attention", 12 * 512**2 * (4 * 64 + 6), 4 * 12 * 512 * 64),
    "black_scholes": ("Black-Scholes", 23 * 2**22, 4 * 2**22),
    "harris": ("Harris corners", 32 * 1536 * 2560, 2 * 1536 * 2560),
    "n_body": ("n-body", 19 * 2048**2, 7 * 2048),
    "nearest_centre": ("nearest centre", 3 * 16384 * 64 * 32, 16384 * 33 + 64 * 32),
    "mlp": ("MLP", 2 * MLP_WEIGHTS, MLP_WEIGHTS),
}


def cases_of(work: Mapping[str, tuple[str, int, int]], options: Options) -> Iterator[Case]:
    peers = options.peers or (PEERS[:2] if options.quick else PEERS)
    for name, (title, flops, elements) in work.items():
        yield onnx_case(title, f"kernels/{name}", {}, peers, flops=flops, footprint=4 * elements)


def cases(options: Options) -> Iterator[Case]:
    return cases_of(WORK, options)
