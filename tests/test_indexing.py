import dask.array as da
import numpy as np
import pytest
from hypothesis import given, strategies as st
from oracle import (
    STYPES,
    check,
    chunkings,
    dense_arrays,
    full_shapes,
    maybe_lazy,
    pairs,
    sample,
    shapes,
    sparse,
    tiny_tiles,
)

import dsparse as ds


def ids(length, **sizes):
    return st.lists(st.integers(-length, length - 1), **sizes) if length else st.just([])


def selections(length):
    bound = st.none() | st.integers(-11, 11)
    slices = st.builds(slice, bound, bound, st.none() | st.integers(-4, 4).filter(bool))
    masks = st.lists(st.booleans(), min_size=length, max_size=length).map(
        lambda m: np.array(m, bool)
    )
    return slices | masks | ids(length, max_size=14).map(lambda i: np.array(i, int))


def grid(shape, *keys):
    return np.ix_(*[np.arange(size)[key] for size, key in zip(shape, keys, strict=True)])


@given(st.data(), pairs(), st.booleans())
def test_rows_and_columns(data, pair, fused):
    a, x = pair
    if fused:
        scale = np.arange(len(x))[:, None]
        a, x = a * scale, x * scale
    rows, columns = (data.draw(selections(size)) for size in x.shape)
    lazy = rows if isinstance(rows, slice) else data.draw(maybe_lazy(rows))
    with tiny_tiles():
        check(a[lazy], x[rows], a.stype)
        check(a[..., columns], x[:, columns], a.stype)
        check(a[rows][:, columns], x[rows][:, columns], a.stype)
        check(a[grid(x.shape, rows, columns)], x[grid(x.shape, rows, columns)], a.stype)


@given(st.data(), pairs(full_shapes), st.integers(0, 6))
def test_integers_and_points(data, pair, count):
    a, x = pair
    rows, columns = (
        np.array(data.draw(ids(size, min_size=count, max_size=count)), int) for size in x.shape
    )
    i, j = (data.draw(st.integers(-size, size - 1)) for size in x.shape)
    check(a[i], x[[i]], a.stype)
    check(a[np.int32(i), 1:], x[[i], 1:], a.stype)
    for key in (
        (slice(None), j),
        (slice(1, None, 2), j),
        (i, j),
        (rows, columns),
        (rows, j),
        (i, columns),
        (rows[:, None], columns),
    ):
        check(a[key], x[key])


@given(st.data(), pairs((5, 4, 3), stypes=["row_sparse"]))
def test_three_dimensions(data, pair):
    a, x = pair
    keys = [data.draw(selections(size)) for size in x.shape]
    check(a[keys[0]][:, keys[1]][:, :, keys[2]], x[grid(x.shape, *keys)], "row_sparse")
    check(a[1:, 2], x[1:, 2], "dense")
    check(a[[0, 3], :, [1, 2]], x[[0, 3], :, [1, 2]], "dense")
    check(a.T, x.T, "row_sparse")
    check(a.transpose((0, 2, 1)), x.transpose(0, 2, 1), "row_sparse")
    check(ds.triu(a, 1), np.triu(x, 1), "row_sparse")
    a[1:3], x[1:3] = x[0], x[0]
    check(a, x, "row_sparse")


@given(st.data(), pairs(dtypes=("i8", "f4")))
def test_assignment(data, pair):
    a, x = pair
    before, original = a.copy(), x.copy()
    rows = data.draw(selections(x.shape[0]))
    columns = data.draw(st.just(slice(None)) | selections(x.shape[1]))
    key = (
        (rows, columns)
        if isinstance(rows, slice) or isinstance(columns, slice)
        else grid(x.shape, rows, columns)
    )
    height, width = x[key].shape
    shape = data.draw(st.sampled_from([(height, width), (1, width), (height, 1), (width,), ()]))
    dense = data.draw(dense_arrays(shape, ("f8", "i1")))
    value = data.draw(maybe_lazy(dense))
    if len(shape) == 2 and data.draw(st.booleans()):
        value, dense = data.draw(pairs(shape, ("f8", "i1")))
    a[key], x[key] = value, dense
    with tiny_tiles():
        check(a, x, before.stype)
    check(before, original)


