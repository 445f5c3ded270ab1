"""Reading Matrix Market files: a skim of the row ids at once, and then one lazy parse."""

from __future__ import annotations

from dataclasses import replace
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from dsparse.array.arguments import check_device
from dsparse.array.base import wrap
from dsparse.array.joining import concatenate
from dsparse.blocks import Buffer, index_dtype, offsets_from
from dsparse.errors import FormatError
from dsparse.expr.nodes import Node
from dsparse.graph import partition
from dsparse.io.matrix_market.header import FIELDS, Header, read_header
from dsparse.io.parts import Survey, from_parts, run_on_parts, survey
from dsparse.io.paths import File, Options, find_files
from dsparse.io.text import values
from dsparse.io.text.spans import Span, cut_into_spans, field_at, open_text
from dsparse.kernels.convert import storable
from dsparse.kernels.cpu import parse_lines
from dsparse.kernels.cpu.parse_numbers import NOT_DIGITS

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray

_INT64_DIGITS = 19
#: A second parse of this much costs little, and reports bad values early.
_CHECKED_AT_ONCE = 1 << 19
_FLOAT = np.dtype(np.float64)


def _parse(
    span: Span, text: Buffer, header: Header, dtype: np.dtype[Any]
) -> tuple[Buffer, Buffer, int]:
    """A span's ids, the bits of its values, and their flags."""
    size, (lowest, highest) = parse_lines.most_lines(text), values.limits_of(dtype)
    if header.symmetry == "skew-symmetric":
        lowest = min(lowest, highest)  # its mirror image must fit too
    ids = np.empty((header.ids, size), index_dtype(*header.shape))
    bits = np.empty((size, FIELDS[header.field]), np.uint64)
    fault, at, count, flags = parse_lines.read_entries(
        text, np.array(header.shape), lowest, highest, ids, bits
    )
    if not fault:
        return ids[:, :count], bits[:count], flags
    field, numbers = field_at(text, at), header.ids + bits.shape[1]
    if fault in (parse_lines.BAD_ROW, parse_lines.BAD_COLUMN):
        axis = fault - parse_lines.BAD_ROW
        what = f"the {('row', 'column')[axis]} must be an integer from 1 to {header.shape[axis]}"
        raise span.error(at, f"{what}, not {field}")
    if fault in (parse_lines.TOO_FEW, parse_lines.TOO_MANY):
        found = "fewer" if fault == parse_lines.TOO_FEW else f"{field} too"
        raise span.error(at, f"a {header.field} entry has {numbers} numbers, but this has {found}")
    raise span.error(at, values.describe_fault(fault, field, dtype))


def _skim(span: Span, header: Header, transposed: bool) -> tuple[Survey, int, int]:
    """A survey of a span, its number of entries as written, and flags if they may need uint64."""
    span = span.align()
    text = span.read()
    mirrored, flags, opening = header.symmetry != "general", 0, None
    axes = [0, 1] if mirrored else [int(transposed)]
    ids = np.empty((len(axes), parse_lines.most_lines(text)), np.int64)
    for axis, out in zip(axes, ids):
        count, opening, longest = parse_lines.skim_entries(text, axis, out)
    maybe_huge = header.field == "integer" and (longest > _INT64_DIGITS or header.ids < 2)
    if maybe_huge or len(text) <= _CHECKED_AT_ONCE:
        flags = _parse(span, text, header, _FLOAT)[2]
    height = header.shape[transposed]
    if header.ids == 2:
        found = survey(span, ids[:, :count].reshape(-1), None if mirrored else opening)
        if found.reach.start >= 0 and found.reach.stop <= height:
            return found, count, flags
    if not header.ids:
        spread = np.linspace(0, height, 64, endpoint=False).astype(np.int64)
        return Survey(span, count * len(axes), range(height), spread), count, flags
    # The skim is stumped by a vector, by ids such as 1e3, and by errors, which are raised here.
    exact = _parse(span, text, header, _FLOAT)[0]
    exact = exact if header.ids == 2 else np.vstack([exact, np.zeros_like(exact)])
    return survey(span, exact[axes].reshape(-1)), count, flags


def _places(first: int, count: int, header: Header) -> tuple[Buffer, Buffer]:
    """The rows and columns of values in the array format, which lists column after column."""
    numbers, height = np.arange(first, first + count), header.shape[0]
    if header.symmetry == "general":
        return numbers % max(height, 1), numbers // max(height, 1)
    below = header.symmetry == "skew-symmetric"
    tops = offsets_from(np.arange(height - below, 0, -1))
    columns = tops.searchsorted(numbers, "right") - 1
    return numbers - tops[columns] + columns + below, columns


