from unittest.mock import patch

import dask
import numpy as np
import pytest
from hypothesis import given, strategies as st
from oracle import (
    BLOCKINGS,
    DTYPES,
    STYPES,
    check,
    dense_arrays,
    full_shapes,
    maybe_lazy,
    pairs,
    sample,
    sparse,
    tiny_tiles,
)

import dsparse as ds
from dsparse.kernels import cpu

NAMES = [
    "sum",
    "mean",
    "var",
    "std",
    "min",
    "max",
    "argmin",
    "argmax",
    "any",
    "all",
    "count_nonzero",
]
ORDERS = [2, 1, 0, 3, 0.5, -1, np.inf, -np.inf]
axes = st.sampled_from([None, 0, 1, -1])
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def agree(name, a, x, **options):
    try:
        expected = getattr(np, name)(x, **options)
    except ValueError:
        with pytest.raises(ValueError, match="length 0"):
            getattr(a, name)(**options)
    else:
        check(getattr(a, name)(**options), expected)


@pytest.mark.parametrize("name", NAMES)
@given(pairs(), axes, st.booleans(), st.booleans())
def test_reductions(name, pair, axis, keepdims, fused):
    a, x = pair
    with tiny_tiles():
        agree(name, a * x.dtype.type(1) if fused else a, x, axis=axis, keepdims=keepdims)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(dtype):
    x = sample((7, 5), dtype)
    for name in ("sum", "mean", "max"):
        check(getattr(np, name)(sparse(x), axis=0), getattr(np, name)(x, axis=0))
        check(getattr(ds, name)(sparse(x)), getattr(np, name)(x))


@given(st.data(), pairs(full_shapes, (np.dtype("f8"),)), st.sampled_from(NAMES), axes)
def test_nan_and_inf(data, pair, name, axis):
    a, x = pair
    for special in data.draw(
        st.lists(st.sampled_from([np.nan, np.inf, -np.inf]), min_size=1, max_size=3)
    ):
        x[tuple(data.draw(st.integers(0, size - 1)) for size in x.shape)] = special
    a = ds.asarray(x, stype=a.stype, chunks=a.chunks)
    agree(name, a, x, axis=axis)
    order = data.draw(st.sampled_from([2, 3, np.inf]))
    check(a.norm(order, axis), np.linalg.vector_norm(x, ord=order, axis=axis))


@given(
    st.data(),
    st.lists(st.integers(0, 4), min_size=3, max_size=4),
    st.sampled_from(NAMES),
    st.booleans(),
)
def test_more_dimensions(data, shape, name, keepdims):
    a, x = data.draw(pairs(tuple(shape), ("f2", "f8", "i8"), ["row_sparse"]))
    one = st.integers(-len(shape), len(shape) - 1)
    several = st.lists(st.integers(0, len(shape) - 1), unique=True).map(tuple)
    agree(
        name,
        a,
        x,
        axis=data.draw(st.none() | one if name.startswith("arg") else st.none() | one | several),
        keepdims=keepdims,
    )


@given(pairs(full_shapes), st.sampled_from(ORDERS), axes, st.booleans())
def test_entrywise_norms(pair, order, axis, keepdims):
    a, x = pair
    with tiny_tiles():
        check(
            ds.norm(a[:, ::-1], order, axis, keepdims),
            np.linalg.vector_norm(x[:, ::-1], ord=order, axis=axis, keepdims=keepdims),
        )


@given(
    pairs(full_shapes),
    st.sampled_from([None, "fro", 1, -1, np.inf, -np.inf, 2]),
    st.sampled_from([None, (1, 0)]),
    st.booleans(),
)
def test_matrix_norms(pair, order, axis, keepdims):
    a, x = pair
    check(
        np.linalg.norm(a, order, axis, keepdims),
        np.linalg.norm(x, order, axis, keepdims),
        rtol=1e-5,
    )


@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (3, 3)])
def test_norm_of_an_empty_array(stype, shape):
    check(ds.zeros(shape, stype=stype).norm(keepdims=True), np.zeros((1, 1)))


@pytest.mark.parametrize("blocking", BLOCKINGS)
@pytest.mark.parametrize("scale", [1e-200, 1e200, 5e-324])
def test_norms_neither_overflow_nor_underflow(scale, blocking):
    a = sparse(np.array([[3, 0], [0, 0], [4, 0]]) * scale, blocking=blocking)
    np.testing.assert_allclose(a.norm().compute(), 5 * scale, rtol=1e-15)
    np.testing.assert_allclose(a.norm(axis=0).compute(), [5 * scale, 0], rtol=1e-15)
    np.testing.assert_allclose(a.norm(3, axis=1).compute(), [3 * scale, 0, 4 * scale], rtol=1e-15)
    check(sparse(np.float32([[3e30, 4e30]])).norm(), np.float32(5e30))


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_variance_when_the_mean_dwarfs_the_spread(axis):
    x = 1e12 + np.random.default_rng(0).normal(size=(300, 200))
    np.testing.assert_allclose(
        ds.asarray(x, chunks=70).var(axis, ddof=1).compute(),
        (x - 1e12).var(axis, ddof=1),
        rtol=1e-11,
    )


