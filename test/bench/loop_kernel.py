"""A file of plain loops, with the sizes and the inputs to time it on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace

import loop_nest
import numpy as np
from case import Array, Inputs
from loop_nest import Sizes

# Makes an input out of numbers that are uniform between 0 and 1.
Recipe = Callable[[Array], Array]


def centred(uniform: Array) -> Array:
    return uniform - 0.5


def below(limit: int) -> Recipe:
    return lambda uniform: uniform * limit


def constant(value: float) -> Recipe:
    return lambda uniform: np.full_like(uniform, value)


@dataclass(frozen=True)
class Kernel:
    """A kernel at the sizes that are timed."""

    folder: Path
    name: str
    sizes: Sizes
    # The leading term of its count of operations, with invariant factors taken out of the sums.
    flops: Callable[[SimpleNamespace], int]
    recipes: Mapping[str, Recipe] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        return self.folder / f"{self.name}.tir"

    @property
    def params(self) -> list[loop_nest.Param]:
        return loop_nest.params(self.path.read_text())

    def inputs(self) -> Inputs:
        """The same on every run."""
        generator = np.random.default_rng(0)
        inputs = {}
        for param in self.params:
            if param.name in self.sizes:
                value = np.array(self.sizes[param.name])
            else:
                recipe = self.recipes.get(param.name, np.asarray)
                value = recipe(generator.random(param.shape(self.sizes)))
            inputs[param.name] = value.astype(loop_nest.DTYPES[param.elem], copy=False)
        return inputs
