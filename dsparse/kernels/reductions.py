"""Reductions as records of three steps: a partial for one block, a merge and a finish.

A *lane* is one number of the result: a row's for ``axis=1``, a column's for ``axis=0``, and the
only one for ``axis=None``. States describe stored entries and the zeros between them, and have
one column, or one element, for each lane.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce, wraps
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, device_of, namespace, with_data
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.chain import Stream

Axis = int | None
#: Squared deviations that are this share of the plain squares lose two digits at most.
_LEAST_SPREAD = 0.01
_RUN_LANES = 1 << 15


@dataclass(frozen=True)
class Reduction:
    """``partial(stream, axis, dtype, rows, *options)``, ``merge(a, b, *options)`` and
    ``finish(state, length, *options)``, where ``length`` is the number of cells in a lane."""

    partial: Callable[..., Any]
    merge: Callable[..., Any]
    lane_bytes: int


def _in_runs(func: Callable[..., Buffer]) -> Callable[..., Buffer]:
    """For a function of each lane's numbers, so that its temporaries stay in the CPU's cache."""

    @wraps(func)
    def by_runs(state: Buffer, *args: Any) -> Buffer:
        if len(state) <= _RUN_LANES or device_of(state) != "cpu":
            return func(state, *args)
        out = None
        for start in range(0, len(state), _RUN_LANES):
            run = slice(start, start + _RUN_LANES)
            part = func(*[x[run] if np.ndim(x) else x for x in (state, *args)])
            out = np.empty_like(part, shape=(len(state), *part.shape[1:])) if out is None else out
            out[run] = part
        return out

    return by_runs


def lane_count(stream: Stream, axis: Axis) -> int:
    return 1 if axis is None else stream.shape[1 - axis]


def _with_lanes(
    tiles: Iterable[tuple[Any, Block]], axis: Axis, *states: Buffer
) -> Iterator[tuple[Any, Block, list[Buffer]]]:
    """Each tile with the part of the states that it updates."""
    for rows, tile in tiles:
        lanes = [state[rows] for state in states] if axis == 1 else list(states)
        yield rows, tile, lanes
        if axis == 1 and not isinstance(rows, slice):
            for state, updated in zip(states, lanes):
                state[rows] = updated


def sum_partial(stream: Stream, axis: Axis, dtype: np.dtype[Any], rows: range) -> Buffer:
    sums = stream.xp.zeros(lane_count(stream, axis), accumulator(dtype))
    for _, tile, lanes in _with_lanes(stream.for_summing(), axis, sums):
        stream.kernels.add_sums(tile, axis, *lanes)
    return sums


def stored_partial(stream: Stream, axis: Axis, dtype: np.dtype[Any], rows: range) -> Buffer:
    counts = stream.xp.zeros(lane_count(stream, axis), np.int64)
    for _, tile, (lanes,) in _with_lanes(stream, axis, counts):
        if axis == 0:
            stream.kernels.add_sums(with_data(tile, stream.xp.ones(len(tile.data), bool)), 0, lanes)
        else:
            lanes += len(tile.data) if axis is None else tile.indptr[1:] - tile.indptr[:-1]
    return counts


def total(sums: Buffer, length: Any) -> Buffer:
    return sums


def mean_of_sums(sums: Buffer, length: Any) -> Buffer:
    return sums / (length * 1.0)


def any_of_counts(counts: Buffer, length: int) -> Buffer:
    return counts > 0


def all_of_counts(counts: Buffer, length: int) -> Buffer:
    return counts == length


def moments_partial(stream: Stream, axis: Axis, dtype: np.dtype[Any], rows: range) -> Buffer:
    """As ``shifted_moments``, which columns can do without unless one is nearly constant."""
    if axis != 0 or not rows:
        return shifted_moments(stream, axis, dtype, rows)
    state = stream.kernels.zeros((stream.shape[1], 2), np.float64)
    sums, squares = state.T

    def deviations(height: int) -> Buffer | None:
        rest = squares - sums * (sums / float(height))
        return rest if (rest >= _LEAST_SPREAD * squares).all() else None

    for done, (where, tile) in enumerate(stream.for_summing()):
        stream.kernels.add_column_powers(tile, state)
        # The first tile mostly tells, and so spares a wasted pass.
        first_of_many = not done and isinstance(where, slice) and 16 < where.stop < len(rows)
        if first_of_many and deviations(where.stop) is None:
            return shifted_moments(stream, axis, dtype, rows)
    if (rest := deviations(len(rows))) is None:
        return shifted_moments(stream, axis, dtype, rows)
    shift = stream.xp.zeros(len(sums))
    return stream.xp.stack([shift + float(len(rows)), shift, sums, rest]).T


def shifted_moments(stream: Stream, axis: Axis, dtype: np.dtype[Any], rows: range) -> Buffer:
    """Of each lane's stored values: the count, a shift, and the sum and the squared deviations.

    The shift is the lane's first value, and the sum is of values less the shift. Variance then
    keeps its digits when the mean dwarfs the spread.
    """
    state = stream.kernels.zeros((lane_count(stream, axis), 4), np.float64)
    for _, tile, lanes in _with_lanes(stream.for_summing(), axis, state):
        stream.kernels.add_moments(tile, axis, *lanes)
    count, _, sums, squares = state.T
    squares -= sums * (sums / stream.xp.maximum(count, 1))
    return state


@_in_runs
def merge_moments(a: Buffer, b: Buffer) -> Buffer:
    xp = namespace(a)
    (count_a, shift_a, sum_a, squares_a), (count_b, shift_b, sum_b, squares_b) = a.T, b.T
    shift, count = xp.where(count_a >= count_b, shift_a, shift_b), count_a + count_b
    sum_a, sum_b = sum_a + count_a * (shift_a - shift), sum_b + count_b * (shift_b - shift)
    gap = sum_b / xp.maximum(count_b, 1) - sum_a / xp.maximum(count_a, 1)
    between = gap * (count_a * count_b / xp.maximum(count, 1)) * gap
    return xp.stack([count, shift, sum_a + sum_b, squares_a + squares_b + between]).T


def mean_of_moments(state: Buffer, length: Any) -> Buffer:
    count, shift, sums, _ = state.T
    return (count * shift + sums) / (length * 1.0)


@_in_runs
def variance(state: Buffer, length: Any, ddof: float, root: bool) -> Buffer:
    xp, length = namespace(state), length * 1.0
    count, shift, sums, squares = state.T
    mean = shift + sums / xp.maximum(count, 1)
    squares = xp.maximum(squares, 0) + mean * (count * (length - count) / length) * mean
    result = squares / xp.maximum(length - ddof, 0.0)
    return xp.sqrt(result) if root else result


def _beats(a: Buffer, b: Buffer, largest: bool) -> Buffer:
    return (a > b if largest else a < b) & (b == b) | (a != a) & (b == b)


def _first_best(
    a: tuple[Buffer, Buffer], b: tuple[Buffer, Buffer], largest: bool
) -> tuple[Buffer, Buffer]:
    """The better of two (value, place) states, or the earlier. A place of -1 marks no value."""
    xp, (value_a, place_a), (value_b, place_b) = namespace(a[0]), a, b
    earlier = (place_b < place_a) & ~_beats(value_a, value_b, largest)
    take_b = (place_b >= 0) & ((place_a < 0) | _beats(value_b, value_a, largest) | earlier)
    return xp.where(take_b, value_b, value_a), xp.where(take_b, place_b, place_a)


def place_partial(
    stream: Stream, axis: Axis, dtype: np.dtype[Any], rows: range, largest: bool
) -> tuple[Buffer, Buffer]:
    """Each lane's extreme value, unstored zeros included, and where it first occurs."""
    xp, count = stream.xp, lane_count(stream, axis)
    best, place = xp.zeros(count, dtype), xp.full(count, -1, np.int64)
    first_gap = xp.zeros(count, np.int64)
    for where, tile, lanes in _with_lanes(stream, axis, best, place, first_gap):
        stream.kernels.find_extremes(tile, axis, stream.row_ids(where), largest, *lanes)
    height, width = stream.shape
    length = {None: height * width, 0: height, 1: width}[axis]
    # A lane with nothing stored has a best of zero, and a place of -1, which is last if unsigned.
    ties = (best == 0) & (first_gap.view(np.uint64) < place.view(np.uint64))
    loses = (best < 0 if largest else best > 0) & (best == best)
    gap_wins = (first_gap < length) & (loses | ties)
    best, place = xp.where(gap_wins, dtype.type(0), best), xp.where(gap_wins, first_gap, place)
    before = {None: rows.start * width, 0: rows.start, 1: 0}[axis]
    return best, xp.where(place < 0, -1, place + before) if before else place


