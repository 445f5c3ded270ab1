"""Turning a node and the nodes fused into it into the stages of one task."""

from collections.abc import Callable, Sequence
from typing import Any

from dsparse.expr.nodes import Apply, Groups, Node, NodeArgument, Regroup, Rowwise, Select
from dsparse.graph.operands import Argument
from dsparse.graph.partition import Chunks
from dsparse.kernels.chain import Call, Chain, Load, Map, Pick, Slot, Stack, Stage
from dsparse.kernels.row_statistics import RowStatistic

#: The row selections between the end of a chain and one of its nodes.
Route = tuple[Select, ...]


def _reads_tiles(node: Node, route: Route) -> bool:
    """Whether a node asks its inputs for consecutive rows alone, and never for whole blocks."""
    merges = isinstance(node, Rowwise) and len(node.inputs) > 1
    return (
        merges and node.accepts_fusion and not route and not any(x.row_sparse for x in node.inputs)
    )


class Plan:
    """The function of a chain's tasks, and what fills each of their arguments."""

    def __init__(self, node: Node, sink: Callable[..., Any], sink_args: Sequence[Any]) -> None:
        self.node = node
        self.slots: dict[tuple[Node | Argument, Chunks, Route], Slot] = {}
        self._stages: dict[tuple[Node, Route, bool], Stage] = {}
        stage = self._stage(node, (), node.fusable)
        ending = tuple(self._argument(arg, node, (), fused=()) for arg in sink_args)
        self.chain = Chain(stage, node.row_sparse, node.device, sink, ending)

    def needs(self) -> list[Node]:
        """The nodes whose blocks other tasks make."""
        needs: list[Node] = []
        for filler, *_ in self.slots:
            if isinstance(filler, Groups):
                needs += filler.node.inputs
            elif isinstance(filler, (Node, NodeArgument)):
                needs.append(filler if isinstance(filler, Node) else filler.node)
        return needs

    def _slot(self, filler: Node | Argument, owner: Node, route: Route) -> Slot:
        by_row = isinstance(filler, Argument) and filler.by_row
        return self.slots.setdefault((filler, owner.chunks, route), Slot(len(self.slots), by_row))

    def _argument(self, arg: Any, owner: Node, route: Route, fused: Sequence[Node]) -> Any:
        if isinstance(arg, Regroup) and max(arg.groups) > 1 and _reads_tiles(owner, route):
            return Stack(self._slot(Groups(arg), owner, route))
        if isinstance(arg, Node):
            return self._stage(arg, route, arg in fused)
        return self._slot(arg, owner, route) if isinstance(arg, Argument) else arg

    def _stage(self, node: Node, route: Route, fused: bool) -> Stage:
        key = (node, route, fused)
        if key not in self._stages:
            self._stages[key] = (
                self._fuse(node, route) if fused else Load(self._slot(node, node, route))
            )
        return self._stages[key]

    def _fuse(self, node: Node, route: Route) -> Stage:
        if isinstance(node, Select):
            source = self._argument(node.args[0], node, (*route, node), node.fused_inputs)
            return Pick(source, self._slot(node.args[1], node, route))
        args = tuple(self._argument(arg, node, route, node.fused_inputs) for arg in node.args)
        if isinstance(node, Rowwise):
            return Call(node.func, args, node.bound, node.keeps_pattern, node.copies_once)
        assert isinstance(node, Apply)
        source, operands = args[0], args[1:]
        if any(isinstance(x, RowStatistic) for x in operands):
            operands = tuple(
                Call(x, (source,)) if isinstance(x, RowStatistic) else x for x in operands
            )
        elif isinstance(source, Map):
            return Map(source.source, (*source.steps, (node.step, operands)))
        return Map(source, ((node.step, operands),))
