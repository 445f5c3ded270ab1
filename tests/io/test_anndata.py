import contextlib
import json
import os
import pickle
import tempfile
import tracemalloc

import anndata
import dask
import dask.array as da
import h5py
import numcodecs
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import zarr
from hypothesis import given, settings, strategies as st
from oracle import DTYPES, check, chunkings, pairs, sample, sparse

import dsparse as ds
from dsparse.io.anndata import writing

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:anndata")
SUFFIXES = (".zarr", ".h5ad")


@pytest.fixture(params=SUFFIXES)
def path(request, tmp_path):
    return tmp_path / f"cells{request.param}"


def their_read(path):
    return (anndata.read_zarr if str(path).endswith(".zarr") else anndata.read_h5ad)(path)


def their_write(path, X, names=None, **parts):
    var = None if names is None else pd.DataFrame(index=list(names))
    adata = anndata.AnnData(X, var=var, **parts)
    adata.write_zarr(path) if path.suffix == ".zarr" else adata.write_h5ad(path)


def editing(path):
    if path.suffix == ".h5ad":
        return h5py.File(path, "r+")
    return contextlib.nullcontext(zarr.open_group(path, mode="r+", use_consolidated=False))


def put(group, name, values, **options):
    del group[name]
    create = group.create_dataset if isinstance(group, h5py.Group) else group.create_array
    create(name, data=np.asarray(values), **options)


@settings(max_examples=20)
@given(pairs(dtypes=DTYPES), st.sampled_from(SUFFIXES), st.sampled_from([1, 3, 1000]), st.data())
def test_round_trip(pair, suffix, chunk_entries, data):
    array, dense = pair
    stype = "csc" if array.stype == "csc" else "csr"
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "CHUNK_ENTRIES", chunk_entries)
        array.to_anndata(path := f"{folder}/a{suffix}")
        assert os.listdir(folder) == [f"a{suffix}"]
        chunks = data.draw(chunkings(dense.shape[stype == "csc"]))
        back = ds.read_anndata(path, chunks=chunks)
        assert back._node.chunks == chunks
        check(back, dense, stype)
        theirs = their_read(path).X
        assert theirs.format == stype and theirs.dtype == dense.dtype
        np.testing.assert_array_equal(theirs.toarray(), dense)


def test_labels_and_obsm(path, monkeypatch):
    monkeypatch.setattr(writing, "CHUNK_ENTRIES", 4)
    obs = pd.DataFrame(
        {"kind": pd.Categorical(list("aabba")), "n": range(5), "note": ["x", None, "é", "", "y"]},
        index=list("vwxyz"),
    )
    scores = sample((5, 2), density=1)
    obsm = {
        "lazy": da.from_array(scores, chunks=(3, 1)),
        "eager": scores,
        "frame": pd.DataFrame(scores, columns=["a", "b"]),
        "sparse": sparse(scores),
    }
    sparse(sample((5, 3))).to_anndata(path, obs, ["g", "h", "i"], obsm)
    theirs, (_, *ours) = their_read(path), ds.read_anndata(path, labels=True)
    for rows, columns in (ours, (theirs.obs, theirs.var)):
        pd.testing.assert_frame_equal(rows, obs.astype({"note": "category"}))
        assert list(columns.index) == ["g", "h", "i"]
    for name in ("lazy", "eager", "frame"):
        np.testing.assert_array_equal(theirs.obsm[name], scores)
    check(ds.read_anndata(path, "obsm/sparse"), scores)
    check(ds.read_anndata(path, "obsm/lazy"), scores)


