"""Dense operands, and how each task of a layer gets its share of one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.array.core import concatenate3
from dask.task_spec import DataNode, List, Task, TaskRef

from dsparse.blocks import Buffer, device_of, namespace, to_device
from dsparse.graph.naming import buffer_token, token_of
from dsparse.graph.partition import Chunks, overlaps, spans
from dsparse.graph.tasks import BlockTask, Layer, add_layer, dense_meta, layers_of
from dsparse.kernels import backend_for
from dsparse.kernels.rows import as_slice

_HASHED_AT_ONCE = 1 << 20


class Feed(NamedTuple):
    """One task argument for each block, and the layers that those refer to."""

    args: Sequence[Any]
    layers: Sequence[Layer] = ()


class Argument:
    """A task argument that is not the same constant for every block."""

    token: str
    #: Whether it has an element for each row, so that a tile takes only its own.
    by_row = False

    def feed(self, chunks: Chunks) -> Feed:
        raise NotImplementedError


def with_known_chunks(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if np.isnan(sum(array.shape)) else array


def snapshot(array: Buffer, dtype: Any = None) -> tuple[Buffer, str]:
    """A private, contiguous host copy and a token of its content, made in one pass."""
    array = to_device(array, "cpu")
    copy = backend_for("cpu").empty(
        array.shape, array.dtype.newbyteorder("=") if dtype is None else dtype
    )
    step = max(1, _HASHED_AT_ONCE * len(copy) // max(copy.nbytes, 1)) if copy.ndim else 1
    parts: list[Any] = (
        [slice(top, top + step) for top in range(0, len(copy), step)] if copy.ndim else [...]
    )

    def copy_part(part: Any) -> str:
        copy[part] = array[part]
        return buffer_token(copy[part])

    tokens = backend_for("cpu").map_in_threads(copy_part, parts, copy.nbytes)
    return copy, token_of(copy.dtype, copy.shape, tokens)


class Dense:
    """A dask array, or a snapshot of a NumPy or CuPy array, to be read as ``dtype``."""

    def __init__(self, array: Any, dtype: Any = None) -> None:
        if isinstance(array, da.Array):
            self.array = with_known_chunks(array)
            self.dtype = np.dtype(array.dtype if dtype is None else dtype)
            self.token = token_of(array.name, self.dtype)
        else:
            self.array, self.token = snapshot(array, dtype)
            self.dtype = self.array.dtype
        self.shape: tuple[int, ...] = self.array.shape
        self.lazy = isinstance(array, da.Array)

    def rows(self, chunks: Chunks) -> Feed:
        """For each block, the rows that match it."""
        if not self.lazy:
            return Feed([self.array[span.start : span.stop] for span in spans(chunks)])
        keys = self.array.__dask_keys__()
        args = [
            Task(
                None,
                _join,
                (size, *self.shape[1:]),
                self.dtype,
                [as_slice(rows) for _, rows in parts],
                *[_references([keys[i]]) for i, _ in parts],
            )
            for size, parts in zip(chunks, overlaps(self.array.chunks[0], chunks))
        ]
        return Feed(args, layers_of(self.array))

    @cached_property
    def whole(self) -> Layer:
        """A layer whose one key, its name, is the whole array."""
        name = f"operand-{self.token}"
        if not self.lazy:
            return add_layer(name, {name: DataNode(name, self.array)})
        keys = self.array.__dask_keys__()
        task = BlockTask(
            name, _join, self.shape, self.dtype, [...], _references(keys if self.shape else keys[0])
        )
        return add_layer(name, {name: task}, layers_of(self.array))


def as_dask_array(array: Any, chunks: tuple[Chunks, ...] | None, device: str) -> da.Array:
    """A dask array, or a snapshot of an array in memory, on this device and in any chunks given."""
    if isinstance(array, da.Array):
        array = array.rechunk(chunks, method="tasks") if chunks else array
    else:
        copy, token = snapshot(array)
        array = da.from_array(copy, chunks or -1, name=f"operand-{token_of(token, chunks)}")
    if device_of(array._meta) == device:
        return array
    return array.map_blocks(to_device, device, meta=dense_meta(array.ndim, array.dtype, device))


def _references(keys: Any) -> Any:
    return List(*map(_references, keys)) if isinstance(keys, list) else TaskRef(keys)


def _join(shape: tuple[int, ...], dtype: Any, rows: Sequence[Any], *strips: Any) -> Buffer:
    """Some rows of each strip of chunks, as one array. Kernels rely on its declared shape."""
    parts = [_join_strip(strip)[part] for strip, part in zip(strips, rows)]
    xp = namespace(parts[0])
    joined = xp.asarray(parts[0] if len(parts) == 1 else xp.concatenate(parts), dtype, order="C")
    if joined.shape != shape:
        raise ValueError(
            f"a dask operand declared chunks of shape {shape}, but they are {joined.shape}"
        )
    return joined


def _join_strip(strip: Any) -> Buffer:
    inner = strip
    while isinstance(inner, list) and len(inner) == 1:
        inner = inner[0]
    joined = concatenate3(strip) if isinstance(inner, list) else inner
    return namespace(joined).asarray(joined)


@dataclass(frozen=True, eq=False)
class Whole(Argument):
    """All of a dense operand, which stands in the graph once."""

    dense: Dense

    @property
    def token(self) -> str:  # type: ignore[override]
        return f"whole-{self.dense.token}"

    def feed(self, chunks: Chunks) -> Feed:
        return Feed([TaskRef(self.dense.whole.name)] * len(chunks), [self.dense.whole])


@dataclass(frozen=True, eq=False)
class Rows(Argument):
    """The rows of a dense operand that match the block's."""

    dense: Dense
    by_row = True
    _feeds: dict[Chunks, Feed] = field(default_factory=dict)

    @property
    def token(self) -> str:  # type: ignore[override]
        return f"rows-{self.dense.token}"

    def feed(self, chunks: Chunks) -> Feed:
        # The same objects in every layer are pickled once.
        if chunks not in self._feeds:
            self._feeds[chunks] = self.dense.rows(chunks)
        return self._feeds[chunks]


class RowNumbers(Argument):
    """The block's rows, as a range of the array's."""

    token = "row-numbers"
    by_row = True

    def feed(self, chunks: Chunks) -> Feed:
        return Feed(spans(chunks))


class PerBlock(Argument):
    """A value, or a reference into ``layers``, given for each block."""

    def __init__(
        self, values: Sequence[Any], layers: Sequence[Layer] = (), token: str | None = None
    ) -> None:
        self._feed = Feed(values, layers)
        self.token = token_of(list(values)) if token is None else token

    def feed(self, chunks: Chunks) -> Feed:
        return self._feed
