"""Kernels that fold a tile into the states of a reduction. See ``kernels.reductions``."""

from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, namespace
from dsparse.kernels.cuda.generated import entry_value
from dsparse.kernels.cuda.launch import LANES, extent, for_entries, sum_entries
from dsparse.kernels.cuda.memory import zeros
from dsparse.kernels.elementwise import Pending

# Squares of magnitudes between these bounds can be summed without overflow or underflow.
_SQUARES = """
const double size = abs(double(x));
term = size * size;
if (sizeof(x) == 8 && (size > 1e140 || (size < 1e-140 && size != 0))) *unsafe = true;
"""
_MOMENTS = """
const double less = double(x) - shift_of((Moments*)sums + lane, double(x));
term = Moments{1, 0, less, less * less};
"""


def _fold(name: str, body: str, tile: Block | Pending, axis: int | None, **states: Any) -> None:
    """One kernel runs the tile's pending steps and the body, so their values are never stored."""
    block, steps = tile if isinstance(tile, Pending) else (tile, ())
    code, arguments = entry_value(block, steps)
    sum_entries(name, code + body, axis, *extent(block), **arguments, **states)


def add_sums(tile: Block | Pending, axis: int | None, sums: Buffer) -> None:
    _fold("sums", "term = sums_t(x);", tile, axis, sums=sums)


def add_squares(tile: Block | Pending, axis: int | None, sums: Buffer) -> bool:
    unsafe = zeros(1, bool)
    _fold("squares", _SQUARES, tile, axis, sums=sums, unsafe=unsafe)
    return tile.dtype != np.float64 or not unsafe[0]


def add_column_powers(tile: Block | Pending, sums: Buffer) -> None:
    body = "term = Powers{double(x), double(x) * double(x)};"
    _fold("powers", body, tile, 0, state="Powers", sums=sums)


def add_moments(tile: Block | Pending, axis: int | None, state: Buffer) -> None:
    _fold("moments", _MOMENTS, tile, axis, state="Moments", sums=state)


# For each axis: an entry's place in its lane, and whether the next place is stored too.
_PLACE = {0: "rows[row]", 1: "indices[k]", None: "rows[row] * ncols + indices[k]"}
_NEXT_ROW = "row + 1 < height && rows[row + 1] == rows[row] + 1"
_NEXT_COLUMN = "k + 1 < indptr[row + 1] && indices[k + 1] == indices[k] + 1"
_FOLLOWED = {
    0: f"{_NEXT_ROW} && find(indptr, indices, row + 1, indices[k]) >= 0",
    1: _NEXT_COLUMN,
    None: f"indices[k] + 1 < ncols ? {_NEXT_COLUMN} : "
    f"{_NEXT_ROW} && find(indptr, indices, row + 1, 0) >= 0",
}
# A lane whose first gap is filled gets a gap past every place, which the next kernel lowers.
_COMPETE = """
const i64 lane = {lane}, here = {place};
compete(winners + lane, data, k, largest);
if (first_gap[lane] == here) first_gap[lane] = 0x7fffffffffffffffll;
"""
_SETTLE = """
const i64 lane = {lane}, here = {place};
if (first_gap[lane] > here + 1 && !({followed})) ATOMIC_MIN(first_gap + lane, here + 1);
if (winners[lane] == k && (place[lane] < 0 || beats(data[k], best[lane], largest))) {{
    best[lane] = data[k];
    place[lane] = here;
}}
"""


def find_extremes(
    block: Block,
    axis: int | None,
    rows: Buffer,
    largest: bool,
    best: Buffer,
    place: Buffer,
    first_gap: Buffer,
) -> None:
    xp = namespace(rows)
    arguments = {
        "indices": block.indices,
        "data": block.data,
        "rows": xp.ascontiguousarray(rows),
        "ncols": block.shape[1],
        "largest": largest,
        "winners": xp.full(len(best), -1, np.int64),
        "best": best,
        "place": place,
        "first_gap": first_gap,
    }
    for name, body in (("compete", _COMPETE), ("settle", _SETTLE)):
        code = body.format(lane=LANES[axis], place=_PLACE[axis], followed=_FOLLOWED[axis])
        for_entries(name, code, *extent(block), **arguments)
