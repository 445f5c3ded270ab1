"""Tasks that are run for what they do to files."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
from dask.base import compute_as_if_collection
from dask.delayed import Delayed
from dask.task_spec import TaskRef

from dsparse.expr.lowering import map_layer
from dsparse.graph.operands import Feed
from dsparse.graph.tasks import BlockTask, Key, Layer, add_layer


def _layer(label: str, func: Callable[..., Any], columns: Sequence[Any]) -> tuple[Layer, list[Key]]:
    # A new name each time: a scheduler must not answer with the result of an earlier run.
    name = f"{label}-{uuid.uuid4().hex}"
    feeds = [column if isinstance(column, Feed) else Feed(column) for column in columns]
    keys = [(name, i) for i in range(len(feeds[0].args))]
    return map_layer(name, keys, func, feeds), keys


def run(label: str, func: Callable[..., Any], *columns: Any) -> list[Any]:
    """``map(func, *columns)`` on the current scheduler. A column is a sequence or a ``Feed``."""
    layer, keys = _layer(label, func, columns)
    return list(compute_as_if_collection(da.Array, layer.graph, keys)) if keys else []


def delay(
    label: str,
    func: Callable[..., Any],
    columns: Sequence[Any],
    finish: Callable[..., Any],
    *args: Any,
) -> Delayed:
    """``finish(*args, *run(label, func, *columns))``, for later."""
    layer, keys = _layer(label, func, columns)
    name = f"commit-{uuid.uuid4().hex}"
    last = add_layer(name, {name: BlockTask(name, finish, *args, *map(TaskRef, keys))}, [layer])
    return Delayed(name, last.graph)
