"""Compiles with the wheel, Numba, JAX and PyTorch in one process. Each has an LLVM of its own.

Its argument lists the modules to import first.
"""

import importlib
import os
import sys
from collections.abc import Callable

TEXT = """
func @scale(%x: f32[M, N], %by: f32) -> f32[M, N] { return %x * %by }
func @halve(%x: mut bf16[M, N]) { %x[:, :] *= 0.5  return }
func @clear(%x: mut f32[M, N]) { %x[:, :] = 0.0  return }
"""


def main() -> None:
    import jax
    import numba
    import numpy as np
    import torch

    import torsh_opt

    def is_refused(call: Callable[[], object], words: str) -> bool:
        try:
            call()
        except torsh_opt.ArgumentError as error:
            return words in str(error)
        return False

    module = torsh_opt.compile(TEXT)
    for rows in (2, 3):
        x = np.arange(4 * rows, dtype=np.float32).reshape(rows, 4)
        assert (numba.njit(lambda x: x * 2)(x) == module.scale(x, 2)).all()
        doubled = jax.jit(lambda x: x * 2)(x)
        assert (module.scale(doubled, 0.5) == x).all()
        assert (module.scale(torch.from_numpy(x).T[1:], 1) == x.T[1:]).all()

    tensor = torch.ones(4, 6, dtype=torch.bfloat16)
    module.halve(tensor)
    module.halve(tensor[:, ::2])
    assert tensor[0, :2].tolist() == [0.25, 0.5]
    assert module.scale(torch.empty(0, 3), 1).shape == (0, 3)
    assert torch.from_dlpack(module.scale(torch.ones(99, 99), 3)).mean() == 3

    ones = torch.ones(2, 2)
    assert is_refused(lambda: module.clear(doubled), "read-only")
    assert is_refused(lambda: module.clear(ones[:1].expand(2, 2)), "overlaps itself")
    assert is_refused(lambda: module.scale(ones.double(), 1), "float64")
    assert is_refused(lambda: module.scale(torch.complex(ones, ones).conj().imag, 1), "resolve_neg")
    assert is_refused(lambda: module.scale(ones.requires_grad_(), 1), "detach")
    print(f"Numba {numba.__version__}, JAX {jax.__version__} and PyTorch {torch.__version__} agree")


if __name__ == "__main__":
    os.environ["JAX_PLATFORMS"] = "cpu"
    for name in sys.argv[1].split(","):
        importlib.import_module(name)
    main()
