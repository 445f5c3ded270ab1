"""Running a fused chain on one block, a tile of rows at a time.

A chain is a small graph of stages. The end of the chain asks its last stage for some rows, and
each stage asks its sources in turn. Rows that a filter drops are therefore never computed, and
intermediate values exist only for one tile, which stays in cache.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from dsparse.blocks import (
    Block,
    Buffer,
    RowSparse,
    full_csr,
    module_for,
    offsets_from,
    row_range,
    to_device,
    with_data,
)
from dsparse.kernels import backend_for
from dsparse.kernels.elementwise import Bound, Pending, apply_steps, stored_tiles
from dsparse.kernels.rows import Selection, as_ids, select, stack_rows, take_rows
from dsparse.kernels.steps import Step, for_cuda

#: The largest tile of a chain whose rows can grow, on a device that otherwise takes whole blocks.
_GROWN_TILE_ENTRIES = 1 << 25


@dataclass(frozen=True)
class Slot:
    """An argument of the task. One that goes ``by_row`` is cut to the rows of each tile."""

    position: int
    by_row: bool = False


class Stage:
    def tile(self, stream: "Stream", rows: Selection) -> Block:
        raise NotImplementedError

    def offsets(self, stream: "Stream") -> Buffer:
        """Like ``indptr``, but an upper bound on each row's length, found without computing it."""
        raise NotImplementedError

    @property
    def pattern(self) -> "Load | None":
        """The loaded block whose pattern every tile keeps, if there is one."""
        return None

    def is_one_pass(self, stream: "Stream") -> bool:
        """Whether it goes from a loaded block to its result with nothing stored between."""
        return False


@dataclass(frozen=True, eq=False)
class Load(Stage):
    """A block that another task made."""

    slot: Slot

    def tile(self, stream: "Stream", rows: Selection) -> Block:
        return take_rows(stream.args[self.slot.position], rows)

    def offsets(self, stream: "Stream") -> Buffer:
        return stream.args[self.slot.position].indptr

    @property
    def pattern(self) -> "Load":
        return self


@dataclass(frozen=True, eq=False)
class Stack(Stage):
    """A list of CSR blocks, one below the other, read in runs of rows without being joined."""

    slot: Slot

    def tile(self, stream: "Stream", rows: Selection) -> Block:
        blocks, parts, top = stream.args[self.slot.position], [], 0
        for block in blocks:
            if own := range(block.shape[0])[max(rows.start - top, 0) : max(rows.stop - top, 0)]:
                parts.append(take_rows(block, own))
            top += block.shape[0]
        return stack_rows(*parts) if len(parts) > 1 else (parts or [take_rows(blocks[0], rows)])[0]

    def offsets(self, stream: "Stream") -> Buffer:
        offsets = [block.indptr for block in stream.args[self.slot.position]]
        return offsets_from(stream.xp.concatenate([each[1:] - each[:-1] for each in offsets]))


@dataclass(frozen=True, eq=False)
class Pick(Stage):
    """A selection of the source's rows."""

    source: Stage
    slot: Slot

    def tile(self, stream: "Stream", rows: Selection) -> Block:
        return stream.resolve(self.source, select(stream.args[self.slot.position], rows))

    def is_one_pass(self, stream: "Stream") -> bool:
        return isinstance(self.source, Load)

    def offsets(self, stream: "Stream") -> Buffer:
        offsets, picks = stream.offsets(self.source), stream.args[self.slot.position]
        return offsets_from(select(offsets[1:], picks) - select(offsets, picks))


