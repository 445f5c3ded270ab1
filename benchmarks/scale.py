"""Checks at sizes too large for the tests, and the scaling model. Each checks its answers.

    python benchmarks/scale.py {memory,huge,graph,processes,model}... [--help]

A wrong answer, a restarted worker or a large graph gives a non-zero exit. Times are only printed.
"""

import math
import os
import pickle
import resource
import statistics
import tempfile
import time
import warnings
from contextlib import contextmanager
from pathlib import Path

import click
import dask
import dask.array as da
import numpy as np
from dask.callbacks import Callback
from dask.sizeof import sizeof
from dask.utils import format_bytes, key_split, parse_bytes
from numpy.testing import assert_allclose

import dsparse as ds
from dsparse.graph.shuffle import FAN

COLUMNS, ROW_ENTRIES, ENTRY_BYTES = 1_000, 32, 12

folder_flag = click.option("--folder", help="Where the temporary store goes.")


@click.group(help=__doc__, chain=True, context_settings={"show_default": True})
def main():
    warnings.filterwarnings("error", "Sending large graph")


@contextmanager
def timed(label):
    start = time.perf_counter()
    yield
    print(f"{label}: {time.perf_counter() - start:.2f} s", flush=True)


def tall(entries, blocks=None):
    rows = int(entries) // ROW_ENTRIES
    chunks = "auto" if blocks is None else -(-rows // blocks)
    return ds.random((rows, COLUMNS), ROW_ENTRIES / COLUMNS, seed=0, chunks=chunks)


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def by_scipy(a, function):
    """The sum of ``function(block, first_row)``: a reference that uses no dsparse kernel."""
    starts = np.cumsum((0, *a.chunks[0])).tolist()
    return sum(dask.compute(*map(dask.delayed(function), a.to_delayed(), starts)))


def row_weights(start, stop, xp=np, **chunks):
    return xp.arange(start, stop, **chunks) % 7 + 1.0


def column_figures(block, start):
    weights = row_weights(start, start + block.shape[0])
    return np.stack([block.T @ weights, block.sum(axis=0), block.power(2).sum(axis=0)])


@main.command()
@click.option("--size", default="4GB", help="Of the array in memory.")
@click.option("--limit", default="1GB", help="Each worker's memory.")
@click.option("--workers", default=2)
@folder_flag
def memory(size, limit, workers, folder):
    """A transpose, a Gram matrix and a two-pass job, on workers far smaller than the array."""
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        ds.local_cluster(workers, memory_limit=limit, threads_per_worker=1) as client,
    ):
        started = client.run(os.getpid)

        @contextmanager
        def step(label):
            with timed(label):
                yield
            if client.run(os.getpid) != started:
                raise click.ClickException(f"a worker was restarted during: {label}")
            print(f"  highest peak so far: {format_bytes(max(client.run(peak_bytes).values()))}")

        with step("generate and write"):
            tall(parse_bytes(size) / ENTRY_BYTES).to_zarr(Path(scratch, "a.zarr"))
        a = ds.read_zarr(Path(scratch, "a.zarr"))
        print(f"{a.shape}, {int(a.nnz):,} entries in {a.npartitions} blocks")
        with step("reference"):
            weighted, sums, squares = by_scipy(a, column_figures)
        with step("Gram matrix"):
            assert_allclose((a.T @ a).compute().diagonal(), squares)
        with step("two passes, written"):
            (a / a.sum(axis=0)).to_zarr(Path(scratch, "scaled.zarr"))
            assert_allclose(ds.read_zarr(Path(scratch, "scaled.zarr")).sum(axis=0).compute(), 1)
        with step("transpose, written"):
            a.T.tostype("csr").to_zarr(Path(scratch, "transposed.zarr"))
        with step("transpose, checked"):
            transposed = ds.read_zarr(Path(scratch, "transposed.zarr"))
            assert_allclose((transposed @ row_weights(0, len(a), da)).compute(), weighted)
            assert_allclose(transposed.sum(axis=1).compute(), sums)
    print("right, and no worker was restarted")


def exact_figures(block, start):
    squares = np.einsum("i,i", block.data, block.data, dtype=np.int64)
    return np.array([block.nnz, squares, block.diagonal(start).sum(dtype=np.int64)])


