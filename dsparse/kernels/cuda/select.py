"""Kernels that keep some of a block's rows, columns or entries."""

from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr, namespace, offsets_from
from dsparse.kernels.cuda.launch import bits, extent, for_each, for_entries
from dsparse.kernels.cuda.marks import mark_where, marked_offsets
from dsparse.kernels.cuda.memory import empty

_COPY_ROWS = """
i64 within = k - indptr[row], from = starts[row] + within, to = targets[row] + within;
out_indices[to] = indices[from];
out_data[to] = data[from];
"""
_COMPRESS = """
if (is_marked(marks, k)) {{
    const i64 at = marked_before(marks, counts, k);
    out_indices[at] = {column};
    out_data[at] = data[k];
}}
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


def _filtered(block: Block, kept: str, column: str, ncols: int, **arguments: Any) -> Block:
    """``kept`` and ``column`` are expressions for entry ``k``."""
    arguments["indices"] = block.indices
    marks = mark_where("mark_kept", f"marked = {kept};", len(block.indices), **arguments)
    indptr = marked_offsets(marks, block.indptr)
    stored = int(indptr[-1])
    data, indices = empty(stored, block.dtype), empty(stored, indptr.dtype)
    for_entries(
        "compress",
        _COMPRESS.format(column=column),
        *extent(block),
        **arguments,
        **marks,
        data=bits(block.data),
        out_indices=indices,
        out_data=bits(data),
    )
    return make_csr(data, indices, indptr, ncols)


def compress(block: Block, keep: Buffer) -> Block:
    return _filtered(block, "keep[k]", "indices[k]", block.shape[1], keep=keep)


def remap_columns(block: Block, table: Buffer, ncols: int) -> Block:
    return _filtered(block, "table[indices[k]] >= 0", "table[indices[k]]", ncols, table=table)


def column_window(block: Block, start: int, stop: int) -> Block:
    kept = "start <= indices[k] && indices[k] < stop"
    return _filtered(block, kept, "indices[k] - start", stop - start, start=start, stop=stop)
