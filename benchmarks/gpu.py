"""dsparse on one GPU, against plain cupyx, PyTorch and the card's copy bandwidth.

    python benchmarks/gpu.py --entries 500_000_000 [parts of job names]

Operands are on the card before the clock starts, and every result is checked against dsparse's.
``--device cpu`` runs the same jobs on SciPy, to try the script where there is no GPU.
"""

import argparse
import importlib.util
import json
import statistics
import time
import warnings
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np

import dsparse as ds
from dsparse.blocks import module_for

ROW_ENTRIES, DENSE_COLUMNS, BLOCK_ENTRIES = 200, 48, 1 << 28


def scaled(p):
    return p.a.multiply(p.v[None, :]).multiply(1 / p.w).tocsr()


def plain_moments(p):
    y = p.a.multiply(1e4 / p.xp.maximum(p.a.sum(axis=1), 1e-30)[:, None]).tocsr().log1p()
    return y.power(2).sum(axis=0) / y.shape[0] - (y.sum(axis=0) / y.shape[0]) ** 2


def torch_scaled_norm(t):
    rows = t.torch.repeat_interleave(t.a.crow_indices().diff())
    return (t.a.values() * t.v[t.a.col_indices()] / t.w[rows, 0]).norm()


def plain_tf_idf(p):
    counts = p.xp.bincount(p.a.indices, minlength=p.a.shape[1])
    y = p.a.copy()
    y.data *= (p.xp.log((1 + y.shape[0]) / (1 + counts)) + 1).astype("f4")[y.indices]
    return y.multiply(1 / p.xp.sqrt(y.power(2).sum(axis=1))[:, None]).tocsr()


def tf_idf(d):
    y = d.a * (np.log((1 + d.a.shape[0]) / (1 + d.a.getnnz(axis=0))) + 1).astype("f4")
    return y / y.norm(axis=1, keepdims=True)


def moments(d):
    return np.log1p(d.a / d.a.sum(axis=1, keepdims=True) * 1e4).var(axis=0)


#: A job in dsparse, cupyx and PyTorch, and the bytes an entry that it cannot avoid moving.
JOBS = {
    "(A * v / w).norm()": (
        lambda d: (d.a * d.v / d.w).norm(),
        lambda p: p.xp.linalg.norm(scaled(p).data),
        torch_scaled_norm,
        8,
    ),
    "normalise, log1p, column variance": (moments, plain_moments, None, 12),
    "TF-IDF with unit rows": (tf_idf, plain_tf_idf, None, 16),
    "(A - B).norm()": (
        lambda d: (d.a - d.b).norm(),
        lambda p: p.xp.linalg.norm((p.a - p.b).data),
        lambda t: t.torch.add(t.a, t.b, alpha=-1).values().norm(),
        16,
    ),
    "row mask, column mask": (*[lambda o: o.a[o.rows][:, o.columns]] * 2, None, 6),
    "A.sum(axis=0)": (lambda d: d.a.sum(axis=0), lambda p: p.a.sum(axis=0), None, 8),
    "A.sum(axis=1)": (
        lambda d: d.a.sum(axis=1),
        lambda p: p.a.sum(axis=1),
        lambda t: t.a.sum(1, keepdim=True).to_dense(),
        4,
    ),
    "A * v": (lambda d: d.a * d.v, lambda p: p.a.multiply(p.v[None, :]), None, 12),
    "A + B": (lambda d: d.a + d.b, lambda p: p.a + p.b, lambda t: t.a + t.b, 32),
    "A @ v": (*[lambda o: o.a @ o.v] * 3, 8),
    "A @ X": (*[lambda o: o.a @ o.x] * 3, 8),
    "A.T @ w": (lambda d: d.a.T @ d.w, lambda p: p.a.T @ p.w, lambda t: t.a.t() @ t.w, 8),
    "A.T @ Y": (*[lambda o: o.a.T @ o.y] * 2, None, 8),
    "A @ S": (*[lambda o: o.a @ o.s] * 3, 16),
    "CSR to CSC": (
        lambda d: d.a.tostype("csc"),
        lambda p: p.a.tocsc(),
        lambda t: t.a.to_sparse_csc(),
        16,
    ),
}


