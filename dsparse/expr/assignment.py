"""Nodes that broadcast an array, or replace some of its rows and columns."""

from typing import Any

import numpy as np

from dsparse.blocks import Block, RowSparse, namespace, with_data
from dsparse.expr import sources
from dsparse.expr.columns import resized, shared, table_pays, take_columns
from dsparse.expr.elementwise import Outcome, combine
from dsparse.expr.nodes import Blockwise, Node, NodeArgument, Rowwise
from dsparse.expr.rows import move_rows, rechunk, take_rows
from dsparse.graph import partition
from dsparse.graph.operands import PerBlock, RowNumbers
from dsparse.graph.partition import Chunks
from dsparse.kernels import columns as kernels, positions, rows as row_kernels
from dsparse.kernels.convert import from_coordinates
from dsparse.kernels.elementwise import align, keep_entries
from dsparse.kernels.rows import Selection, as_ids


def _repeat_row(block: Block, height: int) -> Block:
    if isinstance(block, RowSparse) and not len(block.indices):
        return RowSparse(block.data, block.indices, (height, *block.shape[1:]))
    return row_kernels.take_rows(block, namespace(block.data).zeros(height, np.int64))


def _widen_rows(block: RowSparse, row_shape: tuple[int, ...]) -> RowSparse:
    xp = namespace(block.data)
    return with_data(block, xp.broadcast_to(block.data, (len(block.data), *row_shape)).copy())


def broadcast(node: Node, shape: tuple[int, ...], chunks: Chunks | None = None) -> Node:
    """``chunks`` are for the new rows, if a single row is repeated."""
    if node.shape[1:] != shape[1:]:
        layout = resized(node.layout, shape[1]).derive(shape=(node.shape[0], *shape[1:]))
        if node.row_sparse:
            node = Rowwise("broadcast", layout, (node, shape[1:]), _widen_rows)
        else:
            node = take_columns(node, np.zeros(shape[1], np.int64))
    if node.shape[0] == shape[0]:
        return node
    layout = resized(node.layout, shape[0], axis=0)
    chunks = chunks or partition.choose("auto", shape[0], layout.likely_bytes)
    args = (NodeArgument(rechunk(node, (1,)), shared=True), PerBlock(chunks))
    return Blockwise("broadcast", layout.derive(chunks=chunks), args, _repeat_row)


def rising(selection: Selection) -> tuple[Selection, Selection]:
    """The distinct ids in order, and where each last stands in the selection."""
    if isinstance(selection, range):
        order = slice(None, None, 1 if selection.step > 0 else -1)
        return selection[order], range(len(selection))[order]
    if (selection[1:] > selection[:-1]).all():
        return selection, np.arange(len(selection))
    distinct, last = np.unique(selection[::-1], return_index=True)
    return distinct, len(selection) - 1 - last


def clear(node: Node, rows: Selection, columns: Selection | None = None) -> Node:
    """Zero some rows, in all columns or some. Both selections rise."""
    if isinstance(columns, np.ndarray) and not node.row_sparse and table_pays(node, columns):
        ids, columns = columns, np.zeros(node.shape[1], bool)
        columns[ids] = True
    args = (node, RowNumbers(), shared(rows), shared(columns))
    return Rowwise(
        "setitem", node.layout.derive(), args, positions.clear, copies_once=columns is None
    )


def overlay(base: Node, values: Node) -> Node:
    """Add ``values``, which are stored only where ``base`` is zero."""
    return combine(
        "setitem", np.add, base, rechunk(values, base.chunks), Outcome(base.dtype, True, False)
    )


def place_columns(node: Node, columns: Selection, ncols: int) -> Node:
    """A wider array with these as its ``columns``, which rise."""
    layout = node.layout.derive(shape=(node.shape[0], ncols, *node.shape[2:]))
    return Rowwise("", layout, (node, shared(columns), ncols), kernels.place_columns)


def assign_points(node: Node, rows: Selection, columns: Selection, values: Any) -> Node:
    """Set the values at distinct points, which are sorted by row and then column."""
    spans = partition.spans(node.chunks)
    parts = [slice(*rows.searchsorted([span.start, span.stop])) for span in spans]
    points = PerBlock(
        [(rows[p] - span.start, columns[p], values[p]) for p, span in zip(parts, spans)]
    )
    return Blockwise("setitem", node.layout.derive(), (node, points), _set_points)


def _set_points(block: Block, points: tuple[Any, ...]) -> Block:
    xp = namespace(block.data)
    rows, columns, values = map(xp.asarray, points)
    if isinstance(block, RowSparse):
        ids = xp.unique(rows)
        block, _ = align(
            block, RowSparse(xp.zeros((len(ids), block.shape[1]), block.dtype), ids, block.shape)
        )
        data = block.data.copy()
        data[xp.searchsorted(block.indices, rows), columns] = values
        return with_data(block, data)
    block, marks = align(
        block, from_coordinates(xp.ones(len(rows), bool), rows, columns, block.shape)
    )
    data = block.data.copy()
    data[marks.data] = values
    return keep_entries(with_data(block, data), ~marks.data | (data != 0))


def assign(node: Node, rows: Selection, columns: Selection | None, values: Node | None) -> Node:
    """``node[rows][:, columns] = values``, which have that shape, or are None for zeros.

    Of a row or column that is selected twice, the last value counts.
    """
    rows, from_rows = rising(rows)
    columns, from_columns = (None, None) if columns is None else rising(columns)
    every_row = len(rows) == node.shape[0]
    whole = every_row and columns is None
    cleared = sources.zeros(node.layout) if whole else clear(node, rows, columns)
    if values is None:
        return cleared
    if columns is not None:
        values = place_columns(take_columns(values, from_columns), columns, node.shape[1])
    if every_row:
        values = rechunk(take_rows(values, from_rows), node.chunks)
    else:
        values = move_rows("setitem", values, as_ids(from_rows), as_ids(rows), node.chunks)
    return values if whole else overlay(cleared, values)


def retain(node: Node, rows: Selection) -> Node:
    """Zero all but these rows, which rise."""
    args = (node, RowNumbers(), shared(rows))
    return Rowwise("retain", node.layout.derive(), args, positions.retain, copies_once=True)
