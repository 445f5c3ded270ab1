"""Kernels that keep some of a block's rows, columns or entries."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr
from dsparse.kernels.cpu.jit import bits, inline, kernel, moving, signed, unsigned
from dsparse.kernels.cpu.memory import scratch
from dsparse.kernels.cpu.simd import lanes, load, prefetch, read_ahead, step_if, store

#: In a row this long, finding a window's ends costs less than reading every entry.
_SEARCHED_FROM = 256


@inline
def _copy(source: Buffer, start: int, target: Buffer, at: int, count: int) -> None:
    store(target, at, count, load(source, start, count))  # untested: short rows would mispredict
    for done in range(lanes(source), count, lanes(source)):
        store(target, at + done, count - done, load(source, start + done, count - done))


def _words(data: Buffer) -> tuple[Buffer, int]:
    """Values as vector lanes, and how many lanes each takes."""
    return (data.view(np.uint64), 2) if data.itemsize == 16 else (bits(data), 1)


@kernel
def _add_row_lengths(indptr: Buffer, rows: Buffer, lengths: Buffer, places: Buffer) -> None:
    for i in range(len(rows)):
        lengths[places[i]] += indptr[rows[i] + unsigned(1)] - indptr[rows[i]]


def add_row_lengths(block: Block, rows: Buffer, lengths: Buffer, places: Buffer) -> None:
    """``lengths[places] +=`` the lengths of the block's ``rows``. ``places`` are distinct."""
    _add_row_lengths(bits(block.indptr), _ids(rows), bits(lengths), _ids(places))


def _ids(ids: Buffer) -> Buffer:
    return bits(np.ascontiguousarray(ids, np.int64))


@kernel
def _append_rows(
    indptr: Buffer,
    indices: Buffer,
    data: Buffer,
    words: int,
    rows: Buffer,
    out_indices: Buffer,
    out_data: Buffer,
    cursors: Buffer,
    places: Buffer,
) -> None:
    for i in range(len(rows)):
        if i + 16 < len(rows):
            prefetch(indptr, rows[i + 16])
            ahead = signed(indptr[rows[i + 8]])
            for line in range(0, 48, 16):
                prefetch(indices, ahead + line)
                prefetch(data, ahead * words + line)
        start, at = signed(indptr[rows[i]]), cursors[places[i]]
        count = signed(indptr[rows[i] + unsigned(1)]) - start
        _copy(indices, start, out_indices, at, count)
        _copy(data, start * words, out_data, at * words, count * words)
        cursors[places[i]] = at + count


def append_rows(block: Block, rows: Buffer, out: Block, cursors: Buffer, places: Buffer) -> None:
    """Copy each of the block's ``rows`` into ``out`` at ``cursors[places]``, and advance those."""
    indices = bits(block.indices.astype(out.indices.dtype, copy=False))
    _append_rows(
        bits(block.indptr),
        indices,
        *_words(block.data),
        _ids(rows),
        bits(out.indices),
        _words(out.data)[0],
        cursors,
        _ids(places),
    )


@kernel
def _taken_offsets(indptr: Buffer, rows: Buffer, offsets: Buffer) -> None:
    offsets[0] = stored = 0
    for i in range(len(rows)):
        stored += signed(indptr[rows[i] + unsigned(1)] - indptr[rows[i]])
        offsets[i + 1] = stored


def take_rows(block: Block, rows: Buffer) -> Block:
    """The rows listed, in any order and with any repeats."""
    offsets = np.empty(len(rows) + 1, np.int64)
    _taken_offsets(bits(block.indptr), _ids(rows), offsets)
    stored = int(offsets[-1])
    width = np.promote_types(block.indices.dtype, index_dtype(stored, len(rows)))
    out = make_csr(
        scratch(stored, block.dtype), scratch(stored, width), offsets.astype(width), block.shape[1]
    )
    append_rows(block, rows, out, offsets, np.arange(len(rows)))
    return out


def _filtered(fill: Callable[..., int], block: Block, ncols: int, *args: Any) -> Block:
    # One spare element, because kernels write each entry before they know whether to keep it.
    room = len(block.data) + 1
    data, indices = scratch(room, block.dtype), scratch(room, block.indices.dtype)
    indptr = np.zeros_like(block.indptr)
    stored = fill(*moving(block), *args, bits(indptr), bits(indices), bits(data))
    return make_csr(data[:stored], indices[:stored], indptr, ncols)


@kernel
def _compress(
    indptr: Buffer,
    indices: Buffer,
    data: Buffer,
    keep: Buffer,
    out_indptr: Buffer,
    out_indices: Buffer,
    out_data: Buffer,
) -> int:
    stored = unsigned(0)
    for row in range(len(indptr) - 1):
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            out_indices[stored], out_data[stored] = indices[k], data[k]
            stored += step_if(keep[k] != 0)
        out_indptr[row + 1] = stored
    return stored


def compress(block: Block, keep: Buffer) -> Block:
    """The entries where a mask is true."""
    return _filtered(_compress, block, block.shape[1], bits(keep))


@kernel
def _remap(
    indptr: Buffer,
    indices: Buffer,
    data: Buffer,
    table: Buffer,
    out_indptr: Buffer,
    out_indices: Buffer,
    out_data: Buffer,
) -> int:
    stored = unsigned(0)
    for row in range(len(indptr) - 1):
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            column = table[indices[k]]
            out_indices[stored], out_data[stored] = column, data[k]
            stored += step_if(column >= 0)
        out_indptr[row + 1] = stored
    return stored


def remap_columns(block: Block, table: Buffer, ncols: int) -> Block:
    """Column ``j`` becomes ``table[j]``, or is dropped where that is negative."""
    return _filtered(_remap, block, ncols, table)


@inline
def _first_from(indices: Buffer, start: int, stop: int, column: int) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        below = signed(step_if(signed(indices[unsigned(middle)]) < column))
        start, stop = start + (middle + 1 - start) * below, middle + (stop - middle) * below
    return start


@kernel
def _window(
    indptr: Buffer,
    indices: Buffer,
    data: Buffer,
    start: int,
    width: int,
    out_indptr: Buffer,
    out_indices: Buffer,
    out_data: Buffer,
) -> int:
    stored = unsigned(0)
    for row in range(len(indptr) - 1):
        first, last = signed(indptr[row]), signed(indptr[row + 1])
        read_ahead(indices, first)
        if last - first > _SEARCHED_FROM:
            first = _first_from(indices, first, last, start)
            last = _first_from(indices, first, last, start + width)
        elif first < last and (
            signed(indices[last - 1]) < start or signed(indices[first]) - start >= width
        ):
            last = first
        for k in range(unsigned(first), unsigned(last)):
            column = unsigned(indices[k]) - unsigned(start)
            out_indices[stored], out_data[stored] = column, data[k]
            stored += step_if(column < unsigned(width))
        out_indptr[row + 1] = stored
    return stored


def column_window(block: Block, start: int, stop: int) -> Block:
    """``block[:, start:stop]``."""
    return _filtered(_window, block, stop - start, start, stop - start)
