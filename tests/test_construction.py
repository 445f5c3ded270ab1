import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings, strategies as st
from oracle import (
    BLOCKINGS,
    DTYPES,
    STYPES,
    blocks_for,
    check,
    chunkings,
    dense_arrays,
    maybe_lazy,
    pairs,
    sample,
    shapes,
    sparse,
)

import dsparse as ds

CONSTRUCTORS = {"csr": ds.csr_array, "csc": ds.csc_array, "row_sparse": ds.row_sparse_array}


@given(st.data(), shapes, st.sampled_from(STYPES))
def test_from_dense(data, shape, stype):
    x = data.draw(dense_arrays(shape, (*DTYPES, "f2")))
    check(CONSTRUCTORS[stype](data.draw(maybe_lazy(x)), shape), x, stype)


@given(pairs(dtypes=DTYPES), st.sampled_from([*STYPES, "dense"]))
def test_between_storage_types(pair, stype):
    a, x = pair
    check(a.tostype(stype), x, stype)
    check(a.T.tostype(a.stype), x.T, a.stype)
    np.testing.assert_array_equal(a.toarray(), x, strict=True)
    check(ds.asarray(a.compute()), x, a.stype)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"])
@pytest.mark.parametrize("stype", [None, *STYPES])
def test_from_scipy(form, stype):
    x = sample((6, 4))
    for kind in (sp.csr_array, sp.csr_matrix):
        check(
            ds.asarray(kind(x).asformat(form), stype=stype, dtype="f4", chunks=2),
            x.astype("f4"),
            stype or ("csc" if form == "csc" else "csr"),
        )


def test_from_other_libraries():
    import sparse as pydata

    x, cube = sample((6, 4)), sample((5, 3, 2))
    check(ds.asarray(pydata.COO(x)), x, "csr")
    check(ds.asarray(pydata.GCXS(x), stype="csc"), x, "csc")
    check(ds.row_sparse_array(pydata.COO(cube)), cube)
    for convert in (sp.csr_array, sp.csr_matrix, pydata.COO):
        check(ds.asarray(da.from_array(x, chunks=(4, 3)).map_blocks(convert)), x, "csr")
    check(ds.asarray(x.astype(">f8")), x)
    with pytest.raises(ValueError, match="fill value"):
        ds.asarray(pydata.COO(x) + 1)


@pytest.mark.parametrize("blocking", BLOCKINGS)
@pytest.mark.parametrize("stype", STYPES[:2])
def test_from_buffers(stype, blocking):
    make, chunks = CONSTRUCTORS[stype], blocks_for(3, blocking)
    turn = np.transpose if stype == "csc" else np.asarray
    structure = ([2, 0, 2, 1], [0, 3, 3, 4])
    a = make(([1, 2, 3, 0], *structure), chunks=chunks)
    check(a, turn([[2, 0, 4], [0, 0, 0], [0, 0, 0]]), stype)
    check(a.data, [2, 4, 0])
    check(a.indices, [0, 2, 1])
    check(a.indptr, [0, 2, 2, 3])
    check((a * 2).eliminate_zeros().data, [4, 8])
    check(make((None, *structure), chunks=chunks), turn([[1.0, 0, 1], [0, 0, 0], [0, 1, 0]]))
    check(
        make(([1, 2, 3], ([2, 0, 2], [1, 2, 1])), dtype="f4", chunks=chunks),
        np.float32([[0, 0, 2], [0, 0, 0], [0, 4, 0]]),
    )
    check(
        make((None, ([2, 2], [1, 1])), (3, 3), bool, chunks=chunks), np.arange(9).reshape(3, 3) == 7
    )
    check(make((3, np.int64(3)), chunks=chunks), np.zeros((3, 3)), stype)


@pytest.mark.parametrize("blocking", BLOCKINGS)
@pytest.mark.parametrize("row_shape", [(2,), (2, 3)])
def test_row_sparse_from_rows(row_shape, blocking):
    rows, expected = sample((3, *row_shape), "f2", 1), np.zeros((5, *row_shape), "f2")
    np.add.at(expected, [4, 1, 4], rows)
    a = ds.row_sparse_array((rows, np.int32([4, 1, 4])), chunks=blocks_for(5, blocking))
    check(a, expected, "row_sparse")
    check(a.indices, [1, 4])
    check(a.data, expected[[1, 4]])
    check(ds.row_sparse_array(([], []), (np.int32(5), *row_shape)), np.zeros((5, *row_shape)))


