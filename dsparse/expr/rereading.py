"""Reading a source twice instead of holding it while a whole-array statistic is computed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
from dask.core import flatten, get_dependencies
from dask.task_spec import TaskRef

from dsparse.expr.nodes import Node, Source
from dsparse.graph.naming import token_of
from dsparse.graph.operands import Dense
from dsparse.graph.tasks import BlockTask, Layer, add_layer, by_key, layers_of
from dsparse.graph.tree import merge_tree, nothing


def waiting_for(node: Node, operand: Dense, by_row: bool) -> Node:
    """The same array, whose sources are read again once a lazy operand that needs them is done."""
    if not operand.lazy:
        return node
    array = operand.array
    held = [source for source in node.readers if _is_barrier(array, source, by_row)]
    if not held:
        return node
    gate = _checkpoint(array)
    return _substitute(
        node, {s: replace(s, after=(gate,), passes=(*s.passes, array.name)) for s in held}
    )


def on_last_reading(nodes: Sequence[Node]) -> list[Node]:
    """Arrays to be combined, all from the last reading of each source that they share."""
    readers = frozenset().union(*[node.readers for node in nodes])
    if not any(source.passes for source in readers):
        return list(nodes)
    last = {_origin(s): s for s in sorted(readers, key=lambda s: (len(s.passes), s.token))}
    changes = {s: last[_origin(s)] for s in readers if last[_origin(s)] is not s}
    return [_substitute(node, changes) for node in nodes]


def _origin(source: Source) -> str:
    return token_of(source.func, source.args, source.chunks)


def _is_barrier(array: da.Array, source: Source, by_row: bool) -> bool:
    """Whether blocks would wait for others: a middle chunk of the operand reads beyond its own."""
    if len(source.chunks) < 2 or source.name not in array.dask.layers:
        return False
    if not by_row:
        return True
    strips = array.__dask_keys__()
    pending, seen, blocks = list(flatten([strips[len(strips) // 2]])), set(), 0
    while pending and blocks < 2:
        key = pending.pop()
        if key in seen:
            continue
        seen.add(key)
        if isinstance(key, tuple) and key[0] == source.name:
            blocks += 1
        elif key in array.dask:
            pending += get_dependencies(array.dask, key)
    return blocks > 1


def _checkpoint(array: da.Array) -> Layer:
    name = f"wait_for_statistic-{token_of(array.name)}"
    tasks = by_key(
        BlockTask((name, i), nothing, TaskRef(key))
        for i, key in enumerate(flatten(array.__dask_keys__()))
    )
    tasks[name] = BlockTask(
        name, nothing, TaskRef(merge_tree(tasks, (name,), list(tasks), nothing))
    )
    return add_layer(name, tasks, layers_of(array))


def _substitute(root: Node, changes: Mapping[Any, Node]) -> Node:
    done: dict[Node, Node] = dict(changes)
    pending = [root]
    while pending:
        node = pending[-1]
        stale = [a for a in node.args if isinstance(a, Node) and not a.readers.isdisjoint(changes)]
        if missing := [arg for arg in stale if arg not in done]:
            pending += missing
            continue
        if node not in done:
            args = tuple(done.get(arg, arg) if isinstance(arg, Node) else arg for arg in node.args)
            done[node] = replace(node, args=args) if stale else node
        pending.pop()
    return done[root]