def column_major_partial(
    stream: Stream,
    axis: None,
    dtype: np.dtype[Any],
    rows: range,
    largest: bool,
    shape: tuple[int, int],
) -> tuple[Buffer, Buffer]:
    """As ``place_partial`` with no axis, for places counted down the columns of ``shape``."""
    xp = stream.xp
    if not rows:
        return xp.zeros(1, dtype), xp.full(1, -1, np.int64)
    if stream.row_sparse:  # it may be too tall for a state on each row
        best, row = place_partial(stream, 0, dtype, rows, largest)
        places = xp.arange(shape[1]) * shape[0] + row
    else:
        best, column = place_partial(stream, 1, dtype, rows, largest)
        places = column * shape[0] + xp.arange(rows.start, rows.stop)
    value = (xp.max if largest else xp.min)(best, keepdims=True)
    return value, places[(best == value) | (best != best)].min(keepdims=True)


def _merge_column_major(
    a: Any, b: Any, largest: bool, shape: tuple[int, int]
) -> tuple[Buffer, Buffer]:
    return _first_best(a, b, largest)


def place_of_extreme(state: tuple[Buffer, Buffer], length: int) -> Buffer:
    return state[1]


def extreme_partial(
    stream: Stream, axis: Axis, dtype: np.dtype[Any], rows: range, largest: bool
) -> tuple[Buffer, Buffer]:
    """As ``place_partial``, but the place only tells whether there is a value."""
    if axis is not None:
        return place_partial(stream, axis, dtype, rows, largest)
    xp, found, stored = stream.xp, [], 0
    pick = xp.max if largest else xp.min
    for _, tile in stream:
        stored += len(tile.data)
        found += [pick(tile.data, keepdims=True)] if len(tile.data) else []
    if stored < stream.shape[0] * stream.shape[1]:
        found.append(xp.zeros(1, dtype))
    if not found:
        return xp.zeros(1, dtype), xp.full(1, -1, np.int64)
    return pick(xp.concatenate(found), keepdims=True), xp.zeros(1, np.int64)


