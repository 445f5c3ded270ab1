"""Build a large sparse array, scale it and reduce it on a local cluster."""

import argparse
import time

import dask
import numpy as np

import dsparse as ds

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, default=2_000_000)
rows = parser.parse_args().rows

with ds.local_cluster() as client:
    print(f"dashboard: {client.dashboard_link}")
    counts = ds.random((rows, 50_000), 0.001, dtype="float32", structure="zipf", seed=0).persist()
    print(f"{counts.shape} array with {int(counts.nnz):,} entries in {counts.npartitions} blocks")

    for run in ("first run, which compiles kernels", "second run"):
        start = time.perf_counter()
        logged = np.log1p(counts / counts.sum(axis=1, keepdims=True) * 10_000)
        mean, variance = dask.compute(logged.mean(axis=0), logged.var(axis=0))
        print(f"{run}: {time.perf_counter() - start:.2f} s")
    column = variance.argmax()
    print(f"column {column} varies most: mean {mean[column]:.3f}, variance {variance[column]:.3f}")