def _entries(
    part: Any, header: Header, dtype: np.dtype[Any], transposed: bool
) -> tuple[Buffer, Buffer, Buffer]:
    span, first = (part, 0) if header.ids else part
    ids, bits, _ = _parse(span, span.read(), header, dtype)
    if header.field == "pattern":
        data = np.ones(len(bits), dtype)
    elif header.field == "complex":
        data = bits.view(np.complex128)[:, 0].astype(dtype, copy=False)
    else:
        data = values.as_values(bits[:, 0], dtype)
    if header.ids:
        rows, columns = ids if header.ids == 2 else (ids[0], np.zeros_like(ids[0]))
    else:
        rows, columns, data = (x[data != 0] for x in (*_places(first, len(data), header), data))
    if header.symmetry != "general":
        off = rows != columns
        image = data[off]
        if header.symmetry == "skew-symmetric" and dtype.kind != "b":
            image = -image
        elif header.symmetry == "hermitian" and dtype.kind == "c":
            image = image.conj()
        rows, columns = np.concatenate([rows, columns[off]]), np.concatenate([columns, rows[off]])
        data = np.concatenate([data, image])
    return (columns, rows, data) if transposed else (rows, columns, data)


def _check_count(header: Header, spans: list[Span], counts: list[int]) -> None:
    text, found = spans[0].text, sum(counts)
    if found == header.entries:
        return
    message = f"{header.entries} entries expected, {found} found"
    if found < header.entries:
        raise text.error(header.size_line, f"{message}: the file is cut off, or this line is wrong")
    for span, count, total in zip(spans, counts, accumulate(counts)):
        if total > header.entries:
            at, skipped = 0, header.entries - (total - count)
            for line in span.read().tobytes().splitlines(keepends=True):
                skipped -= line.strip(b" \t\r\n")[:1] not in (b"", b"%")
                if skipped < 0:
                    raise span.error(at, f"{message}, and this is the first too many")
                at += len(line)
    raise FormatError(f"{text.file.location}: {message}")


def _choose_dtype(header: Header, dtype: Any, flags: list[int], location: str) -> np.dtype[Any]:
    if dtype is not None:
        dtype = storable(dtype, row_sparse=False)
    elif header.field == "integer":
        dtype = values.inferred_dtype([seen & ~NOT_DIGITS for seen in flags])
    else:
        dtype = np.dtype({"complex": "c16", "unsigned-integer": "u8"}.get(header.field, "f8"))
    if header.field == "complex" and dtype.kind != "c":
        raise TypeError(f"{location} holds complex values, which {dtype} cannot hold")
    if header.symmetry == "skew-symmetric" and dtype.kind == "u":
        raise TypeError(f"{location} is skew-symmetric, which {dtype} cannot hold: pass dtype=")
    return dtype


def mtx_node(
    file: File, *, transposed: bool = False, dtype: Any = None, chunks: Any = "auto"
) -> Node:
    """One file, or its transpose, as CSR blocks on the CPU."""
    text = open_text(file)
    header = read_header(text, transposed)
    (spans,) = cut_into_spans([text], [header.body])
    skimmed = run_on_parts("skim_mtx", _skim, spans, header, transposed)
    surveys, counts, flags = (list(column) for column in zip(*skimmed))
    _check_count(header, [s.part for s in surveys], counts)
    dtype = _choose_dtype(header, dtype, flags, file.location)
    if not header.ids:
        firsts = accumulate(counts, initial=0)
        surveys = [replace(s, part=(s.part, first)) for s, first in zip(surveys, firsts)]
    shape = header.shape[::-1] if transposed else header.shape
    args = (header, dtype, transposed)
    return from_parts("read_mtx", surveys, _entries, args, shape=shape, dtype=dtype, chunks=chunks)


def read_mtx(
    path: Any,
    *,
    dtype: Any = None,
    chunks: Any = "auto",
    device: str | None = None,
    storage_options: Options = None,
) -> SparseArray:
    """A CSR array from a Matrix Market file of any field, symmetry and format.

    The file is skimmed now, to count its entries, and parsed when the array is computed. Entries
    in row order stream block by block, and others are shuffled. Several files stack their rows.
    """
    device, files = check_device(device), find_files(path, storage_options)
    if len(files) == 1:
        return wrap(mtx_node(files[0], dtype=dtype, chunks=chunks)).to_device(device)
    whole = concatenate([wrap(mtx_node(file, dtype=dtype)) for file in files])
    return (whole if partition.is_auto(chunks) else whole.rechunk(chunks)).to_device(device)
