"""Writing and reading the blocks of one version of a store. This is what runs on workers."""

import json
import math
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, RowSparse, index_dtype, offsets_from
from dsparse.errors import FormatError
from dsparse.graph import partition
from dsparse.graph.naming import token_of
from dsparse.io import atomic, file_blocks
from dsparse.io.paths import is_local, location_of
from dsparse.io.store import coding, manifest
from dsparse.io.store.manifest import DOCUMENT, StoredBlock, StoredBuffer
from dsparse.kernels import canonical
from dsparse.kernels.convert import move_block
from dsparse.kernels.rows import take_rows

#: How often a stored block is marked, so that a reader can cut it up without a scan.
_MARKS = 8


def _cuts(block: Block, count: int) -> list[list[int]]:
    """The edges of up to ``count`` equal parts: a row, and the indices that come before it."""
    if isinstance(block, RowSparse):
        places = sorted({i * len(block.indices) // count for i in range(1, count)} - {0})
        inner = [[int(block.indices[place]), place] for place in places]
    else:
        before = file_blocks.bytes_before(block.indptr, block.dtype)
        rows = file_blocks.equal_shares(before, count)[1:-1]
        inner = [[row, int(block.indptr[row])] for row in rows]
    return [[0, 0], *inner, [block.shape[0], len(block.indices)]]


def _pieces(block: Block) -> Iterator[Block]:
    height = len(block.indices) if isinstance(block, RowSparse) else block.shape[0]
    nbytes = partition.csr_bytes(height, block.data.size, block.dtype)
    # The slack keeps whole a block that was read at about the limit.
    count = max(1, math.ceil(nbytes / file_blocks.BLOCK_BYTES - 0.25))
    for (start, _), (stop, _) in pairwise(_cuts(block, count)):
        yield take_rows(block, range(start, stop))


def _shards(block: Block) -> Iterator[tuple[str, coding.Shard | None]]:
    if isinstance(block, RowSparse):
        yield "indices", coding.encode_ids(block.indices, block.shape[0])
    else:
        yield "lengths", coding.encode_values(np.diff(block.indptr))
        yield "indices", coding.encode_ids(block.indices, block.shape[1])
    yield "values", coding.encode_values(block.data.reshape(-1))


@dataclass(frozen=True)
class Generation:
    """One version of a store, committed or not."""

    fs: Any = field(repr=False)
    root: str
    name: str
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    row_sparse: bool

    @property
    def path(self) -> str:
        return f"{self.root}/{self.name}"

    @property
    def token(self) -> str:
        return token_of(location_of(self.fs, self.path), self.dtype, self.row_shape)

    def begin(self, **attributes: Any) -> None:
        """Make the group, unless another task has."""
        if is_local(self.fs):
            os.makedirs(self.path, exist_ok=True)
        if not self.fs.exists(document := f"{self.path}/{DOCUMENT}"):
            atomic.put(self.fs, document, manifest.group_document(**attributes))

    def _put(self, files: dict[str, bytes]) -> None:
        if not is_local(self.fs):
            self.fs.pipe({f"{self.path}/{name}": content for name, content in files.items()})
            return
        for name, content in files.items():
            # Never the group itself: a late task must not bring back a write that was cleared away.
            for folder in reversed(PurePosixPath(name).parents[:-1]):
                Path(self.path, folder).mkdir(exist_ok=True)
            atomic.put(self.fs, f"{self.path}/{name}", content)

    def write(self, task: int, block: Block) -> list[StoredBlock]:
        """Store a block in pieces of bounded size, and then the receipt that lists them."""
        records = []
        for number, piece in enumerate(_pieces(move_block(block, "cpu"))):
            marks = _cuts(piece, _MARKS)[1:-1]
            record = StoredBlock(task, number, piece.shape[0], len(piece.indices), marks, {})
            files = {}
            for buffer, shard in _shards(piece):
                if shard is None:
                    continue
                digest = manifest.checksum(shard.content)
                record.buffers[buffer] = StoredBuffer(shard.dtype.name, shard.run, digest)
                metadata = json.dumps(shard.zarr_metadata()).encode()
                files[f"{record.array_name(buffer)}/{DOCUMENT}"] = metadata
                files[record.shard_name(buffer)] = shard.content
            self._put(files)
            records.append(record)
        receipt = manifest.sealed(blocks=[asdict(record) for record in records])
        self._put({f"{task}/{DOCUMENT}": manifest.group_document(**receipt)})
        return records

    def written(self, task: int) -> list[StoredBlock] | None:
        """What an earlier run of a task stored, if all of it is there and sound."""
        try:
            receipt = manifest.unsealed(manifest.attributes_at(self.fs, f"{self.path}/{task}"))
            records = [StoredBlock.parse(record) for record in receipt["blocks"]]
            for record in records:
                for buffer in record.buffers:
                    self._content(record, buffer)
        except (FileNotFoundError, *manifest.MALFORMED):
            return None
        return records

    def read(self, record: StoredBlock) -> Block:
        count, shape = record.count, (record.rows, *self.row_shape)
        with file_blocks.blaming(location_of(self.fs, self.root)):
            if self.row_sparse:
                ids = self._ids(record, record.rows, np.int64)
                values = self._values(record, "values", count * math.prod(shape[1:]), self.dtype)
                block = RowSparse(values.reshape(count, *shape[1:]), ids, shape)
                canonical.check_block(block)
                return block
            indices = self._ids(record, shape[1], index_dtype(*shape, count))
            values = self._values(record, "values", count, self.dtype)
            indptr = self.indptr(record)
            return canonical.canonical(
                canonical.wrap_checked(values, indices, indptr, shape), duplicates="error"
            )

    def indptr(self, record: StoredBlock) -> Buffer:
        if "lengths" not in record.buffers and record.rows != record.count:
            raise FormatError("a block has no row lengths")
        indptr = offsets_from(self._values(record, "lengths", record.rows, np.int64))
        if any(indptr[row] != count for row, count in record.edges):
            raise FormatError("the row lengths of a block do not match its counts")
        return indptr

    def _ids(self, record: StoredBlock, length: int, dtype: Any) -> Buffer:
        if not record.count:
            return np.empty(0, dtype)
        if "indices" not in record.buffers:
            raise FormatError("a block has no indices")
        return coding.decode_ids(self._shard(record, "indices", record.count), length, dtype)

    def _values(self, record: StoredBlock, buffer: str, count: int, dtype: Any) -> Buffer:
        if buffer not in record.buffers:
            return np.ones(count, dtype)
        return coding.decode_values(self._shard(record, buffer, count), dtype)

    def _shard(self, record: StoredBlock, buffer: str, count: int) -> coding.Shard:
        stored = record.buffers[buffer]
        return coding.Shard(
            self._content(record, buffer), np.dtype(stored.dtype), count, stored.run
        )

    def _content(self, record: StoredBlock, buffer: str) -> Any:
        path = f"{self.path}/{record.shard_name(buffer)}"
        try:
            # NumPy asks for huge pages, where bytes would take a page fault every 4 KB.
            content = np.fromfile(path, "u1").data if is_local(self.fs) else self.fs.cat_file(path)
        except FileNotFoundError:
            current = manifest.load(self.fs, self.root)
            if current is not None and current.generation != self.name:
                raise FormatError(
                    "the store was overwritten after this array was opened: read it again"
                ) from None
            raise FormatError(f"{location_of(self.fs, path)} is missing") from None
        if manifest.checksum(content) != record.buffers[buffer].checksum:
            raise FormatError(f"{location_of(self.fs, path)} is damaged: its checksum is wrong")
        return content
