"""Reading any range of a gzip or bzip2 file, in bounded memory and linear time.

Such a file can only be unpacked from its start, but tasks run in any order and in any process.
So each process unpacks it once, as far as it is asked, into a temporary file that has no name.
"""

import contextlib
import tempfile
import threading
import weakref
import zlib
from collections.abc import Iterator
from typing import Any

import dask
from dask.system import CPU_COUNT

from dsparse.errors import FormatError
from dsparse.io.paths import File

_MAGIC = {b"\x1f\x8b": "gzip"} | {b"BZh%d1AY&SY" % level: "bz2" for level in range(1, 10)}
_MAGIC |= {b"BZh%d\x17rE8P\x90" % level: "bz2" for level in range(1, 10)}  # an empty file
_STEP_BYTES = 1 << 20
_MOST_COPIES = max(2 * CPU_COUNT, 8)
_IDLE_SECONDS = 120


def compression_of(file: File) -> str | None:
    """fsspec's name for how a file is packed, by its content."""
    head = file.read(0, 10)
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


@contextlib.contextmanager
def _damage_reported(file: File) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise FormatError(f"{file.location} is cut off or damaged: {error}") from error


def unpacked_start(file: File, compression: str, size: int) -> bytes:
    with file.open(compression=compression) as stream, _damage_reported(file):
        return stream.read(size)


class _Copy:
    def __init__(self, file: File, compression: str) -> None:
        self._file, self._lock, self._size = file, threading.Lock(), 0
        self._stream = file.open(compression=compression)
        folder = dask.config.get("temporary-directory", None)
        self._copy = tempfile.SpooledTemporaryFile(_STEP_BYTES, dir=folder)  # noqa: SIM115
        self._failure: BaseException | None = None
        self.expiry: Any = None
        for handle in (self._stream, self._copy):
            weakref.finalize(self, handle.close)

    def unpack(self, stop: float) -> int:
        """Unpack up to an offset, and return the size so far."""
        while self._size < stop:
            with self._lock:
                # After a failure the stream's position is unknown, so it is never read again.
                if self._failure is not None:
                    raise self._failure
                try:
                    with _damage_reported(self._file):
                        data = self._stream.read(_STEP_BYTES)
                    self._copy.seek(self._size)
                    self._size += self._copy.write(data)
                except BaseException as error:
                    self._failure = error
                    _forget(self._file.token)
                    raise
            if not data:
                break
        return self._size

    def read_into(self, start: int, out: Any) -> int:
        self.unpack(start + len(out))
        with self._lock:
            self._copy.seek(start)
            return self._copy.readinto(out)


_copies: dict[str, _Copy] = {}
_copies_lock = threading.RLock()


def _forget(token: str) -> _Copy | None:
    with _copies_lock:
        if copy := _copies.pop(token, None):
            copy.expiry.cancel()
        return copy


def unpacked(file: File, compression: str) -> _Copy:
    """This process's copy of a file. It is dropped once it is idle, or many others follow it."""
    with _copies_lock:
        copy = _copies[file.token] = _forget(file.token) or _Copy(file, compression)
        copy.expiry = threading.Timer(_IDLE_SECONDS, _forget, [file.token])
        copy.expiry.daemon = True
        copy.expiry.start()
        if len(_copies) > _MOST_COPIES:
            _forget(next(iter(_copies)))
    return copy
