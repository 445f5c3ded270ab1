"""Elementwise operators on blocks: chains of steps on one pattern, and merges of two."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from dsparse.blocks import Block, Buffer, RowSparse, namespace, with_data
from dsparse.kernels import backend
from dsparse.kernels.steps import Step, evaluate

#: A step with its dense arguments, in order.
Bound = tuple[Step, Sequence[Any]]


class Pending(NamedTuple):
    """A CSR tile, and generatable steps that the kernel which reads it has yet to apply."""

    block: Block
    steps: Sequence[Bound]

    @property
    def dtype(self) -> Any:
        return self.steps[-1][0].dtype if self.steps else self.block.dtype


def entry_rows(block: Block) -> Buffer:
    """The row of each stored entry of a CSR block."""
    rows = namespace(block.data).arange(block.shape[0], dtype=block.indptr.dtype)
    return backend(block.data).expand(rows, block)


def _at_entries(block: Block, kind: str, operand: Any) -> Any:
    if kind == "scalar":
        return operand
    if isinstance(block, RowSparse):
        return operand if kind == "column" else operand[block.indices]
    if kind == "full":
        return operand[entry_rows(block), block.indices]
    if kind == "row":
        return backend(block.data).expand(operand.reshape(-1), block)
    return backend(block.data).gather(operand.reshape(-1), block)


def stored_tiles(block: RowSparse) -> list[slice]:
    """Runs of stored rows, each of a tile's size."""
    height = max(1, backend(block.data).TILE_ENTRIES // max(math.prod(block.shape[1:]), 1))
    return [slice(top, top + height) for top in range(0, len(block.indices), height)]


def apply_steps(block: Block, steps: Sequence[Bound], out: Buffer | None = None) -> Block:
    """A chain of steps on a block's values. The last one writes into ``out``, if given."""
    kernels = backend(block.data)
    buffered = len(steps) > 1 or any(not step.is_direct for step, _ in steps)
    if isinstance(block, RowSparse) and buffered and len(tiles := stored_tiles(block)) > 1:
        out = namespace(block.data).empty(block.data.shape, steps[-1][0].dtype)
        for rows in tiles:
            tile = RowSparse(block.data[rows], block.indices[rows], block.shape)
            apply_steps(tile, steps, out[rows])
        return with_data(block, out)
    generate = not isinstance(block, RowSparse) and len(block.data) >= kernels.GENERATE_FROM
    runs: list[list[Bound]] = []
    for (generated, _), run in groupby(
        steps, lambda b: (generate and b[0].generatable, b[0].dtype)
    ):
        members = list(run)
        runs += [members] if generated else [[bound] for bound in members]
    for members in runs:
        step, operands = members[-1]
        if members is runs[-1] and out is not None:
            values = out
        else:
            values = kernels.scratch(block.data.shape, step.dtype)
        if generate and step.generatable:
            kernels.run_generated(block, members, values)
            block = with_data(block, values)
            continue
        dense = iter(operands)
        arguments = [
            block.data if kind == "value" else _at_entries(block, kind, next(dense))
            for kind in step.kinds
        ]
        block = with_data(block, evaluate(step, arguments, values))
    return block


def align(a: Block, b: Block, union: bool = True) -> tuple[Block, Block]:
    """Two blocks on the union or the intersection of their patterns, padded with zeros."""
    if isinstance(a, RowSparse):
        return _align_rows(a, b, union)
    if a.indices is b.indices and a.indptr is b.indptr:
        return a, b
    return backend(a.data).align(a, b, union)


def merge_ids(a: Buffer, b: Buffer, union: bool) -> tuple[Buffer, list[Buffer]]:
    """The union or intersection of sorted ids, and the place of each in either list, or -1."""
    xp = namespace(a)
    every = xp.concatenate([a, b])
    order = xp.argsort(every, kind="stable")  # on the CPU, one merge of the two sorted runs
    every, repeated = every[order], xp.zeros(len(every) + 1, bool)
    repeated[1:-1] = every[1:] == every[:-1]
    first = xp.flatnonzero(~repeated[:-1] if union else repeated[1:])
    in_a, in_b = order[first], order[first + repeated[first + 1]] - len(a)
    return every[first], [xp.where(in_a < len(a), in_a, -1), xp.maximum(in_b, -1)]


def _padded_rows(block: RowSparse, places: Buffer) -> Buffer:
    if not len(block.data):
        return namespace(places).zeros((len(places), *block.shape[1:]), block.dtype)
    rows = block.data.take(places, axis=0)
    rows[namespace(places).flatnonzero(places < 0)] = 0
    return rows


def _align_rows(a: RowSparse, b: RowSparse, union: bool) -> tuple[Block, Block]:
    if a.indices is b.indices:
        return a, b
    ids, places = merge_ids(a.indices, b.indices, union)
    a, b = (
        RowSparse(x.data if len(ids) == len(x.indices) else _padded_rows(x, own), ids, x.shape)
        for x, own in zip((a, b), places)
    )
    return a, b


def _combine_rows(a: RowSparse, b: RowSparse, step: Step) -> RowSparse:
    ids, places = merge_ids(a.indices, b.indices, union=not step.keeps_zero)
    out = RowSparse(namespace(ids).empty((len(ids), *a.shape[1:]), step.dtype), ids, a.shape)
    for rows in stored_tiles(out):
        padded = [_padded_rows(x, own[rows]) for x, own in zip((a, b), places)]
        evaluate(step, padded, out.data[rows])
    return out


def combine(a: Block, b: Block, step: Step) -> Block:
    """A binary step on two sparse blocks. The result may store zeros."""
    if isinstance(a, RowSparse) and a.indices is not b.indices:
        return _combine_rows(a, b, step)
    a, b = align(a, b, union=not step.keeps_zero)
    out = backend(a.data).scratch(a.data.shape, step.dtype)
    return with_data(a, evaluate(step, (a.data, b.data), out))


def keep_entries(block: Block, keep: Buffer) -> Block:
    """Drop the entries where ``keep`` is false. A row-sparse block zeroes them instead."""
    if isinstance(block, RowSparse):
        return with_data(block, namespace(keep).where(keep, block.data, block.dtype.type(0)))
    return block if keep.all() else backend(block.data).compress(block, keep)


def drop_zeros(block: Block) -> Block:
    """Drop stored zeros, or for a row-sparse block the rows that hold nothing else."""
    stored = backend(block.data).scratch(block.data.shape, bool)
    namespace(stored).not_equal(block.data, block.dtype.type(0), out=stored)
    if not isinstance(block, RowSparse):
        return keep_entries(block, stored)
    kept = stored.any(axis=tuple(range(1, block.ndim)))
    return RowSparse(block.data[kept], block.indices[kept], block.shape)