@dataclass(frozen=True, eq=False)
class Map(Stage):
    """Elementwise steps, which keep the source's pattern."""

    source: Stage
    steps: tuple[tuple[Step, tuple[Any, ...]], ...]

    def _bound(self, stream: "Stream", rows: Selection) -> tuple[Block, list[Bound]]:
        source = stream.resolve(self.source, rows)
        steps = [step for step, _ in self.steps]
        if stream.device == "cuda":
            steps = list(map(for_cuda, steps, [source.dtype, *[step.dtype for step in steps]]))
        operands = [[stream.resolve(arg, rows) for arg in args] for _, args in self.steps]
        return source, list(zip(steps, operands))

    def tile(self, stream: "Stream", rows: Selection, out: Buffer | None = None) -> Block:
        return apply_steps(*self._bound(stream, rows), out)

    def is_one_pass(self, stream: "Stream") -> bool:
        steps = [step for step, _ in self.steps]
        if not isinstance(self.source, Load) or any(
            isinstance(arg, Stage) for _, args in self.steps for arg in args
        ):
            return False
        if all(step.generatable and step.dtype == steps[0].dtype for step in steps):
            return len(stream.whole(self.source).data) >= stream.kernels.GENERATE_FROM
        return len(steps) == 1 and steps[0].is_direct

    def pending(self, stream: "Stream", rows: Selection) -> Pending:
        """The tile, short of the generatable steps that end it."""
        source, steps = self._bound(stream, rows)
        done = max((i + 1 for i, (step, _) in enumerate(steps) if not step.generatable), default=0)
        return Pending(apply_steps(source, steps[:done]), steps[done:])

    def offsets(self, stream: "Stream") -> Buffer:
        return stream.offsets(self.source)

    @property
    def pattern(self) -> Load | None:
        return self.source.pattern


@dataclass(frozen=True, eq=False)
class Call(Stage):
    """A function of tiles that treats each row on its own.

    Its rows are no longer than those of its sparse arguments together, unless ``bound``, called
    with the same arguments for the whole block, gives other offsets. With ``keeps_pattern``, it
    changes only the values of its first argument.
    """

    func: Callable[..., Block]
    args: tuple[Any, ...]
    bound: Callable[..., Buffer] | None = None
    keeps_pattern: bool = False
    copies_once: bool = False

    @property
    def pattern(self) -> Load | None:
        return self.args[0].pattern if self.keeps_pattern else None

    def tile(self, stream: "Stream", rows: Selection) -> Block:
        return self.func(*[stream.resolve(arg, rows) for arg in self.args])

    def is_one_pass(self, stream: "Stream") -> bool:
        return self.copies_once and isinstance(self.args[0], Load)

    def offsets(self, stream: "Stream") -> Buffer:
        if self.bound is not None:
            stream.grows = True
            whole = [stream.whole(arg) for arg in self.args]
            return self.bound(*whole)
        first, *others = {
            arg: stream.offsets(arg) for arg in self.args if isinstance(arg, Stage)
        }.values()
        return sum(others, first.astype(np.int64)) if others else first


@dataclass(frozen=True)
class Chain:
    """A task's function: ``sink(stream, *sink_args)`` over the tiles that ``stage`` gives."""

    stage: Stage
    row_sparse: bool
    device: str
    sink: Callable[..., Any]
    sink_args: tuple[Any, ...]

    def __call__(self, shape: tuple[int, ...], *args: Any) -> Any:
        stream = Stream(self, shape, args)
        try:
            with np.errstate(all="ignore"):
                return self.sink(stream, *[stream.whole(arg) for arg in self.sink_args])
        finally:
            stream.kernels.reuse_scratch(False)


def _is_dense(arg: Any) -> bool:
    return type(arg) is np.ndarray or hasattr(type(arg), "__cuda_array_interface__")


