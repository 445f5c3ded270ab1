"""Writing a file or a folder whole or not at all, on a disk or an object store.

Tasks write parts into a hidden folder beside the target. One commit then puts the result in place::

    with Draft.of_file(path, overwrite, storage_options) as draft:
        ...  # tasks call draft.write_part(name, data) or draft.open_part(name)
        draft.commit_parts(names)  # or: with draft.open_final() as file

    with Draft.of_folder(path, overwrite, storage_options, belongs=...) as draft:
        ...  # tasks write the folder's files as parts
        draft.commit_folder(last="name")
"""

import contextlib
import ctypes
import glob
import os
import posixpath
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import IO, Any, Self

from dsparse.io.paths import Options, is_local, locate

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
_COPY_BYTES = 4 << 20
_KEPT_NAME = 40


def target(path: Any, storage_options: Options = None) -> tuple[Any, str]:
    """The file system and the absolute path of a place to write. Links are followed."""
    fs, path = locate(path, storage_options)
    return fs, os.path.realpath(path) if is_local(fs) else path.rstrip("/")


@contextlib.contextmanager
def whole_file(fs: Any, path: str, durable: bool = False) -> Iterator[IO[bytes]]:
    """A file that replaces ``path`` when the block ends without an error. Its folder must exist.

    ``durable`` flushes it to the disk first, so that a power cut cannot lose both versions.
    """
    if fs.async_impl:  # an object store, which shows an upload only once it is committed
        upload = fs.open(path, "wb", autocommit=False)
        try:
            with upload:
                yield upload
        except BaseException:
            upload.discard()
            raise
        upload.commit()
        return
    temporary = _hidden_beside(path)
    try:
        if is_local(fs):
            with open(temporary, "xb") as file:
                with contextlib.suppress(FileNotFoundError):
                    shutil.copymode(path, temporary)
                yield file
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(temporary, path)
        else:
            with fs.open(temporary, "wb") as file:
                yield file
            if glob.has_magic(temporary):  # mv would expand it
                fs.cp_file(temporary, path)
                fs.rm_file(temporary)
            else:
                fs.mv(temporary, path)
    except BaseException:
        remove(fs, temporary)
        raise


def put(fs: Any, path: str, data: Any, durable: bool = False) -> None:
    """Write bytes as ``whole_file`` does, in one request to an object store."""
    if is_local(fs):
        with whole_file(fs, path, durable) as file:
            file.write(data)
    else:
        fs.pipe_file(path, bytes(data))


def flush(folder: str) -> None:
    """Make sure that a local folder's files are on the disk."""
    for parent, _, names in os.walk(folder):
        for name in [*names, "."]:
            descriptor = os.open(os.path.join(parent, name), os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def remove(fs: Any, path: str) -> None:
    """Delete a file or a folder, if it is there. The path is never taken for a pattern."""
    if is_local(fs):
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path, ignore_errors=True)
        else:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)
        return
    fs.invalidate_cache()
    names = fs.find(path)
    for name in filter(glob.has_magic, names):
        fs.rm_file(name)
    if plain := [name for name in names if not glob.has_magic(name)]:
        fs.rm(plain)  # in a few requests, but it would expand patterns


def names_in(fs: Any, folder: str) -> list[str]:
    """What a folder holds now. A missing one holds nothing."""
    fs.invalidate_cache()
    try:
        listed = [name.rstrip("/") for name in fs.ls(folder, detail=False)]
    except FileNotFoundError:
        return []
    return sorted(posixpath.basename(name) for name in listed if name != folder)


def is_leftover(name: str) -> bool:
    """Whether this is the hidden name of a write that did not finish."""
    return re.fullmatch(r"\..*\.dsparse-[0-9a-f]{32}", name, re.DOTALL) is not None


def _hidden_beside(path: str) -> str:
    parent, name = posixpath.split(path)
    return posixpath.join(parent, f"{_hidden_prefix(name)}{uuid.uuid4().hex}")


def _hidden_prefix(name: str) -> str:
    # A long name is cut to stay within the file system's limit, and hashed to stay distinct.
    if len(name) > _KEPT_NAME:
        name = name[:_KEPT_NAME] + uuid.uuid5(uuid.NAMESPACE_URL, ascii(name)).hex[:16]
    return f".{name}.dsparse-"


