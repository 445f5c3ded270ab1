"""What the binary readers share: the size of their blocks, and the options that they all take."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from dsparse.array.arguments import check_device
from dsparse.array.base import wrap
from dsparse.array.conversion import explicit_chunks
from dsparse.blocks import Buffer
from dsparse.errors import FormatError
from dsparse.expr import rows, storage
from dsparse.expr.nodes import Node
from dsparse.graph import partition
from dsparse.graph.partition import Chunks

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray

#: A job holds a few blocks a thread, so this sets its memory. Larger blocks are no faster.
BLOCK_BYTES = 32 << 20


def block_count(nbytes: float) -> int:
    """How many blocks a file of this size in memory should be read as."""
    return max(partition.block_count(nbytes), math.ceil(nbytes / BLOCK_BYTES))


def equal_shares(before: Buffer, count: int) -> list[int]:
    """The places, from first to last, that cut running totals into up to ``count`` equal parts."""
    inner = np.searchsorted(before, np.arange(1, count) * (before[-1] / count)).tolist()
    return sorted({0, *inner, len(before) - 1})


def bytes_before(indptr: Buffer, dtype: np.dtype[Any]) -> Buffer:
    """For each row of a CSR structure, the memory that the rows above it take."""
    return partition.csr_bytes(np.arange(len(indptr)), indptr.astype(np.int64), dtype)  # type: ignore[arg-type]


def choose_chunks(
    chunks: Any, indptr: Buffer, shape: tuple[int, ...], dtype: np.dtype[Any], transposed: bool
) -> Chunks:
    """A user's ``chunks`` for a CSR structure in a file."""
    if not partition.is_auto(chunks):
        return explicit_chunks(chunks, shape, transposed)
    before = bytes_before(indptr, dtype)
    return partition.from_cuts(equal_shares(before, block_count(before[-1])), shape[0])


def with_options(
    node: Node, transposed: bool, chunks: Any, dtype: Any, device: str | None
) -> SparseArray:
    """A reader's result, in the blocks, dtype and device asked for."""
    if not partition.is_auto(chunks):
        node = rows.rechunk(node, explicit_chunks(chunks, node.shape, transposed))
    if dtype is not None:
        node = wrap(node, transposed).astype(dtype)._node
    return wrap(storage.to_device(node, check_device(device)), transposed)


@contextlib.contextmanager
def blaming(location: str, *kinds: type[Exception]) -> Iterator[None]:
    """Name the file in format errors, and in errors of these kinds from a library that reads it."""
    caught: tuple[type[Exception], ...] = (FormatError, *kinds)
    try:
        yield
    except caught as error:
        from_the_system = isinstance(error, OSError) and error.errno is not None
        if from_the_system or (isinstance(error, FormatError) and location in str(error)):
            raise
        raise FormatError(f"{location}: {error}") from error
