"""Kernels that copy some of a block's rows."""

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr
from dsparse.kernels.cpu.jit import bits, inline, kernel, signed, unsigned
from dsparse.kernels.cpu.memory import scratch
from dsparse.kernels.cpu.simd import lanes, load, prefetch, read_ahead, store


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
        read_ahead(out_indices, at)
        read_ahead(out_data, at * words)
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
