"""The parts of Parquet tables: runs of row groups."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dsparse.array.arguments import check_shape
from dsparse.blocks import Buffer
from dsparse.errors import FormatError, require
from dsparse.graph import partition
from dsparse.io.parquet import COMPLEX_PARTS, METADATA_KEY
from dsparse.io.parts import run_on_parts
from dsparse.io.paths import File
from dsparse.io.triplets.columns import choose_columns
from dsparse.kernels.convert import storable

#: What an entry takes while it is decoded and sorted.
_ENTRY_BYTES = 48


def is_parquet(file: File) -> bool:
    return file.is_folder or file.name.endswith(".parquet") or file.read(0, 4) == b"PAR1"


@contextlib.contextmanager
def _opened(file: File) -> Iterator[Any]:
    arrow, parquet = require("pyarrow", "dataframe"), require("pyarrow.parquet", "dataframe")
    try:
        with file.open() as stream:
            yield parquet.ParquetFile(stream, page_checksum_verification=True)
    except (arrow.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):
            raise
        raise FormatError(f"{file.location} is not sound Parquet: {error}") from error
    finally:
        file.check_unchanged()


@dataclass(frozen=True)
class ParquetPart:
    file: File
    names: tuple[str, ...]
    groups: tuple[int, ...]
    #: The rows of the file that come before.
    skipped: int

    def load(self) -> "ParquetColumns":
        return ParquetColumns(self)


class ParquetColumns:
    def __init__(self, part: ParquetPart) -> None:
        self.part, self._length = part, 0

    def _column(self, place: int, complete: bool = True) -> Any:
        name = self.part.names[place]
        with _opened(self.part.file) as table:
            column = table.read_row_groups(self.part.groups, [name], use_threads=False)[name]
        column = column.cast(_plain_type(column.type)).combine_chunks()
        if complete and column.null_count:
            raise self.error(column.is_null().index(True).as_py(), f"{name!r} is missing")
        self._length = len(column)
        return column

    def integers(self, axis: int) -> Buffer:
        return self._column(axis).to_numpy()

    def labels(self, axis: int) -> Any:
        return self._column(axis)

    def values(self, dtype: np.dtype[Any]) -> Buffer:
        if len(self.part.names) < 3:
            return np.ones(self._length, dtype)
        # pandas writes NaN as null, so a missing float is NaN.
        column = self._column(2, complete=dtype.kind not in "fc")
        if column.type.num_fields:
            parts = [each.to_numpy(zero_copy_only=False) for each in column.flatten()]
            out = np.empty(len(column), dtype)
            out.real, out.imag = parts
            return out
        found = column.to_numpy(zero_copy_only=False)
        with np.errstate(invalid="ignore"):
            out = found.astype(dtype, copy=False)
        if dtype.kind in "iu" and (changed := out != found).any():
            entry = int(changed.argmax())
            raise self.error(entry, f"{found[entry]} does not fit {dtype}: pass a wider dtype")
        return out

    def value_flags(self) -> int:
        return 0

    def offset(self, entry: int) -> None:
        return None

    def error(self, entry: int, message: str) -> FormatError:
        number = self.part.skipped + entry + 1
        return FormatError(f"{self.part.file.location}, record {number}: {message}")


def _plain_type(kind: Any) -> Any:
    arrow = require("pyarrow", "dataframe")
    kind = kind.value_type if arrow.types.is_dictionary(kind) else kind
    return arrow.large_string() if kind in (arrow.string(), arrow.string_view()) else kind


class _Footer(NamedTuple):
    parts: list[ParquetPart]
    dtype: np.dtype[Any] | None
    shape: tuple[int, ...] | None
    #: How many files ``to_parquet`` wrote with this one.
    siblings: int | None


def _names(schema: Any) -> list[str]:
    """The columns as pandas would write them to text, less an index that has no name."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    ordered = dict.fromkeys([name for name in index if name in schema.names] + schema.names)
    return [name for name in ordered if not (name in index and name.startswith("__"))]


