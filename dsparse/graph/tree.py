"""Tree reductions."""

from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import TaskRef

from dsparse.graph.partition import chunk_bytes
from dsparse.graph.tasks import BlockTask, Key, Tasks

_MAX_FAN_IN = 16


def merge_tree(
    tasks: Tasks,
    prefix: tuple[Any, ...],
    keys: Sequence[Key],
    merge: Callable[..., Any],
    args: tuple[Any, ...] = (),
    state_bytes: int = 1,
    root: Key = None,
) -> Key:
    """Add tasks that fold ``keys`` by ``merge(*args, *states)``, and return the root's key.

    The order is fixed, so the same partials always give the same bits. No task holds more than
    about a chunk's worth of states. The last task takes the key ``root``, if one is given.
    """
    fan_in = max(2, min(_MAX_FAN_IN, chunk_bytes() // max(state_bytes, 1)))
    depth = 0
    while len(keys) > 1 or root not in (None, keys[0]):
        groups = [keys[i : i + fan_in] for i in range(0, len(keys), fan_in)]
        keys = [(*prefix, fan_in, depth, i) for i in range(len(groups))]
        keys = [root] if len(keys) == 1 and root is not None else keys
        for key, group in zip(keys, groups):
            tasks[key] = BlockTask(key, merge, *args, *map(TaskRef, group))
        depth += 1
    return keys[0]


def nothing(*_: Any) -> None:
    """The task that only waits for others."""
