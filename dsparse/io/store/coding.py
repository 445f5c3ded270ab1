"""Lossless coding of one buffer as one Zarr shard, in runs that stay in the cache."""

import math
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.blocks import Buffer
from dsparse.errors import FormatError, require
from dsparse.kernels.cpu.jit import bits, kernel, numbers, unsigned

RUN_ENTRIES = 1 << 17
_LEVEL = 5
_SHUFFLES = {"shuffle": 1, "bitshuffle": 2}
#: Blosc's header: the size of the data, and that of the frame.
_FRAME_SIZES = struct.Struct("<4xI4xI")
_INTEGERS = tuple(map(np.dtype, ["u1", "i1", "u2", "i2", "u4", "i4"]))


@dataclass(frozen=True)
class Shard:
    """``count`` numbers of ``dtype``: a Blosc frame for each ``run`` of them, then an index."""

    content: bytes
    dtype: np.dtype[Any]
    count: int
    run: int

    def zarr_metadata(self) -> dict[str, Any]:
        raw = {"name": "bytes", "configuration": {"endian": "little"}}
        blosc = {
            "cname": "lz4",
            "clevel": _LEVEL,
            "shuffle": _shuffle(self.dtype),
            "typesize": self.dtype.itemsize,
            "blocksize": 0,
        }
        sharding = {
            "chunk_shape": [self.run],
            "codecs": [raw, {"name": "blosc", "configuration": blosc}],
            "index_codecs": [raw],
            "index_location": "end",
        }
        padded = math.ceil(self.count / self.run) * self.run
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": [self.count],
            "data_type": self.dtype.name,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [padded]}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": [0, 0] if self.dtype.kind == "c" else 0,
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
        }


def _shuffle(dtype: np.dtype[Any]) -> str:
    # Small integers leave whole planes of bits empty, which LZ4 passes over quickly.
    return "shuffle" if dtype.kind in "fc" else "bitshuffle"


def _pack(
    source: Buffer, dtype: np.dtype[Any], code: Callable[[Buffer, Buffer], bool]
) -> Shard | None:
    """Compress what ``code(run, out)`` makes of each run. None if it returns False for any."""
    blosc, count = require("numcodecs.blosc", "zarr"), len(source)
    run = 64 * math.ceil(count / math.ceil(count / RUN_ENTRIES) / 64)
    coded, frames = np.empty(run, dtype), []
    for start in range(0, count, run):
        part = source[start : start + run]
        if not code(part, coded[: len(part)]):
            return None
        coded[len(part) :] = 0
        frames.append(blosc.compress(coded, b"lz4", _LEVEL, _SHUFFLES[_shuffle(dtype)]))
    sizes = np.array([len(frame) for frame in frames], np.uint64)
    index = np.stack([sizes.cumsum() - sizes, sizes], axis=1).astype("<u8")
    return Shard(b"".join([*frames, index.tobytes()]), dtype, count, run)


def check_blosc_frame(frame: Any, nbytes: int) -> None:
    """Blosc trusts the sizes in a frame's header, and would read past the end of a cut one."""
    if len(frame) < _FRAME_SIZES.size or _FRAME_SIZES.unpack_from(frame) != (nbytes, len(frame)):
        raise FormatError("a compressed frame has the wrong size")


def _frames(shard: Shard) -> list[memoryview]:
    """A shard's frames, checked before anything of the size that they claim is allocated."""
    content, index_bytes = memoryview(shard.content), 16 * -(-shard.count // shard.run)
    if index_bytes > len(content):
        raise FormatError(f"{len(content)} bytes cannot hold {shard.count:,} numbers")
    frames, end = [], 0
    for start, size in struct.iter_unpack("<QQ", content[len(content) - index_bytes :]):
        frame = content[start : start + size]
        if start != end or size != len(frame):
            raise FormatError("the index of a shard does not match its frames")
        check_blosc_frame(frame, shard.run * shard.dtype.itemsize)
        frames.append(frame)
        end += size
    return frames


def _unpack(shard: Shard, dtype: Any, decode: Callable[[Buffer, Buffer], Any]) -> Buffer:
    """A new buffer, filled by ``decode(out, run)`` for each run."""
    blosc, frames = require("numcodecs.blosc", "zarr"), _frames(shard)
    whole, coded = np.empty(shard.count, dtype), np.empty(shard.run, shard.dtype)
    for i, frame in enumerate(frames):
        out = whole[i * shard.run : (i + 1) * shard.run]
        try:
            blosc.decompress(frame, coded)
        except RuntimeError as error:
            raise FormatError(f"a compressed frame is damaged: {error}") from error
        decode(out, coded[: len(out)])
    return whole


def _mask(length: int) -> int:
    return (1 << max(length - 1, 1).bit_length()) - 1


def encode_ids(ids: Buffer, length: int) -> Shard | None:
    """Ids below ``length``, as steps from the one before. They wrap around where a row ends."""
    mask = _mask(length)

    def steps(run: Buffer, out: Buffer) -> bool:
        out[0] = run[0]
        np.subtract(run[1:], run[:-1], out=out[1:], casting="unsafe")
        out &= mask
        return True

    return _pack(ids, np.min_scalar_type(mask), steps) if len(ids) else None


@kernel
def _add_up(out: Buffer, steps: Buffer, mask: int) -> None:
    total = unsigned(0)
    for k in range(len(out)):
        total += steps[k]
        out[k] = total & unsigned(mask)


def decode_ids(shard: Shard, length: int, dtype: Any) -> Buffer:
    mask = _mask(length)
    if shard.dtype != np.min_scalar_type(mask):
        raise FormatError(f"indices on an axis of {length} cannot be stored as {shard.dtype}")
    return _unpack(shard, dtype, lambda out, steps: _add_up(bits(out), steps, mask))


def _same_bits(a: Buffer, b: Buffer) -> bool:
    width = f"u{min(a.itemsize, 8)}"
    return bool((a.view(width) == b.view(width)).all())


def _narrow(run: Buffer, out: Buffer) -> bool:
    np.copyto(out, run, casting="unsafe")
    return out.dtype == run.dtype or _same_bits(out.astype(run.dtype), run)


def _dtypes_to_try(values: Buffer) -> Iterator[np.dtype[Any]]:
    """Narrower types that may hold the values exactly, and last their own."""
    dtype, head = values.dtype, values[:256]
    if dtype.kind in "iu" or (dtype.kind == "f" and (head == np.rint(head)).all()):
        low, high = float(values.min()), float(values.max())
        for narrow in _INTEGERS:
            limits = np.iinfo(narrow)
            if narrow.itemsize < dtype.itemsize and limits.min <= low and high <= limits.max:
                yield narrow
                break
    if dtype == np.float64:
        yield np.dtype(np.float32)
    yield dtype


def _all_ones(values: Buffer) -> bool:
    if values[0] != 1:
        return False
    ones = np.ones(min(len(values), RUN_ENTRIES), values.dtype)
    runs = (values[start : start + len(ones)] for start in range(0, len(values), len(ones)))
    return all(_same_bits(run, ones[: len(run)]) for run in runs)


def encode_values(values: Buffer) -> Shard | None:
    """Numbers in the narrowest type that gives the same bits back. Ones need no shard."""
    if not len(values) or _all_ones(values):
        return None
    values = numbers(values)
    with np.errstate(all="ignore"):
        shards = (_pack(values, dtype, _narrow) for dtype in _dtypes_to_try(values))
        return next(shard for shard in shards if shard is not None)


def decode_values(shard: Shard, dtype: Any) -> Buffer:
    return _unpack(shard, dtype, lambda out, run: np.copyto(out, run, casting="unsafe"))
