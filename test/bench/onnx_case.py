"""Makes a case of a row of the catalog in test/models, with the peers that can run it."""

from collections.abc import Mapping, Sequence
from functools import partial

import catalog
import check
from case import Case, Side
from sides import inductor, iree_vm, onnx_runtime, open_vino, xla


def onnx_case(
    title: str,
    name: str,
    sizes: Mapping[str, int],
    peers: Sequence[str],
    *,
    flops: int,
    footprint: int,
) -> Case:
    """On two threads, against ONNX Runtime's result. XLA runs only the kernels."""
    model = catalog.BY_NAME[name]
    file = model.onnx()
    sides: dict[str, Side] = {
        "ONNX Runtime": partial(onnx_runtime.run, file, sizes),
        "OpenVINO": partial(open_vino.run, file),
        "Inductor": partial(inductor.run, name),
        "IREE": partial(iree_vm.run, file, sizes),
    }
    if model in catalog.KERNELS:
        sides["XLA"] = partial(xla.run, name)
    return Case(
        name=title,
        program=file,
        inputs=partial(model.feed, **sizes),
        reference=lambda inputs: check.reference(file, inputs)[0],
        peers={peer: sides[peer] for peer in peers if peer in sides},
        arithmetic="fma_f32",
        flops=flops,
        footprint=footprint,
        threads=2,
    )
