"""What every format must bear: odd arrays, odd paths, and faults reported of other libraries."""

import h5py
import numpy as np
import pytest
import zarr
from oracle import BLOCKINGS, blocks_for, check, sample, sparse

import dsparse as ds
from dsparse.io.anndata.staged import Staged
from dsparse.io.store.generation import Generation
from dsparse.io.store.manifest import StoredBlock

DENSE = sample((4, 3), density=1)
FORMATS = {
    "store.zarr": (ds.SparseArray.to_zarr, ds.read_zarr),
    "cells.zarr": (ds.SparseArray.to_anndata, ds.read_anndata),
    "cells.h5ad": (ds.SparseArray.to_anndata, ds.read_anndata),
    "a.mtx.gz": (ds.SparseArray.to_mtx, ds.read_mtx),
    "a.parquet": (ds.SparseArray.to_parquet, ds.read_triplets),
    "a.npz": (lambda a, path, **kw: ds.save(path, a, **kw), ds.load),
    "a.svm": (
        lambda a, path, **kw: a.to_libsvm(path, np.ones(len(a)), **kw),
        lambda path, **kw: ds.read_libsvm(path, **kw)[0],
    ),
}
each_format = pytest.mark.parametrize("name", FORMATS)
each_blocking = pytest.mark.parametrize("blocking", BLOCKINGS)


@each_format
def test_odd_paths(tmp_path, monkeypatch, name):
    write, read = FORMATS[name]
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    for folder in ("~", "my run[1]/a::b é"):
        write(sparse(DENSE), path := f"{folder}/{name}")
        write(read(path) * 2, path, overwrite=True)
        check(read(f"{folder}/*"), DENSE * 2)
    assert (tmp_path / "home" / name).exists() and (tmp_path / path).exists()


@each_format
def test_a_file_system_that_is_neither_a_disk_nor_an_object_store(tmp_path, name):
    write, read = FORMATS[name]
    write(sparse(DENSE), url := f"memory://{tmp_path}/{name}")
    check(read(url), DENSE)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "a.svm"])
def test_arrays_with_no_entries_keep_their_shape(tmp_path, name):
    write, read = FORMATS[name]
    for shape, stype in [((0, 3), "csr"), ((0, 3), "csc"), ((2, 3), "row_sparse")]:
        write(sparse(np.zeros(shape), stype), tmp_path / name, overwrite=True)
        check(read(tmp_path / name), np.zeros(shape))


@each_blocking
def test_reported_faults_in_any_blocks(tmp_path, blocking):
    def files(*texts):
        for number, text in enumerate(texts):
            (tmp_path / str(number)).write_text(text)
        return [tmp_path / str(number) for number in range(len(texts))]

    two, four = blocks_for(2, blocking), blocks_for(4, blocking)
    repeats = ds.read_triplets(files("0,1,2\n", "", "0,1,5\n1,0,1\n"), chunks=two)
    check(repeats, [[0, 7], [1, 0]])
    assert repeats.nnz == 2
    shards = files("1 0:5 2:7\n", "", "0 1:9\n")
    check(ds.read_libsvm(shards, chunks=two)[0], [[5, 0, 7], [0, 9, 0]])
    edges = files("a b\nb c\n", "", "c d\n")
    check(ds.read_triplets(edges, labels="shared", chunks=four)[0], np.eye(4, k=1))
    ds.asarray([[4]]).to_anndata(tmp_path / "a.h5ad", var=["a"])
    ds.asarray([[9]]).to_anndata(tmp_path / "b.h5ad", var=["b"])
    aligned = ds.read_anndata(tmp_path / "*.h5ad", chunks=two)
    check(aligned, [[4, 0], [0, 9]])
    assert aligned.nnz == 2


def test_ids_in_text_never_pass_through_floats(tmp_path):
    (tmp_path / "a.csv").write_text("0,3000000000,7\n0,9007199254740993,8\n0,16777217.0,9\n")
    found = ds.read_triplets(tmp_path / "a.csv").compute()
    assert found.indices.tolist() == [16_777_217, 3_000_000_000, 2**53 + 1]


def test_files_have_wide_offsets(tmp_path):
    for name in ("cells.zarr", "cells.h5ad", "a.npz"):
        FORMATS[name][0](sparse(DENSE), tmp_path / name)
    with h5py.File(tmp_path / "cells.h5ad") as root, np.load(tmp_path / "a.npz") as archive:
        offsets = root["X/indptr"], archive["indptr"], zarr.open(tmp_path / "cells.zarr/X/indptr")
        assert [each.dtype for each in offsets] == [np.int64] * 3


def test_offsets_of_huge_blocks_do_not_wrap(monkeypatch):
    count, lengths = 1_200_000_000, np.int32([1_200_000_000])
    monkeypatch.setattr(Generation, "_values", lambda *args: lengths)
    generation = Generation(None, "", "", np.dtype(float), (count,), False)
    staged = Staged(
        generation, [StoredBlock(i, 0, 1, count, [], {"lengths": None}) for i in range(3)]
    )
    assert staged.arrays()["data"][0] == 3 * count
    assert staged.windows(1 << 30)[-1].read()["indptr"].tolist() == [i * count for i in range(4)]
