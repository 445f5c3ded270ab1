"""Products of two CSR blocks of one dtype, of 32 bits or more."""

import threading
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cpu.jit import (
    Buffers,
    bits,
    inline,
    kernel,
    numbers,
    signed,
    structure,
    unsigned,
)
from dsparse.kernels.cpu.memory import scratch
from dsparse.kernels.cpu.simd import (
    bit_count,
    lanes,
    lesser_lanes,
    load,
    lowest_bit,
    prefetch,
    splat,
    step_if,
)

#: The widest right-hand block that the kernels take. They keep a number for each of its columns.
WORKSPACE_COLUMNS = 1 << 24
#: A row with at most this many terms is sorted outright, which touches no workspace.
_SHORT = 128

_workspaces = threading.local()


def _zeroed(name: str, length: int, dtype: Any) -> Buffer:
    """Zeros that belong to this thread. A kernel must leave them as it found them."""
    raw, size = getattr(_workspaces, name, None), length * np.dtype(dtype).itemsize
    if raw is None or len(raw) < size:
        raw = np.zeros(size, np.uint8)
        setattr(_workspaces, name, raw)
    return raw[:size].view(dtype)


def _buffers(block: Block) -> Buffers:
    return *structure(block), block.data


@kernel
def _count_terms(indptr: Buffer, indices: Buffer, indptr_b: Buffer, terms: Buffer) -> None:
    for row in range(len(terms)):
        count = 0
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            count += signed(indptr_b[indices[k] + unsigned(1)] - indptr_b[indices[k]])
        terms[row] = count


def product_terms(a: Block, b: Block) -> Buffer:
    """How many multiplications each row of ``a @ b`` takes."""
    terms = np.empty(a.shape[0], np.int64)
    _count_terms(*structure(a), bits(b.indptr), terms)
    return terms


@inline
def _fetch_ahead(indices: Buffer, k: Any, b: Buffers) -> None:
    last = unsigned(len(indices) - 1)
    prefetch(b[0], indices[min(k + unsigned(12), last)])
    row = indices[min(k + unsigned(4), last)]
    start = signed(b[0][row])
    for j in range(start, min(signed(b[0][row + unsigned(1)]), start + 256), 8):
        prefetch(b[1], j)
        prefetch(b[2], j)


@inline
def _terms_of(indices: Buffer, k: Any, b: Buffers) -> range:
    _fetch_ahead(indices, k, b)
    return range(unsigned(b[0][indices[k]]), unsigned(b[0][indices[k] + unsigned(1)]))


@kernel
def _short_row(a: Buffers, b: Buffers, entries: range, room: Buffers, out: Buffers, at: Any) -> Any:
    (_, indices, data), (_, indices_b, data_b), (keys, in_order, values) = a, b, room
    one, count = unsigned(1), unsigned(0)
    for k in entries:
        value = values.dtype.type(data[k])
        for j in _terms_of(indices, k, b):
            keys[count], values[count] = (indices_b[j] << unsigned(7)) | count, value * data_b[j]
            count += one
    # Each key's rank is a count of the smaller ones, a vector at a time.
    for i in range(count):
        key, rank = splat(keys[i]), unsigned(0)
        for j in range(0, signed(count), lanes(keys)):
            rank += bit_count(lesser_lanes(load(keys, j, lanes(keys)), key, signed(count) - j))
        in_order[rank] = keys[i]
    in_order[count], run = -1, values.dtype.type(0)
    for i in range(count):
        column = in_order[i] >> 7
        run += values[unsigned(in_order[i] & 127)]
        if in_order[i + one] >> 7 != column:
            out[1][at], out[2][at], run = column, run, values.dtype.type(0)
            at += step_if(out[2][at] != 0)
    return at


@kernel
def _add_terms(a: Buffers, b: Buffers, entries: range, sums: Buffer, touched: Any) -> None:
    """Unless ``touched`` is None, list each term's column, repeats included."""
    (_, indices, data), (_, indices_b, data_b), count = a, b, unsigned(0)
    for k in entries:
        value = sums.dtype.type(data[k])
        for j in _terms_of(indices, k, b):
            column = indices_b[j]
            sums[column] += value * data_b[j]
            if touched is not None:
                touched[count] = column
                count += unsigned(1)