def _value_dtype(kind: Any, name: str, location: str) -> np.dtype[Any]:
    types = require("pyarrow", "dataframe").types
    if types.is_struct(kind) and tuple(kind.names) == COMPLEX_PARTS:
        return np.result_type(np.complex64, *[_value_dtype(f.type, name, location) for f in kind])
    if not (types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)):
        raise TypeError(f"{location}: the values in {name!r} must be numbers, not {kind}")
    return storable(kind.to_pandas_dtype(), row_sparse=False)


def _footer(file: File, columns: Sequence[Any] | None, labelled: bool, most: int) -> _Footer:
    with _opened(file) as table:
        schema, metadata = table.schema_arrow, table.metadata
    every = _names(schema)
    names = tuple(every[k] for k in choose_columns(columns, every, len(every), file.location))
    kinds = [_plain_type(schema.field(name).type) for name in names]
    for name, kind in zip(names[:2], kinds if metadata.num_rows and not labelled else ()):
        if not require("pyarrow", "dataframe").types.is_integer(kind):
            raise TypeError(
                f"{file.location}: the ids in {name!r} are {kind}, not integers: pass labels=True"
            )
    runs: list[tuple[list[int], int]] = [([], 0)]
    total = 0
    for group in range(metadata.num_row_groups):
        size = metadata.row_group(group).num_rows
        if runs[-1][0] and total + size - runs[-1][1] > most:
            runs.append(([], total))
        runs[-1][0].append(group)
        total += size
    parts = [ParquetPart(file, names, tuple(run), start) for run, start in runs]
    dtype = _value_dtype(kinds[2], names[2], file.location) if len(names) > 2 else None
    try:
        own = json.loads((schema.metadata or {}).get(METADATA_KEY, "null"))
        shape, siblings = (check_shape(own["shape"]), own["parts"]) if own else (None, None)
    except (ValueError, TypeError, KeyError) as error:
        raise FormatError(f"{file.location} has damaged dsparse metadata: {error!r}") from None
    lengths = dict(zip(("row", "col"), shape or ()))
    shape = tuple(lengths[name] for name in names[:2]) if {*names[:2]} <= {*lengths} else None
    return _Footer(parts, dtype, shape, siblings)


def _files_in(file: File) -> list[File]:
    if not file.is_folder:
        return [file]
    visible = [child for child in file.children() if not child.name.startswith(("_", "."))]
    return [each for child in visible for each in _files_in(child)]


def parquet_parts(
    paths: Sequence[File], columns: Sequence[Any] | None, labelled: bool
) -> tuple[list[ParquetPart], tuple[int, ...] | None, np.dtype[Any]]:
    """The parts of files and folders, the shape if they record it, and the values' dtype."""
    groups = [_files_in(path) for path in paths]
    for path, files in zip(paths, groups):
        if not files:
            raise FormatError(f"{path.location} holds no Parquet files")
    files = [file for group in groups for file in group]
    most = partition.chunk_bytes() // _ENTRY_BYTES
    columns = None if columns is None else tuple(columns)
    footers = run_on_parts("open_parquet", _footer, files, columns, labelled, most)
    written = {file: footer.siblings for file, footer in zip(files, footers)}
    for path, group in zip(paths, groups):
        expected = written[group[0]]
        if path.is_folder and expected and len(group) < expected:
            raise FormatError(
                f"{path.location} lacks files: {expected} expected, {len(group)} found"
            )
    if len({footer.dtype is None for footer in footers}) > 1:
        raise FormatError(f"only some of the files from {files[0].location} on have values")
    shapes = [footer.shape for footer in footers]
    shape = None if None in shapes else tuple(map(max, zip(*shapes)))
    dtype = np.result_type(*{np.dtype(footer.dtype) for footer in footers})
    return [part for footer in footers for part in footer.parts], shape, dtype
