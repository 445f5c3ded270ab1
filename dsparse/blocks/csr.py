"""Making CSR blocks from buffers that already keep the block contract."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from dsparse.blocks.device import Block, Buffer, device_of, module_for, namespace
from dsparse.blocks.row_sparse import RowSparse

_INT32, _INT64 = np.dtype(np.int32), np.dtype(np.int64)
# The constructor scans, copies and narrows buffers, so blocks are made by filling in its state.
_CANONICAL_STATE = csr_array((0, 0)).__dict__ | {
    "_has_canonical_format": True,
    "_has_sorted_indices": True,
}


def index_dtype(*bounds: int) -> np.dtype[Any]:
    """The narrowest index type for a block with this shape and this many entries."""
    return _INT32 if max(bounds) < 2**31 else _INT64


def make_csr(data: Buffer, indices: Buffer, indptr: Buffer, ncols: int) -> Block:
    """Wrap canonical buffers, unchecked. Indices are copied only to change their width."""
    shape = (len(indptr) - 1, int(ncols))
    if indices.dtype != indptr.dtype or (indices.dtype != _INT64 and max(shape) >= 2**31):
        width = index_dtype(*shape, len(data))
        indices, indptr = indices.astype(width, copy=False), indptr.astype(width, copy=False)
    if type(data) is not np.ndarray and device_of(data) == "cuda":
        from cupyx.scipy.sparse import csr_array as cuda_array

        # The public constructor waits for the GPU, and refuses integer values.
        return cuda_array._from_parts(data, indices, indptr, shape, has_canonical_format=True)
    block = object.__new__(csr_array)
    block.__dict__.update(_CANONICAL_STATE, data=data, indices=indices, indptr=indptr, _shape=shape)
    return block


def with_data(block: Block, data: Buffer) -> Block:
    """New values on a block's pattern, which is shared."""
    if isinstance(block, RowSparse):
        return RowSparse(data, block.indices, block.shape[:1] + data.shape[1:])
    return make_csr(data, block.indices, block.indptr, block.shape[1])


def empty_csr(shape: tuple[int, ...], dtype: Any, device: str) -> Block:
    xp, width = module_for(device), index_dtype(*shape)
    return make_csr(xp.empty(0, dtype), xp.empty(0, width), xp.zeros(shape[0] + 1, width), shape[1])


def full_csr(rows: Buffer) -> Block:
    """A dense 2-D array as a block that stores every value."""
    xp, (height, ncols) = namespace(rows), rows.shape
    width = index_dtype(height, ncols, height * ncols)
    indices = xp.tile(xp.arange(ncols if height else 0, dtype=width), height)
    indptr = xp.arange(height + 1, dtype=width) * ncols
    return make_csr(xp.ascontiguousarray(rows).reshape(-1), indices, indptr, ncols)


def row_range(block: Block, start: int, stop: int) -> Block:
    """A view of consecutive rows."""
    if stop - start == block.shape[0]:
        return block
    first, last = int(block.indptr[start]), int(block.indptr[stop])
    indptr = block.indptr[start : stop + 1] - first
    return make_csr(block.data[first:last], block.indices[first:last], indptr, block.shape[1])


def offsets_from(counts: Buffer) -> Buffer:
    """Running totals that start at 0, in int64 whatever the type of the counts."""
    xp = namespace(counts)
    offsets = xp.zeros(len(counts) + 1, xp.int64)
    xp.cumsum(counts, dtype=xp.int64, out=offsets[1:])
    return offsets
