"""Lowering reductions: a fused partial for each block, a tree of merges, and a finish."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef

from dsparse.blocks import Buffer, RowSparse, namespace
from dsparse.expr.columns import take_columns
from dsparse.expr.elementwise import astype
from dsparse.expr.lowering import lower_sink, same
from dsparse.expr.nodes import Blockwise, Node
from dsparse.expr.row_statistics import remembering
from dsparse.expr.rows import rechunk
from dsparse.graph import partition
from dsparse.graph.naming import token_of
from dsparse.graph.operands import RowNumbers
from dsparse.graph.partition import Chunks
from dsparse.graph.tasks import BlockTask, Key, Layer, Tasks, add_layer, dense_array
from dsparse.graph.tree import merge_tree
from dsparse.kernels.reductions import MOMENTS, Reduction, finish_as, merge_all
from dsparse.kernels.row_statistics import RowStatistic, of_rows

#: A partial over columns takes at most this share of a chunk. Wider results are split.
_PARTIAL_SHARE = 0.25
_FEW_LANES, _ENTRIES_A_LANE = 1 << 17, 64


@dataclass(frozen=True)
class Request:
    """A reduction, the options of its partial and merge, and how to finish it."""

    label: str
    reduction: Reduction
    finish: Callable[..., Buffer]
    dtype: np.dtype[Any]
    options: tuple[Any, ...] = ()
    finish_args: tuple[Any, ...] = ()


def column_windows(ncols: int, lane_bytes: int, least: int = 64) -> Chunks:
    most = max(int(partition.chunk_bytes() * _PARTIAL_SHARE) // max(lane_bytes, 1), least)
    return partition.split((ncols,), most)


def fold(
    node: Node,
    label: str,
    sink: Callable[..., Any],
    args: Sequence[Any],
    merge: Callable[..., Any] | None,
    merge_args: tuple[Any, ...] = (),
    state_bytes: int = 1,
) -> tuple[Layer, list[Key]]:
    """Each block's ``sink(stream, *args)``, or with ``merge`` the one state that they make.

    Names come from what is computed and not from what it is for, so results share partials.
    """
    token = token_of(node, sink, list(args))
    name = f"{node.title(label)}-{token}"
    keys: list[Key] = [(name, i) for i in range(len(node.chunks))]
    layer = lower_sink(node, name, keys, sink, *args)
    if merge is None or len(keys) == 1:
        return layer, keys
    name = f"{label}_merge-{token_of(name, partition.chunk_bytes())}"
    tasks: Tasks = {}
    root = merge_tree(tasks, (name,), keys, merge_all, (merge, merge_args), state_bytes)
    return add_layer(name, tasks, [layer]), [root]


def finished(
    label: str,
    states: Sequence[tuple[Layer, list[Key]]],
    finish: Callable[..., Buffer],
    args: Sequence[tuple[Any, ...]],
    chunks: tuple[Chunks, ...],
    dtype: Any,
    device: str,
) -> da.Array:
    """A dask array with a chunk for each state, in order: ``finish(state, *args[i])``."""
    layers, keys = [layer for layer, _ in states], [key for _, keys in states for key in keys]
    name = (
        f"{label}-{token_of([layer.name for layer in layers], finish, list(args), chunks, dtype)}"
    )
    tasks: Tasks = {}
    for place, key, own in zip(np.ndindex(*map(len, chunks)), keys, args):
        shape = tuple(sizes[i] for sizes, i in zip(chunks, place))
        tasks[name, *place] = BlockTask(
            (name, *place), finish_as, finish, own, dtype, shape, TaskRef(key)
        )
    return dense_array(add_layer(name, tasks, layers), chunks, dtype, device)


def _states(node: Node, request: Request, axis: int | None) -> tuple[Layer, list[Key]]:
    reduction = request.reduction
    args = (axis, node.dtype, RowNumbers(), *request.options)
    label = "moments" if reduction is MOMENTS else request.label
    lanes = node.shape[1] if axis == 0 else 1
    merge = None if axis == 1 else reduction.merge
    return fold(
        node, label, reduction.partial, args, merge, request.options, lanes * reduction.lane_bytes
    )


def reduce_columns(
    node: Node,
    request: Request,
    windows: Chunks,
    lengths: Sequence[Any],
    chunks: tuple[Chunks, ...],
) -> da.Array:
    """Reduce each window of columns to one chunk. ``lengths`` are the cells in its lanes."""
    states = [_states(take_columns(node, span), request, 0) for span in partition.spans(windows)]
    args = [(length, *request.finish_args) for length in lengths]
    return finished(request.label, states, request.finish, args, chunks, request.dtype, node.device)


def reduce(
    node: Node, request: Request, axes: tuple[int, ...], keepdims: bool, transposed: bool = False
) -> da.Array:
    """Reduce over the node's sorted ``axes``. ``transposed`` reverses the axes of the result."""
    node = astype(node, np.float32) if node.dtype == np.float16 else node
    shape = node.shape
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    length = math.prod(shape[axis] for axis in axes)
    sizes: dict[int, Chunks] = {axis: (shape[axis],) for axis in kept}
    if 0 in kept:
        node = with_dense_rows_bounded(node, math.prod(shape[axis] for axis in kept[1:]) * 8)
        sizes[0] = node.chunks
    elif kept == [1] and not node.row_sparse:
        sizes[1] = column_windows(shape[1], request.reduction.lane_bytes)
    chunks = tuple(sizes.get(i, (1,)) for i in range(len(shape)) if keepdims or i in kept)
    chunks = chunks[::-1] if transposed else chunks
    if len(shape) > 2:
        node = _unfold(node, axes, kept)
    if kept and 0 in axes:
        windows = (node.shape[1],) if node.row_sparse else sizes[1]
        return reduce_columns(node, request, windows, [length] * len(windows), chunks)
    if not kept:
        state, args = _states(node, request, None), [(length, *request.finish_args)]
        return finished(
            request.label, [state], request.finish, args, chunks, request.dtype, node.device
        )
    return _reduce_rows(node, request, chunks)


