"""Dense results picked from an array: points and diagonals."""

from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef

from dsparse.blocks import Block, Buffer, RowSparse, namespace, with_data
from dsparse.expr import storage
from dsparse.expr.lowering import lower, same
from dsparse.expr.nodes import Node, Rowwise
from dsparse.expr.reductions import finished
from dsparse.expr.rows import group_by_block, within
from dsparse.graph import partition
from dsparse.graph.naming import token_of
from dsparse.graph.tasks import BlockTask, Tasks, add_layer, dense_array
from dsparse.graph.tree import merge_tree
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.positions import values_at
from dsparse.kernels.reductions import merge_all

Ids = np.ndarray[Any, Any]


def _pick(block: Block, rows: Ids, columns: Ids) -> Buffer:
    xp = namespace(block.data)
    return values_at(block, xp.asarray(rows), xp.asarray(columns))


def _in_order(shape: tuple[int, ...], order: Ids, *parts: Buffer) -> Buffer:
    xp = namespace(parts[0])
    picked = xp.concatenate(parts)
    values = xp.empty_like(picked)
    values[xp.asarray(order)] = picked
    return values.reshape(shape)


def points(node: Node, rows: Ids, columns: Ids) -> da.Array:
    """The values at rows and columns of one shape. Only the blocks that hold them are computed."""
    shape = rows.shape + node.shape[2:]
    rows, columns = rows.reshape(-1), columns.reshape(-1)
    name, groups = (
        f"getitem-{token_of(node, shape, rows, columns)}",
        group_by_block(rows, node.chunks),
    )
    tasks: Tasks = {}
    for i, (group, span) in enumerate(zip(groups, partition.spans(node.chunks))):
        if len(group) or (i == 0 and not len(rows)):
            key = (f"pick_{name}", i)
            tasks[key] = BlockTask(
                key, _pick, TaskRef((node.name, i)), rows[group] - span.start, columns[group]
            )
    result = (name, *[0] * len(shape))
    tasks[result] = BlockTask(
        result, _in_order, shape, np.concatenate(groups), *map(TaskRef, tasks)
    )
    return dense_array(
        add_layer(name, tasks, [lower(node)]),
        tuple((size,) for size in shape),
        node.dtype,
        node.device,
    )


def _block_diagonal(block: Block, rows: range, offset: int, axis: int, dtype: Any) -> Buffer:
    """The diagonal over some rows, as the last axis, or with ``dtype`` its sum."""
    xp = namespace(block.data)
    if isinstance(block, RowSparse):
        block = with_data(block, xp.moveaxis(block.data, axis, 1))
    ids = xp.arange(rows.start, rows.stop, dtype=np.int64)
    values = xp.moveaxis(values_at(block, ids, ids + offset), 0, -1)
    return values if dtype is None else _sum(values, dtype)


def _sum(values: Buffer, dtype: np.dtype[Any]) -> Buffer:
    with np.errstate(all="ignore"):
        return namespace(values).asarray(
            values.astype(dtype, copy=False).sum(axis=-1, dtype=accumulator(dtype))
        )


def crossed_rows(shape: tuple[int, ...], offset: int, axis: int = 1) -> range:
    """The rows that a diagonal passes through."""
    return range(shape[0])[max(0, -offset) : max(0, shape[axis] - offset)]


def _diagonal_parts(
    label: str, node: Node, offset: int, axis: int, dtype: Any
) -> tuple[str, Tasks, list[int], tuple[int, ...]]:
    crossed, rest = (
        crossed_rows(node.shape, offset, axis),
        tuple(n for i, n in enumerate(node.shape) if i not in (0, axis)),
    )
    name = f"{node.title(label)}-{token_of(node, offset, axis, dtype)}"
    parts = [
        (i, within(crossed, span), span.start)
        for i, span in enumerate(partition.spans(node.chunks))
    ]
    parts = [part for part in parts if part[1]] or [(0, range(0), -offset)]
    tasks: Tasks = {}
    for place, (i, rows, top) in enumerate(parts):
        key = (name, *[0] * len(rest), place)
        tasks[key] = BlockTask(
            key, _block_diagonal, TaskRef((node.name, i)), rows, offset + top, axis, dtype
        )
    return name, tasks, [len(rows) for _, rows, _ in parts], rest


def diagonal(node: Node, offset: int, axis: int) -> da.Array:
    """The diagonal in the plane of the rows and another axis."""
    name, tasks, lengths, rest = _diagonal_parts("diagonal", node, offset, axis, None)
    chunks = (*[(size,) for size in rest], tuple(lengths))
    return dense_array(add_layer(name, tasks, [lower(node)]), chunks, node.dtype, node.device)


def trace(node: Node, offset: int, axis: int, dtype: np.dtype[Any]) -> da.Array:
    name, tasks, _, rest = _diagonal_parts("trace", node, offset, axis, dtype)
    root = merge_tree(tasks, (f"merge_{name}",), list(tasks), merge_all, (np.add, ()))
    state = (add_layer(name, tasks, [lower(node)]), [root])
    return finished(
        "trace", [state], same, [()], tuple((size,) for size in rest), dtype, node.device
    )


def _row_diagonals(block: RowSparse, offset: int, first: int, second: int, dtype: Any) -> RowSparse:
    values = block.data.diagonal(offset, first, second)
    return with_data(block, values.copy() if dtype is None else _sum(values, dtype).astype(dtype))


def within_rows(node: Node, offset: int, first: int, second: int, dtype: Any) -> da.Array:
    """The diagonal of each row of a row-sparse array, or with ``dtype`` its sum."""
    rest = tuple(size for i, size in enumerate(node.shape) if i not in (first, second))
    length = len(crossed_rows((node.shape[first], node.shape[second]), offset))
    layout = (
        node.layout.derive(shape=(*rest, length))
        if dtype is None
        else node.layout.derive(shape=rest, dtype=dtype)
    )
    return storage.to_dense(
        Rowwise("diagonal", layout, (node, offset, first, second, dtype), _row_diagonals)
    )