BROKEN = [
    ([1, 2], [0, 1], [0, 2, 1]),
    ([1, 2], [0, 1], [-1, 1, 2]),
    ([1, 2], [0, 1], [0, 1, 3]),
    ([1, 2], [0, 1], [0, 1, 1]),
    ([1, 2], [0, 1], [0, 2]),
    ([1, 2], [0, -1], [0, 1, 2]),
    ([1, 2], [0, 2], [0, 1, 2]),
    ([1], [0, 1], [0, 1, 2]),
]


@pytest.mark.parametrize("buffers", BROKEN)
@pytest.mark.parametrize("make", [ds.csr_array, ds.csc_array])
def test_a_broken_structure_never_reaches_a_kernel(make, buffers):
    with pytest.raises(ds.FormatError):
        make(buffers, shape=(2, 2))
    unchecked = make(buffers, shape=(2, 2), check=False)
    for use in (unchecked.check_format, unchecked.sum().compute):
        with pytest.raises(ds.FormatError):
            use()


@pytest.mark.parametrize("ids", [[1, 0], [1, 1], [-1, 0], [0, 2]])
def test_check_format_finds_what_was_not_repaired(ids):
    for array in (
        ds.csr_array(([1, 2], ids, [0, 2]), (1, 2), check=False),
        ds.row_sparse_array(([[1], [2]], ids), (2, 1), check=False),
    ):
        with pytest.raises(ds.FormatError):
            array.check_format()


def test_a_scipy_matrix_is_not_trusted():
    matrix = sp.csr_array(np.eye(3))
    assert matrix.has_canonical_format
    matrix.indices[1] = 99
    with pytest.raises(ds.FormatError, match="99"):
        ds.asarray(matrix)
    with pytest.raises(ds.FormatError, match="99"):
        ds.from_delayed([dask.delayed(matrix)], ncols=3, dtype=float, rows=[3]).compute()


numbers = st.lists(
    st.integers(-1, 4) | st.sampled_from([2**31, 2**63, -(2**63), 2**70, 0.5]), max_size=4
)


@settings(max_examples=400)
@given(
    st.sampled_from(STYPES),
    numbers,
    numbers,
    numbers,
    st.none() | st.tuples(st.integers(-1, 4), st.integers(0, 4)),
    st.booleans(),
    st.booleans(),
)
def test_fuzzed_constructors_work_or_raise(stype, values, first, second, shape, triplets, checked):
    data = np.arange(len(values), dtype=float)
    arg = (
        (data[:, None], first)
        if stype == "row_sparse"
        else (data, (first, second))
        if triplets
        else (data, first, second)
    )
    if shape is None and 2**31 in first + second:
        shape = (4, 4)
    try:
        a = CONSTRUCTORS[stype](arg, shape, check=checked)
        a.check_format()
    except (ValueError, TypeError):
        return
    check(a.sum(), data.sum())


def test_bad_arguments(no_compute):
    x = sample((4, 3))
    for call, error, message in [
        (lambda: ds.csr_array(x, shape=(3, 4)), ValueError, "disagrees"),
        (lambda: ds.csr_array((2, 2), shape=(2, 3)), ValueError, "disagrees"),
        (lambda: ds.row_sparse_array((x, [0, 1, 2, 3]), shape=(4, 2)), ValueError, "shape"),
        (lambda: ds.asarray(x, stype="coo"), ValueError, "stype"),
        (lambda: ds.asarray(x, device="tpu"), ValueError, "device"),
        (lambda: ds.asarray(x[0]), ValueError, "dimensions"),
        (lambda: ds.asarray(x[None]), ValueError, "dimensions"),
        (lambda: ds.zeros((2, 2, 2), stype="row_sparse").tostype("csr"), ValueError, "dimensions"),
        (lambda: ds.asarray(x, chunks=(1, 1)), ValueError, "add up"),
        (lambda: ds.asarray(x, chunks=0), ValueError, "positive"),
        (lambda: ds.asarray([["a"]]), TypeError, "numbers"),
        (lambda: ds.zeros((2, 2), dtype=object), TypeError, "dtype"),
        (lambda: ds.zeros((2, -2)), ValueError, "axis"),
    ]:
        with pytest.raises(error, match=message):
            call()