@pytest.mark.parametrize("dtype", [object, "str", "string[python]", "string[pyarrow]"])
def test_text_of_every_type_is_written_plainly(path, dtype):
    full = pd.Series(["é", "b", "b"], dtype=dtype)
    obs = pd.DataFrame({"full": full, "gappy": full.where(full == "b"), "kind": full})
    obs = obs.astype({"kind": "category"}).set_axis(pd.Index(["x", "y", "z"], dtype=dtype))
    ds.eye(3).to_anndata(path, obs, obs.index, {"frame": obs})
    theirs = their_read(path)
    for table in (theirs.obs, theirs.obsm["frame"], ds.read_anndata(path, labels=True)[1]):
        assert list(table.index) == list(theirs.var_names) == ["x", "y", "z"]
        assert list(table.full) == list(table.kind) == ["é", "b", "b"]
        assert list(table.gappy.isna()) == [True, False, False]
    with editing(path) as root:
        for name in ("_index", "full", "gappy/categories", "kind/categories"):
            assert root[f"obs/{name}"].attrs["encoding-type"] == "string-array"


def test_one_h5ad_streams_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "CHUNK_ENTRIES", 1 << 13)
    a = ds.random((4000, 1000), 0.5, seed=0, chunks=100)
    with dask.config.set(scheduler="sync"):
        a[:200].to_anndata(tmp_path / "small.h5ad")  # loads the kernels
        ds.read_anndata(tmp_path / "small.h5ad").sum().compute()
        tracemalloc.start()
        try:
            a.to_anndata(tmp_path / "a.h5ad")
            total = ds.read_anndata(tmp_path / "a.h5ad", chunks=100).sum().compute()
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert total == pytest.approx(a.sum().compute())
    assert peak < (tmp_path / "a.h5ad").stat().st_size / 3


