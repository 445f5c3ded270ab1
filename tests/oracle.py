"""Sample arrays, and the comparison with dense NumPy."""

from contextlib import contextmanager
from unittest.mock import patch

import dask.array as da
import numpy as np
from hypothesis import strategies as st

import dsparse as ds
from dsparse.kernels import cpu, cuda

STYPES = ("csr", "csc", "row_sparse")
BLOCKINGS = ("one", "each", "uneven")
DTYPES = tuple(
    map(np.dtype, ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8", "c8", "c16"])
)
#: One of each kind and size of value, for tests where every dtype would mostly test the compiler.
FEW_DTYPES = tuple(map(np.dtype, ["?", "i1", "i8", "f4", "f8", "c16"]))


def sample(shape, dtype=float, density=0.4, seed=0):
    """A dense array of small whole numbers or quarters, with some rows empty."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    values = rng.integers(0 if dtype.kind == "u" else -6, 7, shape)
    if dtype.kind in "fc":
        values = values / 4
    if dtype.kind == "c":
        values = values + 0.5j * rng.integers(-3, 4, shape)
    keep = rng.random(shape) < density
    if len(shape) > 1 and density < 1:
        keep[rng.random(shape[0]) < 0.2] = False
    return np.where(keep, values, 0).astype(dtype)


def blocks_for(length, blocking):
    """One block, one row a block, or uneven blocks with an empty one among them."""
    if blocking == "uneven":
        return (length // 3, 0, length - length // 3)
    return (length,) if blocking == "one" or not length else (1,) * length


def sparse(dense, stype="csr", blocking="uneven"):
    dense = np.asarray(dense)
    return ds.asarray(dense, stype=stype, chunks=blocks_for(dense.shape[stype == "csc"], blocking))


def check(result, expected, stype=None, rtol=None):
    """Assert NumPy's values, shape and dtype, both as declared and as computed."""
    expected = np.asarray(expected)
    if isinstance(result, ds.SparseArray):
        assert stype in (None, result.stype)
        if expected.dtype == np.float16 and result.stype != "row_sparse":
            expected, rtol = expected.astype(np.float32), rtol or 2e-3
        result.check_format()
        computed = result.compute()
        assert getattr(computed, "format", "row_sparse") == result.stype
        actual = computed.toarray()
    else:
        assert isinstance(result, da.Array) and stype in (None, "dense")
        actual = np.asarray(result.compute())
    assert result.shape == actual.shape == expected.shape
    assert result.dtype == actual.dtype == expected.dtype
    if expected.dtype.kind in "fc":
        rtol = rtol or 40 * np.finfo(expected.dtype).eps
        scale = abs(expected[np.isfinite(expected)]).max(initial=1)
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol * float(scale))
    else:
        np.testing.assert_array_equal(actual, expected)


@contextmanager
def tiny_tiles(generate=False):
    """Make small arrays take the paths of large ones: many tiles and, if asked, generated code."""
    with (
        patch.object(cpu, "TILE_ENTRIES", 5),
        patch.object(cuda, "TILE_ENTRIES", 5),
        patch.object(cpu, "GENERATE_FROM", 0 if generate else 1 << 30),
    ):
        yield


shapes = st.tuples(st.integers(0, 9), st.integers(0, 9))
full_shapes = st.tuples(st.integers(1, 9), st.integers(1, 9))


@st.composite
def chunkings(draw, length):
    cuts = sorted(draw(st.lists(st.integers(0, length), max_size=5)))
    return tuple(np.diff([0, *cuts, length]).tolist())


@st.composite
def dense_arrays(draw, shape, dtypes=FEW_DTYPES, densities=(0.5, 0.15, 1.0, 0.0)):
    return sample(
        shape,
        draw(st.sampled_from(dtypes)),
        draw(st.sampled_from(densities)),
        draw(st.integers(0, 999)),
    )


@st.composite
def pairs(draw, shape=shapes, dtypes=FEW_DTYPES, stypes=STYPES):
    """A dsparse array of any type and blocks, and its dense equivalent."""
    shape = shape if isinstance(shape, tuple) else draw(shape)
    dense, stype = draw(dense_arrays(shape, dtypes)), draw(st.sampled_from(stypes))
    return ds.asarray(dense, stype=stype, chunks=draw(chunkings(shape[stype == "csc"]))), dense


@st.composite
def maybe_lazy(draw, dense):
    """A dense array as it is, or as a dask array in any chunks."""
    if not draw(st.booleans()):
        return dense
    return da.from_array(
        dense, chunks=tuple(draw(st.integers(1, max(size, 1))) for size in dense.shape)
    )
