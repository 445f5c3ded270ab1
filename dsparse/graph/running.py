"""Running a graph now."""

from collections.abc import Sequence
from typing import Any

import dask
import dask.array as da
from dask.base import compute_as_if_collection, get_scheduler
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.optimization import cull
from dask.task_spec import DataNode

from dsparse.graph.tasks import BlockTask, Key


def runs_here() -> bool:
    """Whether tasks go to threads that share this process's memory."""
    local = get_scheduler(cls=da.Array) in (dask.threaded.get, dask.get)
    return local and dask.config.get("pool", None) is None


def _is_final(graph: HighLevelGraph) -> bool:
    return all(
        isinstance(layer, MaterializedLayer)
        and all(isinstance(task, (BlockTask, DataNode)) for task in layer.mapping.values())
        for layer in graph.layers.values()
    )


def run(graph: HighLevelGraph, keys: Sequence[Key]) -> list[Any]:
    """The keys' results, from the current scheduler."""
    if not _is_final(graph):
        return list(compute_as_if_collection(da.Array, graph, keys))
    # Dask's optimiser would change nothing, and takes longer than a small job does.
    needed, _ = cull(graph.to_dict(), keys)
    return list(get_scheduler(cls=da.Array)(needed, keys))