@pytest.mark.parametrize("steady_from", [0, 100])
def test_a_nearly_constant_column_among_sparse_ones(steady_from):
    """Plain sums of squares give way at a block's first tile, or at its end, and groups never
    use them."""
    x, noise = sample((200, 6)), np.random.default_rng(0).normal(size=200)
    x[steady_from:, 0] = 1e12 + noise[steady_from:]
    a, less = ds.asarray(x, chunks=100), x - [1e12, 0, 0, 0, 0, 0]
    for entries in (100, 1 << 18):
        with patch.object(cpu, "TILE_ENTRIES", entries):
            np.testing.assert_allclose((a * 1).var(axis=0).compute(), less.var(axis=0), rtol=1e-10)
    steady = a.groupby(np.arange(200) // 150).var().compute()[1]
    np.testing.assert_allclose(steady, less[150:].var(axis=0), rtol=1e-10)


def test_float32_sums_accumulate_in_64_bits():
    a = ds.asarray(np.full((2_000_000, 1), 0.1, "f4"), chunks=-1)
    ones = np.ones((2_000_000, 3), "f4")
    for total in (
        a.sum(),
        a.sum(axis=0),
        a.T @ ones,
        a.T @ ones[:, 0],
        a.T.tostype("csr") @ ones,
        (a.T @ a).todense() * 10,
    ):
        np.testing.assert_allclose(total.compute(), 200_000, rtol=1e-5)


@given(pairs(), st.sampled_from([bool, "i2", "f4", "c16"]), axes)
@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
def test_sum_with_a_dtype(pair, dtype, axis):
    check(pair[0].sum(axis, dtype), pair[1].sum(axis, dtype))


@pytest.mark.parametrize("name", NAMES)
def test_very_many_columns_split_the_output(name):
    x = sample((6, 700))
    with dask.config.set({"array.chunk-size": "1KiB"}):
        result = getattr(sparse(x), name)(axis=0)
    assert result.numblocks[0] > 1
    check(result, getattr(np, name)(x, axis=0))


def test_stored_entries_are_counted_with_their_zeros():
    a = ds.csr_array(([0, 2, 3], [0, 2, 2], [0, 2, 2, 3]), chunks=2)
    check(a.nnz, 3)
    check(a.getnnz(axis=1), [2, 0, 1])
    check(ds.getnnz(a.T, axis=1), [1, 0, 2])
    check(a.eliminate_zeros().nnz, 2)
    check(a.pattern(), [[1, 0, 1], [0, 0, 0], [0, 0, 1]])
    check(a.tostype("row_sparse").nnz, 6)
    check(a.tostype("row_sparse").getnnz(axis=1), [3, 0, 3])


@given(
    st.data(),
    pairs(full_shapes),
    st.sampled_from(["sum", "mean", "var", "count_nonzero"]),
    st.sampled_from(["128MiB", "256B"]),
)
def test_groups(data, pair, name, chunk_size):
    a, x = pair
    labels = abs(data.draw(dense_arrays(x.shape[:1], ("i1",), (1.0,))))
    expected = np.stack(
        [getattr(np, name)(x[labels == label], axis=0) for label in range(labels.max() + 1)]
    )
    with tiny_tiles(), dask.config.set({"array.chunk-size": chunk_size}):
        check(getattr(a.groupby(data.draw(maybe_lazy(labels))), name)(), expected)


@pytest.mark.parametrize(
    ("labels", "error"), [([0, 1], ValueError), ([0, -1, 1], ValueError), ([0.0, 1, 1], TypeError)]
)
def test_bad_labels(labels, error):
    with pytest.raises(error, match="label"):
        sparse(sample((3, 2))).groupby(labels)


@given(st.data(), st.lists(st.integers(0, 4), min_size=2, max_size=4), st.integers(-5, 4))
def test_trace_and_diagonal(data, shape, offset):
    ndim = len(shape)
    a, x = data.draw(
        pairs(tuple(shape), ("i4", "f2", "f4", "f8"), STYPES if ndim == 2 else ["row_sparse"])
    )
    x = x.astype(a.dtype)
    axis1, axis2 = (
        axis - data.draw(st.sampled_from([0, ndim]))
        for axis in data.draw(st.permutations(range(ndim)))[:2]
    )
    expected = np.trace(x, offset, axis1, axis2)
    check(a.trace(offset, axis1, axis2), expected)
    check(ds.trace(data.draw(maybe_lazy(x)), offset, axis1, axis2), expected)
    check(
        np.trace(a, offset, axis1, axis2, dtype="i2"), np.trace(x, offset, axis1, axis2, dtype="i2")
    )
    check(a.diagonal(offset, axis1, axis2), x.diagonal(offset, axis1, axis2))


def test_trace_errors(no_compute):
    for array in (np.ones((2, 2)), sparse(np.ones((2, 2)))):
        with pytest.raises(ValueError, match="same"):
            ds.trace(array, axis1=0, axis2=-2)
        with pytest.raises(np.exceptions.AxisError):
            ds.trace(array, axis2=2)
    with pytest.raises(ValueError, match="two dimensions"):
        ds.trace(np.ones(3))