@pytest.mark.parametrize("stype", STYPES)
def test_astype_and_zeros_like(stype):
    x = sample((4, 3))
    a = sparse(x, stype)
    assert a.astype(float, copy=False) is a and a.astype(float) is not a
    for dtype in ("i1", bool, "c8", "f2"):
        check(a.astype(dtype), x.astype(dtype), stype)
    for zeros in (a.zeros_like(), ds.zeros_like(a), np.zeros_like(a)):
        check(zeros, np.zeros_like(x), stype)
        assert zeros.chunks == a.chunks


def test_automatic_blocks_balance_stored_entries():
    lengths = np.r_[np.full(100, 1000), np.full(10_000, 10)]
    indptr = np.r_[0, lengths.cumsum()]
    matrix = sp.csr_array(
        (np.ones(indptr[-1]), np.concatenate([np.arange(n) for n in lengths]), indptr)
    )
    with dask.config.set({"array.chunk-size": "300KiB"}):
        for a in (ds.asarray(matrix), (ds.asarray(matrix, chunks=5000) * 2).rechunk()):
            sizes = [block.nnz for block in dask.compute(*a.to_delayed())]
            assert len(sizes) >= 8 and max(sizes) < 1.2 * min(sizes)
        rows = ds.row_sparse_array(
            (np.ones((4000, 100)), np.arange(4000) ** 3), chunks=-1
        ).rechunk()
        assert np.ptp(rows.indices.chunks[0]) <= 8 < rows.npartitions


@given(shapes, st.integers(-10, 10), st.sampled_from(STYPES), st.integers(1, 5))
def test_eye(shape, k, stype, chunks):
    check(
        ds.eye(*shape, k=k, dtype="i2", format=stype, chunks=chunks), np.eye(*shape, k, "i2"), stype
    )


@pytest.mark.parametrize("stype", STYPES)
def test_diags(stype):
    for diagonals, options in [
        ([1.0, 2, 3], {}),
        ([1.0, 2, 3], {"offsets": -2}),
        ([[1.0, 2, 3, 4], [5, 6, 7], [8, 9]], {"offsets": [0, -1, 2]}),
        ([1.0, -2, 1], {"offsets": [-1, 0, 1], "shape": (5, 7)}),
        ([np.arange(9.0), [4.0]], {"offsets": [1, -5], "shape": (7, 4), "dtype": "f4"}),
    ]:
        check(
            ds.diags(diagonals, format=stype, chunks=2, **options),
            sp.diags_array(diagonals, **options).toarray(),
            stype,
        )
    with pytest.raises(ValueError, match="do not fit"):
        ds.diags([1, 2], shape=(3, 3))


@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize("structure", ["uniform", "zipf", "powerlaw"])
def test_random_depends_on_the_seed_and_not_on_blocks(stype, structure):
    a, b, c = (
        ds.random((400, 300), 0.1, stype=stype, structure=structure, seed=seed, chunks=chunks)
        for seed, chunks in [(1, "auto"), (1, 37), (2, 37)]
    )
    check(b, a.toarray(), stype)
    assert (c.toarray() != a.toarray()).any()
    assert (a.toarray() != 0).mean() == pytest.approx(
        0.1, rel=0.35 if stype == "row_sparse" else 0.1
    )


def test_random_structures_and_values():
    for values, mean, variance in [("uniform", 0.5, 1 / 12), ("normal", 0, 1), ("gamma", 2, 2)]:
        data = ds.random((500, 400), 0.5, values=values, seed=0).compute().data
        assert (data.mean(), data.var()) == pytest.approx((mean, variance), abs=0.04)
    even, skewed = (
        ds.random((3000, 2000), 0.01, structure=s, seed=0).toarray() != 0
        for s in ("uniform", "zipf")
    )
    for axis in (0, 1):
        assert even.sum(axis).max() < 3 * even.sum(axis).mean() < skewed.sum(axis).max() / 3
    assert ds.random((9, 9), 1, dtype="i1", values="normal").toarray().all()
    assert not ds.random((9, 9), 0).toarray().any()
    lengths = np.array([1, 2, 4, 8, 10, 3, 1, 1])
    check(
        ds.random((8, 10), 30 / 80, structure="powerlaw", chunks=3) > 0,
        np.arange(10) < lengths[:, None],
    )
    for density in (0.05, 1):
        with pytest.raises(ValueError, match="powerlaw"):
            ds.random((8, 10), density, structure="powerlaw")


