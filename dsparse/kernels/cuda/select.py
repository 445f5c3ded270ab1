"""Kernels that keep some of a block's rows, columns or entries."""

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr, namespace, offsets_from
from dsparse.kernels.cuda.launch import bits, for_each, for_entries
from dsparse.kernels.cuda.memory import empty

_COPY_ROWS = """
i64 within = k - indptr[row], from = starts[row] + within, to = targets[row] + within;
out_indices[to] = indices[from];
out_data[to] = data[from];
"""
_COMPRESS = """
if (kept[i + 1] > kept[i]) {
    out_indices[kept[i]] = columns[i];
    out_data[kept[i]] = data[i];
}
"""


def row_lengths(block: Block, rows: Buffer) -> Buffer:
    lengths, rows = empty(len(rows), np.int64), namespace(rows).ascontiguousarray(rows)
    body = "lengths[i] = indptr[rows[i] + 1] - indptr[rows[i]];"
    for_each("row_lengths", body, len(rows), indptr=block.indptr, rows=rows, lengths=lengths)
    return lengths


def add_row_lengths(block: Block, rows: Buffer, lengths: Buffer, places: Buffer) -> None:
    lengths[places] += row_lengths(block, rows)


def _copy_rows(
    block: Block, rows: Buffer, offsets: Buffer, count: int, out: Block, targets: Buffer
) -> None:
    """``offsets`` are those of the ``rows`` laid end to end, and ``count`` is the last."""
    for_entries(
        "copy_rows",
        _COPY_ROWS,
        offsets,
        count,
        starts=block.indptr[rows],
        targets=targets,
        indices=block.indices,
        data=bits(block.data),
        out_indices=out.indices,
        out_data=bits(out.data),
    )


def append_rows(block: Block, rows: Buffer, out: Block, cursors: Buffer, places: Buffer) -> None:
    lengths, targets = row_lengths(block, rows), cursors[places]
    offsets = offsets_from(lengths)
    _copy_rows(block, rows, offsets, int(offsets[-1]), out, targets)
    cursors[places] = targets + lengths


def take_rows(block: Block, rows: Buffer) -> Block:
    offsets = offsets_from(row_lengths(block, rows))
    stored = int(offsets[-1])
    width = np.promote_types(block.indices.dtype, index_dtype(stored, len(rows)))
    out = make_csr(
        empty(stored, block.dtype), empty(stored, width), offsets.astype(width), block.shape[1]
    )
    _copy_rows(block, rows, offsets, stored, out, offsets)
    return out


def _filtered(block: Block, keep: Buffer, columns: Buffer, ncols: int) -> Block:
    kept, width = offsets_from(keep), block.indices.dtype
    stored = int(kept[-1])
    data, indices = empty(stored, block.dtype), empty(stored, width)
    for_each(
        "compress",
        _COMPRESS,
        len(keep),
        kept=kept,
        columns=columns,
        data=bits(block.data),
        out_indices=indices,
        out_data=bits(data),
    )
    return make_csr(data, indices, kept[block.indptr].astype(width, copy=False), ncols)


def compress(block: Block, keep: Buffer) -> Block:
    return _filtered(block, keep, block.indices, block.shape[1])


def remap_columns(block: Block, table: Buffer, ncols: int) -> Block:
    columns = table[block.indices]
    return _filtered(block, columns >= 0, columns, ncols)


def column_window(block: Block, start: int, stop: int) -> Block:
    columns = block.indices - start
    keep = (columns >= 0) & (columns < stop - start)
    return _filtered(block, keep, columns, stop - start)