@main.command()
@click.option("--size", default=2.2e9, help="Stored entries. 2**31 is 2.147e9.")
@click.option("--workers", default=2)
@folder_flag
def huge(size, workers, folder):
    """More than 2**31 entries through generate, write, read, norm and trace."""
    side = int(min(size / 2_000, 1e6) + math.sqrt(size))
    with tempfile.TemporaryDirectory(dir=folder) as scratch, ds.local_cluster(workers) as client:
        made = ds.random((side, side), size / side**2, dtype=np.int8, seed=0)
        with timed("generate and write"):
            made.to_zarr(path := Path(scratch, "a.zarr"))
        with timed("read, norm and trace"):
            a = ds.read_zarr(path)
            nnz, norm, trace = dask.compute(a.nnz, a.norm(), a.trace())
        peak = format_bytes(max(client.run(peak_bytes).values()))
        entries, squares, diagonal = by_scipy(made, exact_figures)
        assert (nnz, trace, a.indptr[-1].compute()) == (entries, diagonal, entries)
        assert_allclose(norm, math.sqrt(squares), rtol=1e-12)
        stored = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    print(f"right: {nnz:,} entries ({nnz / 2**31:.3f} x 2**31), norm {norm}, trace {trace}")
    print(f"{format_bytes(stored)} on disk; a worker's peak was {peak}")


def ten_steps(a, v, xp):
    return abs(-xp.sqrt(xp.log1p(xp.square(xp.tanh(a * v / 3)) * 2))) * 5


def tasks_of(result):
    return dask.optimize(result)[0].__dask_graph__()


@main.command()
@click.option("--size", default=10_000, help="Blocks.")
@folder_flag
def graph(size, folder):
    """Build a ten-step chain and a reduction over a store of many blocks, and run it."""
    v = np.linspace(1, 2, COLUMNS)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        made = tall(size * 4 * ROW_ENTRIES, size)
        made.to_zarr(path := Path(scratch, "a.zarr"))
        a = ds.read_zarr(path, chunks=made.chunks[0])
        with timed(f"build over {a.npartitions:,} blocks"):
            total = ten_steps(a, v, np).sum()
        with timed("Dask's optimiser"):
            tasks = tasks_of(total)
        reads = sum(key_split(key) == key_split(a.__dask_keys__()[0]) for key in tasks)
        print(f"{(len(tasks) - reads) / size:.3f} tasks a block, and {reads / size:.0f} to read it")
        print(f"graph: {format_bytes(len(pickle.dumps(total.dask)))}")
        whole = made.rechunk(-1).compute()
        with ds.local_cluster(2, threads_per_worker=1):
            assert_allclose(total.compute(), ten_steps(whole.data, v[whole.indices], np).sum())
    print("right, with no large-graph warning")


def column_variance(a):
    return np.log1p(a / a.sum(axis=1, keepdims=True) * 1e4).var(axis=0)


#: Each gives a small dense result.
PIPELINES = {
    "scaled norm": lambda a: (a * np.linspace(1, 2, COLUMNS)).norm(),
    "normalise, log1p, column variance": column_variance,
    "Gram matrix": lambda a: (a.T @ a).norm(axis=0),
    "transpose": lambda a: a.T.tostype("csr").norm(axis=1),
}


def median_seconds(pipeline, a, repeats):
    """After a run that loads the kernels. Each run builds its own expression."""
    answer, times = pipeline(a).compute(), []
    for _ in range(repeats):
        time.sleep(0.2)  # a cluster would otherwise reuse what it has not yet released
        start = time.perf_counter()
        pipeline(a).compute()
        times.append(time.perf_counter() - start)
    return answer, statistics.median(times)


@main.command()
@click.option("--size", default=2e8, help="Stored entries, read from a store in each run.")
@click.option("--repeats", default=3)
@folder_flag
def processes(size, repeats, folder):
    """Two workers of one thread, against two threads."""
    with tempfile.TemporaryDirectory(dir=folder) as scratch, dask.config.set(num_workers=2):
        tall(size).to_zarr(path := Path(scratch, "a.zarr"))
        a = ds.read_zarr(path)
        threads = {name: median_seconds(job, a, repeats) for name, job in PIPELINES.items()}
        print("| pipeline | two threads | two workers | ratio |\n|---|--:|--:|--:|")
        with ds.local_cluster(2, threads_per_worker=1):
            for name, job in PIPELINES.items():
                (expected, base), (answer, seconds) = threads[name], median_seconds(job, a, repeats)
                np.testing.assert_array_equal(answer, expected)
                print(f"| {name} | {base:.2f} s | {seconds:.2f} s | {seconds / base:.2f} |")


