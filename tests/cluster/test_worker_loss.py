"""A worker is killed part of the way through a job, and the result keeps every bit."""

import os
import signal

import dask
import numpy as np
import pytest
from distributed import WorkerPlugin

import dsparse as ds

BLOCKS = 12


def killer(word, after, marker):
    """The first worker to finish ``after`` tasks with ``word`` in their name dies with them."""

    class Killer(WorkerPlugin):  # local, so that it travels by value
        seen = 0

        def transition(self, key, start, finish, **kwargs):
            self.seen += start == "executing" and finish == "memory" and word in str(key)
            if self.seen >= after:
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    return
                os.kill(os.getpid(), signal.SIGKILL)

    return Killer()


def matrix():
    return ds.random((600, 600), 0.05, seed=1, values="normal", chunks=600 // BLOCKS)


def reduction(folder):
    a = matrix()
    return dask.compute(a.var(axis=0), (a / a.norm(axis=0)).sum())


def shuffle(folder):
    return [matrix().T.tostype("csr").toarray()]


def product(folder):
    return [(matrix() @ matrix()).toarray()]


def solver(folder):
    a = matrix()
    x, info = ds.linalg.cg(a + a.T + 40 * ds.eye(600), np.ones(600), rtol=1e-10)
    assert info == 0
    return [x.compute()]


def write(folder):
    (matrix() * 2).to_zarr(folder / "a.zarr")
    return [ds.read_zarr(folder / "a.zarr").toarray()]


@pytest.mark.parametrize(
    ("job", "word", "after", "oracle"),
    [
        (reduction, "moments", 3, lambda d: [d.var(0), (d / np.linalg.norm(d, axis=0)).sum()]),
        (shuffle, "transpose_split", 30, lambda d: [d.T]),
        (product, "matmul", 3, lambda d: [d @ d]),
        (solver, "cg", 20, lambda d: [np.linalg.solve(d + d.T + 40 * np.eye(600), np.ones(600))]),
        (write, "zarr", 3, lambda d: [d * 2]),
    ],
    ids=["reduction", "shuffle", "product", "solver", "write"],
)
def test_a_lost_worker_changes_no_bit(client, tmp_path, job, word, after, oracle):
    client.wait_for_workers(2, timeout=120)
    marker, workers = tmp_path / "killed", set(client.nthreads())
    # The disturbed run goes first, so that nothing computed before can stand in for its tasks.
    client.register_plugin(killer(word, after, marker), name="killer")
    try:
        disturbed = job(tmp_path / "disturbed")
    finally:
        client.wait_for_workers(2, timeout=120)
        client.unregister_worker_plugin("killer")
    assert marker.exists() and len(workers - set(client.nthreads())) == 1

    with dask.config.set(scheduler="threads", num_workers=2):
        calm, dense = job(tmp_path / "calm"), matrix().toarray()
    for result, same, expected in zip(disturbed, calm, oracle(dense), strict=True):
        assert result.tobytes() == same.tobytes()
        np.testing.assert_allclose(result, expected, atol=1e-9)