@pytest.mark.parametrize("stype", STYPES)
def test_assigning_scalars_lines_and_points(stype):
    x = sample((5, 4))
    a = sparse(x, stype)
    for key, value in [
        (1, 3),
        ((slice(None), 2), np.arange(5)),
        ((0, 0), 7),
        (([4, 0, 4], [1, 3, 1]), [1, 0, 9]),
        (([1, 2], 3), [5, 6]),
        (slice(3, None), 0),
        (slice(None), 2.5),
    ]:
        a[key], x[key] = value, value
        check(a, x, stype)
    a[:] = sparse(x) + 1
    check(a, x + 1, stype)
    a[:] = random = ds.random((5, 4), 0.5, seed=0)
    check(a, random.toarray(), stype)
    with pytest.raises(ValueError, match="broadcast"):
        a[:2] = np.ones((3, 4))


@given(st.data(), pairs(full_shapes), st.sampled_from(["clip", "wrap"]), st.sampled_from([0, 1]))
def test_take_and_retain(data, pair, mode, axis):
    a, x = pair
    taken = np.array(data.draw(ids(20, max_size=8)), int)
    check(np.take(a, taken, axis, mode=mode), x.take(taken, axis, mode=mode), a.stype)
    kept, expected = data.draw(ids(len(x), max_size=5)), np.zeros_like(x)
    expected[kept] = x[kept]
    check(a.retain(kept), expected, a.stype)


@pytest.mark.parametrize(
    "key",
    [
        5,
        -6,
        [0, 5],
        (0, 4),
        (0, 0, 0),
        [True, False],
        1.0,
        [0.0],
        None,
        ([0, 1], [0, 1, 2]),
        np.array([2**63], "u8"),
    ],
)
def test_bad_indices(key, no_compute):
    with pytest.raises(IndexError):
        sparse(sample((5, 4)))[key]


def test_take_raises_by_default_and_refuses_floats():
    a = sparse(sample((5, 4)))
    with pytest.raises(IndexError, match="5 is out of bounds"):
        a.take([5])
    with pytest.raises(TypeError, match="integers"):
        a.take([1.0])


@given(
    st.data(), shapes, st.sampled_from([0, 1]), st.lists(st.integers(0, 4), min_size=1, max_size=3)
)
def test_concatenation(data, shape, axis, lengths):
    arrays, dense = zip(
        *[data.draw(pairs((shape[0], n) if axis else (n, shape[1]))) for n in lengths], strict=True
    )
    stypes = {a.stype for a in arrays}
    with tiny_tiles():
        check(
            (ds.hstack if axis else np.vstack)(arrays),
            np.concatenate(dense, axis),
            stypes.pop() if len(stypes) == 1 else "csr",
        )


def test_concatenation_checks_shapes():
    with pytest.raises(ValueError, match=r"\(2, 3\), \(2, 4\)"):
        ds.concatenate([ds.zeros((2, 3)), ds.zeros((2, 4))])


@given(st.data(), shapes)
def test_broadcast_to(data, shape):
    a, x = data.draw(pairs(st.sampled_from([(1, shape[1]), (shape[0], 1), (1, 1), shape])))
    check(a.broadcast_to(shape), np.broadcast_to(x, shape), a.stype)


@given(st.data(), pairs(), st.integers(-10, 10))
def test_triangles_and_rechunk(data, pair, k):
    a, x = pair
    chunks = data.draw(chunkings(x.shape[a.stype == "csc"]))
    a = a.rechunk(chunks)
    assert a.chunks[a.stype == "csc"] == chunks
    with tiny_tiles():
        check(ds.tril(a, k), np.tril(x, k), a.stype)
        check(np.triu(a, k), np.triu(x, k), a.stype)


def test_a_lazy_mask_with_unknown_chunks_is_left_as_it_was():
    x = sample((6, 3))
    numbers = da.arange(6, chunks=2)
    rows = numbers[numbers % 2 == 0]
    check(sparse(x)[rows], x[::2])
    check(sparse(x.T[:, :3]) * rows, x.T[:, :3] * [0, 2, 4])
    assert np.isnan(rows.shape[0])