@pytest.mark.parametrize("stype", STYPES)
def test_random_split(stype):
    x = sample((60, 50))
    parts, others = (
        sparse(x, stype, blocking).random_split([0.7, 0.3], seed=3)
        for blocking in ("uneven", "one")
    )
    check(parts[0] + parts[1], x, stype)
    check(parts[0] * parts[1], 0 * x)
    check(parts[0], others[0].toarray())
    assert np.count_nonzero(parts[0].toarray()) / np.count_nonzero(x) == pytest.approx(
        0.7, abs=0.06
    )


def test_from_and_to_delayed():
    x = sample((7, 3))
    unsorted = sp.csr_array(([1.0, 2, 3], [2, 0, 2], [0, 3]))
    blocks = [dask.delayed(block) for block in (sp.coo_array(x[:4]), x[4:], x[:0], unsorted)]
    a = ds.from_delayed(blocks, ncols=3, dtype=float)
    assert a.chunks == ((4, 3, 0, 1), (3,))
    check(a, np.vstack([x, [2, 0, 4]]))
    check(ds.from_delayed(a.to_delayed(), ncols=3, dtype=float, rows=a.chunks[0]), a.toarray())
    assert a.T.to_delayed()[0].compute().format == "csc"
    with pytest.raises(ValueError, match=r"\(4, 3\), but \(5, 3\)"):
        ds.from_delayed(blocks[:1], ncols=3, dtype=float, rows=[5]).compute()


@given(pairs())
def test_to_dask_array(pair):
    a, x = pair
    lazy = a.to_dask_array()
    assert sp.issparse(lazy._meta) and sp.issparse(lazy.to_delayed()[0, 0].compute())
    check(ds.asarray(lazy), x)


@settings(max_examples=25)
@given(
    st.data(),
    st.lists(
        st.tuples(st.integers(0, 7), st.integers(0, 5), st.integers(1, 9)), min_size=1, max_size=30
    ),
    st.sampled_from(["sum", "max"]),
    st.integers(0, 4),
)
def test_from_triplets(data, entries, duplicates, partitions):
    frame = pd.DataFrame(entries, columns=["i", "j", "v"])
    expected = np.zeros((frame.i.max() + 1, frame.j.max() + 1), int)
    (np.add if duplicates == "sum" else np.maximum).at(expected, (frame.i, frame.j), frame.v)
    source = dd.from_pandas(frame, npartitions=partitions) if partitions else frame
    a = ds.from_triplets(
        source, "i", "j", "v", duplicates=duplicates, chunks=data.draw(chunkings(len(expected)))
    )
    check(a, expected, "csr")


@pytest.mark.parametrize("stype", STYPES)
def test_triplets_round_trip(stype):
    x = sample((7, 5), "f4")
    frame = sparse(x, stype).to_triplets()
    assert list(frame.columns) == ["row", "col", "value"]
    check(ds.from_triplets(frame, value="value", shape=x.shape), x)


def test_categorical_and_bad_triplets():
    users = pd.Categorical(["q", "p", "q"], categories=["p", "q", "unseen"])
    frame = pd.DataFrame({"row": users, "col": pd.array([0, 1, 0], "Int32")})
    for source in (frame, dd.from_pandas(frame, npartitions=2)):
        check(ds.from_triplets(source), [[0.0, 1], [2, 0], [0, 0]])
        with pytest.raises(ValueError, match="repeated"):
            ds.from_triplets(source, duplicates="error").compute()
        with pytest.raises(ValueError, match="out of range"):
            ds.from_triplets(source, shape=(3, 1)).compute()
    for column in (
        pd.array([0, None, 1], "Int32"),
        pd.Categorical(["a", None, "b"]),
        [0, np.nan, 1],
    ):
        with pytest.raises((ValueError, TypeError), match="missing"):
            ds.from_triplets(frame.assign(col=column))
    with pytest.raises(ValueError, match="no column 'user'"):
        ds.from_triplets(frame, "user")