def test_bad_labels_and_failures_leave_the_old_file(path):
    dense = sample((5, 3))
    sparse(dense).to_anndata(path)
    old = ds.read_anndata(path)
    with pytest.raises(FileExistsError):
        old.to_anndata(path)
    with pytest.raises(ValueError, match="obs has 2 rows"):
        old.to_anndata(path, ["a", "b"], overwrite=True)
    with pytest.raises(ValueError, match="has 5 rows"):
        old.to_anndata(path, obsm={"x": np.ones((2, 2))}, overwrite=True)
    with pytest.raises(ZeroDivisionError):
        old.map_blocks(lambda block: 1 // 0).to_anndata(path, overwrite=True)
    assert os.listdir(path.parent) == [path.name]
    (old * 2).to_anndata(path, overwrite=True)
    check(ds.read_anndata(path), dense * 2)
    with pytest.raises(ds.FormatError, match="changed"):
        old.compute()


def test_the_two_kinds_of_zarr_are_told_apart(tmp_path):
    ds.eye(2).to_zarr(tmp_path / "store")
    ds.eye(2).to_anndata(tmp_path / "cells")
    with pytest.raises(ds.FormatError, match="use read_zarr"):
        ds.read_anndata(tmp_path / "store")
    with pytest.raises(ds.FormatError, match="use read_anndata"):
        ds.read_zarr(tmp_path / "cells")
    with pytest.raises(FileExistsError, match="not part of this format"):
        ds.eye(2).to_anndata(tmp_path / "store", overwrite=True)


def test_wide_indices(path):
    ds.csr_array(([7], [3_000_000_000], [0, 1])).to_anndata(path)
    back = ds.read_anndata(path).compute()
    assert back.shape == (1, 3_000_000_001) and back.indices.tolist() == [3_000_000_000]


@pytest.mark.parametrize("name", ["10x_pbmc68k_reduced.h5ad", "pbmc-small-x-csr.h5ad"])
@pytest.mark.filterwarnings("ignore")
def test_public_files(shared_data, name):
    expected = json.loads((shared_data / "expected.json").read_text())[f"singlecell/{name}"]
    path, element = shared_data / "singlecell" / name, expected["element"].replace(".", "/")
    array, obs, var = ds.read_anndata(path, element, labels=True, dtype=float, chunks=33)
    assert [list(array.shape), int(array.count_nonzero())] == [expected["shape"], expected["nnz"]]
    np.testing.assert_allclose(
        [float(array.sum()), float(array.norm()), float(array.trace())],
        [expected["sum"][0], expected["frobenius"], expected["trace"][0]],
        rtol=0,
        atol=1e-12 * expected["abs_sum"],
    )
    theirs = anndata.read_h5ad(path)
    pd.testing.assert_frame_equal(obs, theirs.obs, check_names=False)
    assert list(var.index) == list(theirs.var_names)
    check(ds.read_anndata(path), scipy.sparse.csr_array(theirs.X).toarray())


def test_elements(path):
    dense, links = sample((6, 4), "f4"), sample((6, 6))
    raw = anndata.AnnData(scipy.sparse.csr_matrix(links), var=pd.DataFrame(index=list("uvwxyz")))
    layers = {"counts": scipy.sparse.csc_matrix(dense * 2)}
    obsp = {"links": scipy.sparse.csr_matrix(links)}
    their_write(path, dense, "abcd", layers=layers, raw=raw, obsp=obsp)
    check(ds.read_anndata(path, chunks=4), dense, "csr")
    check(ds.read_anndata(path, "layers/counts", chunks=3), dense * 2, "csc")
    for element, names in (("raw/X", "uvwxyz"), ("obsp/links", "012345")):
        array, _, var = ds.read_anndata(path, element, labels=True)
        check(array, links)
        assert list(var.index) == list(names)
    with pytest.raises(ds.FormatError, match=r"no element 'layers/nope'.*layers/counts"):
        ds.read_anndata(path, "layers/nope")
    with pytest.raises(ds.FormatError, match="not a matrix"):
        ds.read_anndata(path, "obs")


def test_several_files_take_the_union_of_columns(tmp_path):
    their_write(tmp_path / "s2.zarr", scipy.sparse.csr_matrix([[4]]), "a")
    their_write(tmp_path / "s9.h5ad", scipy.sparse.csc_matrix([[9]]), "b")
    their_write(tmp_path / "s10.h5ad", scipy.sparse.csr_matrix([[1.5, 2, 3]]), "cba")
    array, obs, var = ds.read_anndata(tmp_path / "s*", labels=True)
    check(array, [[4, 0, 0], [0, 9, 0], [3, 2, 1.5]], "csr")
    assert int(array.nnz) == 5 and len(obs) == 3 and list(var.index) == list("abc")
    their_write(twice := tmp_path / "twice.h5ad", scipy.sparse.csr_matrix([[1, 2]]), "aa")
    check(ds.read_anndata([twice, twice], chunks=2), [[1, 2], [1, 2]])
    with pytest.raises(ValueError, match=r"twice\.h5ad has several columns named 'a'"):
        ds.read_anndata([twice, tmp_path / "s2.zarr"])


def test_unsigned_unsorted_and_repeated_indices(path):
    their_write(path, scipy.sparse.csr_matrix([[1.0, 1], [0, 1]]))
    with editing(path) as root:
        put(root["X"], "data", np.array([3, -1, 4], ">f4"))
        put(root["X"], "indices", np.array([1, 1, 0], "u2"))
        put(root["X"], "indptr", np.array([0, 3, 3], "u8"))
    check(ds.read_anndata(path), np.float32([[4, 2], [0, 0]]))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("indices", [0, 1, 2], "out of range"),
        ("indices", [0, -1, 1], "out of range"),
        ("indices", [0.0, 1, 1], "dtype float64"),
        ("indptr", [0, 4, 3], "never decrease"),
        ("indptr", [0, 2, 10**15], "ends at"),
        ("indptr", [0, 3], "2 offsets"),
        ("data", [1.0, 2], "2 values"),
    ],
)
def test_broken_structures_are_refused(path, name, values, message):
    their_write(path, scipy.sparse.csr_matrix([[1.0, 1], [0, 1]]))
    with editing(path) as root:
        put(root["X"], name, values)
    with pytest.raises(ds.FormatError, match=f"{path.name}.*{message}"):
        ds.read_anndata(path).compute()


