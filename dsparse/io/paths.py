"""From what a user calls a path to files that any worker can open."""

import errno
import glob
import os
import posixpath
import re
from dataclasses import dataclass, field
from typing import Any

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem
from natsort import natsorted

from dsparse.errors import FormatError
from dsparse.graph.naming import token_of

Options = dict[str, Any] | None

#: What file systems report that changes when a file is written again. Read times are left out.
_VERSION_KEYS = ("mtime", "created", "ino", "last_modified", "last-modified", "crc", "sha")


def redact(url: str) -> str:
    """A URL without the user name, password and query, which may hold credentials."""
    if "://" not in url:
        return url
    return re.sub(r"(https?://[^?]*)\?.*", r"\1", re.sub(r"://[^/]*@", "://", url))


def is_local(fs: Any) -> bool:
    return isinstance(fs, LocalFileSystem)


def locate(path: Any, storage_options: Options = None) -> tuple[Any, str]:
    """The fsspec file system of one path or URL, and the absolute path within it."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"expected a path or a URL, not {type(path).__name__}")
    if not (path := os.fspath(path)):
        raise ValueError("the path is empty")
    if "://" not in path:  # fsspec would take a "::" in a name for a chain of URLs
        return LocalFileSystem(), LocalFileSystem._strip_protocol(path)
    fs, path = url_to_fs(path, **(storage_options or {}))
    fs.invalidate_cache()
    return fs, path


def location_of(fs: Any, path: str) -> str:
    """How messages name a path: absolute, and without credentials."""
    return path if is_local(fs) else redact(fs.unstrip_protocol(path))


@dataclass(frozen=True)
class File:
    """One version of a file, or a folder. It pickles, with the credentials that open it."""

    #: The absolute path or URL, for messages.
    location: str
    size: int
    version: str
    is_folder: bool
    fs: Any = field(repr=False, compare=False)
    #: The path within ``fs``.
    path: str = field(repr=False)

    @property
    def token(self) -> str:
        """A hash of the identity and version. It is the same in every process."""
        host = self.fs.storage_options.get("host")
        return token_of(self.location, self.path, host, self.size, self.version)

    @property
    def name(self) -> str:
        return self.location.rstrip("/").rpartition("/")[2]

    def open(self, **options: Any) -> Any:
        """A binary file object. ``options`` are fsspec's, such as ``compression``."""
        return self.fs.open(self.path, "rb", **options)

    def read(self, start: int, stop: int) -> bytes:
        """The bytes ``start:stop``, cut off at the end of the file."""
        stop = min(stop, self.size)
        return self.fs.cat_file(self.path, start=start, end=stop) if start < stop else b""

    def check_unchanged(self) -> None:
        """Raise if the file was replaced since it was found. Call it after reading, not before."""
        self.fs.invalidate_cache(self.path)
        if file_at(self.fs, self.path) != self:
            raise FormatError(f"{self.location} has changed since it was opened: read it again")

    def children(self) -> list["File"]:
        """What a folder holds, in natural order."""
        self.fs.invalidate_cache(self.path)
        names = natsorted(self.fs.ls(self.path, detail=False))
        return [file_at(self.fs, name) for name in names if name.rstrip("/") != self.path]


def file_at(fs: Any, path: str) -> File:
    """The present version of a file or folder. Raises ``FileNotFoundError``."""
    location = location_of(fs, path)
    try:
        info = {key.lower(): value for key, value in fs.info(path).items()}
    except FileNotFoundError:
        # The library's own message may repeat a signed URL.
        raise FileNotFoundError(errno.ENOENT, "No such file or folder", location) from None
    if info["type"] == "directory":
        return File(location, 0, "", True, fs, path)
    if info["type"] != "file" or info["size"] is None:
        raise ValueError(f"{location} is a stream of unknown size: save it to a file first")
    # An ETag is enough, and the other details differ between a listing and a look-up.
    keys = ("etag",) if info.get("etag") else _VERSION_KEYS
    version = token_of([str(info.get(key)).strip('"') for key in keys])
    return File(location, int(info["size"]), version, False, fs, path)


def _matches(fs: Any, pattern: str) -> list[str]:
    """What a glob names. Its leading folders that exist, such as ``run[1]``, are not patterns."""
    known = pattern
    while glob.has_magic(known) and not fs.exists(known):
        known = posixpath.dirname(known)
    if known == pattern:
        return [pattern]
    pattern = glob.escape(known) + pattern[len(known) :]
    return natsorted(glob.glob(pattern, recursive=True) if is_local(fs) else fs.glob(pattern))


def find(paths: Any, storage_options: Options = None) -> list[File]:
    """The files and folders that a path, a glob, a URL or a list of them names. Never none.

    A list keeps its order, and each glob is expanded in natural order.
    """
    found: list[File] = []
    for one in paths if isinstance(paths, (list, tuple)) else [paths]:
        fs, path = locate(one, storage_options)
        found += [file_at(fs, name) for name in _matches(fs, path) or [path]]
    if not found:
        raise ValueError("the list of paths is empty")
    return found


def find_files(paths: Any, storage_options: Options = None) -> list[File]:
    """As ``find``, where a folder is an error."""
    files = find(paths, storage_options)
    for file in files:
        if file.is_folder:
            raise IsADirectoryError(errno.EISDIR, "Expected a file, not a folder", file.location)
    return files


def find_one(path: Any, storage_options: Options = None) -> File:
    """As ``find``, for a format whose data is one file or folder."""
    first, *others = find(path, storage_options)
    if others:
        raise ValueError(
            f"expected one path, but found {len(others) + 1}: "
            f"{first.location}, {others[0].location}{', ...' * (len(others) > 1)}"
        )
    return first
