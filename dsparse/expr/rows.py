"""Nodes that select, regroup or move whole rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from dask.task_spec import TaskRef

from dsparse.expr import sources
from dsparse.expr.nodes import Blockwise, Layout, Node, Regroup, Select, Shuffle, Stored
from dsparse.graph import partition
from dsparse.graph.operands import PerBlock
from dsparse.graph.partition import Chunks
from dsparse.kernels import pieces, rows as kernels
from dsparse.kernels.rows import Selection

Ids = np.ndarray[Any, Any]


def _resized(layout: Layout, chunks: Chunks) -> Layout:
    entries = layout.known_entries
    if entries is not None:
        entries *= sum(chunks) / max(layout.shape[0], 1)
    return layout.derive(shape=layout.block_shape(sum(chunks)), chunks=chunks, entries=entries)


def _select(label: str, node: Node, parts: Sequence[tuple[int, Selection]]) -> Node:
    origins, picks = zip(*parts)
    layout = _resized(node.layout, tuple(len(rows) for rows in picks))
    return Select(label, layout, (node, PerBlock(picks)), origins)


def within(selection: Selection, span: range) -> Selection:
    """The part of a range or a sorted array that falls in a span, counted from its start."""
    if not isinstance(selection, range):
        first, last = selection.searchsorted([span.start, span.stop])
        return selection[first:last] - span.start
    if selection.step < 0:
        return within(selection[::-1], span)[::-1]
    first, last = (
        max(0, -((selection.start - edge) // selection.step)) for edge in (span.start, span.stop)
    )
    part = selection[first:last]
    return range(part.start - span.start, part.stop - span.start, part.step)


def is_sorted(selection: Selection) -> bool:
    return isinstance(selection, range) or bool((selection[1:] >= selection[:-1]).all())


def take_rows(node: Node, selection: Selection) -> Node:
    """Rows by a range or by ids in range. Blocks that give no row are never computed."""
    if isinstance(selection, range) and selection == range(node.shape[0]):
        return node
    if not len(selection):
        return sources.zeros(_resized(node.layout, (0,)))
    if is_sorted(selection):
        parts = [
            (i, within(selection, span)) for i, span in enumerate(partition.spans(node.chunks))
        ]
        backwards = isinstance(selection, range) and selection.step < 0
        parts = [part for part in parts if len(part[1])][:: -1 if backwards else 1]
        return _select("getitem", node, parts)
    count = -(-len(node.chunks) * len(selection) // node.shape[0])
    nbytes = node.layout.likely_bytes * len(selection) / node.shape[0]
    count = max(min(count, len(selection) // 64), partition.block_count(nbytes))
    chunks = partition.even(len(selection), count)
    if len(node.chunks) == 1:
        return _select(
            "take", node, [(0, selection[s.start : s.stop]) for s in partition.spans(chunks)]
        )
    return move_rows("take", node, selection, None, chunks)


def group_by_block(rows: Ids, chunks: Chunks) -> list[Ids]:
    """For each block, the places in ``rows`` of the rows that it holds, in order."""
    owners = np.searchsorted(np.cumsum(chunks), rows, side="right")
    order = np.argsort(owners.astype(np.min_scalar_type(len(chunks))), kind="stable")
    return np.split(order, np.cumsum(np.bincount(owners, minlength=len(chunks)))[:-1])


def move_rows(label: str, node: Node, rows: Ids, targets: Ids | None, chunks: Chunks) -> Node:
    """An array whose rows ``targets``, which rise, are the node's ``rows``. None means all."""
    spans, groups = partition.spans(node.chunks), group_by_block(rows, node.chunks)
    local = [rows[group] - span.start for group, span in zip(groups, spans)]
    places = groups if targets is None else [targets[group] for group in groups]
    parts = Blockwise(
        f"{label}_send", node.layout, (node, PerBlock(local), PerBlock(places)), pieces.moved
    )
    reach = tuple(range(p[0], p[-1] + 1) if len(p) else range(0) for p in places)
    entries = _resized(node.layout, (len(rows),)).entries
    return Shuffle(
        label, replace(_resized(node.layout, chunks), entries=entries), (parts,), None, reach
    )


def rechunk(node: Node, chunks: Chunks) -> Node:
    if chunks == node.chunks:
        return node
    if node.layout.counts is not None and not any(node.layout.counts):
        return sources.zeros(node.layout.derive(chunks=chunks))
    groups = list(partition.overlaps(node.chunks, chunks))
    parts = [part for group in groups for part in group]
    whole = parts == [(i, range(size)) for i, size in enumerate(node.chunks)]
    cut = node if whole else _select("rechunk", node, parts)
    if len(parts) == len(chunks):
        return cut
    if not whole and isinstance(node, Stored) and node.layout.counts is not None:
        # Blocks that are held anyway can be cut into views, which are then copied only once.
        blocks = PerBlock([TaskRef((node.name, i)) for i, _ in parts], [node.layer], cut.token)
        cut = Blockwise("rechunk_view", cut.layout, (blocks, cut.args[1]), kernels.take_rows)
    return Regroup("rechunk", node.layout.derive(chunks=chunks), (cut,), tuple(map(len, groups)))


def on_common_blocks(nodes: Sequence[Node]) -> list[Node]:
    """Nodes of one height, on the blocks of whichever has most."""
    chunks = max((node.chunks for node in nodes), key=len)
    return [rechunk(node, chunks) for node in nodes]


def stack(nodes: Sequence[Node]) -> Node:
    """Nodes of one dtype and row shape, one below the other."""
    if len(nodes) == 1:
        return nodes[0]
    layouts = [node.layout for node in nodes]
    layout = _resized(layouts[0], tuple(size for node in nodes for size in node.chunks))
    sizes: list[Any] = [each.known_entries for each in layouts]
    known = all(each.counts is not None for each in layouts)
    counts = tuple(count for each in layouts for count in each.counts or ()) if known else None
    layout = replace(layout, entries=None if None in sizes else sum(sizes), counts=counts)
    return Regroup("concatenate", layout, tuple(nodes), (1,) * len(layout.chunks))
