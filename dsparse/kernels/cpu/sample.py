"""Random patterns and values. Each is a function of the seed and its position alone."""

from typing import Any

import numpy as np

from dsparse.blocks import Buffer
from dsparse.kernels.cpu.jit import inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inline
def _mix(x: Any) -> Any:
    """The output function of SplitMix64."""
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@inline
def _row_state(seed: Any, row: int) -> Any:
    return _mix(seed + np.uint64(row) * _GOLDEN)


@inline
def _draw(state: Any, count: int) -> float:
    """A number strictly between 0 and 1."""
    word = _mix(state + np.uint64(count + 1) * _GOLDEN)
    return (np.int64(word >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def _uniforms(seed: Any, rows: Buffer, columns: Buffer, out: Buffer) -> None:
    for k in range(len(out)):
        out[k] = _draw(_row_state(seed, rows[k]), columns[k])


def uniforms(seed: int, rows: Buffer, columns: Buffer) -> Buffer:
    """A number in (0, 1) for each position. The two int64 arrays broadcast."""
    out = np.empty(np.broadcast_shapes(rows.shape, columns.shape))
    rows, columns = (
        x if x.shape == out.shape else np.broadcast_to(x, out.shape).copy() for x in (rows, columns)
    )
    _uniforms(np.uint64(seed), rows.reshape(-1), columns.reshape(-1), out.reshape(-1))
    return out


@kernel
def _walk_rows(
    seed: Any,
    first_row: int,
    row: int,
    ncols: int,
    rates: Buffer,
    falling: bool,
    indptr: Buffer,
    indices: Buffer,
) -> int:
    while row < len(rates):
        state, stored, column, draws = _row_state(seed, first_row + row), indptr[row], 0, 0
        chance, scale = -1.0, 0.0
        while column < ncols:
            # Skip ahead at a chance that bounds the true one, then accept in proportion.
            here = min(1.0, rates[row] / (column + 1)) if falling else rates[row]
            if here > chance or here < 0.8 * chance:
                chance, scale = here, 1 / np.log1p(-here)
            skip = np.log(_draw(state, draws)) * scale
            if not skip < ncols - column:
                break
            column += min(int(skip), ncols - column - 1) + 1
            if not falling or _draw(state, draws + 1) * chance * column < rates[row]:
                if stored == len(indices):
                    return row
                indices[stored] = column - 1
                stored += 1
            draws += 2
        row += 1
        indptr[row] = stored
    return row


def bernoulli_rows(
    seed: int, first_row: int, ncols: int, rates: Buffer, falling: bool, expected: float, width: Any
) -> tuple[Buffer, Buffer]:
    """Column indices and offsets. Row ``i`` holds column ``j`` with chance ``rates[i]``, or
    ``rates[i] / (j + 1)`` if ``falling``."""
    indptr, row = np.zeros(len(rates) + 1, np.int64), 0
    indices = np.empty(int(expected + 6 * expected**0.5) + 16, width)
    while (
        row := _walk_rows(np.uint64(seed), first_row, row, ncols, rates, falling, indptr, indices)
    ) < len(rates):
        indices.resize(2 * len(indices), refcheck=False)
    indices.resize(indptr[-1], refcheck=False)
    return indices, indptr
