"""Maps a compiled kernel over an array that is spread across a Dask cluster.

    pip install . 'dask[array,distributed]' && python examples/dask_map.py

The function travels as its source, and each worker compiles it once, for its own CPU.
"""

import argparse
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import torsh_opt

DIMENSIONS, CENTERS, CHUNKS = 32, 100, 16


def connect(scheduler: str | None) -> Client:
    if scheduler is not None:
        return Client(scheduler)
    local = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    return Client(local)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=8_000_000)
    parser.add_argument("--scheduler", help="its address; by default, start a local cluster")
    arguments = parser.parse_args()

    # Dask already gives each core a task.
    nearest = torsh_opt.compile(Path(__file__).with_name("stages.tir"), threads=1).nearest
    centers = np.random.default_rng(0).standard_normal((CENTERS, DIMENSIONS), np.float32)
    shape, chunks = (arguments.points, DIMENSIONS), (-(-arguments.points // CHUNKS), DIMENSIONS)
    points = da.random.default_rng(1).standard_normal(shape, chunks=chunks, dtype=np.float32)
    # With `meta` given, Dask does not call the function here to learn its type.
    distances = points.map_blocks(nearest, centers=centers, drop_axis=1, meta=np.empty(0, "f4"))

    with connect(arguments.scheduler) as client:
        mean, first, found = da.compute(distances.mean(), points[:1000], distances[:1000])
        compilations = client.run(lambda function: function.compilations, nearest)
    expected = np.square(first[:, None] - centers).sum(axis=2).min(axis=1)
    np.testing.assert_allclose(found, expected, rtol=1e-5)
    print(f"mean squared distance to the nearest center: {mean:.3f}")
    print(f"the first {len(found)} agree with NumPy")
    print(f"compilations on each worker: {sorted(compilations.values())}")


if __name__ == "__main__":
    main()
