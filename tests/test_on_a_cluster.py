"""The array API on worker processes, where every task and block is serialised."""

import copy
import logging
import pickle
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
import pytest
from devices import on_host
from distributed import futures_of, progress, wait
from oracle import STYPES, check, sample, sparse

import dsparse as ds


@pytest.fixture(scope="module")
def client():
    with ds.local_cluster(2) as client:
        yield client


@pytest.mark.parametrize("stype", STYPES)
def test_the_collection_protocol(client, stype):
    x = sample((9, 6))
    lazy = sparse(x, stype) * 2
    held = lazy.persist()
    wait(held)
    progress(held)
    assert len(futures_of(held)) == held.npartitions
    for same in (held, client.persist(lazy), copy.deepcopy(held), pickle.loads(pickle.dumps(held))):
        check(same + lazy, 4 * x, stype)
    np.testing.assert_array_equal(on_host(client.compute(held).result()).toarray(), 2 * x)
    first, total, second = dask.compute(held, held.sum(), -held)
    assert total == 2 * x.sum() and (first.toarray() == -second.toarray()).all()


@pytest.mark.parametrize("stype", STYPES)
def test_operations(client, stype, caplog):
    x, order = sample((40, 12)), np.random.default_rng(0).permutation(40)
    a, dense = ds.asarray(x, stype=stype, chunks=7).persist(), sample((12, 3), density=1)
    with caplog.at_level(logging.WARNING), dask.config.set({"array.chunk-size": "200B"}):
        check(
            np.tanh(a / (a.norm(axis=0) + 1)).var(axis=0),
            np.tanh(x / (np.linalg.norm(x, axis=0) + 1)).var(axis=0),
        )
        check(a[order][:, ::-2] - 1, x[order][:, ::-2] - 1)
        check(a.T.tostype("csr") @ a.tostype("csr"), x.T @ x)
        check(a @ da.from_array(dense, 4), x @ dense)
        check(a.groupby(order % 3).sum(), [x[order % 3 == k].sum(axis=0) for k in range(3)])
        check(a.map_blocks(lambda block: block).rechunk().argmax(), x.argmax())
    np.testing.assert_allclose(ds.linalg.svds(a, 2)[1], np.linalg.svd(x)[1][:2])
    assert "different `run_spec`" not in caplog.text


def test_blocks_from_futures(client):
    x = sample((6, 4))
    futures = [client.submit(np.copy, x[:2]), client.scatter(x[2:])]
    check(ds.from_delayed(futures, ncols=4, dtype=float), x)


def test_a_solver_keeps_its_vectors_on_the_workers(client):
    x, info = ds.linalg.cg(
        ds.diags([-1.0, 4, -1], offsets=[-1, 0, 1], shape=(30, 30), chunks=8),
        np.ones(30),
        rtol=1e-10,
    )
    assert info == 0 and len(futures_of(x)) == 4
    check(
        x,
        np.linalg.solve(4 * np.eye(30) - np.eye(30, k=1) - np.eye(30, k=-1), np.ones(30)),
        rtol=1e-8,
    )


def test_automatic_blocks_reach_every_thread(client):
    threads = sum(client.nthreads().values())
    assert ds.random((100_000, 1000 * threads), 0.005).npartitions >= threads


def test_the_same_array_is_computed_again_and_again(client, caplog):
    x = sample((9, 6))
    lazy = ds.asarray(x, device="cpu", chunks=3).persist() * 2
    logger = logging.getLogger("distributed.client")  # its records do not reach the root's handlers
    with patch.object(logger, "handlers", [caplog.handler]):
        for _ in range(30):
            np.testing.assert_array_equal(lazy.compute().toarray(), 2 * x)
    assert "Couldn't gather" not in caplog.text