@dataclass(frozen=True)
class Draft:
    """A write in progress. It can be sent to workers, which must see the same file system."""

    fs: Any
    #: Where the result will appear.
    path: str
    #: The hidden folder that holds the parts until the commit.
    staging: str
    overwrite: bool
    #: For a folder: whether a name at its top is one that this format writes.
    belongs: Callable[[str], Any] | None = None

    @classmethod
    def of_file(cls, path: Any, overwrite: bool, storage_options: Options = None) -> Self:
        """Raises ``FileExistsError`` now if the file may not be written. Nothing is made yet."""
        return cls.of_folder(path, overwrite, storage_options, belongs=None)

    @classmethod
    def of_folder(
        cls,
        path: Any,
        overwrite: bool,
        storage_options: Options = None,
        *,
        belongs: Callable[[str], Any] | None,
    ) -> Self:
        """As ``of_file``. A folder is replaced only if ``belongs(name)`` for all that it holds."""
        fs, path = target(path, storage_options)
        draft = cls(fs, path, _hidden_beside(path), overwrite, belongs)
        draft.check()
        return draft

    @property
    def token(self) -> str:
        """Unique to this write, so that no scheduler takes its tasks for an earlier one's."""
        return self.staging[-32:]

    def check(self) -> bool:
        """Whether there is something to replace. Raises if that is not allowed."""
        fs, path = self.fs, self.path
        fs.invalidate_cache()
        if not fs.exists(path):
            return False
        is_folder = fs.isdir(path)
        names = names_in(fs, path) if is_folder else []
        if self.belongs and is_folder and not names:
            return False
        if not self.overwrite:
            raise FileExistsError(f"{path} exists: pass overwrite=True to replace it")
        if not (is_folder if self.belongs else fs.isfile(path)):
            kind = "folder" if self.belongs else "regular file"
            raise FileExistsError(f"{path} exists and is not a {kind}, so it is not replaced")
        if self.belongs and not is_local(fs):
            raise FileExistsError(
                f"{path} exists, and a folder on an object store cannot be replaced safely: "
                "write to a new path, or delete this one first"
            )
        if self.belongs and (foreign := [name for name in names if not self.belongs(name)]):
            raise FileExistsError(
                f"{path} holds {foreign[0]!r}, which is not part of this format, "
                "so the folder is not replaced"
            )
        return True

    def __enter__(self) -> Self:
        if is_local(self.fs):
            os.makedirs(self.staging, exist_ok=True)
            if os.path.isdir(self.path):
                shutil.copymode(self.path, self.staging)
            elif os.path.exists(self.path):
                readers = os.stat(self.path).st_mode & 0o066  # no more than may see the old file
                os.chmod(self.staging, 0o700 | readers | (readers & 0o044) >> 2)
        return self

    def __exit__(self, *error: Any) -> None:
        remove(self.fs, self.staging)

    def part(self, name: str) -> str:
        """The path of a part on ``fs``. ``name`` may have slashes."""
        return f"{self.staging}/{name}"

    def _room_for(self, name: str) -> str:
        if is_local(self.fs):
            if not os.path.isdir(self.staging):
                raise FileNotFoundError(
                    f"{self.staging} is missing: the write has ended, "
                    "or this worker does not share the file system"
                )
            os.makedirs(os.path.dirname(self.part(name)), exist_ok=True)
        return self.part(name)

    def open_part(self, name: str) -> contextlib.AbstractContextManager[IO[bytes]]:
        """A part to write in a ``with`` block. It appears whole, and a second run replaces it."""
        return whole_file(self.fs, self._room_for(name))

    def write_part(self, name: str, data: Any) -> None:
        """As ``open_part``, for bytes at hand."""
        put(self.fs, self._room_for(name), data)

    @contextlib.contextmanager
    def open_final(self) -> Iterator[IO[bytes]]:
        """The target file itself, which is committed when the ``with`` block ends."""
        with whole_file(self.fs, self.path, durable=self.check()) as file:
            yield file
            self.check()
        self._sweep()

    def commit_parts(self, names: Iterable[str]) -> None:
        """Make the target file from these parts, one after the other."""
        with self.open_final() as file:
            for name in names:
                with self.fs.open(self.part(name), "rb") as part:
                    shutil.copyfileobj(part, file, _COPY_BYTES)

    def commit_part(self, name: str) -> None:
        """Make one part the target file. On a disk nothing is copied."""
        if not is_local(self.fs):
            return self.commit_parts([name])
        if self.check():
            shutil.copymode(self.path, self.part(name))
            flush(self.staging)
        os.replace(self.part(name), self.path)
        self._sweep()

    def commit_folder(self, last: str | None = None) -> None:
        """Make the parts the target folder.

        An object store cannot rename, so there they are copied, and the part ``last`` after the
        others. A reader that needs that one never sees half a folder.
        """
        replacing = self.check()
        if not is_local(self.fs):
            self._copy_folder(last)
        else:
            for parent, _, names in os.walk(self.staging):
                for name in filter(is_leftover, names):  # from a worker that died
                    remove(self.fs, os.path.join(parent, name))
            if replacing:
                flush(self.staging)
                _exchange(self.staging, self.path)
            else:
                os.replace(self.staging, self.path)
        self._sweep()

    def _copy_folder(self, last: str | None) -> None:
        names = [name[len(self.staging) + 1 :] for name in self.fs.find(self.staging)]
        try:
            for batch in ([n for n in names if n != last], [n for n in names if n == last]):
                if batch:
                    self.fs.copy(list(map(self.part, batch)), [f"{self.path}/{n}" for n in batch])
        except BaseException:
            remove(self.fs, self.path)  # it was empty just before
            raise

    def _sweep(self) -> None:
        """Delete what this write and any killed ones to the same target left beside it."""
        parent, own = posixpath.split(self.path)
        with contextlib.suppress(PermissionError):  # a folder may take files but not be listed
            for name in names_in(self.fs, parent) if parent else []:
                if is_leftover(name) and name[:-32] == _hidden_prefix(own):
                    remove(self.fs, posixpath.join(parent, name))


def _exchange(new: str, old: str) -> None:
    """Swap two local folders, in one step where the file system can."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None)
    both = _AT_FDCWD, os.fsencode(new), _AT_FDCWD, os.fsencode(old)
    if renameat2 and renameat2(*both, _RENAME_EXCHANGE) == 0:
        return
    aside = _hidden_beside(old)
    os.rename(old, aside)
    try:
        os.rename(new, old)
    except BaseException:
        os.rename(aside, old)
        raise
