"""Buffers for CPU kernels: reused scratch space, aligned state and large copies."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from dsparse.blocks import Buffer

#: Entries in a tile: few enough to stay in cache, enough to hide Python's cost for each call.
TILE_ENTRIES = 1 << 18
_ARENA_BYTES = 24 << 20
_CACHE_LINE = 64
_SAMPLED_IDS = 4096
_PARALLEL_FROM_BYTES = 8 << 20
_COPY_THREADS = min(os.cpu_count() or 1, 8)


class _Arena(threading.local):
    memory: Buffer = None
    used = 0
    lending = False


_arena = _Arena()


def _aligned(raw: Buffer) -> Buffer:
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip + len(raw) - _CACHE_LINE]


def empty(shape: tuple[int, ...], dtype: Any, make: Callable[..., Buffer] = np.empty) -> Buffer:
    """An array that starts on a cache line, for rows that kernels visit at random."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    return _aligned(make(size + _CACHE_LINE, np.uint8)).view(dtype).reshape(shape)


def zeros(shape: tuple[int, ...], dtype: Any) -> Buffer:
    return empty(shape, dtype, np.zeros)


def reuse_scratch(reuse: bool) -> None:
    """Take back all that ``scratch`` gave out on this thread, and say whether it may lend again.

    Fresh memory for each tile would be paid for in page faults, above all on a Dask worker,
    whose allocator is told to return memory to the system at once.
    """
    if reuse and _arena.memory is None:
        _arena.memory = _aligned(np.empty(_ARENA_BYTES, np.uint8))
    _arena.used, _arena.lending = 0, reuse


def scratch(shape: int | tuple[int, ...], dtype: Any) -> Buffer:
    """Like ``np.empty``, for a result that need not outlive the current tile."""
    if _arena.lending:
        count = math.prod(shape) if isinstance(shape, tuple) else shape
        start = _arena.used
        end = start + count * np.dtype(dtype).itemsize
        if end <= len(_arena.memory):
            _arena.used = end + -end % _CACHE_LINE
            return np.ndarray(shape, dtype, _arena.memory, start)
    return np.empty(shape, dtype)


def jumps_about(ids: Buffer) -> bool:
    """Whether ids that follow each other name many cache lines, judged from their middle."""
    groups = np.sort(ids[len(ids) // 2 :][:_SAMPLED_IDS] >> 3)
    return bool(np.count_nonzero(groups[1:] != groups[:-1]) >= _SAMPLED_IDS // 8)


def shrink(buffer: Buffer, length: int) -> Buffer:
    """Give back the tail of a buffer that nothing else refers to, unless it is only lent."""
    if buffer.base is not None:
        return buffer[:length]
    buffer.resize(length, refcheck=False)
    return buffer


def map_in_threads(function: Callable[[Any], Any], items: Sequence[Any], nbytes: int) -> list[Any]:
    """For copies made outside the task graph, where page faults on one thread would dominate."""
    if nbytes < _PARALLEL_FROM_BYTES:
        return [function(item) for item in items]
    with ThreadPoolExecutor(_COPY_THREADS) as pool:
        return list(pool.map(function, items))


def concatenate(buffers: Sequence[Buffer], dtype: Any) -> Buffer:
    """Join along the first axis into a new buffer."""
    tops = np.cumsum([0, *map(len, buffers)])
    out = np.empty((tops[-1], *buffers[0].shape[1:]), dtype)

    def copy(i: int) -> None:
        out[tops[i] : tops[i + 1]] = buffers[i]

    map_in_threads(copy, range(len(buffers)), out.nbytes)
    return out
