"""Tasks, layers of them, and the dask arrays that dense results become."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import dask.array as da
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Task

from dsparse.blocks import module_for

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


def dense_array(
    layer: Layer, chunks: tuple[tuple[int, ...], ...], dtype: Any, device: str
) -> da.Array:
    meta = module_for(device).empty((0,) * len(chunks), dtype)
    return da.Array(layer.graph, layer.name, chunks, meta=meta)
