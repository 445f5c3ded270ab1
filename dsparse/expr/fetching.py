"""Getting the right side of a product to each block of the left side."""

from typing import Any

from dask.task_spec import TaskRef

from dsparse.expr.lowering import feed, map_layer, same
from dsparse.expr.nodes import Blockwise, Node, NodeArgument, Stored
from dsparse.expr.rereading import waiting_for
from dsparse.expr.rows import rechunk
from dsparse.expr.storage import to_csr
from dsparse.graph import partition
from dsparse.graph.naming import token_of
from dsparse.graph.operands import Argument, Dense, Whole
from dsparse.graph.tasks import BlockTask, Tasks, add_layer
from dsparse.kernels import fetching


def supply(left: Node, right: Node | Dense, form: str = "csr") -> tuple[Node, Argument]:
    """The left side to multiply, and the argument that brings each of its blocks the right side.

    A right side that fits one chunk goes whole. Otherwise a block gets only the rows that its
    columns name, and its columns are renumbered to match. ``form`` is as for ``rows_at``.
    """
    limit = partition.chunk_bytes()
    if isinstance(right, Dense):
        left = waiting_for(left, right, by_row=False)
        if not right.lazy or right.array.nbytes <= limit:
            return left, Whole(right)
        chunks = partition.coalesce(
            right.array.chunks[0], limit * right.shape[0] // right.array.nbytes
        )
        held: Any = right.rows(chunks)
    else:
        nbytes = right.layout.likely_bytes
        if not right.row_sparse and (len(right.chunks) == 1 or nbytes <= limit):
            return left, NodeArgument(rechunk(right, right.shape[:1]), shared=True)
        if nbytes * 2 < limit * len(right.chunks):
            right = rechunk(
                right,
                partition.coalesce(right.chunks, int(limit * right.shape[0] / max(nbytes, 1))),
            )
        chunks, held = right.chunks, feed(right, right.chunks)
    left, token = to_csr(left), token_of(right, chunks)
    if isinstance(right, Dense):
        keys = [(f"operand_rows-{token}", j) for j in range(len(chunks))]
        layer = map_layer(keys[0][0], keys, same, [held])
        held = held._replace(args=list(map(TaskRef, keys)), layers=[layer])
    used = feed(Blockwise("used_columns", left.layout, (left,), fetching.used_columns), left.chunks)
    token = token_of(left, token, form)
    name, tasks = f"gather_rows-{token}", Tasks()
    for i, ids in enumerate(used.args):
        parts = [(f"fetch_rows-{token}", i, j) for j in range(len(chunks))]
        for key, source, span in zip(parts, held.args, partition.spans(chunks)):
            tasks[key] = BlockTask(key, fetching.rows_at, source, span, ids, form)
        tasks[name, i] = BlockTask((name, i), fetching.join, *map(TaskRef, parts))
    rows = NodeArgument(
        Stored("gather_rows", left.layout, (), add_layer(name, tasks, [*used.layers, *held.layers]))
    )
    return Blockwise("renumber_columns", left.layout, (left, rows), fetching.on_columns), rows
