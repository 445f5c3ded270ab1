"""Kernels that find the largest or smallest stored value of each lane, and where it stands."""

from typing import Any

from numba.core import types
from numba.extending import overload

from dsparse.blocks import Block, Buffer
from dsparse.kernels.cpu.jit import inline, kernel, numbers, signed, structure, unsigned
from dsparse.kernels.cpu.simd import (
    better,
    equal_lanes,
    lanes,
    load_over,
    lowest_bit,
    read_ahead,
    splat,
    spread_best,
)

#: Entries that stay in cache between finding their best value and finding its place.
_RUN = 4096


@inline
def _beats(a: Any, b: Any, largest: bool) -> bool:
    """NumPy's order: the first NaN wins, and complex numbers go by real part, then imaginary."""
    if a != a or b != b:
        return b == b
    if largest:
        return a.real > b.real or (a.real == b.real and a.imag > b.imag)
    return a.real < b.real or (a.real == b.real and a.imag < b.imag)


def _first_best(data, start, stop, largest):  # type: ignore[no-untyped-def]
    """Where the best value of a run first stands. Numba compares annotations, so there are none."""
    found = start
    for k in range(start, stop):
        found = k if _beats(data[k], data[found], largest) else found
    return found


def _first_best_in_lanes(data, start, stop, largest):  # type: ignore[no-untyped-def]
    best = first = splat(data[start])
    for k in range(start, stop, 2 * lanes(data)):
        for at in (k, k + lanes(data)):
            read_ahead(data, at)
            best = better(best, load_over(data, at, stop - at, first), largest)
    winner = spread_best(best, largest)
    for k in range(start, stop, lanes(data)):
        matches = equal_lanes(load_over(data, k, stop - k, first), winner)
        if matches:
            return k + lowest_bit(matches)
    return start


@overload(_first_best, jit_options={"_nrt": False, "forceinline": True})
def _by_dtype(data, start, stop, largest):  # type: ignore[no-untyped-def]
    return _first_best if isinstance(data.dtype, types.Complex) else _first_best_in_lanes


@kernel
def _extreme_rows(
    indptr: Buffer, indices: Buffer, data: Buffer, largest: bool, state: tuple[Buffer, ...]
) -> None:
    best, place, first_gap = state
    for row in range(len(indptr) - 1):
        start, stop = signed(indptr[row]), signed(indptr[row + 1])
        if start < stop:
            found = _first_best(data, start, stop, largest)
            best[row], place[row] = data[found], indices[found]
        while start < stop and signed(indices[start]) == first_gap[row]:
            first_gap[row], start = first_gap[row] + 1, start + 1


@kernel
def _extreme_entry(
    indptr: Buffer,
    indices: Buffer,
    data: Buffer,
    rows: Buffer,
    ncols: int,
    largest: bool,
    state: tuple[Buffer, ...],
) -> None:
    (best, place, first_gap), row = state, 0
    for start in range(0, len(data), _RUN):
        found = _first_best(data, start, min(start + _RUN, len(data)), largest)
        if place[0] < 0 or _beats(data[found], best[0], largest):
            while signed(indptr[row + 1]) <= found:
                row += 1
            best[0], place[0] = data[found], rows[row] * ncols + signed(indices[found])
    for row in range(len(rows)):
        for k in range(unsigned(indptr[row]), unsigned(indptr[row + 1])):
            if rows[row] * ncols + signed(indices[k]) != first_gap[0]:
                return
            first_gap[0] += 1


@kernel
def _extreme_columns(
    indptr: Buffer,
    indices: Buffer,
    data: Buffer,
    rows: Buffer,
    largest: bool,
    best: Buffer,
    place: Buffer,
    first_gap: Buffer,
) -> None:
    for i in range(len(indptr) - 1):
        row = rows[i]
        for k in range(unsigned(indptr[i]), unsigned(indptr[i + 1])):
            lane = indices[k]
            if place[lane] < 0 or _beats(data[k], best[lane], largest):
                best[lane], place[lane] = data[k], row
            if first_gap[lane] == row:
                first_gap[lane] = row + 1


def find_extremes(
    block: Block,
    axis: int | None,
    rows: Buffer,
    largest: bool,
    best: Buffer,
    place: Buffer,
    first_gap: Buffer,
) -> None:
    """Update each lane's best stored value, its place, and the first place with nothing stored.

    ``rows`` numbers the tile's rows. A place is a row, a column or, with no axis, a flat index.
    """
    data, state = numbers(block.data), (numbers(best), place, first_gap)
    if axis == 0:
        _extreme_columns(*structure(block), data, rows, largest, *state)
    elif axis == 1:
        _extreme_rows(*structure(block), data, largest, state)
    else:
        _extreme_entry(*structure(block), data, rows, block.shape[1], largest, state)