@kernel
def _sort_columns(columns: Buffer, ncols: int, marks: Buffer) -> int:
    """A bit for each column, and one for each word of those, gives the distinct ones in order."""
    one, six, groups, count = unsigned(1), unsigned(6), marks[(ncols >> 6) + 1 :], unsigned(0)
    for i in range(len(columns)):
        word = unsigned(columns[i]) >> six
        marks[word] |= one << (unsigned(columns[i]) & unsigned(63))
        groups[word >> six] |= one << (word & unsigned(63))
    for group in range((ncols >> 12) + 1):
        words, groups[group] = groups[group], 0
        while words:
            place, words = unsigned(group * 64 + lowest_bit(words)), words & (words - one)
            found, marks[place] = marks[place], 0
            while found:
                columns[count] = (place << six) + unsigned(lowest_bit(found))
                found, count = found & (found - one), count + one
    return signed(count)


@kernel
def _drain(sums: Buffer, columns: Buffer, out: Buffers, at: Any) -> Any:
    """Move the listed sums out, which leaves nothing for a column that is listed again."""
    _, indices, data = out
    for i in range(len(columns)):
        column = columns[i]
        value, sums[column] = data.dtype.type(sums[column]), 0
        indices[at], data[at] = column, value
        at += unsigned(value != 0)
    return at


@kernel
def _drain_all(sums: Buffer, out: Buffers, at: Any) -> Any:
    _, indices, data = out
    for column in range(len(sums)):
        value, sums[column] = data.dtype.type(sums[column]), 0
        indices[at], data[at] = column, value
        at += step_if(value != 0)
    return at


@kernel
def _multiply(
    a: Buffers,
    b: Buffers,
    terms: Buffer,
    ordered: bool,
    sums: Buffer,
    marks: Buffer,
    touched: Buffer,
    short_row: Buffers,
    out: Buffers,
) -> int:
    stored = unsigned(0)
    for row in range(len(terms)):
        entries, count = range(unsigned(a[0][row]), unsigned(a[0][row + 1])), terms[row]
        if 2 * count >= len(sums):
            _add_terms(a, b, entries, sums, None)
            stored = _drain_all(sums, out, stored)
        elif count <= _SHORT:
            stored = _short_row(a, b, entries, short_row, out, stored)
        else:
            _add_terms(a, b, entries, sums, touched)
            if ordered:
                count = _sort_columns(touched[:count], len(sums), marks)
            stored = _drain(sums, touched[:count], out, stored)
        out[0][row + 1] = stored
    return stored


def multiply_sparse(a: Block, b: Block, ordered: bool) -> Block:
    """``a @ b`` without zeros. Unless ``ordered``, its rows may be unsorted."""
    ncols, terms = b.shape[1], product_terms(a, b)
    room = int(np.minimum(terms, ncols).sum()) + 1
    width = index_dtype(a.shape[0], ncols, room)
    indptr, indices, data = (
        np.zeros(a.shape[0] + 1, width),
        scratch(room, width),
        scratch(room, a.dtype),
    )
    sums = _zeroed("sums", ncols, accumulator(a.dtype))
    marks = _zeroed("marks", (ncols >> 6) + (ncols >> 12) + 2, np.uint64)
    touched = scratch(min(int(terms.max(initial=0)), ncols) + 1, np.uint32)
    stored = _multiply(
        _buffers(a),
        _buffers(b),
        terms,
        ordered,
        sums,
        marks,
        touched,
        (*np.empty((2, _SHORT + 32), np.int32), np.empty(_SHORT, sums.dtype)),
        (bits(indptr), bits(indices), data),
    )
    return make_csr(data[:stored], indices[:stored], indptr, ncols)


@inline
def _first_not_below(indices: Buffer, start: Any, stop: Any, column: Any) -> Any:
    while start < stop:
        middle = (start + stop) >> unsigned(1)
        if indices[middle] < column:
            start = middle + unsigned(1)
        else:
            stop = middle
    return start