def test_an_absurd_size_is_refused(path):
    ds.eye(2).to_anndata(path)
    with editing(path) as root:
        root["X"].attrs["shape"] = [10**13, 2]
        if isinstance(root, h5py.Group):
            root["X/indptr"].resize((10**13 + 1,))
        else:  # some versions of zarr would visit every chunk to resize it
            root["X"].create_array("indptr", shape=(10**13 + 1,), dtype="i8", overwrite=True)
    with pytest.raises(ds.FormatError, match="claims"):
        ds.read_anndata(path)


def test_data_in_another_hdf5_file_is_refused(tmp_path):
    for scale, name in enumerate("ab", 1):
        (ds.eye(2) * scale).to_anndata(tmp_path / f"{name}.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as root:
        root["layers/linked"] = h5py.ExternalLink("b.h5ad", "X")
    with pytest.raises(ds.FormatError, match="other files"):
        ds.read_anndata(tmp_path / "a.h5ad", "layers/linked")


def test_a_cut_off_h5ad_is_refused(tmp_path):
    ds.eye(50).to_anndata(path := tmp_path / "a.h5ad")
    content = path.read_bytes()
    for size in (0, 100, len(content) - 1):
        path.write_bytes(content[:size])
        with pytest.raises(ds.FormatError, match=path.name):
            ds.read_anndata(path).compute()


@pytest.mark.parametrize(
    "options",
    [
        {"zarr_format": 2, "compressors": numcodecs.Blosc()},
        {"zarr_format": 2, "compressors": numcodecs.GZip()},
        {"zarr_format": 2, "compressors": numcodecs.BZ2()},
        {"zarr_format": 3},
        {"zarr_format": 3, "compressors": None},
        {"zarr_format": 3, "shards": (8,)},
    ],
)
def test_zarr_codecs_and_lost_chunks(tmp_path, options):
    options, dense = dict(options), sample((9, 8), density=0.9)
    matrix, path = scipy.sparse.csr_array(dense), tmp_path / "a.zarr"
    root = zarr.open_group(path, mode="w", zarr_format=options.pop("zarr_format"))
    group = root.create_group("X", attributes={"encoding-type": "csr_matrix", "shape": [9, 8]})
    for name in ("data", "indices", "indptr"):
        group.create_array(name, data=getattr(matrix, name), chunks=(4,), **options)
    check(ds.read_anndata(path, chunks=4), dense)
    for name in ("data", "indices", "indptr"):
        chunk = next((path / "X" / name).rglob("0"))
        content = chunk.read_bytes()
        for damaged in (None, content[:-5]):
            chunk.unlink() if damaged is None else chunk.write_bytes(damaged)
            with pytest.raises(ds.FormatError, match=path.name):
                ds.read_anndata(path).compute()
        chunk.write_bytes(content)
    next((path / "X/data").rglob("0")).unlink()
    check(ds.read_anndata(path, chunks=3)[6:], dense[6:])


def test_chunks_that_zarr_left_out_are_zeros(tmp_path):
    for dense in (np.zeros((3, 2)), np.array([[1.0, 0], [2, 0]])):
        their_write(path := tmp_path / "a.zarr", scipy.sparse.csr_matrix(dense))
        check(ds.read_anndata(path), dense)


class MakesFolder(str):
    def __reduce__(self):
        return os.mkdir, (str(self),)


@pytest.mark.parametrize("array", ["X/data", "obs/_index"])
def test_no_pickle_is_loaded(tmp_path, array):
    ds.eye(2).to_anndata(path := tmp_path / "a.zarr")
    document = path / array / ".zarray"
    document.write_text(
        json.dumps(json.loads(document.read_text()) | {"compressor": {"id": "pickle"}})
    )
    (path / array / "0").write_bytes(pickle.dumps(MakesFolder(tmp_path / "loaded")))
    with pytest.raises(ds.FormatError, match=r"'pickle'|pickle is never loaded"):
        ds.read_anndata(path, labels=True)[0].compute()
    assert not (tmp_path / "loaded").exists()
