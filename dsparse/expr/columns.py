"""Nodes that select, place or join columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dsparse.blocks import index_dtype, offsets_from
from dsparse.expr.nodes import Layout, Node, Rowwise
from dsparse.expr.rereading import on_last_reading
from dsparse.expr.rows import is_sorted, on_common_blocks
from dsparse.graph.operands import Dense, Whole
from dsparse.kernels import columns as kernels
from dsparse.kernels.rows import Selection, as_ids

#: Up to this width a table with a number for each column beats searching the kept ones.
_TABLE_COLUMNS = 1 << 20


def shared(selection: Selection) -> Any:
    """A selection as a task argument that stands in the graph once."""
    return (
        selection if selection is None or isinstance(selection, range) else Whole(Dense(selection))
    )


def table_pays(node: Node, columns: Selection) -> bool:
    return node.shape[1] <= max(_TABLE_COLUMNS, 32 * len(columns))


def resized(layout: Layout, length: int, axis: int = 1) -> Layout:
    entries = layout.known_entries
    if entries is not None:
        entries *= length / max(layout.shape[axis], 1)
    return layout.derive(
        shape=(*layout.shape[:axis], length, *layout.shape[axis + 1 :]), entries=entries
    )


def take_columns(node: Node, selection: Selection, axis: int = 1) -> Node:
    """Columns by a range or by ids in range. A row-sparse node takes any axis but the first."""
    ncols, layout = node.shape[axis], resized(node.layout, len(selection), axis)
    if isinstance(selection, range) and selection == range(ncols):
        return node
    if node.row_sparse:
        return Rowwise("getitem", layout, (node, axis, shared(selection)), kernels.take_stored)
    if not len(selection):
        return Rowwise("getitem", layout, (node, range(0)), kernels.take_ascending)
    if isinstance(selection, range):
        if selection.step < 0:
            return Rowwise(
                "", layout, (take_columns(node, selection[::-1]),), kernels.reverse_columns
            )
        if selection.step == 1 or ncols > _TABLE_COLUMNS:
            window = selection.step == 1
            return Rowwise(
                "getitem", layout, (node, selection), kernels.take_ascending, copies_once=window
            )
        selection = as_ids(selection)
    if not (selection[1:] > selection[:-1]).all():
        distinct, counts = np.unique(selection, return_counts=True)
        routes = shared(offsets_from(counts)), shared(np.argsort(selection, kind="stable"))
        bound = kernels.spread_bound if len(distinct) < len(selection) else None
        return Rowwise(
            "take",
            layout,
            (take_columns(node, distinct), *routes, len(selection), is_sorted(selection)),
            kernels.spread,
            bound,
        )
    if not table_pays(node, selection):
        return Rowwise("getitem", layout, (node, shared(selection)), kernels.take_ascending)
    table = np.full(ncols, -1, index_dtype(ncols))
    table[selection] = np.arange(len(selection))
    args = (node, shared(table), len(selection))
    return Rowwise("getitem", layout, args, kernels.take_by_table, copies_once=True)


def join(nodes: Sequence[Node], axis: int) -> Node:
    """Nodes of one dtype and height, side by side."""
    nodes = on_last_reading(on_common_blocks(nodes))
    layout = resized(nodes[0].layout, sum(node.shape[axis] for node in nodes), axis)
    return Rowwise("concatenate", layout, (axis, *nodes), kernels.join_columns)
