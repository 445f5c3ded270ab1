"""Writes whose process or workers are killed."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time

import dask
import distributed
import numpy as np
import pytest
from oracle import check, sample

import dsparse as ds

OLD, SOURCE = sample((6, 4)), abs(sample((120, 7), density=0.9))
NEW = np.log1p(SOURCE / SOURCE.sum(axis=0))


def job(source):
    X = ds.read_zarr(source)
    return np.log1p(X / X.sum(axis=0))


def write(source, target, started):
    array = job(source)
    array.sum().compute()  # loads the kernels, so that the kill falls within the write
    started.set()
    array.to_zarr(target, overwrite=True, resume=True)


@pytest.fixture
def source(tmp_path):
    ds.asarray(SOURCE, chunks=4).to_zarr(tmp_path / "source")
    return tmp_path / "source"


def contents(store):
    return {f.relative_to(store).parts[1:]: f.read_bytes() for f in store.rglob("c.0")}


def test_sigkill_at_random_moments(source, tmp_path):
    context, rng = multiprocessing.get_context("forkserver"), np.random.default_rng(0)
    context.set_forkserver_preload(["dsparse.io.store", "dsparse.array.classes", "distributed"])
    job(source).to_zarr(unbroken := tmp_path / "unbroken")
    killed = 0
    for trial in range(4):
        target, replacing = tmp_path / str(trial), trial % 2
        if replacing:
            ds.asarray(OLD).to_zarr(target)
        before = len(list(target.glob("generation-*/[0-9]*")))
        writer = context.Process(target=write, args=(source, target, started := context.Event()))
        writer.start()
        assert started.wait(300)
        blocks = before + (30 if trial == 3 else rng.integers(1, 30))
        while writer.is_alive() and len(list(target.glob("generation-*/[0-9]*"))) < blocks:
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 0.005))
        writer.kill()
        writer.join()
        assert writer.exitcode in (0, -signal.SIGKILL)
        killed += writer.exitcode != 0
        if replacing or (target / "zarr.json").exists():
            found = ds.read_zarr(target).toarray()
            np.testing.assert_allclose(found, OLD if found.shape == OLD.shape else NEW)
        else:
            with pytest.raises(ds.FormatError, match="did not finish"):
                ds.read_zarr(target)
        job(source).to_zarr(target, resume=True)
        assert contents(target) == contents(unbroken) and len(os.listdir(target)) == 2
        check(ds.read_zarr(target), NEW)
    assert killed


TOKENS = """
import sys, numpy as np, dsparse as ds
for X in ds.read_zarr(sys.argv[1]), *[ds.read_anndata(path, chunks=9) for path in sys.argv[2:]]:
    Y = X * np.log(1 + 5 / (X > 0).sum(axis=0)) + X / X.max()
    print((Y / Y.norm(axis=1, keepdims=True))[::-1].T.tostype("csr")._node.token)
"""


def test_a_job_has_the_same_token_in_every_process(source, tmp_path):
    others = [tmp_path / "a.zarr", tmp_path / "a.h5ad"]
    for path in others:
        ds.asarray(SOURCE).to_anndata(path)
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", TOKENS, source, *others],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in "12"
    )
    assert first == second and len(set(first.split())) == 3


def die_once(block, marker):
    if len(list(marker.parent.glob("out/generation-*/[0-9]*"))) > 5 and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return block


def test_a_worker_dies_during_a_write(source, tmp_path):
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster),
    ):
        array = job(source).map_blocks(die_once, tmp_path / "died", dtype=float, ncols=7)
        array.to_zarr(tmp_path / "out")
        assert (tmp_path / "died").exists()
        array = ds.read_zarr(tmp_path / "out")
        dask.compute(array.to_zarr(tmp_path / "later", compute=False))
        array.to_anndata(tmp_path / "a.zarr", obsm={"sums": array.sum(axis=1, keepdims=True)})
        ds.read_anndata(tmp_path / "a.zarr").to_anndata(tmp_path / "a.h5ad")
        ds.save(tmp_path / "a.npz", ds.read_anndata(tmp_path / "a.h5ad", chunks=50))
    check(ds.read_zarr(tmp_path / "later"), NEW)
    check(ds.load(tmp_path / "a.npz"), NEW)