def has_short_lanes(node: Node, lanes: int) -> bool:
    """Whether a state for each lane would cost more than a pass over the entries."""
    return lanes > _FEW_LANES and _ENTRIES_A_LANE * lanes > node.layout.likely_entries


def _reduce_rows(node: Node, request: Request, chunks: tuple[Chunks, ...]) -> da.Array:
    parts = request.reduction.partial, request.options, request.finish, request.finish_args
    statistic, finish = RowStatistic((), *parts, request.dtype), request.finish
    args: tuple[Any, ...] = (node.shape[1], *request.finish_args)
    if node.device == "cpu" and has_short_lanes(node, node.shape[0]):
        states = fold(node, request.label, of_rows, (statistic, node.dtype), None)
        finish, args = same, ()
    else:
        states = _states(node, request, 1)
    results = finished(
        request.label,
        [states],
        finish,
        [args] * len(node.chunks),
        chunks,
        request.dtype,
        node.device,
    )
    return remembering(results, node, statistic)


def with_dense_rows_bounded(node: Node, row_bytes: int) -> Node:
    """A row-sparse block may be so tall that a dense result for its rows would not fit."""
    if not node.row_sparse or max(node.chunks) * row_bytes <= max(partition.chunk_bytes(), 1 << 27):
        return node
    return rechunk(node, partition.dense_chunks(node.shape[:1], row_bytes, 0, node.chunks)[0])


def _unfold(node: Node, axes: tuple[int, ...], kept: list[int]) -> Node:
    """A row-sparse array as a 2-D one, whose rows or columns are the lanes of a reduction."""
    down = [a for a in (kept if 0 in kept else axes if kept else []) if a]
    across = [a for a in range(1, len(node.shape)) if a not in down]
    factor, ncols = (math.prod(node.shape[a] for a in group) for group in (down, across))
    if node.shape[0] * factor >= 2**63:
        raise ValueError(
            f"cannot reduce shape {node.shape} over {axes}: a lane would exceed 2**63 cells"
        )
    chunks = tuple(size * factor for size in node.chunks)
    layout = node.layout.derive(shape=(sum(chunks), ncols), chunks=chunks)
    return Blockwise("unfold", layout, (node, (0, *down, *across), factor, ncols), _unfold_block)


def _unfold_block(block: RowSparse, order: tuple[int, ...], factor: int, ncols: int) -> RowSparse:
    xp = namespace(block.data)
    ids = (block.indices[:, None] * factor + xp.arange(factor)).reshape(-1)
    data = xp.ascontiguousarray(block.data.transpose(order)).reshape(len(ids), ncols)
    return RowSparse(data, ids, (block.shape[0] * factor, ncols))
