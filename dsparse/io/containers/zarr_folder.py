"""Reading ranges of Zarr arrays. Plain chunks are decoded directly, which is much faster."""

import contextlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.blocks import Buffer
from dsparse.errors import FormatError, require
from dsparse.graph.naming import token_of
from dsparse.io.file_blocks import blaming
from dsparse.io.paths import File, file_at, is_local
from dsparse.io.store.coding import check_blosc_frame

_DAMAGED = (KeyError, ValueError, RuntimeError, EOFError, OSError, zlib.error)
_DIRECT = ("blosc", "zstd", "gzip", "zlib")


@dataclass(frozen=True)
class ZarrFolder:
    file: File

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        """The root group. Errors in the ``with`` block are blamed on the folder."""
        zarr, fs, path = require("zarr", "anndata"), self.file.fs, self.file.path
        if is_local(fs):
            store = zarr.storage.LocalStore(path, read_only=True)
        else:
            store = zarr.storage.FsspecStore.from_mapper(fs.get_mapper(path), read_only=True)
        with blaming(self.file.location, *_DAMAGED):
            yield zarr.open_group(store, mode="r", use_consolidated=False)

    def array(self, array: Any) -> "ZarrArray":
        self.check_safe(array)
        fs, folder, metadata = self.file.fs, f"{self.file.path}/{array.path}", array.metadata
        files = fs.find(folder, detail=True)
        document = file_at(
            fs, f"{folder}/{'.zarray' if metadata.zarr_format == 2 else 'zarr.json'}"
        )
        return ZarrArray(
            self,
            array.path,
            array.shape,
            array.dtype,
            sum(info["size"] for info in files.values()),
            document,
            token_of([repr(sorted(files[name].items())) for name in sorted(files)]),
            (array.shards or array.chunks)[0],
            metadata.encode_chunk_key((0,)).removesuffix("0"),
            _direct_codec(array),
        )

    def check_safe(self, item: Any) -> None:
        """Refuse an array, or a group that holds one, whose codec would run code from the file."""
        members = [m for _, m in item.members(max_depth=None)] if hasattr(item, "members") else []
        for member in [item, *members]:
            described = member.metadata.to_dict()
            codecs = [described.get(key) for key in ("codecs", "filters", "compressor")]
            if "pickle" in repr(codecs).lower():
                raise FormatError(f"{member.path} is pickled, and a pickle is never loaded")


def _direct_codec(array: Any) -> str | None:
    """The one compressor of a vector of plain chunks, or ``"raw"``. None for all else."""
    described = array.metadata.to_dict()
    if array.ndim != 1 or described.get("filters") or described.get("storage_transformers"):
        return None
    if described["zarr_format"] == 2:
        names = [described["compressor"]["id"]] if described["compressor"] else []
    else:
        first, *others = described["codecs"]
        if first["name"] != "bytes" or first.get("configuration", {}).get("endian") == "big":
            return None
        names = [codec["name"] for codec in others]
    return "raw" if not names else names[0] if len(names) == 1 and names[0] in _DIRECT else None


@dataclass(frozen=True)
class ZarrArray:
    container: ZarrFolder
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    stored_bytes: int
    #: The array's metadata, which is made anew whenever the array is.
    document: File
    #: A token of all the array's files.
    version: str
    #: The length of a chunk, and what comes before its number in its file's name.
    step: int
    prefix: str
    codec: str | None

    def read(self, start: int, stop: int) -> tuple[Buffer, bool]:
        """A range of the first axis, and whether all of it is stored, not filled in."""
        folder = self.container.file
        numbers = range(start // self.step, -(-stop // self.step)) if start < stop else range(0)
        files = [f"{folder.path}/{self.name}/{self.prefix}{number}" for number in numbers]
        try:
            with blaming(f"{folder.location}/{self.name}", *_DAMAGED):
                if self.codec and (out := self._decode(start, stop, numbers, files)) is not None:
                    return out, True
            with self.container.open() as root:
                self.container.check_safe(array := root[self.name])
                out = array[start:stop]
            return out, len(self.shape) == 1 and all(map(folder.fs.exists, files))
        finally:
            self.document.check_unchanged()

    def _decode(self, start: int, stop: int, numbers: range, files: list[str]) -> Buffer | None:
        """None if a chunk has no file."""
        numcodecs, whole = require("numcodecs", "anndata"), [None] * len(files)
        contents = self.container.file.fs.cat_ranges(files, whole, whole, on_error="return")
        out = np.empty(stop - start, self.dtype)
        for number, content in zip(numbers, contents):
            if isinstance(content, FileNotFoundError):
                return None
            if isinstance(content, Exception):
                raise content
            top = number * self.step
            part = out[max(top - start, 0) : top + self.step - start]
            if self.codec == "blosc":
                check_blosc_frame(content, self.step * out.itemsize)
                if len(part) == self.step:
                    numcodecs.blosc.decompress(content, part)
                    continue
            if self.codec != "raw":
                content = numcodecs.get_codec({"id": self.codec}).decode(content)
            chunk = np.frombuffer(content, self.dtype)
            if len(chunk) != self.step:
                raise FormatError(f"chunk {number} has the wrong size")
            part[:] = chunk[max(start - top, 0) :][: len(part)]
        return out
