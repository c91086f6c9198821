"""Checks every function of the three language examples against NumPy, at every `-O`.

Each runs on sizes that are 0, 1 and primes, and on some that are large enough to tile and thread.
"""

import re

import numpy as np
import pytest
import references
from harness import ROOT, Match, array, is_float, mismatch, outputs, random

FILES = ["loops", "stages", "tensors"]


def gemm(m, k, n):
    a, b, c = random((m, k), "f64"), random((k, n), "f64"), 2 * random((m, n), "f64")
    inputs = {"alpha": array(1.5, "f64"), "beta": array(-0.5, "f64"), "a": a, "b": b, "c": c}
    return inputs, {"c": 1.5 * a @ b - 0.5 * c}


def relax(steps, n):
    u = wide(start := random((n, n)))
    for _ in range(steps):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4
    return {"steps": array(steps, "i64"), "u": start}, {"u": u}


def back_substitute(n):
    u, b = random((n, n), "f64") / max(n, 1) + 4 * np.eye(n), random((n,), "f64")
    return {"u": u, "b": b}, {"0": np.linalg.solve(np.triu(u), b)}


def even_histogram(n):
    samples = random((n,))
    samples[2:9:2] = [np.nan, 1, 0, np.inf][: len(samples[2:9:2])]
    even = samples[::2]
    counts = np.bincount((even[(even >= 0) & (even < 1)] * 16).astype(int), minlength=16)
    return {"samples": samples}, {"0": counts / max(counts.sum(), 1)}


def blur(h, w):
    x = wide(image := random((h, w)))
    across = (x[:, :-2] + x[:, 1:-1] + x[:, 2:]) / 3
    return {"image": image}, {"0": (across[:-2] + across[1:-1] + across[2:]) / 3}


def nearest(n, k, d):
    points, centers = random((n, d)), random((k, d)) / 2
    distances = np.square(wide(points)[:, None] - centers).sum(axis=2)
    return {"points": points, "centers": centers}, {"0": distances.min(axis=1, initial=np.inf)}


def lower_times(n, m):
    lower, b = random((n, n), "f64"), random((n, m), "f64")
    return {"l": lower, "b": b}, {"0": np.tril(lower) @ b}


def shifted_rows(v, d, n):
    table, ids = random((v, d)), np.arange(n) * 7 % max(v, 1)
    rows = np.zeros((n, d))
    rows[1:] = np.roll(table, -1, axis=1)[ids[:-1]]
    # The last id is never read, so it need not be in bounds.
    ids[-1:] = -1
    return {"table": table, "ids": ids}, {"0": rows}


def dense(batch, i, o):
    x, w, b = random((batch, i)), random((i, o)), random((o,))
    return {"x": x, "w": w, "b": b}, {"0": wide(x) @ w + b}


def mlp(batch):
    x, b1, b2 = random((batch, 784)), random((256,)), random((10,))
    w1, w2 = random((784, 256)) / 28, random((256, 10)) / 16
    p = references.softmax(np.maximum(wide(x) @ w1 + b1, 0) @ w2 + b2)
    return {"x": x, "w1": w1, "b1": b1, "w2": w2, "b2": b2}, {"0": p, "1": p.argmax(axis=1)}


def attention(h, s):
    q, k, v = random((3, h, s, 64))
    return {"q": q, "k": k, "v": v}, {"0": references.attention(wide(q), k, v)}


def standardize(r, c):
    x = random((r, c))
    return {"x": x}, {"0": references.layer_norm(wide(x).T).T}


def wide(x):
    return x.astype(np.float64)


SIZES = {
    gemm: [(0, 3, 2), (3, 0, 2), (1, 1, 1), (7, 13, 5), (131, 67, 149)],
    relax: [(2, 0), (2, 1), (0, 5), (3, 13), (3, 263)],
    back_substitute: [(0,), (1,), (13,), (307,)],
    even_histogram: [(0,), (1,), (37,), (100003,)],
    blur: [(0, 5), (1, 1), (3, 3), (7, 19), (263, 521)],
    nearest: [(0, 2, 3), (3, 0, 2), (2, 3, 0), (1, 1, 1), (13, 7, 3), (521, 67, 37)],
    lower_times: [(0, 3), (3, 0), (1, 1), (13, 7), (149, 131)],
    shifted_rows: [(0, 3, 1), (3, 0, 2), (2, 3, 0), (1, 1, 1), (5, 7, 13), (101, 131, 1031)],
    dense: [(0, 3, 2), (3, 0, 2), (3, 2, 0), (1, 1, 1), (7, 13, 19), (67, 131, 149)],
    mlp: [(0,), (1,), (13,)],
    attention: [(0, 3), (2, 0), (1, 1), (3, 7), (2, 67)],
    standardize: [(0, 3), (3, 0), (1, 1), (13, 7), (521, 263)],
}
SOURCES = {
    name: path
    for path in (ROOT / f"examples/{file}.tir" for file in FILES)
    for name in re.findall(r"^func @(\w+)", path.read_text(), re.M)
}


def test_no_function_is_left_out():
    assert set(SOURCES) == {function.__name__ for function in SIZES}


@pytest.mark.parametrize("flag", ["-interpret", "-O0", "-O1", "-O2", "-O3"])
@pytest.mark.parametrize(
    ("function", "sizes"),
    [(function, sizes) for function, all_sizes in SIZES.items() for sizes in all_sizes],
    ids=lambda value: "x".join(map(str, value)) if isinstance(value, tuple) else None,
)
def test_function(function, sizes, flag, tmp_path):
    with np.errstate(all="ignore"):
        inputs, expected = function(*sizes)
    name = function.__name__
    actual = outputs(SOURCES[name], inputs, [flag, f"-entry={name}", "-threads=2"], tmp_path)
    assert actual.keys() == expected.keys()
    dtype = next(value.dtype for value in inputs.values() if is_float(value))
    for key, value in expected.items():
        assert not mismatch(
            actual[key], value.astype(dtype) if is_float(value) else value, Match.SUM
        )