@kernel
def _masked(
    a: Buffers, b: Buffers, mask_indptr: Buffer, mask_indices: Buffer, places: Buffer, sums: Buffer
) -> None:
    (indptr, indices, data), (indptr_b, indices_b, data_b) = a, b
    one = unsigned(1)
    for row in range(len(indptr) - 1):
        first, last = unsigned(mask_indptr[row]), unsigned(mask_indptr[row + 1])
        if first == last:
            continue
        for i in range(first, last):
            places[mask_indices[i]] = i - first + one
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            _fetch_ahead(indices, k, b)
            value = sums.dtype.type(data[k])
            start, stop = unsigned(indptr_b[indices[k]]), unsigned(indptr_b[indices[k] + one])
            if stop - start > unsigned(32) * (last - first):
                for i in range(first, last):
                    start = _first_not_below(indices_b, start, stop, mask_indices[i])
                    if start < stop and indices_b[start] == mask_indices[i]:
                        sums[i] += value * data_b[start]
            else:
                for j in range(start, stop):
                    place = unsigned(places[indices_b[j]])
                    if place:
                        sums[first + place - one] += value * data_b[j]
        for i in range(first, last):
            places[mask_indices[i]] = 0


def sample_sparse(mask: Block, a: Block, b: Block) -> Buffer:
    """``a @ b`` at each entry of the mask."""
    sums = np.zeros(len(mask.indices), accumulator(a.dtype))
    _masked(
        _buffers(a), _buffers(b), *structure(mask), _zeroed("places", b.shape[1], np.uint32), sums
    )
    return sums.astype(a.dtype, copy=False)


@inline
def _worse(value: Any, column: Any, other: Any, other_column: Any) -> bool:
    return value < other or (value == other and column > other_column)


@kernel
def _top(
    block: Buffers, k: int, floor: Any, skip_indptr: Buffer, skip_indices: Buffer, out: Buffers
) -> int:
    (indptr, indices, data), (out_indptr, columns, values) = block, out
    base = 0
    for row in range(len(indptr) - 1):
        # The row's best so far form a heap in the output, with the worst of them on top.
        size, least = 0, floor
        for i in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            value = data[i]
            if not value >= least:
                continue
            column = indices[i]
            if size == k and _worse(value, column, values[base], columns[base]):
                continue
            stop = unsigned(skip_indptr[row + 1])
            skipped = _first_not_below(skip_indices, unsigned(skip_indptr[row]), stop, column)
            if skipped < stop and skip_indices[skipped] == column:
                continue
            if size < k:
                at, size = size, size + 1
                while at > 0 and _worse(
                    value, column, values[base + (at - 1) // 2], columns[base + (at - 1) // 2]
                ):
                    parent = (at - 1) // 2
                    values[base + at], columns[base + at], at = (
                        values[base + parent],
                        columns[base + parent],
                        parent,
                    )
            else:
                at = 0
                while 2 * at + 1 < k:
                    child = base + 2 * at + 1
                    if 2 * at + 2 < k and _worse(
                        values[child + 1], columns[child + 1], values[child], columns[child]
                    ):
                        child += 1
                    if _worse(value, column, values[child], columns[child]):
                        break
                    values[base + at], columns[base + at], at = (
                        values[child],
                        columns[child],
                        child - base,
                    )
            values[base + at], columns[base + at] = value, column
            if size == k:
                least = values[base]
        base += size
        out_indptr[row + 1] = base
    return base


def top_entries(block: Block, k: int, floor: Any, exclude: Block) -> Block:
    """Each row's ``k`` largest entries from ``floor`` up that ``exclude`` lacks, in no order.

    ``k`` is positive. The block's rows may be unsorted, and ties go to the lowest column.
    """
    room = min(len(block.data), k * block.shape[0])
    indptr, indices, data = (
        np.zeros_like(block.indptr),
        np.empty(room, block.indices.dtype),
        np.empty(room, block.dtype),
    )
    values = numbers(block.data)
    out = (bits(indptr), bits(indices), numbers(data))
    stored = _top(
        (*structure(block), values), k, values.dtype.type(floor), *structure(exclude), out
    )
    return make_csr(data[:stored], indices[:stored], indptr, block.shape[1])
