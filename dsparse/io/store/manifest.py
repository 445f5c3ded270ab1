"""The documents of a store: the root, which is its commit, and the record of each block."""

import json
import re
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import xxhash

from dsparse.array.arguments import check_shape
from dsparse.array.base import check_stype
from dsparse.errors import FormatError
from dsparse.io.file_blocks import blaming
from dsparse.io.paths import location_of
from dsparse.kernels.convert import storable

VERSION = 1
DOCUMENT = "zarr.json"
#: What parsing a document of the wrong form raises.
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, RecursionError)
_MAX_RUN = 1 << 24


def checksum(content: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def is_generation(name: str) -> bool:
    return re.fullmatch("generation-[0-9a-f]{32}", name) is not None


def group_document(**attributes: Any) -> bytes:
    return _compact({"zarr_format": 3, "node_type": "group", "attributes": attributes})


def attributes_at(fs: Any, group: str) -> dict[str, Any]:
    return dict(json.loads(fs.cat_file(f"{group}/{DOCUMENT}")).get("attributes", {}))


def sealed(**body: Any) -> dict[str, Any]:
    return body | {"checksum": checksum(_compact(body))}


def unsealed(body: dict[str, Any]) -> dict[str, Any]:
    _check(body.pop("checksum") == checksum(_compact(body)), "the wrong checksum")
    return body


def _compact(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _check(condition: Any, what: str) -> None:
    if not condition:
        raise FormatError(f"its metadata has {what}")


def _are_counts(*numbers: Any) -> bool:
    return all(type(number) is int and 0 <= number < 2**63 for number in numbers)


@dataclass(frozen=True)
class StoredBuffer:
    dtype: str
    run: int
    checksum: str

    def __post_init__(self) -> None:
        _check(storable(self.dtype, row_sparse=True).name == self.dtype, "a bad dtype")
        _check(_are_counts(self.run) and 0 < self.run <= _MAX_RUN, "a bad run length")
        _check(re.fullmatch("[0-9a-f]{16}", self.checksum), "a bad checksum")


@dataclass(frozen=True)
class StoredBlock:
    #: The task that wrote the block, and which of that task's blocks it is.
    task: int
    piece: int
    rows: int
    #: The number of indices: stored entries or, in a row-sparse array, stored rows.
    count: int
    #: Places where the block may be cut: a row, and the indices that come before it.
    marks: list[list[int]]
    #: ``lengths``, ``indices`` and ``values``, except those that are empty or all ones.
    buffers: dict[str, StoredBuffer]

    @classmethod
    def parse(cls, record: dict[str, Any]) -> Self:
        buffers = {name: StoredBuffer(**fields) for name, fields in record["buffers"].items()}
        block = replace(cls(**record), buffers=buffers)
        _check(_are_counts(block.task, block.piece), "a bad block number")
        _check(buffers.keys() <= {"lengths", "indices", "values"}, "an unknown buffer")
        rows, counts = zip(*block.edges, strict=True)
        for rising in (rows, counts):
            _check(_are_counts(*rising) and list(rising) == sorted(rising), "bad counts")
        return block

    @property
    def edges(self) -> list[list[int]]:
        return [[0, 0], *self.marks, [self.rows, self.count]]

    def array_name(self, buffer: str) -> str:
        """Named by content, so a task that runs twice never spoils what the first run wrote."""
        return f"{self.task}/{self.piece}-{buffer}-{self.buffers[buffer].checksum}"

    def shard_name(self, buffer: str) -> str:
        return f"{self.array_name(buffer)}/c.0"


@dataclass(frozen=True)
class Manifest:
    generation: str
    #: The token of the expression that was written.
    job: str
    stype: str
    shape: tuple[int, ...]
    dtype: str
    blocks: list[StoredBlock]

    @property
    def block_shape(self) -> tuple[int, ...]:
        """The shape with the axis of the blocks first."""
        return self.shape[::-1] if self.stype == "csc" else self.shape

    def document(self) -> bytes:
        return group_document(dsparse=sealed(version=VERSION, **asdict(self)))

    @classmethod
    def parse(cls, body: dict[str, Any]) -> Self:
        if body["version"] != VERSION:
            raise FormatError(
                f"the store has format version {body['version']!r}, "
                f"and this dsparse reads version {VERSION}"
            )
        body = unsealed(body)
        row_sparse = check_stype(body["stype"]) == "row_sparse"
        shape = check_shape(body["shape"], row_sparse)
        blocks = [StoredBlock.parse(record) for record in body["blocks"]]
        found = cls(body["generation"], body["job"], body["stype"], shape, body["dtype"], blocks)
        _check(is_generation(found.generation), "a bad generation")
        _check(storable(found.dtype, row_sparse) == np.dtype(found.dtype), "a bad dtype")
        height, width = found.block_shape[0], 1 if row_sparse else found.block_shape[1]
        _check(blocks and sum(b.rows for b in blocks) == height, "blocks that miss the shape")
        _check(all(b.count <= b.rows * width for b in blocks), "more entries than cells")
        return found


def load(fs: Any, path: str) -> Manifest | None:
    """The committed version of a store, or None if no root of ours is there."""
    with blaming(f"{location_of(fs, path)}/{DOCUMENT}", *MALFORMED):
        try:
            body = attributes_at(fs, path).get("dsparse")
        except (FileNotFoundError, NotADirectoryError):
            return None
        return None if body is None else Manifest.parse(body)
