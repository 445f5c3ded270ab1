"""Telling a file's format from its name and its first bytes."""

import re
import zlib
from contextlib import suppress
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from dsparse.errors import FormatError, require

if TYPE_CHECKING:
    from dsparse.io.paths import File

READABLE = ("zarr", "anndata", "10x", "mtx", "libsvm", "triplets", "parquet", "npz")
WRITABLE = ("zarr", "anndata", "mtx", "libsvm", "parquet", "npz")

_EXTENSIONS = {
    ".zarr": "zarr",
    ".h5ad": "anndata",
    ".mtx": "mtx",
    ".mm": "mtx",
    ".libsvm": "libsvm",
    ".svm": "libsvm",
    ".svmlight": "libsvm",
    ".csv": "triplets",
    ".tsv": "triplets",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".npz": "npz",
}
_SIGNATURES = {b"PAR1": "parquet", b"PK\x03\x04": "npz", b"%%matrixmarket": "mtx"}
_HDF5 = b"\x89HDF"
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2"}
#: A line whose labels are followed by ``qid:n`` or ``index:value``.
_LIBSVM_LINE = re.compile(rb"^[-+.,\deE]*[ \t]+(qid|\d+):[^\s:]+(\s|$)", re.MULTILINE)
_HEAD_BYTES = 1 << 16


def by_extension(path: str) -> str | None:
    return _EXTENSIONS.get(PurePosixPath(re.sub(r"\.(gz|bz2)$", "", path.lower())).suffix)


def _head(file: "File") -> bytes:
    head = file.read(0, _HEAD_BYTES)
    for signature, compression in _COMPRESSIONS.items():
        if head.startswith(signature):
            # A damaged file is left to its reader, which says where.
            with (
                suppress(OSError, EOFError, zlib.error),
                file.open(compression=compression) as text,
            ):
                head = text.read(_HEAD_BYTES)
    return head.removeprefix(b"\xef\xbb\xbf")


def has_query_ids(file: "File") -> bool:
    line = _LIBSVM_LINE.search(_head(file))
    return line is not None and line[1] == b"qid"


def detect(file: "File") -> str:
    if file.is_folder:
        return _of_folder(file)
    head = _head(file)
    if head.startswith(_HDF5):
        return by_extension(file.name) or _of_hdf5(file)
    for signature, name in _SIGNATURES.items():
        if head.lstrip().lower().startswith(signature.lower()):
            return name
    if named := by_extension(file.name):
        return named
    if b"\0" in head:
        raise _unknown(file)
    return "libsvm" if _LIBSVM_LINE.search(head) else "triplets"


def _of_folder(folder: "File") -> str:
    names = {PurePosixPath(path).name for path in folder.fs.ls(folder.path, detail=False)}
    if names & {"zarr.json", ".zgroup"}:
        return "anndata" if names & {"obs", "var", "X"} else "zarr"
    if any(re.search(r"matrix\.mtx(\.gz)?$", name) for name in names):
        return "10x"
    if any(by_extension(name) == "parquet" for name in names):
        return "parquet"
    if named := by_extension(folder.name):
        return named
    raise _unknown(folder)


def _of_hdf5(file: "File") -> str:
    with file.open() as raw, require("h5py", "anndata").File(raw) as root:
        return "anndata" if "obs" in root or "X" in root else "10x"


def _unknown(file: "File") -> FormatError:
    return FormatError(f"cannot tell the format of {file.location}: name it with --format")
