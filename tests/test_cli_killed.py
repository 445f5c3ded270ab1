"""``dsparse convert`` is killed at random moments of an overwrite."""

import random
import subprocess
import sys
import time

import numpy as np

import dsparse as ds


def test_the_old_store_survives_and_resume_finishes_the_new_one(tmp_path):
    source, store = tmp_path / "source.zarr", tmp_path / "a.zarr"
    new, old = ds.random((1_200, 50), 0.2, seed=0, chunks=4), ds.eye(3)
    new.to_zarr(source)
    old.to_zarr(store)
    command = [sys.executable, "-m", "dsparse", "convert", source, store]
    command += ["--chunks", "4", "--dtype", "float32", "--overwrite", "--resume"]
    expected = new.toarray().astype(np.float32)

    def files():
        return sum(1 for _ in store.rglob("*"))

    moments, shapes = random.Random(0), []
    for _ in range(3):
        wanted = files() + moments.randint(5, 100)
        with subprocess.Popen(command) as job:
            while job.poll() is None and files() < wanted:
                time.sleep(0.002)
            job.kill()
        found = ds.read_zarr(store).toarray()
        np.testing.assert_array_equal(found, np.eye(3) if len(found) == 3 else expected)
        shapes.append(found.shape)
    assert shapes[0] == (3, 3)

    subprocess.run(command, check=True, timeout=200)
    np.testing.assert_array_equal(ds.read_zarr(store).toarray(), expected, strict=True)
