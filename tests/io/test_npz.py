import io
import os
import tempfile
import zipfile

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from oracle import DTYPES, check, pairs, sample, sparse

import dsparse as ds


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.npz"


@given(pairs(dtypes=DTYPES))
def test_round_trip(pair):
    array, dense = pair
    with tempfile.TemporaryDirectory() as folder:
        ds.save(path := f"{folder}/a.npz", array)
        assert os.listdir(folder) == ["a.npz"]
        check(ds.load(path), dense, array.stype)
        check(ds.load(path, chunks=2, dtype=complex), dense.astype(complex), array.stype)
        if array.stype != "row_sparse":
            theirs = scipy.sparse.load_npz(path)
            assert theirs.format == array.stype and theirs.dtype == dense.dtype
            np.testing.assert_array_equal(theirs.toarray(), dense)


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia"])
@pytest.mark.parametrize("compressed", [False, True])
def test_what_scipy_saved(path, format, compressed):
    dense = sample((6, 4))
    scipy.sparse.save_npz(path, scipy.sparse.coo_array(dense).asformat(format), compressed)
    check(ds.load(path), dense, "csc" if format == "csc" else "csr")


def test_lists_and_dicts(path):
    dense, cube = sample((5, 4)), sample((5, 2, 3), np.float16)
    items = [sparse(dense), sparse(cube, "row_sparse"), dense, da.from_array(dense, chunks=2)]
    items.append(scipy.sparse.csc_array(dense))
    names = ["a name with spaces", "../é/\0", "format", "", "contents"]
    for saved in (items, dict(zip(names, items))):
        ds.save(path, saved, overwrite=True)
        back = ds.load(path)
        assert type(back) is type(saved) and (saved is items or list(back) == names)
        csr, rows, eager, lazy, csc = back if saved is items else back.values()
        check(csr, dense, "csr")
        check(rows, cube, "row_sparse")
        check(lazy, dense, "dense")
        check(csc, dense, "csc")
        np.testing.assert_array_equal(eager, dense, strict=True)
    for saved in ([], {}, np.array(2.5)):
        ds.save(path, saved, overwrite=True)
        assert repr(ds.load(path)) == repr(saved)


def test_wide_and_tall_arrays(path):
    wide = ds.csr_array(([7], [3_000_000_000], [0, 1]))
    ds.save(path, [wide, ds.row_sparse_array(([[1.0]], [2**62]))])
    assert [a.compute().indices.tolist() for a in ds.load(path)] == [[3_000_000_000], [2**62]]


def test_a_failed_save_leaves_the_old_file(path):
    ds.save(path, ds.eye(2))
    with pytest.raises(FileExistsError):
        ds.save(path, ds.eye(3))
    with pytest.raises(ZeroDivisionError):
        ds.save(path, [ds.eye(3), ds.eye(3).map_blocks(lambda block: 1 // 0)], overwrite=True)
    for bad in ({1: np.ones(2)}, [object()]):
        with pytest.raises(TypeError):
            ds.save(path, bad, overwrite=True)
    check(ds.load(path), np.eye(2))
    assert os.listdir(path.parent) == [path.name]


GOOD = {"format": b"csr", "shape": (1, 2), "data": [1.0], "indices": [1], "indptr": [0, 1]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"indices": [2]}, "out of range"),
        ({"indptr": [0, 5]}, "ends at 5"),
        ({"shape": (10**15, 2)}, "offsets"),
        ({"format": b"lil"}, "unknown"),
        ({"data": np.array([None])}, "pickle"),
        ({"format": b"coo", "row": [0], "col": [-1]}, "out of range"),
        ({"format": b"coo", "row": [0], "col": [1], "shape": (10**15, 2)}, "rows"),
        ({"format": b"bsr", "data": np.ones((1, 1, 1)), "indices": [9]}, "index"),
    ],
)
def test_broken_structures_are_refused(path, changes, message):
    np.savez(path, **GOOD | changes)
    with pytest.raises(ds.FormatError, match=rf"a\.npz.*{message}"):
        ds.load(path)


def test_an_absurd_header_is_refused(path):
    np.savez(path, **{name: value for name, value in GOOD.items() if name != "data"})
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**14,)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("data.npy", header.getvalue())
    with pytest.raises(ds.FormatError, match="claims"):
        ds.load(path)


def test_any_damage_raises_or_is_harmless(path):
    dense = sample((4, 3))
    ds.save(path, sparse(dense))
    content = path.read_bytes()
    for at in range(0, len(content), 3):
        for damaged in (content[:at], content[:at] + b"\x7f" + content[at + 1 :]):
            path.write_bytes(damaged)
            try:
                np.testing.assert_array_equal(ds.load(path).toarray(), dense)
            except ds.FormatError as error:
                assert path.name in str(error)