def value_of_extreme(state: tuple[Buffer, Buffer], length: int) -> Buffer:
    return state[0]


class _Magnitudes:
    """A stream whose values are their magnitudes in float64."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[tuple[Any, Block]]:
        for rows, tile in self._stream:
            yield rows, with_data(tile, abs(tile.data.astype(np.float64, copy=False)))


def norm_partial(
    stream: Stream, axis: Axis, dtype: np.dtype[Any], rows: range, order: float
) -> tuple[Buffer | None, Buffer]:
    """A scale for each lane, or None for all ones, and the sum of ``abs(x / scale) ** order``."""
    xp = stream.xp
    sums = xp.zeros(lane_count(stream, axis), np.float64)
    if order == 2:
        tiles = _with_lanes(stream.for_summing(), axis, sums)
        if all([stream.kernels.add_squares(tile, axis, *lanes) for _, tile, lanes in tiles]):  # noqa: C419
            return None, sums
        sums[:] = 0
    magnitudes: Any = _Magnitudes(stream)
    scale, place = extreme_partial(magnitudes, axis, sums.dtype, rows, largest=order > 0)
    for _, tile, (lanes, unit) in _with_lanes(magnitudes, axis, sums, scale):
        if axis is not None:
            unit = (stream.kernels.expand if axis == 1 else stream.kernels.gather)(unit, tile)
        stream.kernels.add_sums(
            with_data(tile, _power_of_ratio(tile.data, unit, order)), axis, lanes
        )
    return xp.where(place < 0, 0 if order > 0 else np.inf, scale), sums


def _power_of_ratio(value: Buffer, scale: Buffer, order: float) -> Buffer:
    return namespace(value).where(value == scale, 1.0, (value / scale) ** order)


def merge_norms(a: tuple[Any, Buffer], b: tuple[Any, Buffer], order: float) -> tuple[Any, Buffer]:
    if a[0] is None and b[0] is None:
        return None, a[1] + b[1]
    xp = namespace(a[1])
    a, b = ((xp.sqrt(s[1]), xp.ones_like(s[1])) if s[0] is None else s for s in (a, b))
    scale = (xp.maximum if order > 0 else xp.minimum)(a[0], b[0])
    return scale, sum(sums * _power_of_ratio(unit, scale, order) for unit, sums in (a, b))


def norm(state: tuple[Any, Buffer], length: int, order: float) -> Buffer:
    scale, sums = state
    xp = namespace(sums)
    if scale is None:
        return xp.sqrt(sums)
    return xp.where((scale > 0) & (scale < np.inf), scale * sums ** (1 / order), scale)


def merge_all(merge: Callable[..., Any], options: tuple[Any, ...], *states: Any) -> Any:
    with np.errstate(all="ignore"):
        if merge is np.add and len(states) > 2:
            return reduce(operator.iadd, states[2:], states[0] + states[1])
        return reduce(lambda a, b: merge(a, b, *options), states)


def finish_as(
    finish: Callable[..., Buffer],
    args: tuple[Any, ...],
    dtype: Any,
    shape: tuple[int, ...],
    state: Any,
) -> Buffer:
    if args and isinstance(args[0], np.ndarray):  # lanes of several lengths, which broadcast
        args = (namespace(state).asarray(np.broadcast_to(args[0], shape).reshape(-1)), *args[1:])
    with np.errstate(all="ignore"):
        return finish(state, *args).astype(dtype, copy=False).reshape(shape)


SUM = Reduction(sum_partial, np.add, 8)
STORED = Reduction(stored_partial, np.add, 8)
MOMENTS = Reduction(moments_partial, merge_moments, 32)
SHIFTED_MOMENTS = Reduction(shifted_moments, merge_moments, 32)
EXTREME = Reduction(extreme_partial, _first_best, 24)
PLACE = Reduction(place_partial, _first_best, 24)
COLUMN_MAJOR_PLACE = Reduction(column_major_partial, _merge_column_major, 24)
NORM = Reduction(norm_partial, merge_norms, 8)
