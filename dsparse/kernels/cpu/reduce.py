"""Kernels that fold a tile into the states of a reduction. See ``kernels.reductions``."""

from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer
from dsparse.kernels.cpu.jit import (
    bits,
    inline,
    kernel,
    numbers,
    signed,
    summing_kernel,
    unsigned,
)
from dsparse.kernels.cpu.simd import (
    add_pair,
    lanes,
    load_wide,
    multiply_add,
    read_ahead,
    splat,
    total,
)

#: Entries between prefetches.
_RUN = 16
# Squares of magnitudes between these can be summed in float64 without overflow or underflow.
_SAFE_LOW, _SAFE_HIGH = 1e-140, 1e140


def _segments(block: Block, axis: int | None) -> Buffer:
    """Where each lane's entries start, if lanes are rows or the whole tile."""
    return bits(block.indptr if axis == 1 else block.indptr[[0, -1]])


@inline
def _add_vectors(
    data: Buffer, start: int, count: int, squared: bool, like: Buffer, even: Any, odd: Any
) -> tuple[Any, Any]:
    read_ahead(data, start)
    read_ahead(data, start + lanes(like))
    x = load_wide(data, start, count, like)
    y = load_wide(data, start + lanes(like), count - lanes(like), like)
    if squared:
        return multiply_add(x, x, even), multiply_add(y, y, odd)
    return x + even, y + odd


@kernel
def _sum_segments(edges: Buffer, data: Buffer, squared: bool, sums: Buffer) -> None:
    step = lanes(sums)
    for lane in range(unsigned(len(sums))):
        even = odd = splat(sums.dtype.type(0))
        stop = signed(edges[lane + unsigned(1)])
        start = signed(edges[lane])
        while start + 8 * step <= stop:
            for k in range(0, 8 * step, 2 * step):
                even, odd = _add_vectors(data, start + k, 2 * step, squared, sums, even, odd)
            start += 8 * step
        while start < stop:
            even, odd = _add_vectors(data, start, stop - start, squared, sums, even, odd)
            start += 2 * step
            even, odd = _add_vectors(data, start, stop - start, squared, sums, even, odd)
            start += 2 * step
        sums[lane] += total(even + odd)


@summing_kernel
def _sum_complex_segments(edges: Buffer, data: Buffer, sums: Buffer) -> None:
    for lane in range(len(sums)):
        for k in range(unsigned(edges[lane]), unsigned(edges[lane + 1])):
            sums[lane] += data[k]


@inline
def _run_from(start: int, indices: Buffer, data: Buffer) -> range:
    read_ahead(indices, start)
    read_ahead(data, start)
    return range(unsigned(start), unsigned(min(start + _RUN, len(indices))))


@kernel
def _sum_columns(indices: Buffer, data: Buffer, squared: bool, sums: Buffer) -> None:
    for start in range(0, len(indices), _RUN):
        for k in _run_from(start, indices, data):
            value = sums.dtype.type(data[k])
            sums[indices[k]] += value * value if squared else value


def _add_terms(block: Block, axis: int | None, squared: bool, sums: Buffer) -> None:
    data = numbers(block.data)
    if axis == 0:
        _sum_columns(bits(block.indices), data, squared, sums)
    elif data.dtype.kind == "c":
        _sum_complex_segments(_segments(block, axis), data, sums)
    else:
        _sum_segments(_segments(block, axis), data, squared, sums)


@kernel
def _count_columns(indices: Buffer, counts: Buffer) -> None:
    for start in range(0, len(indices), _RUN):
        for k in _run_from(start, indices, indices):
            counts[indices[k]] += 1


def add_sums(block: Block, axis: int | None, sums: Buffer) -> None:
    if block.dtype != bool or (axis is not None and not block.data.all()):
        _add_terms(block, axis, False, sums)
    elif axis == 0:
        _count_columns(bits(block.indices), sums)
    else:
        sums += np.count_nonzero(block.data) if axis is None else np.diff(block.indptr)


@kernel
def _column_powers(indices: Buffer, data: Buffer, sums: Buffer) -> None:
    for start in range(0, len(indices), _RUN):
        for k in _run_from(start, indices, data):
            value = np.float64(data[k])
            add_pair(sums, unsigned(indices[k]) << unsigned(1), (value, value * value))


def add_column_powers(block: Block, sums: Buffer) -> None:
    """Add each column's values and their squares to its row of ``sums``."""
    _column_powers(bits(block.indices), numbers(block.data), sums.reshape(-1))


@kernel
def _safe_to_square(data: Buffer) -> bool:
    unsafe = 0
    for k in range(len(data)):
        size = abs(data[k])
        unsafe += (size > _SAFE_HIGH) | ((size < _SAFE_LOW) & (size != 0))
    return unsafe == 0


def add_squares(block: Block, axis: int | None, sums: Buffer) -> bool:
    """Add the squares of real values, and return whether the sums lost nothing by that."""
    _add_terms(block, axis, True, sums)
    if block.dtype != np.float64 or (axis is None and _SAFE_LOW**2 < sums[0] < _SAFE_HIGH**2):
        return True
    return _safe_to_square(block.data)


@inline
def _as_shift(value: Any) -> float:
    return np.float64(value) if np.isfinite(np.float64(value)) else 0.0


@kernel
def _less(value: Any, shift: float) -> float:
    """A function of its own, so that a summing kernel may not reorder the subtraction."""
    return np.float64(value) - shift


@summing_kernel
def _moment_segments(edges: Buffer, data: Buffer, state: Buffer) -> None:
    for lane in range(len(state)):
        start, stop = unsigned(edges[lane]), unsigned(edges[lane + 1])
        if state[lane, 0] == 0 and start < stop:
            state[lane, 1] = _as_shift(data[start])
        shift, sums, squares = state[lane, 1], 0.0, 0.0
        for k in range(start, stop):
            value = _less(data[k], shift)
            sums += value
            squares += value * value
        state[lane, 0] += stop - start
        state[lane, 2] += sums
        state[lane, 3] += squares


@kernel
def _moment_columns(indices: Buffer, data: Buffer, state: Buffer) -> None:
    one, two, three = unsigned(1), unsigned(2), unsigned(3)
    for k in range(len(data)):
        lane = unsigned(indices[k]) << two
        count, shift = state[lane], state[lane + one]
        if count == 0:
            shift = state[lane + one] = _as_shift(data[k])
        value = np.float64(data[k]) - shift
        sums, squares = state[lane + two] + value, state[lane + three] + value * value
        state[lane], state[lane + two], state[lane + three] = count + 1, sums, squares


def add_moments(block: Block, axis: int | None, state: Buffer) -> None:
    """Update each lane's count, shift, and sum and sum of squares of the values less the shift."""
    if axis == 0:
        _moment_columns(bits(block.indices), numbers(block.data), state.reshape(-1))
    else:
        _moment_segments(_segments(block, axis), numbers(block.data), state)