class Stream:
    """One block of a chain's result, not yet computed. A tile is valid until the next is taken."""

    def __init__(self, chain: Chain, shape: tuple[int, ...], args: Sequence[Any]) -> None:
        self.stage, self.row_sparse, self.shape = chain.stage, chain.row_sparse, shape
        self.xp, self.kernels = module_for(chain.device), backend_for(chain.device)
        self.device, self.grows = chain.device, False
        self.args = [to_device(a, chain.device) if _is_dense(a) else a for a in args]
        self._tiles: dict[Stage, tuple[Selection, Block]] = {}
        self._offsets: dict[Stage, Buffer] = {}

    def whole(self, arg: Any) -> Any:
        if isinstance(arg, Load):
            arg = arg.slot
        return self.args[arg.position] if isinstance(arg, Slot) else arg

    def resolve(self, arg: Any, rows: Selection) -> Any:
        if isinstance(arg, Stage):
            known = self._tiles.get(arg)
            if known is None or known[0] is not rows:
                known = self._tiles[arg] = (rows, arg.tile(self, rows))
            return known[1]
        if isinstance(arg, Slot):
            value = self.args[arg.position]
            return select(value, rows) if arg.by_row else value
        return arg

    def offsets(self, stage: Stage) -> Buffer:
        if stage not in self._offsets:
            self._offsets[stage] = stage.offsets(self)
        return self._offsets[stage]

    def cuts(self) -> list[int]:
        """The first row of each tile, and the height."""
        height, size = self.shape[0], self.kernels.TILE_ENTRIES
        if isinstance(self.stage, Load):
            return [0, height]
        if isinstance(self.stage, Map) and isinstance(self.stage.source, Load):
            size *= max(1, 4 // max(step.dtype.itemsize for step, _ in self.stage.steps))
            if len(self.whole(self.stage.source).data) <= size:
                return [0, height]  # known without reading an offset, for which a GPU would wait
        offsets = self.offsets(self.stage)
        size = min(size, _GROWN_TILE_ENTRIES) if self.grows else size
        if (total := int(offsets[-1])) <= size:
            return [0, height]
        count = -(-total // size)
        marks = self.xp.arange(1, count, dtype=offsets.dtype) * (total // count)
        return sorted({0, height, *self.xp.searchsorted(offsets, marks).tolist()})

    def ranges(self, cuts: list[int]) -> Iterator[range]:
        for start, stop in pairwise(cuts):
            self.kernels.reuse_scratch(True)
            yield range(start, stop)
        self.kernels.reuse_scratch(False)

    def __iter__(self) -> Iterator[tuple[Any, Block]]:
        """Pairs of an index into the block's rows, and a CSR tile that holds those rows.

        A row-sparse block yields its stored rows alone, so one sink serves both kinds of block.
        """
        if not self.row_sparse:
            for rows in self.ranges(self.cuts()):
                yield slice(rows.start, rows.stop), self.resolve(self.stage, rows)
            return
        full = None
        for rows in self.ranges(self._stored_cuts()):
            block = self.resolve(self.stage, rows)
            for part in stored_tiles(block):
                values = self.xp.ascontiguousarray(block.data[part])
                if full is None or len(values) > full.shape[0]:
                    full = full_csr(values)
                tile = with_data(row_range(full, 0, len(values)), values.reshape(-1))
                yield block.indices[part] + rows.start, tile

    def _stored_cuts(self) -> list[int]:
        """As ``cuts``, by the stored rows of a row-sparse block that lines up with the result."""
        height = self.shape[0]
        loaded = [x for x in self.args if isinstance(x, RowSparse) and x.shape[0] == height]
        if not loaded or isinstance(self.stage, Load):
            return [0, height]
        block = max(loaded, key=lambda x: x.nnz)
        return [0, *[int(block.indices[part.start]) for part in stored_tiles(block)[1:]], height]

    def for_summing(self) -> Iterator[tuple[Any, Block | Pending]]:
        """The same pairs, for ``add_sums``, ``add_squares`` and ``add_moments``.

        A GPU has no cache to hold a tile, so there those kernels apply the last steps themselves.
        """
        if self.device == "cpu" or self.row_sparse or not isinstance(self.stage, Map):
            yield from self
            return
        for rows in self.ranges(self.cuts()):
            yield slice(rows.start, rows.stop), self.stage.pending(self, rows)

    def row_ids(self, rows: Any) -> Buffer:
        """The numbers within the block of a tile's rows."""
        return as_ids(range(rows.start, rows.stop), self.xp) if isinstance(rows, slice) else rows
