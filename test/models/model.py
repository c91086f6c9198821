"""What a model is made of: where its ONNX file comes from, and inputs for it at any sizes."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

CACHE = Path(__file__).resolve().parents[2] / "target" / "models"

Array = NDArray[Any]
Arrays = Mapping[str, Array]
Fill = Callable[[np.random.Generator, tuple[int, ...]], Array]


@dataclass(frozen=True)
class Tensor:
    """A shape, in which a name is a dynamic axis, and how to draw the elements."""

    shape: tuple[int | str, ...]
    fill: Fill


@dataclass(frozen=True)
class Published:
    """An ONNX file on the Hugging Face hub."""

    repository: str
    file: str

    def __str__(self) -> str:
        return f"`{self.repository}`"


@dataclass(frozen=True)
class Exported:
    """A function of torch_networks.py or torch_kernels.py, and how PyTorch is to export it."""

    function: str
    exporter: Literal["torchscript", "dynamo"]
    opset: int
    arguments: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.exporter}, opset {self.opset}"


@dataclass(frozen=True)
class Model:
    """One row of the catalog."""

    name: str
    source: Published | Exported
    inputs: Mapping[str, Tensor]
    # The dynamic axes' sizes when the model is checked.
    sizes: Mapping[str, int] = field(default_factory=dict)
    # A kernel's constant operands, which its function takes after the inputs.
    weights: Mapping[str, Tensor] = field(default_factory=dict)

    def feed(self, **sizes: int) -> Arrays:
        """The same inputs on every run."""
        return draw(self.inputs, {**self.sizes, **sizes})

    def constants(self) -> Arrays:
        return draw(self.weights, {})

    def onnx(self) -> Path:
        """The model's file, downloaded or exported the first time."""
        path = CACHE / self.name / "model.onnx"
        if path.exists():
            return path
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(self.source, Published):
            path.unlink(missing_ok=True)
            path.symlink_to(hf_hub_download(self.source.repository, self.source.file))
        else:
            # Imported here, so that the published models need no PyTorch.
            import torch_export

            torch_export.write(self, path)
        return path


def draw(tensors: Mapping[str, Tensor], sizes: Mapping[str, int]) -> Arrays:
    return {
        name: tensor.fill(
            np.random.default_rng(zlib.crc32(name.encode())),
            tuple(sizes[size] if isinstance(size, str) else size for size in tensor.shape),
        )
        for name, tensor in tensors.items()
    }


def normal(*shape: int | str, deviation: float = 1) -> Tensor:
    return Tensor(shape, lambda random, sizes: random.normal(0, deviation, sizes).astype("f4"))


def uniform(*shape: int | str, low: float, high: float) -> Tensor:
    return Tensor(shape, lambda random, sizes: random.uniform(low, high, sizes).astype("f4"))


def integers(*shape: int | str, below: int) -> Tensor:
    return Tensor(shape, lambda random, sizes: random.integers(0, below, sizes))


def given(values: Array) -> Tensor:
    return Tensor(values.shape, lambda _random, _sizes: values)


def padding_mask(batch: str, sequence: str) -> Tensor:
    """Each row has one token fewer than the row above, so a batch of one has no padding."""

    def fill(_random: np.random.Generator, sizes: tuple[int, ...]) -> Array:
        row, column = np.indices(sizes)
        return np.asarray(column < np.maximum(sizes[1] - row, 1), np.int64)

    return Tensor((batch, sequence), fill)
