"""Time every operation beside SciPy, on many kinds of input, and list the worst ratios first.

Each setting takes a list, and every combination runs. A time counts only once the two answers
have matched. SciPy runs in this process, between dsparse's runs.
"""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import dask
import inputs
import numpy as np
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg
from dask.system import CPU_COUNT
from measure import median_seconds, same_answer
from peers.ours import answer, held

import dsparse as ds

#: An expression for dsparse and, where it must differ, one for SciPy. ``A`` and ``B`` are sparse.
OPERATIONS = {
    "-A": None,
    "abs(A)": None,
    "A * 3": None,
    "A / 3": None,
    "A ** 2": None,
    "A.sqrt()": None,
    "A.log1p()": None,
    "A.tanh()": None,
    "A.astype('complex64')": None,
    "A > 1": None,
    "A.clip(0, 2)": "type(A)((A.data.clip(0, 2), A.indices, A.indptr), A.shape)",
    "A * v": "A.multiply(v).asformat(A.format)",
    "A / w[:, None]": "A.multiply(1 / w[:, None]).asformat(A.format)",
    "A + B": None,
    "A * B": None,
    "A != B": None,
    "A.maximum(B)": None,
    "A.eliminate_zeros()": "(lambda C: C.eliminate_zeros() or C)(A.copy())",
    "A.sum()": None,
    "A.sum(axis=0)": None,
    "A.sum(axis=1)": None,
    "A.mean(axis=0)": None,
    "A.mean(axis=1)": None,
    "A.var(axis=0)": "(A * 1.0).power(2).mean(axis=0) - A.mean(axis=0) ** 2",
    "A.var(axis=1)": "(A * 1.0).power(2).mean(axis=1) - A.mean(axis=1) ** 2",
    "A.max()": None,
    "A.max(axis=0)": None,
    "A.min(axis=1)": None,
    "A.argmax()": None,
    "A.argmax(axis=0)": None,
    "A.argmax(axis=1)": None,
    "A.count_nonzero()": None,
    "A.count_nonzero(axis=0)": None,
    "A.any(axis=1)": "A.count_nonzero(axis=1) > 0",
    "A.norm()": "sp.linalg.norm(A)",
    "A.norm(1, axis=0)": "sp.linalg.norm(A, 1, axis=0)",
    "A.norm(axis=1)": "sp.linalg.norm(A, axis=1)",
    "A.trace()": None,
    "A.diagonal(1)": None,
    "A[m // 4 : m // 2]": None,
    "A[::3]": None,
    "A[:, n // 4 : n // 2]": None,
    "A[:, ::3]": None,
    "A[rows]": None,
    "A[:, columns]": "A[:, columns].sorted_indices()",
    "A[row_mask]": None,
    "A[:, column_mask]": None,
    "A[rows[:k], columns[:k]]": None,
    "A.retain(row_mask)": "sp.diags_array(row_mask.astype(A.dtype), dtype=A.dtype) @ A",
    "ds.tril(A)": "sp.tril(A, format=A.format)",
    "ds.vstack([A, B])": "sp.vstack([A, B])",
    "ds.hstack([A, B])": "sp.hstack([A, B])",
    "A.T.tostype(A.stype if A.stype == 'csc' else 'csr')": "A.T.asformat(A.format)",
    "A @ v": None,
    "w @ A": None,
    "A @ X": None,
    "A.T @ Y": None,
    "(A * 3).compute()": "A * 3",
    "ds.asarray(S)": "(lambda C: C.check_format() or C)(S.copy())",
    "ds.csr_array((values, ids), (m, n))": "sp.csr_array((values, ids), (m, n))",
}
SHAPES = {
    "skewed": lambda size, rng: inputs.skewed(size // 35, max(size // 400, 200), size, rng),
    "mesh": inputs.stencil,
    "wide": lambda size, rng: inputs.skewed(max(size // 10_000, 8), size // 3, size, rng, power=2),
    "tall": lambda size, rng: inputs.skewed(size // 4, 100, size, rng, power=2),
    "real": lambda size, rng: inputs.stiffness(size),
}


def _pair(shape, stype, dtype, size, rng):
    if stype == "row_sparse":
        height, width = size // 6, 60
        ids = (np.sort(rng.choice(height, size // width, replace=False)) for _ in range(2))
        rows = [
            ds.RowSparse(rng.integers(1, 9, (len(i), width)).astype(dtype), i, (height, width))
            for i in ids
        ]
        return [ds.asarray(r, stype="csr").compute() for r in rows]
    a = SHAPES[shape](size, rng)
    b = a[rng.permutation(a.shape[0])]
    return [abs(x).astype(dtype).asformat(stype) for x in (a, b)]


def _names(a, rng):
    (m, n), entries = a.shape, a.tocoo()
    order, dtype = rng.permutation(a.nnz), np.result_type(a.dtype, np.float32)
    width = 20 if max(m, n) < 3e6 else 3
    return {
        "m": m, "n": n, "k": min(m, n) // 2, "S": a, "sp": sp, "ds": ds,
        "v": (rng.random(n) + 1).astype(dtype), "w": (rng.random(m) + 1).astype(dtype),
        "X": rng.random((n, width)).astype(dtype), "Y": rng.random((m, width)).astype(dtype),
        "rows": rng.permutation(m)[: m // 2], "columns": rng.permutation(n)[: n // 2],
        "row_mask": rng.random(m) < 0.7, "column_mask": rng.random(n) < 0.7,
        "values": entries.data[order], "ids": (entries.row[order], entries.col[order]),
    }  # fmt: skip


def _finish(result):
    if isinstance(result, ds.SparseArray):
        return held(result)
    return result.compute() if dask.is_dask_collection(result) else result


def sweep(shape, stype, dtype, size, options):
    rng = np.random.default_rng(options.seed)
    a, b = _pair(shape, stype, dtype, size, rng)
    theirs = _names(a, rng) | {"A": a, "B": b}
    ours = theirs | {name: held(ds.asarray(theirs[name], stype=stype)) for name in "AB"}
    for text, other in OPERATIONS.items():
        if not any(part in text for part in options.only):
            continue
        code, other_code = (compile(x, "<operation>", "eval") for x in (text, other or text))
        calls = (lambda: _finish(eval(code, ours)), lambda: eval(other_code, theirs))  # noqa: B023
        result, expected = (call() for call in calls)
        result = answer(result)
        if isinstance(result, ds.RowSparse):
            result = ds.asarray(result, stype="csr").compute()
        if not same_answer(result, expected):
            # SciPy adds float32 in float32, and over millions of rows its own answer drifts.
            expected = eval(other_code, theirs | {"A": a.astype(float), "B": b.astype(float)})
        if not same_answer(result, expected):
            sys.exit(f"{text} differs from SciPy on {shape} {stype} {dtype} {size}")
        del result, expected
        seconds, peer = (median_seconds(call, budget=0.15, least=2) for call in calls)
        yield SimpleNamespace(
            text=text,
            case=f"{shape}, {stype}, {dtype}, {size:,}",
            seconds=seconds,
            peer=peer,
            ratio=peer / seconds,
            nbytes=a.data.nbytes + a.indices.nbytes,
        )


def read_bandwidth():
    """Bytes a second that all cores read from memory."""
    parts = np.array_split(np.ones(1 << 27, np.uint32), CPU_COUNT)
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return (4 << 27) / median_seconds(lambda: list(pool.map(np.max, parts)), budget=0.3)


def cold_commands():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "small.mtx")
        scipy.io.mmwrite(path, inputs.stencil(10_000, np.random.default_rng(0)))
        for args in (["--help"], ["info", path], ["stats", path]):
            command = [sys.executable, "-m", "dsparse", *args]
            run = partial(subprocess.run, command, check=True, capture_output=True)
            yield args[0], median_seconds(run)


def _row(*cells):
    text = (f"{cell:,.2f}" if isinstance(cell, float) else cell for cell in cells)
    print(f"| {' | '.join(text)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--stypes", nargs="+", default=["csr", "csc", "row_sparse"])
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64", "int64"])
    parser.add_argument("--entries", nargs="+", type=float, default=[1e4, 1e6, 3e7])
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the expressions to time")
    parser.add_argument("--workers", type=int, default=0, help="run dsparse on a local cluster")
    parser.add_argument(
        "--commands", action="store_true", help="time the commands from a cold start"
    )
    parser.add_argument("--worst", type=int, default=25, help="how many rows to list")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.commands:
        return print(
            *[f"dsparse {name}: {seconds:.2f} s" for name, seconds in cold_commands()], sep="\n"
        )
    cases = product(options.shapes, options.stypes, options.dtypes, map(int, options.entries))
    # A row-sparse array has one shape of its own.
    cases = dict.fromkeys(
        ("rows" if case[1] == "row_sparse" else case[0], *case[1:]) for case in cases
    )
    rows, bandwidth = [], read_bandwidth()
    _row("input", "median ms", "geometric mean of the ratios", "under 1", "lowest")
    print("|---|--:|--:|--:|--:|")
    with ds.local_cluster(options.workers) if options.workers else contextlib.nullcontext():
        for case in cases:
            if case[0] == "real" and not inputs.REAL_MATRIX.exists():
                continue
            rows += (new := list(sweep(*case, options)))
            ratios, median = [row.ratio for row in new], statistics.median(r.seconds for r in new)
            losses = f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
            _row(new[0].case, median * 1e3, statistics.geometric_mean(ratios), losses, min(ratios))
    print(f"\nMemory reads at {bandwidth / 1e9:.0f} GB/s. A pass is the time to read `A` once.\n")
    _row("operation", "input", "dsparse, ms", "SciPy, ms", "ratio", "passes")
    print("|---|---|--:|--:|--:|--:|")
    for row in sorted(rows, key=lambda row: row.ratio)[: options.worst]:
        passes = row.seconds * bandwidth / row.nbytes
        _row(f"`{row.text}`", row.case, row.seconds * 1e3, row.peer * 1e3, row.ratio, passes)


if __name__ == "__main__":
    main()
