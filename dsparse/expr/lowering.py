"""From nodes to Dask tasks."""

import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from dask.task_spec import List, TaskRef

from dsparse.blocks import Block
from dsparse.expr.fusion import Plan
from dsparse.expr.nodes import Blockwise, Groups, Node, NodeArgument, Regroup, Shuffle, Source
from dsparse.graph.operands import Argument, Feed, PerBlock
from dsparse.graph.partition import Chunks, current_client
from dsparse.graph.running import run
from dsparse.graph.shuffle import shuffle_tasks
from dsparse.graph.tasks import BlockTask, Key, Layer, add_layer, by_key
from dsparse.kernels.collect import collect, compact
from dsparse.kernels.convert import empty_block
from dsparse.kernels.rows import stack_rows


def lower(root: Node) -> Layer:
    """The layer that makes a node's blocks. It is built once, and without recursion."""
    pending = [root]
    while not root.lowered:
        node = pending[-1]
        plan = Plan(node, collect, [node.dtype]) if node.fusable and not node.lowered else None
        missing = [need for need in (plan.needs() if plan else node.inputs) if not need.lowered]
        if missing and not node.lowered:
            pending += missing
            continue
        if not node.lowered:
            node.lowered.append(
                _chain_layer(plan, node.name, node.keys()) if plan else _own_layer(node)
            )
        pending.pop()
    return root.lowered[0]


def lower_sink(
    node: Node, name: str, keys: Iterable[Key], sink: Callable[..., Any], *args: Any
) -> Layer:
    """A task for each block that runs the node's fused chain into ``sink(stream, *args)``."""
    return _chain_layer(Plan(node, sink, args), name, keys)


def compute_blocks(node: Node) -> list[Any]:
    """Run a node's tasks now, on the current scheduler, and return their results."""
    if current_client() is not None:
        # A scheduler that is still forgetting an equal request can lose its keys, and logs errors.
        blocks = PerBlock(*feed(node, node.chunks), token=uuid.uuid4().hex)
        node = Blockwise("fetch", node.layout, (blocks,), same)
    return run(lower(node).graph, node.keys())


def feed(arg: Any, chunks: Chunks) -> Feed:
    """What each block's task gets for a node, an ``Argument`` or a constant."""
    if isinstance(arg, NodeArgument):
        blocks = feed(arg.node, chunks)
        return Feed([blocks.args[0]] * len(chunks), blocks.layers) if arg.shared else blocks
    if isinstance(arg, Groups):
        groups = [List(*map(TaskRef, group)) for group in _groups(arg.node)]
        return Feed(groups, [lower(source) for source in arg.node.args])
    if isinstance(arg, Node):
        return Feed([TaskRef(key) for key in arg.keys()], [lower(arg)])  # noqa: SIM118
    return arg.feed(chunks) if isinstance(arg, Argument) else Feed([arg] * len(chunks))


def map_layer(
    name: str, keys: Iterable[Key], func: Callable[..., Any], feeds: Sequence[Feed]
) -> Layer:
    tasks = {key: BlockTask(key, func, *args) for key, *args in zip(keys, *[f.args for f in feeds])}
    return add_layer(name, tasks, [layer for f in feeds for layer in f.layers])


def _chain_layer(plan: Plan, name: str, keys: Iterable[Key]) -> Layer:
    layout = plan.node.layout
    feeds = [Feed([layout.block_shape(height) for height in layout.chunks])]
    for filler, chunks, route in plan.slots:
        args, layers = feed(filler, chunks)
        for selection in reversed(route):
            args = [args[i] for i in selection.origins]
        feeds.append(Feed(args, layers))
    return map_layer(name, keys, plan.chain, feeds)


def _own_layer(node: Node) -> Layer:
    if isinstance(node, Blockwise):
        func, feeds = node.func, [feed(arg, node.chunks) for arg in node.args]
        if isinstance(node, Source) and node.after:
            gate = Feed([TaskRef(node.after[0].name)] * len(node.chunks), node.after)
            func, feeds = partial(_once_open, func), [gate, *feeds]
        return map_layer(node.name, node.keys(), func, feeds)
    parents = [lower(arg) for arg in node.args]
    if isinstance(node, Regroup):
        stacked = partial(_stacked, alone=compact if max(node.groups) > 1 else same)
        return add_layer(node.name, by_key(map(stacked, node.keys(), _groups(node))), parents)
    assert isinstance(node, Shuffle)
    empty = partial(_empty, node.shape[1:], node.dtype, node.row_sparse, node.device)
    sources = node.args[0].keys()
    tasks = shuffle_tasks(node.name, sources, node.chunks, node.duplicates, node.reach, empty)
    return add_layer(node.name, tasks, parents)


def _groups(node: Regroup) -> list[list[Key]]:
    remaining = (key for arg in node.args for key in arg.keys())  # noqa: SIM118
    return [list(islice(remaining, size)) for size in node.groups]


def _stacked(key: Key, group: Sequence[Key], alone: Callable[[Block], Block]) -> Any:
    return BlockTask(key, stack_rows if len(group) > 1 else alone, *map(TaskRef, group))


def same(block: Block) -> Block:
    """A task that renames. Unlike an alias, Dask's optimiser leaves it alone."""
    return block


def _once_open(func: Callable[..., Any], gate: None, *args: Any) -> Any:
    return func(*args)


def _empty(
    row_shape: tuple[int, ...], dtype: Any, row_sparse: bool, device: str, height: int
) -> Block:
    return empty_block((height, *row_shape), dtype, row_sparse, device)
