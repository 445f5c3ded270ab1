"""How often a job over files reads each block, and how many blocks it holds."""

import dask
import numpy as np
import pytest
from dask.callbacks import Callback
from dask.optimization import cull
from oracle import sample

import dsparse as ds

BLOCKS = 40
DENSE = abs(sample((BLOCKS * 6, 8), density=0.9)) + np.eye(BLOCKS * 6, 8)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")
    ds.asarray(DENSE, chunks=6).to_zarr(folder / "store")
    ds.asarray(DENSE).to_anndata(folder / "cells.h5ad")
    for i, rows in enumerate(np.split(DENSE, BLOCKS)):
        ds.asarray(rows).to_zarr(folder / f"part{i}")
    return folder


@pytest.fixture(params=["store", "anndata", "many files"])
def X(request, folder):
    if request.param == "many files":
        return ds.vstack([ds.read_zarr(folder / f"part{i}") for i in range(BLOCKS)])
    if request.param == "store":
        return ds.read_zarr(folder / "store")
    return ds.read_anndata(folder / "cells.h5ad", chunks=6)


class Watch(Callback):
    """Counts the blocks read, and the most sparse blocks that the scheduler holds at once."""

    reads = most = 0

    def _posttask(self, key, result, graph, state, worker):
        name = (key[0] if isinstance(key, tuple) else key).rpartition("-")[0]
        self.reads += name in ("csr_read_zarr", "csr_read_anndata")
        self.most = max(self.most, sum(hasattr(x, "indptr") for x in state["cache"].values()))


def total(x, axis=None):
    return x.sum(axis=axis, keepdims=axis is not None)


def unit_rows(x):
    return x / (total(x, 1) + 1)


JOBS = {
    "rows": (1, unit_rows),
    "rows twice": (1, lambda x: unit_rows(np.log1p(unit_rows(x)))),
    "rows of a slice": (1, lambda x: unit_rows(x[::2])),
    "gram vector": (1, lambda x: x.T @ (x @ np.arange(8.0))),
    "columns": (2, lambda x: x / total(x, 0)),
    "scalar": (2, lambda x: x / total(x)),
    "columns then rows": (2, lambda x: unit_rows(x / total(x, 0))),
    "rows then columns": (2, lambda x: unit_rows(x) * unit_rows(x).var(axis=0)),
    "two statistics": (2, lambda x: x * x.max(axis=0) / total(x, 0)),
    "two statistics apart": (2, lambda x: x * x.max(axis=0) + x / total(x, 0)),
    "scaled and plain": (2, lambda x: x / total(x, 0) - x),
    "rows over their mean": (2, lambda x: x * (total(x, 1) / total(x, 1).mean())),
    "rows of the plain array": (2, lambda x: x / total(x, 0) * total(x, 1)),
    "rows reversed": (2, lambda x: x * total(x, 1)[::-1]),
    "product": (2, lambda x: x @ x.sum(axis=0)),
    "three passes": (3, lambda x: (y := x / total(x, 0)) * y.max(axis=0)),
    "another branch": (3, lambda x: x * x.max(axis=0) * total(x / total(x, 0), 0)),
}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_holds_a_few_blocks(X, name):
    passes, job = JOBS[name]
    with Watch() as watch:
        result = job(X).sum(axis=0).compute(num_workers=2)
    np.testing.assert_allclose(result, job(DENSE).sum(axis=0))
    assert watch.reads == passes * BLOCKS and watch.most <= 8


def test_the_second_reading_waits_until_its_operand_is_joined(X):
    graph = (X / total(X, 0)).__dask_graph__()
    readings = [key for key in graph if str(key[0]).startswith("csr_read_")]
    tasks = dict(graph)
    waiting = ["operand-" in str(list(cull(tasks, [key])[0])) for key in readings]
    assert sorted(waiting) == [False] * BLOCKS + [True] * BLOCKS


def test_several_results_come_from_one_reading(X):
    Y = np.log1p(unit_rows(X))
    with Watch() as watch:
        dask.compute(Y.mean(axis=0), Y.var(axis=0), Y.norm(), X.nnz, num_workers=2)
    assert watch.reads == BLOCKS and watch.most <= 8


@pytest.mark.parametrize("chunks", [4, 15])
def test_other_blocks_than_the_stored_ones_are_read_once(folder, chunks):
    with Watch() as watch:
        unit_rows(ds.read_zarr(folder / "store", chunks=chunks)).sum().compute(num_workers=2)
    assert watch.reads == BLOCKS


@pytest.mark.parametrize("write", ["to_zarr", "to_anndata"])
def test_a_two_pass_job_streams_to_a_file(X, tmp_path, write):
    with Watch() as watch, dask.config.set(num_workers=2):
        getattr(unit_rows(X / total(X, 0)), write)(tmp_path / "out")
    assert watch.reads == 2 * BLOCKS and watch.most <= 8
    back = (ds.read_zarr if write == "to_zarr" else ds.read_anndata)(tmp_path / "out")
    np.testing.assert_allclose(back.toarray(), unit_rows(DENSE / total(DENSE, 0)))


def test_two_delayed_writes_share_a_reading(X, tmp_path):
    writes = [(X * k).to_zarr(tmp_path / str(k), compute=False) for k in (2, 3)]
    with Watch() as watch:
        dask.compute(*writes, num_workers=2)
    assert watch.reads == BLOCKS and watch.most <= 8
    np.testing.assert_array_equal(ds.read_zarr(tmp_path / "3").toarray(), DENSE * 3)


def test_persisted_blocks_are_not_read_again(X):
    held = X.persist()
    with Watch() as watch:
        (held / total(held, 0)).sum().compute()
    assert watch.reads == 0