class TaskCosts(Callback):
    """The seconds that tasks take, and the bytes that move if each runs by its largest input."""

    seconds = moved = 0

    def _pretask(self, key, tasks, state):
        inputs = sorted(sizeof(state["cache"][name]) for name in state["dependencies"][key])
        self.moved += sum(inputs[:-1])
        self._began = time.perf_counter()

    def _posttask(self, *task):
        self.seconds += time.perf_counter() - self._began


def scheduler_seconds_per_task(blocks):
    """The processor time of the scheduler's thread, from taking a graph in to its result."""
    with ds.local_cluster(2, threads_per_worker=1) as client:
        tall(100 * ROW_ENTRIES, 10).norm().compute()
        result = tall(blocks * ROW_ENTRIES, blocks).norm()
        before = client.run_on_scheduler(time.thread_time)
        result.compute()
        return (client.run_on_scheduler(time.thread_time) - before) / len(tasks_of(result))


def tasks_per_block(pipeline, blocks, block_entries):
    """Counted in the real graph, less the tasks that make the input."""
    columns = max(COLUMNS, blocks) if pipeline is PIPELINES["transpose"] else COLUMNS
    rows = block_entries // ROW_ENTRIES
    a = ds.random((rows * blocks, columns), ROW_ENTRIES / columns, seed=0, chunks=rows)
    return len(pipeline(a).dask) / blocks - 1


@main.command()
@click.option("--size", default=10_000_000, help="Stored entries in a block.")
@click.option("--blocks", default=8, help="Blocks on each worker.")
@click.option("--threads", default=4, help="Assumed for each worker.")
@click.option("--link", default=10.0, help="Assumed Gbit/s at each worker.")
@click.option("--fabric", default=400.0, help="Assumed Gbit/s for all workers together.")
@click.option("--workers", "counts", default=(10, 100, 1_000), multiple=True)
def model(size, blocks, threads, link, fabric, counts):
    """Measure task costs here, and print the tables of docs/scaling.md."""
    per_task = scheduler_seconds_per_task(2_000)
    a, costs = tall(size * blocks, blocks).persist(), {}
    print(f"Measured, on blocks of {size:,} entries. The scheduler took", end=" ")
    print(f"{per_task * 1e3:.2f} ms a task.\n")
    print("| pipeline | one thread's time a block | bytes moved a block |\n|---|--:|--:|")
    for name, job in PIPELINES.items():
        expected = job(a).compute()
        with TaskCosts() as cost:
            np.testing.assert_array_equal(job(a).compute(scheduler="sync"), expected)
        costs[name] = seconds, moved = cost.seconds / blocks, cost.moved / blocks
        print(f"| {name} | {seconds * 1e3:.1f} ms | {format_bytes(int(moved))} |")

    print(f"\nModelled, for workers of {threads} threads and {blocks} blocks, with", end=" ")
    print(f"{link:g} Gbit/s each and {fabric:g} Gbit/s in all.\n")
    print("| pipeline | workers | tasks a block | compute | scheduler | network | limit |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for name, job in PIPELINES.items():
        for workers in counts:
            total = workers * blocks
            stages = math.ceil(math.log(total, FAN)) if name == "transpose" else 1
            seconds, moved = (cost * stages for cost in costs[name])
            tasks = tasks_per_block(job, total, size)
            times = {
                "compute": seconds * blocks / threads,
                "scheduler": per_task * tasks * total,
                "network": moved * total * 8 / (min(link * workers, fabric) * 1e9),
            }
            cells = " | ".join(f"{value:.3f} s" for value in times.values())
            print(f"| {name} | {workers:,} | {tasks:.1f} | {cells} | {max(times, key=times.get)} |")


if __name__ == "__main__":
    main()
