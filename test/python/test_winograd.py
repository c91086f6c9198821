"""Seeded convolutions through Winograd's transforms, against direct sums in `f64`."""

import subprocess

import numpy as np
import pytest
from harness import TORSH_RUN, outputs
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

# As a share of the largest output.
PROMISED_ERROR = 2e-5


def direct(x, w, pad):
    axes = tuple(range(2, x.ndim))
    padded = np.pad(x.astype(np.float64), [(0, 0)] * 2 + [(pad, pad)] * len(axes))
    windows = sliding_window_view(padded, w.shape[2:], axes)
    formula = {1: "ncxr,kcr->nkx", 2: "ncxyrs,kcrs->nkxy"}[len(axes)]
    with np.errstate(invalid="ignore"):
        return np.einsum(formula, windows, w.astype(np.float64))


def compiled(x, w, pad, folder, is_symbolic=False):
    save_file({"w": w}, folder / "w.safetensors")
    sizes = ["N", x.shape[1], "H", "W"][: x.ndim] if is_symbolic else x.shape
    source = folder / "conv.tir"
    source.write_text(
        f"""func @main(%x: f32[{", ".join(map(str, sizes))}]) -> f32[{", ".join("?" * x.ndim)}] {{
          %w = const(file = "w.safetensors", name = "w") : f32{list(w.shape)}
          return conv(%x, %w, pads = {pad})
        }}"""
    )
    optimised = folder / "optimised.tir"
    opt = [TORSH_RUN.with_name("torsh-opt"), source, "-O3", "-o", optimised]
    subprocess.run(opt, check=True)
    assert "%tiles" in optimised.read_text()
    return outputs(optimised, {"x": x}, ["-O0"], folder)["0"]


def assert_close(actual, expected):
    largest = np.abs(expected[np.isfinite(expected)]).max()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=PROMISED_ERROR * largest)


@pytest.mark.parametrize("seed", range(12))
def test_random_sizes(seed, tmp_path):
    dice = np.random.default_rng(seed)
    is_line = seed % 4 == 3
    channels, filters = dice.integers(*((200, 260) if is_line else (30, 70)), 2)
    extents = [dice.integers(50, 90)] if is_line else dice.integers(7, 20, 2)
    offset = [0, 1, 100][seed % 3]
    x = dice.normal(offset, 1, (dice.integers(1, 3), channels, *extents)).astype(np.float32)
    w = dice.normal(0, 1, (filters, channels, *[3] * len(extents))).astype(np.float32)
    pad = int(dice.integers(2))
    assert_close(compiled(x, w, pad, tmp_path, is_symbolic=seed % 5 == 0), direct(x, w, pad))


@pytest.mark.parametrize("extents", [(7, 7), (2, 2)])
def test_many_channels_on_a_small_image(extents, tmp_path):
    dice = np.random.default_rng(0)
    x = dice.random((1 if extents[0] > 2 else 16, 512, *extents), np.float32)
    w = dice.normal(0, 1, (64, 512, 3, 3)).astype(np.float32)
    assert_close(compiled(x, w, 1, tmp_path), direct(x, w, 1))


@pytest.mark.parametrize("special", ["image", "filters", "huge"])
def test_special_values_reach_only_their_own_outputs(special, tmp_path):
    dice = np.random.default_rng(1)
    x = dice.normal(0, 1, (2, 32, 15, 18)).astype(np.float32)
    w = dice.normal(0, 1, (33, 32, 3, 3)).astype(np.float32)
    if special == "image":
        x[0, 3, 0, 0], x[0, 31, 6, 9], x[1, 0, 14, 17] = np.nan, np.inf, -np.inf
    elif special == "filters":
        w[32, 5, 1, 1] = np.inf
    else:
        x, w = np.sign(x) * np.float32(3e38), w * np.float32(1e-10)
    assert_close(compiled(x, w, 0, tmp_path), direct(x, w, 0))


@pytest.mark.parametrize("side", [9, 20])
@pytest.mark.parametrize("kind", ["unseen rows", "constant part"])
def test_outputs_far_smaller_than_the_terms(kind, side, tmp_path):
    dice = np.random.default_rng(2)
    x = dice.integers(-3, 4, (1, 64, side + 2, side + 2)).astype(np.float32)
    w = dice.integers(-3, 4, (64, 64, 3, 3)).astype(np.float32)
    if kind == "unseen rows":
        w[:, :, 1:], x[:, :, -2:] = 0, 1e4
    else:
        w[:, :, 1, 1] -= w.sum((2, 3))
        x += 1000
    assert_close(compiled(x, w, 0, tmp_path), direct(x, w, 0))
