"""Builds a row of the catalog in PyTorch, and writes it as ONNX."""

import sys
import tempfile
import warnings
from pathlib import Path

import torch
import torch_kernels
import torch_networks
from model import Exported, Model
from torch import nn
from torch_networks import Adapter


def build(model: Model) -> nn.Module:
    """The module, ready for inference. It takes the inputs in the catalog's order."""
    assert isinstance(model.source, Exported)
    if kernel := getattr(torch_kernels, model.source.function, None):
        weights = nn.ParameterList(map(torch.from_numpy, model.constants().values()))
        module = Adapter(weights, lambda *inputs: kernel(*inputs, *weights))
    else:
        module = getattr(torch_networks, model.source.function)(*model.source.arguments)
    return module.eval().requires_grad_(False)


def write(model: Model, path: Path) -> None:
    """The dynamo exporter also writes the weights, in a file beside `path`."""
    assert isinstance(model.source, Exported)
    print(f"exporting {model.name} to {path.parent}", file=sys.stderr)
    torch.set_num_threads(1)
    module = build(model)
    # Not the sizes that are checked, so that an axis that was fixed by mistake shows; and never 1,
    # which the exporters take for a constant.
    feed = model.feed(**{axis: size + 1 for axis, size in model.sizes.items()})
    inputs = tuple(map(torch.from_numpy, feed.values()))
    axes = {
        name: {axis: size for axis, size in enumerate(tensor.shape) if isinstance(size, str)}
        for name, tensor in model.inputs.items()
    }
    options: dict[str, object]
    if model.source.exporter == "dynamo":
        shapes = tuple(axes.values())
        # An adapter's inputs are one variadic parameter.
        nested = (shapes,) if isinstance(module, Adapter) else shapes
        options = {"dynamo": True, "dynamic_shapes": nested if model.sizes else None}
    else:
        options = {"dynamo": False, "dynamic_axes": axes}
    with tempfile.TemporaryDirectory(dir=path.parent) as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module,
            inputs,
            f"{folder}/{path.name}",
            input_names=list(feed),
            opset_version=model.source.opset,
            verbose=False,
            **options,
        )
        # The graph goes last, since its presence marks the export as whole.
        for file in sorted(Path(folder).iterdir(), key=lambda file: file.name == path.name):
            file.replace(path.with_name(file.name))
