"""Tasks, layers of them, and the dask arrays that dense results become."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import dask.array as da
from dask.base import get_scheduler
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task

from dsparse.blocks import Buffer, NoGPUError, module_for

Key = Any
Tasks = dict[Key, Any]


class BlockTask(Task):
    """A task that Dask's optimiser leaves alone.

    That optimiser names a fused task by joining and cutting its parts' names, and long
    descriptive names then collide. Chains are already fused here, so nothing is lost.
    """

    __slots__ = ()

    @property
    def block_fusion(self) -> bool:
        return True


class Layer(NamedTuple):
    """The name of a layer, and a graph that holds it and all that it needs."""

    name: str
    graph: HighLevelGraph


def by_key(tasks: Iterable[Any]) -> Tasks:
    return {task.key: task for task in tasks}


def add_layer(name: str, tasks: Mapping[Key, Any], parents: Iterable[Layer] = ()) -> Layer:
    layers: dict[str, Any] = {}
    dependencies: dict[str, set[str]] = {}
    graphs = dict(parents)
    for graph in graphs.values():
        layers.update(graph.layers)
        dependencies.update(graph.dependencies)
    layers[name], dependencies[name] = MaterializedLayer(tasks), set(graphs)
    return Layer(name, HighLevelGraph(layers, dependencies))


def layers_of(collection: Any) -> list[Layer]:
    """The top layers of a dask array or a delayed object."""
    graph = collection.__dask_graph__()
    names = collection.__dask_layers__()
    if not isinstance(graph, HighLevelGraph):
        return [add_layer(name, graph) for name in names]
    return [Layer(name, graph) for name in names]


def meta_device(device: str) -> str:
    """Where this process keeps the empty samples by which Dask knows an array's chunks.

    A cluster's client may lack the workers' GPU. With no cluster, that is an error.
    """
    try:
        module_for(device)
    except NoGPUError:
        if not hasattr(get_scheduler(), "__self__"):  # a client's scheduler is its method
            raise
        return "cpu"
    return device


def dense_meta(ndim: int, dtype: Any, device: str) -> Buffer:
    return module_for(meta_device(device)).empty((0,) * ndim, dtype)


def dense_array(
    layer: Layer, chunks: tuple[tuple[int, ...], ...], dtype: Any, device: str
) -> da.Array:
    return da.Array(layer.graph, layer.name, chunks, meta=dense_meta(len(chunks), dtype, device))
