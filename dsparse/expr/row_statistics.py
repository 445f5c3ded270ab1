"""Rewrite: in ``A / A.sum(axis=1, keepdims=True)``, each tile finds the sums of its own rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import dask.array as da
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

from dsparse.expr.nodes import Apply, Node
from dsparse.kernels.row_statistics import RowStatistic


class _RowResults(MaterializedLayer):
    #: By the token of each node from whose tiles these results can be made, how to make them.
    recipes: dict[str, RowStatistic]
    chunks: tuple[tuple[int, ...], ...]


def _recipes(node: Node, statistic: RowStatistic) -> Iterator[tuple[str, RowStatistic]]:
    yield node.token, statistic
    while isinstance(node, Apply) and len(node.args) == 1 and len(statistic.steps) < 4:
        node, statistic = node.args[0], replace(statistic, steps=(node.step, *statistic.steps))
        yield node.token, statistic


def remembering(results: da.Array, node: Node, statistic: RowStatistic) -> da.Array:
    """The same array, marked as this statistic of the node's rows."""
    if node.row_sparse or node.device != "cpu":
        return results
    graph = results.dask
    layer = _RowResults(graph.layers[results.name].mapping)
    layer.recipes, layer.chunks = dict(_recipes(node, statistic)), results.chunks
    results.dask = HighLevelGraph({**graph.layers, results.name: layer}, graph.dependencies)
    return results


def statistic_of(node: Node, column: Any) -> RowStatistic | None:
    """How to make a dense operand with one column from the node's own tiles, if that is known."""
    if not isinstance(column, da.Array):
        return None
    graph = column.dask
    for name in (column.name, *graph.dependencies.get(column.name, ())):
        layer = graph.layers.get(name)
        if isinstance(layer, _RowResults) and node.token in layer.recipes:
            statistic = layer.recipes[node.token]
            if name == column.name:
                return statistic
            results = da.Array(graph, name, layer.chunks, statistic.dtype)
            if column.name == (results[:, None] if results.ndim == 1 else results.T).name:
                return statistic
    return None
