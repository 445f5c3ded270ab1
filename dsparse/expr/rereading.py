"""Reading a source twice instead of holding it while a whole-array statistic is computed."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import dask.array as da
from dask.core import flatten, get_dependencies
from dask.task_spec import TaskRef

from dsparse.expr.lowering import lower
from dsparse.expr.nodes import Node, Source
from dsparse.graph.naming import token_of
from dsparse.graph.operands import Dense
from dsparse.graph.partition import chunk_bytes, overlaps
from dsparse.graph.tasks import BlockTask, Key, Layer, add_layer, by_key, layers_of
from dsparse.graph.tree import merge_tree, nothing

_GATE = "wait_for_statistic"


def waiting_for(node: Node, operand: Dense, by_row: bool) -> Node:
    """The same array, whose sources are read again once a lazy operand that needs them is done."""
    if not operand.lazy:
        return node
    array = operand.array
    held = [source for source in node.readers if _first_reading(source).name in array.dask.layers]
    # Many files of one block each are as much to hold as one file of many.
    if sum(len(s.chunks) for s in held) < 2 or (by_row and not _reads_ahead(array, node, held)):
        return node
    # Were the operand still to be joined, a scheduler might read every block before it does so.
    joined = not by_row and array.nbytes <= chunk_bytes()
    gate = _checkpoint(array, [operand.whole] if joined else [])
    return _substitute(node, {s: _behind(s, [*s.after, gate]) for s in held})


def on_last_reading(nodes: Sequence[Node]) -> list[Node]:
    """Arrays to be combined, all from one reading of each source, after all that they wait for."""
    readers = frozenset().union(*[node.readers for node in nodes])
    if not any(source.passes for source in readers):
        return list(nodes)
    readings: dict[str, list[Source]] = {}
    for source in readers:
        readings.setdefault(_first_reading(source).name, []).append(source)
    changes: dict[Node, Node] = {}
    for same in readings.values():
        last = _behind(same[0], [gate for source in same for gate in source.after])
        changes |= {source: last for source in same if source.name != last.name}
    return [_substitute(node, changes) for node in nodes]


def _first_reading(source: Source) -> Source:
    return replace(source, after=(), passes=()) if source.passes else source


def _behind(source: Source, gates: Sequence[Layer]) -> Source:
    """A reading that starts when all these gates are open. Its first gate stands for the others."""
    own = {gate.name: gate for gate in gates if gate.name.startswith(_GATE)}
    names = tuple(sorted(own))
    if names == source.passes:
        return source
    after = [own[name] for name in names]
    if len(after) > 1:
        name = f"wait_for_all-{token_of(names)}"
        task = BlockTask(name, nothing, *map(TaskRef, names))
        after.insert(0, add_layer(name, {name: task}, after))
    return replace(source, after=tuple(after), passes=names)


def _reads_ahead(array: da.Array, node: Node, sources: Sequence[Source]) -> bool:
    """Whether the rows of an operand that one block needs come from other blocks than its own."""
    # A third of the way down, where neither a running total nor a reversal meets its own block.
    probe = bisect_right(list(accumulate(node.chunks[:-1])), node.shape[0] // 3)
    strips, parts = array.__dask_keys__(), list(overlaps(array.chunks[0], node.chunks))[probe]
    needed = _reached(array.dask, flatten([strips[i] for i, _ in parts]), sources)
    if all(s.chunks == node.chunks for s in sources) and all(i == probe for _, i in needed):
        return False
    own = _reached(lower(node).graph, [(node.name, probe)], sources)
    # Strips that straddle blocks reach their neighbours, which costs a few blocks and no more.
    return not needed <= own and (len(needed - own) > 2 or not needed & own)


def _reached(graph: Any, keys: Iterable[Key], sources: Sequence[Source]) -> set[Key]:
    """The sources' blocks that tasks need, other than through what those wait for anyway."""
    firsts = {source.name: _first_reading(source).name for source in sources}
    firsts |= {name: name for name in firsts.values()}
    awaited = frozenset.intersection(*[frozenset(source.passes) for source in sources])
    pending, seen, blocks = list(keys), set(), set()
    while pending:
        key = pending.pop()
        if key in seen:
            continue
        seen.add(key)
        name = key[0] if isinstance(key, tuple) else key
        if name in firsts:
            blocks.add((firsts[name], key[1]))
        elif key in graph and not any(gate.startswith(_gate_prefix(name)) for gate in awaited):
            pending += get_dependencies(graph, key)
    return blocks


def _gate_prefix(array_name: str) -> str:
    return f"{_GATE}-{token_of(array_name)[:16]}"


def _checkpoint(array: da.Array, also: Sequence[Layer]) -> Layer:
    others = [layer.name for layer in also]
    name = _gate_prefix(array.name) + token_of(array.name, others)[:16]
    tasks = by_key(
        BlockTask((name, i), nothing, TaskRef(key))
        for i, key in enumerate([*flatten(array.__dask_keys__()), *others])
    )
    merge_tree(tasks, (name,), list(tasks), nothing, root=name)
    return add_layer(name, tasks, [*layers_of(array), *also])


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
