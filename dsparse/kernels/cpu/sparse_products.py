"""Products of two CSR blocks of one dtype, of 32 bits or more."""

import threading
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cpu.jit import bits, inline, kernel, numbers, signed, structure, unsigned
from dsparse.kernels.cpu.memory import scratch
from dsparse.kernels.cpu.simd import lowest_bit, prefetch, step_if

Buffers = tuple[Buffer, Buffer, Buffer]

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
    start = b[0][indices[min(k + unsigned(6), last)]]
    prefetch(b[1], start)
    prefetch(b[2], start)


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
    (indptr, indices, data), (indptr_b, indices_b, data_b) = a, b
    (keys, in_order, values), (out_indptr, out_indices, out_data) = short_row, out
    ncols, one, six, stored = len(sums), unsigned(1), unsigned(6), unsigned(0)
    groups = marks[(ncols >> 6) + 1 :]
    for row in range(len(terms)):
        short, dense, count = terms[row] <= _SHORT, 2 * terms[row] >= ncols, unsigned(0)
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            _fetch_ahead(indices, k, b)
            value = sums.dtype.type(data[k])
            start, stop = unsigned(indptr_b[indices[k]]), unsigned(indptr_b[indices[k] + one])
            if dense:
                for j in range(start, stop):
                    sums[indices_b[j]] += value * data_b[j]
            elif short:
                for j in range(start, stop):
                    keys[count], values[count] = (
                        (indices_b[j] << unsigned(7)) | count,
                        value * data_b[j],
                    )
                    count += one
            else:
                for j in range(start, stop):
                    column = touched[count] = indices_b[j]
                    count += step_if(sums[column] == 0)
                    sums[column] += value * data_b[j]
        if dense:
            for c in range(ncols):
                out_indices[stored], out_data[stored], sums[c] = c, sums[c], 0
                stored += step_if(out_data[stored] != 0)
        elif short:
            # Each key's rank is a vectorised count of the smaller ones.
            keys[count : count + unsigned(32)] = 2**31 - 1
            for i in range(count):
                key, rank = keys[i], np.int32(0)
                for j in range((count + unsigned(31)) & ~unsigned(31)):
                    rank = np.int32(rank + np.int32(keys[j] < key))
                in_order[unsigned(rank)] = key
            in_order[count], run = -1, sums.dtype.type(0)
            for i in range(count):
                key = in_order[i]
                run += values[unsigned(key & 127)]
                if in_order[i + one] >> 7 != key >> 7:
                    out_indices[stored], out_data[stored], run = key >> 7, run, sums.dtype.type(0)
                    stored += step_if(out_data[stored] != 0)
        else:
            if ordered:
                # A bit for each column, and one for each word of those, gives the columns in order.
                for i in range(count):
                    word = unsigned(touched[i]) >> six
                    marks[word] |= one << (unsigned(touched[i]) & unsigned(63))
                    groups[word >> six] |= one << (word & unsigned(63))
                count = unsigned(0)
                for group in range((ncols >> 12) + 1):
                    words, groups[group] = groups[group], 0
                    while words:
                        place = group * 64 + lowest_bit(words)
                        found, marks[unsigned(place)], words = (
                            marks[unsigned(place)],
                            0,
                            words & (words - one),
                        )
                        while found:
                            touched[count], found = (
                                place * 64 + lowest_bit(found),
                                found & (found - one),
                            )
                            count += one
            for i in range(count):
                column = touched[i]
                out_indices[stored], out_data[stored], sums[column] = column, sums[column], 0
                stored += step_if(out_data[stored] != 0)
        out_indptr[row + 1] = stored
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
