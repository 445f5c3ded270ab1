"""Choosing where blocks begin and end."""

import math
import operator
import sys
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np
from dask.system import CPU_COUNT
from dask.utils import format_bytes, parse_bytes

Chunks = tuple[int, ...]

MAX_CHUNKS = 1_000_000
#: Below this size a block's task costs more than a second thread saves.
_MIN_BLOCK_BYTES = 2 << 20
_ROW_BYTES = 8


def chunk_bytes() -> int:
    return parse_bytes(dask.config.get("array.chunk-size"))


def current_client() -> Any:
    """The distributed client that computations go to, or None."""
    if "distributed" not in sys.modules:
        return None
    return getattr(dask.base.get_scheduler(), "__self__", None)


def threads_at_hand() -> int:
    client = current_client()
    if client is not None and not client.asynchronous:
        return max(1, sum(client.nthreads().values()))
    return dask.config.get("num_workers", None) or CPU_COUNT


def block_count(nbytes: float) -> int:
    """How many blocks an array of this size should have."""
    count = max(1, math.ceil(nbytes / chunk_bytes()))
    if nbytes < 2 * _MIN_BLOCK_BYTES:
        return count
    threads = min(threads_at_hand(), int(nbytes // _MIN_BLOCK_BYTES))
    return -(-count // threads) * threads


def csr_bytes(height: int, entries: float, dtype: np.dtype[Any]) -> float:
    return entries * (dtype.itemsize + 4) + height * _ROW_BYTES


def even(length: int, count: int) -> Chunks:
    count = max(1, min(count, length))
    if count > MAX_CHUNKS:
        raise ValueError(
            f"an axis of {length:,} would need {count:,} blocks; the limit is {MAX_CHUNKS:,}"
        )
    size, longer = divmod(length, count)
    return (size + 1,) * longer + (size,) * (count - longer)


def from_cuts(cuts: Sequence[int], length: int) -> Chunks:
    return tuple(b - a for a, b in pairwise(sorted({0, length, *cuts}))) or (0,)


def balanced(indptr: np.ndarray[Any, Any], dtype: np.dtype[Any]) -> Chunks:
    """CSR blocks of about equal bytes."""
    height = len(indptr) - 1
    total = csr_bytes(height, int(indptr[-1]), dtype)
    count = block_count(total)

    def bytes_above(row: int) -> float:
        return csr_bytes(row, int(indptr[row]), dtype)

    rows = range(height + 1)
    cuts = [bisect_left(rows, i * (total / count), key=bytes_above) for i in range(1, count)]
    return from_cuts(cuts, height)


def balanced_rows(ids: np.ndarray[Any, Any], height: int, row_bytes: int) -> Chunks:
    """Row-sparse blocks with about equal numbers of stored rows."""
    count = min(block_count(len(ids) * (row_bytes + _ROW_BYTES)), max(len(ids), 1))
    return from_cuts(ids[np.arange(1, count) * len(ids) // count].tolist(), height)


def is_auto(chunks: Any) -> bool:
    return chunks is None or (isinstance(chunks, str) and chunks == "auto")


def explicit(chunks: Any, length: int) -> Chunks:
    """Check a user's rows per block, or tuple of row counts."""
    if isinstance(chunks, str):
        raise ValueError(
            f"chunks must be 'auto', rows per block or a tuple of them, not {chunks!r}"
        )
    if np.ndim(chunks) == 0:
        size = operator.index(chunks)
        if size == -1 or length == 0 <= size:
            return (length,)
        if size <= 0:
            raise ValueError(f"chunks must be a positive number of rows, not {size}")
        if length // size > MAX_CHUNKS:
            raise ValueError(
                f"chunks={size} would make over {MAX_CHUNKS:,} blocks of {length:,} rows"
            )
        return (size,) * (length // size) + (length % size,) * (length % size > 0)
    sizes = tuple(operator.index(size) for size in chunks) or (0,)
    if min(sizes) < 0 or sum(sizes) != length:
        raise ValueError(f"chunks must be counts that add up to {length}, but they are {sizes}")
    return sizes


def choose(chunks: Any, length: int, nbytes: float) -> Chunks:
    """A user's ``chunks``, for an array of about ``nbytes`` whose rows are thought alike."""
    return even(length, block_count(nbytes)) if is_auto(chunks) else explicit(chunks, length)


def spans(chunks: Chunks) -> list[range]:
    return [range(a, b) for a, b in pairwise(accumulate(chunks, initial=0))]


def split(chunks: Chunks, most: int) -> Chunks:
    """Divide the blocks that are longer than ``most``."""
    return tuple(part for size in chunks for part in even(size, -(-size // max(most, 1))))


def coalesce(chunks: Chunks, most: int) -> Chunks:
    """Merge neighbouring blocks as long as they stay within ``most``."""
    merged = [0]
    for size in chunks:
        if merged[-1] and merged[-1] + size > most:
            merged.append(0)
        merged[-1] += size
    return tuple(merged)


def overlaps(old: Chunks, new: Chunks) -> Iterator[list[tuple[int, range]]]:
    """For each new block, the old blocks that it draws on and which of their rows. Never none."""
    sources, at = spans(old), 0
    for wanted in spans(new):
        while at + 1 < len(sources) and sources[at].stop <= wanted.start:
            at += 1
        parts = []
        for i in range(at, len(sources)):
            source = sources[i]
            if source.start >= wanted.stop:
                break
            rows = range(
                max(wanted.start, source.start) - source.start,
                min(wanted.stop, source.stop) - source.start,
            )
            parts += [(i, rows)] if rows else []
        yield parts or [(at, range(0))]


def dense_chunks(
    shape: tuple[int, ...], itemsize: int, axis: int, blocks: Chunks
) -> tuple[Chunks, ...]:
    """Chunks within Dask's size for a dense array, which keep the boundaries on one axis."""
    budget = max(1, chunk_bytes() // itemsize)
    if math.prod(shape) > MAX_CHUNKS * budget:
        raise _too_large(shape, itemsize)
    chunks: list[Chunks] = [()] * len(shape)
    for other in reversed([i for i in range(len(shape)) if i != axis]):
        chunks[other] = split((shape[other],), budget)
        budget //= max(chunks[other][0], 1)
    if (
        sum(-(-size // max(budget, 1)) for size in blocks) * math.prod(len(c) or 1 for c in chunks)
        > MAX_CHUNKS
    ):
        raise _too_large(shape, itemsize)
    chunks[axis] = split(blocks, budget)
    return tuple(chunks)


def _too_large(shape: tuple[int, ...], itemsize: int) -> ValueError:
    size = format_bytes(math.prod(shape) * itemsize)
    return ValueError(
        f"this result is dense, of shape {shape} and size {size}, "
        f"and would need over {MAX_CHUNKS:,} chunks"
    )
