"""What is particular to arrays on a GPU: their types, their errors, fusion and clusters."""

import logging
import os
from unittest.mock import patch

import dask
import dask.array as da
import numpy as np
import pytest
from dask.sizeof import sizeof
from devices import on_host
from distributed import Client, wait
from distributed.protocol import deserialize, serialize
from oracle import STYPES, sample

import dsparse as ds
from dsparse.blocks import NoGPUError, Piece, device_of, module_for
from dsparse.cluster.gpu import gpu_cluster
from dsparse.kernels.cuda import launch

pytestmark = pytest.mark.gpu
X = sample((40, 30))


def close(result, expected):
    computed = result.compute()
    assert device_of(computed) == "cuda"
    np.testing.assert_allclose(on_host(computed), expected, atol=1e-12)


@pytest.mark.parametrize("stype", STYPES)
def test_results_stay_on_the_gpu(stype):
    a = ds.asarray(X, stype=stype, chunks=7, device="cuda")
    assert device_of(a.compute().data) == device_of(a.sum(axis=0)._meta) == "cuda"
    close(a.todense(), X)
    close(a + 1, X + 1)
    close(a @ da.ones(30), X.sum(axis=1))
    close(a.T @ module_for("cuda").asarray(X), X.T @ X)
    close((a / a.norm()).var(axis=1), (X / np.linalg.norm(X)).var(axis=1))
    for again in (a.to_device("cpu"), ds.asarray(a.compute()), ds.asarray(a.todense())):
        np.testing.assert_array_equal(again.toarray(), X)
    assert ds.asarray(a.compute()).device == "cuda"


def test_dask_arrays_of_cupyx_blocks():
    again = ds.asarray(ds.asarray(X, chunks=7, device="cuda").to_dask_array())
    close(again.todense(), X)


def test_a_mapped_function_gets_copies_on_the_gpu():
    def in_place(block, sums):
        block.data *= 2
        sums *= 0
        return block

    a = ds.asarray(X, chunks=7, device="cuda").persist()
    sums = a.sum(axis=1).persist()
    close(a.map_blocks(in_place, sums).todense(), 2 * X)
    close(a.todense(), X)
    close(sums, X.sum(axis=1))


def test_a_lazy_operand_follows_the_array_to_the_host():
    sums = ds.asarray(X, device="cuda").sum(axis=0)
    np.testing.assert_array_equal((ds.asarray(X) * sums).toarray(), X * X.sum(axis=0))


def test_integers_are_refused_where_cupyx_holds_none():
    counts = sample((6, 5), int)
    a = ds.asarray(counts, dtype=float, device="cuda")
    for make in (lambda: ds.asarray(counts, device="cuda"), lambda: a.T.astype(int)):
        with pytest.raises(TypeError, match="astype"):
            make()
    close(ds.asarray(counts, stype="row_sparse", device="cuda").sum(axis=0), counts.sum(axis=0))


