"""Nodes for a matrix in a container: ``data``, ``indices`` and ``indptr``, or one dense array."""

import math
from typing import Any

import numpy as np

from dsparse.array.creation import new_layout
from dsparse.blocks import Block, Buffer
from dsparse.errors import FormatError
from dsparse.expr.nodes import Layout, Node, Source
from dsparse.graph import partition
from dsparse.graph.operands import PerBlock, RowNumbers
from dsparse.io import file_blocks
from dsparse.io.containers.hdf5 import Hdf5Array, Hdf5File
from dsparse.io.containers.zarr_folder import ZarrArray, ZarrFolder
from dsparse.kernels import canonical
from dsparse.kernels.convert import from_dense, storable

Container = Hdf5File | ZarrFolder
Array = Hdf5Array | ZarrArray

#: An array above this size is believed only if it is stored in at least this share of its bytes.
_BELIEVED_BYTES, _BEST_COMPRESSION = 1 << 28, 1 << 14


def is_group(item: Any) -> bool:
    return not hasattr(item, "dtype")


def _vector(container: Container, group: Any, name: str, kinds: str) -> Array:
    where = f"{group.name}/{name}"
    if name not in group or is_group(item := group[name]):
        raise FormatError(f"the array {where} is missing")
    if len(item.shape or ()) != 1 or item.dtype.kind not in kinds:
        raise FormatError(f"{where} cannot have shape {item.shape} and dtype {item.dtype}")
    array = container.array(item)
    nbytes = array.shape[0] * array.dtype.itemsize
    if nbytes > max(_BELIEVED_BYTES, _BEST_COMPRESSION * array.stored_bytes):
        raise FormatError(f"{where} claims {nbytes:,} bytes, but {array.stored_bytes:,} are stored")
    return array


def checked_shape(shape: Any) -> tuple[int, int]:
    sizes = np.asarray(shape)
    if sizes.shape != (2,) or sizes.dtype.kind not in "iu" or (sizes.astype(np.int64) < 0).any():
        raise FormatError(f"{shape} is not the shape of a matrix")
    return int(sizes[0]), int(sizes[1])


def compressed_node(
    label: str,
    container: Container,
    group: Any,
    shape: tuple[int, int],
    chunks: Any,
    transposed: bool = False,
) -> Node:
    """CSR blocks of a group, whose ``indptr`` runs over ``shape[0]`` and is read now."""
    data, indices, offsets = (
        _vector(container, group, name, kinds)
        for name, kinds in [("data", "biufc"), ("indices", "iu"), ("indptr", "iu")]
    )
    if offsets.shape[0] != shape[0] + 1:
        raise FormatError(f"{offsets.name} has {offsets.shape[0]} offsets, not {shape[0] + 1}")
    indptr, complete = offsets.read(0, shape[0] + 1)
    indptr = indptr.astype(np.int64, copy=False)
    if indptr[0] != 0 or (indptr[1:] < indptr[:-1]).any():
        raise FormatError(f"{offsets.name} must start at 0 and never decrease")
    if not indptr[-1] == data.shape[0] == indices.shape[0]:
        raise FormatError(
            f"{offsets.name} ends at {indptr[-1]}, but there are "
            f"{indices.shape[0]} indices and {data.shape[0]} values"
        )
    dtype = storable(data.dtype, row_sparse=False)
    chunks = file_blocks.choose_chunks(chunks, indptr, shape, dtype, transposed)
    # Repeats in the file are summed, so the number of entries is not known exactly.
    layout = Layout(shape, dtype, chunks, entries=int(indptr[-1]))
    reach = [range(indptr[s.start], indptr[s.stop]) for s in partition.spans(chunks)]
    args = (RowNumbers(), PerBlock(reach), data, indices, offsets, complete, shape[1])
    return Source(label, layout, args, _compressed_block)


def _compressed_block(
    rows: range,
    entries: range,
    data: Array,
    indices: Array,
    offsets: Array,
    offsets_complete: bool,
    ncols: int,
) -> Block:
    with file_blocks.blaming(data.container.file.location):
        values, complete = data.read(entries.start, entries.stop)
        if not complete:
            raise FormatError(
                f"a chunk of {data.name} is missing. It is lost, or held only zeros and was left "
                "out: in that case call eliminate_zeros() on the matrix, and save it again"
            )
        ids, complete = indices.read(entries.start, entries.stop)
        indptr = offsets.read(rows.start, rows.stop + 1)[0].astype(np.int64) - entries.start
        values = values.astype(storable(values.dtype, row_sparse=False), copy=False)
        block = canonical.wrap_checked(values, ids, indptr, (len(rows), ncols))
        merged = canonical.canonical(block)
        # Zarr leaves out a chunk of zeros. One that is lost shows as repeated entries.
        if len(merged.data) < len(values) and not (complete and offsets_complete):
            raise FormatError(f"a chunk of {(offsets if complete else indices).name} is missing")
        return merged


def dense_node(label: str, container: Container, item: Any, chunks: Any) -> Node:
    """CSR blocks of the non-zero entries of a dense array."""
    if len(item.shape or ()) != 2 or item.dtype.kind not in "biufc":
        raise FormatError(f"{item.name} has shape {item.shape} and dtype {item.dtype}: no matrix")
    array = container.array(item)
    if partition.is_auto(chunks):
        nbytes = math.prod(array.shape) * array.dtype.itemsize
        chunks = partition.even(array.shape[0], file_blocks.block_count(nbytes))
    layout = new_layout(array.shape, "csr", array.dtype, chunks, "cpu", math.prod(array.shape))
    return Source(label, layout, (RowNumbers(), array, layout.dtype), _dense_block)


def _dense_block(rows: range, array: Array, dtype: np.dtype[Any]) -> Block:
    dense: Buffer = array.read(rows.start, rows.stop)[0]
    return from_dense(dense.astype(dtype, copy=False), row_sparse=False)