def operands(entries, columns, device, with_b):
    """The same operands as dsparse, cupyx and PyTorch hold them."""
    xp, rng = module_for(device), np.random.default_rng(0)
    height = max(entries // ROW_ENTRIES, 1)
    blocks = -(-entries // BLOCK_ENTRIES)
    options = {"structure": "zipf", "dtype": "f4", "device": device}
    sparse = {
        name: ds.random((height, columns), ROW_ENTRIES / columns, seed=seed, **options).rechunk(
            -(-height // blocks)
        )
        for seed, name in enumerate("ab" if with_b else "a")
    }
    sparse["s"] = ds.random((columns, columns), 1 / columns, seed=2, dtype="f4", device=device)
    shapes = {"v": (columns,), "w": (height, 1), "x": (columns, DENSE_COLUMNS)}
    shapes["y"] = (height, DENSE_COLUMNS)
    masks = {"rows": rng.random(height) < 0.5, "columns": rng.random(columns) < 0.5}
    dense = {name: xp.asarray(rng.random(shape, "f4") + 1) for name, shape in shapes.items()}
    lazy = {name: da.from_array(x, -1, name=name, asarray=False) for name, x in dense.items()}
    ours = {name: x.persist() for name, x in (sparse | lazy).items()}
    blocks = {name: ours[name].compute() for name in sparse}
    return (
        SimpleNamespace(**ours, **masks),
        SimpleNamespace(xp=xp, **blocks, **dense, **{k: xp.asarray(x) for k, x in masks.items()}),
        in_torch(blocks, dense, device),
    )


def in_torch(blocks, dense, device):
    if not importlib.util.find_spec("torch"):
        return None
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        return None
    warnings.filterwarnings("ignore", "Sparse (CSR|invariant)")
    tensors = {name: torch.from_dlpack(x) for name, x in dense.items()}
    for name, block in blocks.items():
        parts = map(torch.from_dlpack, (block.indptr, block.indices, block.data))
        tensors[name] = torch.sparse_csr_tensor(*parts, block.shape, check_invariants=False)
    return SimpleNamespace(torch=torch, **tensors)


def median_time(run, device, repeats):
    """The last result, and the median time in seconds after a first run that compiles."""
    times = []
    for _ in range(repeats + 1):
        result, start = None, time.perf_counter()
        result = run()
        if device == "cuda":
            module_for(device).cuda.runtime.deviceSynchronize()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times[1:])


def checksum(result):
    if dask.is_dask_collection(result):
        return float(result.sum(dtype="f8").compute())
    if hasattr(result, "is_sparse"):
        return float((result.values() if "sparse" in str(result.layout) else result).double().sum())
    return float((result.data if hasattr(result, "nnz") else result).sum(dtype="f8"))


def release_cached_memory(sides, device):
    """CuPy and PyTorch each keep what they free, which the other then lacks."""
    if device == "cuda":
        module_for(device).get_default_memory_pool().free_all_blocks()
        if sides[2] is not None:
            sides[2].torch.cuda.empty_cache()


def copy_bandwidth(values, options):
    target = values.copy()

    def copy():
        if options.device == "cpu":
            return np.copyto(target, values)
        return target.data.copy_from_device(values.data, values.nbytes)

    return 2 * values.nbytes / median_time(copy, options.device, options.repeats)[1]


def measure(name, sides, options):
    *versions, _ = JOBS[name]
    seconds, expected = {}, None
    for library, job, side in zip(("dsparse", "cupyx", "torch"), versions, sides):
        if job is None or side is None:
            continue

        def run(job=job, side=side):
            return job(side).persist() if side is sides[0] else job(side)

        release_cached_memory(sides, options.device)
        try:
            result, taken = median_time(run, options.device, options.repeats)
        except (MemoryError, RuntimeError) as error:
            if library == "dsparse":
                raise
            seconds[library] = f"failed: {type(error).__name__}"
            continue
        total, result = checksum(result), None
        expected = total if expected is None else expected
        seconds[library] = taken if np.isclose(total, expected, rtol=1e-2) else "results differ"
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=[""])
    parser.add_argument("--entries", type=int, default=500_000_000)
    parser.add_argument("--columns", type=int, default=30_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    options = parser.parse_args()
    xp, card = module_for(options.device), "no GPU: cupyx stands for SciPy"
    if options.device == "cuda":
        card = xp.cuda.runtime.getDeviceProperties(0)["name"].decode()
    jobs = {name: job for name, job in JOBS.items() if any(part in name for part in options.jobs)}
    with_b = any("B" in name for name in jobs)
    sides = operands(options.entries, options.columns, options.device, with_b)
    values = sides[1].a.data
    bandwidth = copy_bandwidth(values, options)
    print(json.dumps({"card": card, "entries": len(values), "copy_GB/s": bandwidth / 1e9}))
    with dask.config.set(scheduler="synchronous"):  # one thread feeds a card, as on a GPU worker
        for name, (*_, entry_bytes) in jobs.items():
            seconds = measure(name, sides, options)
            share = entry_bytes * len(values) / seconds["dsparse"] / bandwidth
            print(json.dumps({"job": name, "seconds": seconds, "of_copy_bandwidth": share}))


if __name__ == "__main__":
    main()