def test_booleans_are_counted_without_integer_arrays():
    a, x = ds.asarray(X, chunks=7, device="cuda") > 0, X > 0
    close(a.sum(axis=0), x.sum(axis=0))
    close(a.var(), x.var())
    close((a @ a.T).todense(), x @ x.T)
    close((a @ a.T).trace(), (x @ x.T).trace())
    close((a.T @ a).todense(), x.T @ x)
    close(ds.matmul(a, a.T, dtype=float).todense(), (x * 1) @ x.T)
    close(a.groupby(np.arange(40) % 2).sum(), [x[::2].sum(axis=0), x[1::2].sum(axis=0)])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floored_division_is_numpys(dtype):
    values = np.array([1, -1, 0.1, -0.1, 7.5, 0, np.inf, -np.inf, np.nan], dtype)
    x, y = np.meshgrid(values, values)
    a, b = (ds.asarray(z, device="cuda") for z in (x, y))
    with np.errstate(all="ignore"):
        for result, expected in zip((a // b, a % b, *divmod(a, b)), 2 * divmod(x, y)):
            np.testing.assert_array_equal(on_host(result.compute()), expected)
        np.testing.assert_array_equal((a % 0.1).toarray(), x % 0.1)


def test_mixing_devices_names_to_device():
    a, b = ds.asarray(X), ds.asarray(X, device="cuda")
    for mix in (lambda: a + b, lambda: a.T @ b, lambda: ds.vstack([a, b])):
        with pytest.raises(ValueError, match="to_device"):
            mix()


@pytest.mark.parametrize("ending", ["sum", "norm", "var"])
def test_a_chain_and_its_reduction_are_one_launch(ending):
    v, w = np.arange(1.0, 31), np.arange(1.0, 41)[:, None]
    a = ds.asarray(X, chunks=40, dtype="f4", device="cuda")
    lazy, dense = (np.log1p(abs(x.astype(float) * v / w)) for x in (a, X))
    with patch.object(launch, "_kernel", wraps=launch._kernel) as kernel:
        close(
            getattr(lazy, ending)(), getattr(np.linalg if ending == "norm" else np, ending)(dense)
        )
    assert "log1p(" in kernel.call_args.args[1]
    assert kernel.call_count == 1


def test_random_arrays_are_those_of_the_cpu():
    parts = [
        ds.random((50, 40), 0.2, seed=1, device=device).random_split([0.3, 0.7], seed=2)[0]
        for device in ("cpu", "cuda")
    ]
    np.testing.assert_array_equal(parts[0].toarray(), parts[1].toarray())


@pytest.mark.parametrize("stype", STYPES)
def test_blocks_are_sized_and_serialised(stype):
    block = ds.asarray(sample((400, 30)), stype=stype, device="cuda").compute()
    for item in (block, Piece(block.indices, block), block.data.T, block.data[:0]):
        header, frames = serialize(item, serializers=("dask", "pickle"), on_error="raise")
        copy = deserialize(header, [bytes(frame) for frame in frames])
        assert type(copy) is type(item) and sizeof(copy) == sizeof(item)
        copy, item = (getattr(x, "block", x) for x in (copy, item))
        if hasattr(item, "toarray"):
            assert sizeof(item) > block.data.nbytes
            copy, item = copy.toarray(), item.toarray()
        np.testing.assert_array_equal(copy.get(), item.get())


def test_dask_cuda_sees_blocks_as_device_objects():
    module = pytest.importorskip("dask_cuda.is_device_object")
    from dsparse.blocks import transport

    transport.register()
    for stype in STYPES:
        for device in ("cpu", "cuda"):
            block = ds.asarray(X, stype=stype, device=device).compute()
            for item in (block, Piece(block.indices, block)):
                assert module.is_device_object(item) == (device == "cuda")


@pytest.mark.parametrize("gpus", [[], [-1], [10**6], "some"])
def test_gpus_that_are_not_there(gpus):
    with pytest.raises(ValueError, match="gpus must"):
        gpu_cluster(gpus)


def test_a_dask_cuda_cluster_spills_blocks_to_the_host():
    dask_cuda = pytest.importorskip("dask_cuda")
    with ds.local_cluster(gpus="all", device_memory_limit=1000, dashboard_address=None) as client:
        assert isinstance(client.cluster, dask_cuda.LocalCUDACluster)
        a, rows = dask.persist(
            *[ds.asarray(X, stype=stype, chunks=5, device="cuda") for stype in STYPES[::2]]
        )
        wait([a, rows])
        assert sum(client.run(lambda dask_worker: len(dask_worker.data.host_buffer)).values()) > 8
        close((a @ rows.T).todense(), X @ X.T)
        close((rows * a.mean(axis=0)).sum(), (X * X.mean(axis=0)).sum())


def _spill_everything(dask_worker):
    dask_worker.data.n = 0
    dask_worker.data.evict_until_below_target()
    return list(dask_worker.data.slow)


def test_two_workers_share_a_card_and_spill():
    options = {"dashboard_address": None, "silence_logs": logging.ERROR}
    with gpu_cluster([0, 0], **options) as cluster, Client(cluster) as client:
        names = client.run(lambda: os.environ["CUDA_VISIBLE_DEVICES"])
        assert len(names) == 2 and len(set(names.values())) == 1
        a, rows = dask.persist(
            *[ds.asarray(X, stype=stype, chunks=5, device="cuda") for stype in STYPES[::2]]
        )
        wait([a, rows])
        spilled = {tuple(key) for keys in client.run(_spill_everything).values() for key in keys}
        assert spilled >= {*a.__dask_keys__(), *rows.__dask_keys__()}
        close(a.tostype("csc").sum(axis=1), X.sum(axis=1))
        close((a @ rows.T).todense(), X @ X.T)
        close((rows * a.mean(axis=0)).sum(), (X * X.mean(axis=0)).sum())
        assert any(client.run(lambda dask_worker: len(dask_worker.transfer_incoming_log)).values())
        # A client with no GPU builds the same graphs, and reads results that come to the host.
        with (
            patch("dsparse.blocks.device._cupy", side_effect=NoGPUError),
            patch("cupy.is_available", return_value=False),
        ):
            b = ds.asarray(X, chunks=5, device="cuda")
            scaled = b * (b + np.ones(30)).sum(axis=0)
            np.testing.assert_allclose(scaled.toarray(), X * (X + 1).sum(axis=0))
            np.testing.assert_allclose(b.sum(axis=1).compute(), X.sum(axis=1))
