"""Time what no kernel can avoid on this machine: Dask's own work, and moving memory."""

import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import dask.array as da
import inputs
import numba
import numpy as np
from dask.system import CPU_COUNT
from measure import median_seconds
from peers import ours

import dsparse as ds
from dsparse.kernels.cpu.staging import ROOM, RUN, by_column

ENTRIES = 25_000_000


@numba.njit(nogil=True)
def _fetch(vector, indices):
    staged = np.empty(ROOM, vector.dtype)
    for start in range(0, len(indices), RUN):
        by_column(vector, indices, indices, range(start, min(start + RUN, len(indices))), staged)
    return staged


def _after_a_rest():
    """A virtual machine may hand idle memory back to its host."""
    time.sleep(20)
    start = time.perf_counter()
    np.ones(1 << 29)
    return (time.perf_counter() - start) * 1e8 / (8 << 29)


def floors(pool):
    def on_cores(function, array):
        return median_seconds(lambda: list(pool.map(function, np.array_split(array, CPU_COUNT))))

    tiny = da.ones(2, chunks=1).persist()
    yield "`compute()` of a dask array of two numbers", median_seconds(tiny.compute)
    yield "the same, with one `dask.array` operator", median_seconds(lambda: (tiny * 2).compute())
    values = np.ones(ENTRIES, np.float32)
    for title, function in (
        ("read 100 MB", np.max),
        ("negate 100 MB into new memory", np.negative),
    ):
        yield f"{title}, one core", median_seconds(lambda f=function: f(values))
        yield f"{title}, all cores", on_cores(function, values)
    halves = da.from_array(values, chunks=ENTRIES // 2).persist()
    yield "Dask joins a dense result of 100 MB", median_seconds(halves.compute)
    links = inputs.graph(ENTRIES, np.random.default_rng(0))["A"]
    vector, columns = np.ones(links.shape[1], np.uint32), links.indices.view(np.uint32)
    yield "only fetch `x` for the graph's `A @ x`", on_cores(lambda i: _fetch(vector, i), columns)
    empty = SimpleNamespace(A=ds.asarray(links).zeros_like().persist())
    yield "ten PageRank steps with nothing stored", median_seconds(lambda: ours.pagerank(empty))
    yield "fill 100 MB that have been idle", _after_a_rest()
    with ds.local_cluster(2):
        yield "the dask array of two numbers, on a cluster", median_seconds(tiny.compute)


if __name__ == "__main__":
    print("| work | ms |\n|---|--:|")
    with ThreadPoolExecutor(CPU_COUNT) as threads:
        print(*[f"| {work} | {seconds * 1e3:.1f} |" for work, seconds in floors(threads)], sep="\n")
