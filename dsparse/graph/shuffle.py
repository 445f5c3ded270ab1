"""The staged shuffle: from pieces that hold any rows, to blocks of consecutive rows.

Each stage cuts every piece into at most ``FAN`` row ranges and merges about as many cuts into a
new piece, so pieces keep their size, and ``n`` blocks cost about ``n log n`` tasks.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

from dask.task_spec import TaskRef

from dsparse.graph.partition import Chunks, even, spans
from dsparse.graph.tasks import BlockTask, Key, Tasks
from dsparse.kernels import pieces

FAN = 32
#: With this few blocks, each reads the pieces themselves, which spares a copy.
_UNCUT_BLOCKS = 4


def shuffle_tasks(
    name: str,
    sources: Sequence[Key],
    chunks: Chunks,
    duplicates: str | None,
    reach: Sequence[range] | None,
    empty: Callable[[int], Any],
) -> Tasks:
    """Tasks for the blocks ``(name, i)``.

    ``reach`` bounds the rows in each source, where that is known. Sources that are nearly in
    order then go straight to their blocks. ``empty(height)`` makes a block that gets nothing.
    """
    label, token = name.rsplit("-", 1)
    edges = list(accumulate(chunks, initial=0))
    tasks: Tasks = {}

    def add(step: str, func: Callable[..., Any], *args: Any) -> TaskRef:
        key = (f"{label}_{step}-{token}", len(tasks))
        tasks[key] = BlockTask(key, func, *args)
        return TaskRef(key)

    def finish(block: int, parts: Sequence[TaskRef]) -> None:
        key, start, stop = (name, block), edges[block], edges[block + 1]
        if parts and start < stop:
            tasks[key] = BlockTask(key, pieces.assemble, start, stop, duplicates, *parts)
        else:
            tasks[key] = BlockTask(key, empty, stop - start)

    def route(parts: Sequence[TaskRef], blocks: range, stages: int) -> None:
        if len(blocks) == 1:
            return finish(blocks.start, parts)
        ways, group = (math.ceil(len(x) ** (1 / stages) - 1e-9) for x in (blocks, parts))
        for share in spans(even(len(blocks), ways)):
            inner = blocks[share.start : share.stop]
            cuts = [
                add("split", pieces.cut, part, edges[inner.start], edges[inner.stop])
                for part in parts
            ]
            if len(inner) > 1 and group > 1:
                cuts = [
                    add("merge", pieces.merge, *cuts[i : i + group])
                    for i in range(0, len(cuts), group)
                ]
            route(cuts, inner, max(stages - 1, 1))

    targets = [
        range(bisect_right(edges, rows.start) - 1, bisect_left(edges, rows.stop))
        if rows
        else range(0)
        for rows in reach or [range(edges[-1])] * len(sources)
    ]
    most = max(len(sources), len(chunks))
    if sum(map(len, targets)) > FAN * most:
        route([TaskRef(key) for key in sources], range(len(chunks)), math.ceil(math.log(most, FAN)))
        return tasks
    received: list[list[TaskRef]] = [[] for _ in chunks]
    for key, blocks in zip(sources, targets):
        for block in blocks:
            part = TaskRef(key)
            if len(blocks) > 1 and most > _UNCUT_BLOCKS and chunks[block]:
                part = add("split", pieces.cut, part, edges[block], edges[block + 1])
            received[block].append(part)
    for block, parts in enumerate(received):
        finish(block, parts)
    return tasks
