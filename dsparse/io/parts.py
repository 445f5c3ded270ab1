"""From parts of files, which hold entries in any order, to the row blocks of an array.

A reader first surveys each part. If the parts then hold rows apart from each other, in order, each
becomes a block. Otherwise they are shuffled, each only to the blocks that its rows reach.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from dsparse.array.creation import new_layout
from dsparse.blocks import Block, Buffer, Piece, index_dtype
from dsparse.errors import FormatError
from dsparse.expr import storage
from dsparse.expr.lowering import compute_blocks
from dsparse.expr.nodes import Blockwise, Layout, Node, Source
from dsparse.graph import partition
from dsparse.graph.operands import PerBlock, RowNumbers
from dsparse.kernels import pieces
from dsparse.kernels.canonical import canonical, check_ids, wrap_checked

#: Gives a part's rows, columns and values. The ids are within the array's shape.
Read = Callable[..., tuple[Buffer, Buffer, Buffer]]
#: Even rows with no entries cost memory and blocks, so a file cannot claim any number.
MAX_ROWS = 2**40
_SAMPLED_ROWS = 512


def over_parts(label: str, func: Callable[..., Any], parts: Sequence[Any], *args: Any) -> Node:
    """A node whose tasks give ``func(part, *args)``, whatever that is."""
    layout = Layout((0, 0), np.dtype(bool), (0,) * len(parts))
    return Blockwise(label, layout, (PerBlock(parts), *args), func)


def run_on_parts(
    label: str, func: Callable[..., Any], parts: Sequence[Any], *args: Any
) -> list[Any]:
    """``func(part, *args)`` for each part, now, on the workers."""
    return compute_blocks(over_parts(label, func, parts, *args)) if parts else []


@dataclass(frozen=True)
class Survey:
    """What one part holds."""

    part: Any
    entries: int
    reach: range
    #: Some entries' rows, evenly spaced.
    sample: Buffer
    #: If the part opens with all of its lowest row: those entries, their bytes, and the next row.
    opening: tuple[int, int, int] | None = None


def survey(part: Any, rows: Buffer, opening_bytes: int | None = None) -> Survey:
    """``opening_bytes`` is where the row first changes, for a span of text."""
    if not len(rows):
        return Survey(part, 0, range(0), np.empty(0, np.int64))
    reach, opening = range(int(rows.min()), int(rows.max()) + 1), None
    if opening_bytes is not None and rows[0] == reach.start:
        run = int((rows != rows[0]).argmax()) or len(rows)
        following = int(rows[run:].min(initial=reach.stop - 1)) + (run == len(rows))
        opening = (run, opening_bytes, following) if following > reach.start else None
    sample = rows[:: -(-len(rows) // _SAMPLED_ROWS)].astype(np.int64)
    return Survey(part, len(rows), reach, sample, opening)


def _cut_between_rows(surveys: Sequence[Survey]) -> list[Survey]:
    """The same text, with a row that runs over the end of a span moved wholly into it."""
    done = [surveys[0]]
    for this in surveys[1:]:
        last = done[-1]
        if this.opening and last.reach[-1] == this.reach.start:
            entries, size, following = this.opening
            if spans := last.part.grow(this.part, size):
                done[-1] = replace(last, part=spans[0], entries=last.entries + entries)
                rest = range(following, this.reach.stop)
                this = Survey(spans[1], this.entries - entries, rest, this.sample)
        done += [this] if this.entries else []
    return done


def _balanced_chunks(surveys: Sequence[Survey], layout: Layout) -> partition.Chunks:
    rows = np.concatenate([s.sample for s in surveys])
    weights = np.concatenate([np.full(len(s.sample), s.entries / len(s.sample)) for s in surveys])
    count = partition.block_count(partition.csr_bytes(0, layout.likely_entries, layout.dtype))
    cuts = np.quantile(rows, np.arange(1, count) / count, weights=weights, method="inverted_cdf")
    return partition.from_cuts(np.clip(cuts, 0, layout.shape[0]).tolist(), layout.shape[0])


def _piece_of(triplets: tuple[Buffer, Buffer, Buffer], reach: range, ncols: int) -> Piece:
    check_ids(triplets[1], ncols, "column")
    piece = pieces.from_triplets(*triplets, ncols)
    if len(piece.ids) and not reach.start <= piece.ids[0] <= piece.ids[-1] < reach.stop:
        raise FormatError("a file holds other rows than when it was opened: read it again")
    return piece


def _piece(part: Any, reach: range, ncols: int, read: Read, *args: Any) -> Piece:
    return _piece_of(read(part, *args), reach, ncols)


def _block(part: Any, rows: range, ncols: int, duplicates: str, read: Read, *args: Any) -> Block:
    ids, columns, values = triplets = read(part, *args)
    if (ids[1:] < ids[:-1]).any():
        return pieces.assemble(rows.start, rows.stop, duplicates, _piece_of(triplets, rows, ncols))
    width = index_dtype(rows.stop) if ids.dtype == np.int32 else np.int64
    indptr = ids.astype(width, copy=False).searchsorted(
        np.arange(rows.start, rows.stop + 1, dtype=width)
    )
    # The columns may be a view that would keep the rows alive too.
    return canonical(wrap_checked(values, columns.copy(), indptr, (len(rows), ncols)), duplicates)


def from_parts(
    label: str,
    surveys: Sequence[Survey],
    read: Read,
    args: tuple[Any, ...],
    *,
    shape: tuple[int, int],
    dtype: Any,
    chunks: Any,
    duplicates: str = "sum",
) -> Node:
    """A CSR node of the entries that ``read(part, *args)`` gives for each surveyed part."""
    layout = new_layout(shape, "csr", dtype, chunks, "cpu", sum(s.entries for s in surveys))
    filled = [s for s in surveys if s.entries]
    if filled and partition.is_auto(chunks):
        tallest = max(partition.chunk_bytes() // 4, 1024)
        apart = _cut_between_rows(filled)
        if all(a.reach.stop <= b.reach.start for a, b in pairwise(apart)):
            heights = partition.from_cuts([s.reach.start for s in apart[1:]], shape[0])
            if max(heights) <= tallest:
                own = (PerBlock([s.part for s in apart]), RowNumbers(), shape[1], duplicates)
                return Source(label, layout.derive(chunks=heights), (*own, read, *args), _block)
        layout = layout.derive(chunks=partition.split(_balanced_chunks(filled, layout), tallest))
    filled = filled or [surveys[0]]
    reach = tuple(s.reach for s in filled)
    args = (PerBlock([s.part for s in filled]), PerBlock(reach), shape[1], read, *args)
    sending = Source(f"{label}_part", layout.derive(chunks=(0,) * len(filled)), args, _piece)
    return storage.from_pieces(label, sending, layout, duplicates, reach)
