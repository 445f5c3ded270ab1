"""SciPy's best forms for those of the sweep's operations that take more than an expression."""

import numpy as np
import scipy.sparse as sp

from peers.scipy_alone import group_sums, sum_of_squares as squares  # noqa: F401


def on(a, data):
    return type(a)((data, a.indices, a.indptr), a.shape)


def _is_compressed(a, axis):
    return axis == (a.format == "csc")


def _at_entries(a, operand, axis):
    if _is_compressed(a, axis):
        return np.repeat(operand, np.diff(a.indptr), axis=0)
    return operand.take(a.indices, axis=0)


def scaled(a, vector, axis):
    values = _at_entries(a, vector, axis)
    values *= a.data
    return on(a, values)


def stored(a, axis):
    if _is_compressed(a, 1 - axis):
        return np.diff(a.indptr)
    return np.bincount(a.indices, minlength=a.shape[1 - axis])


def first_largest(a):
    """``argmax(axis=1)`` for positive values. SciPy's own loops over the rows in Python."""
    a, places = a.tocsr(), np.zeros(a.shape[0], np.int64)
    filled = np.flatnonzero(lengths := np.diff(a.indptr))
    starts = a.indptr[filled]
    largest = np.flatnonzero(a.data == np.maximum.reduceat(a.data, starts).repeat(lengths[filled]))
    places[filled] = a.indices[largest[largest.searchsorted(starts)]]
    return places


def kept_rows(a, mask):
    if a.format == "csc":
        return (a.T @ sp.diags_array(mask.astype(a.dtype), dtype=a.dtype)).T.sorted_indices()
    kept, offsets = a[mask], np.r_[0, (np.diff(a.indptr) * mask).cumsum()].astype(a.indptr.dtype)
    return sp.csr_array((kept.data, kept.indices, offsets), a.shape)


def on_rows(values, ids, height):
    lengths, width = np.zeros(height + 1, np.int32), values.shape[1]
    lengths[ids + 1] = width
    columns = np.tile(np.arange(width, dtype=np.int32), len(ids))
    buffers = values[ids.argsort()].reshape(-1), columns, lengths.cumsum(dtype=np.int32)
    return sp.csr_array(buffers, (height, width))


def sampled(a, u, v):
    """In runs, so that the gathered rows stay in cache."""
    ids, values = a.tocoo(copy=False), np.empty(a.nnz, u.dtype)
    for start in range(0, a.nnz, 1 << 13):
        run = slice(start, start + (1 << 13))
        np.einsum("ij,ij->i", u.take(ids.row[run], 0), v.take(ids.col[run], 0), out=values[run])
    return on(a, values)


def share_of(a, fraction):
    share = on(a, a.data * (np.random.default_rng(0).random(a.nnz) < fraction)).copy()
    share.eliminate_zeros()
    return share


def checked(a):
    """Ranges and order, which is what dsparse checks. A new object has no cached answer."""
    fresh = on(a, a.data)
    fresh.check_format()
    assert fresh.has_canonical_format


def doubled(block):
    if sp.issparse(block):
        return block * 2
    return type(block)(block.data * 2, block.indices, block.shape)
