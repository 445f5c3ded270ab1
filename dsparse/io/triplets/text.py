"""The parts of text tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.blocks import Buffer, index_dtype, offsets_from
from dsparse.errors import FormatError, require
from dsparse.io.paths import File
from dsparse.io.text import values
from dsparse.io.text.spans import Span, cut_into_spans, open_text
from dsparse.io.triplets.dialect import (
    Dialect,
    describe_split_fault,
    refuse_labels_like_comments,
    sniff,
)
from dsparse.kernels.cpu import parse_lines
from dsparse.kernels.cpu.parse_numbers import NOT_DIGITS, NOT_NUMBER

_INT64, _FLOAT = np.dtype(np.int64), np.dtype(np.float64)
_ERROR_CELL = re.compile(rb"#(?<![^\r\n].)(N/A|NAME\?|(DIV/0|NULL|NUM|REF|SPILL|VALUE)!)")


@dataclass(frozen=True)
class TextPart:
    span: Span
    dialect: Dialect

    def load(self) -> "TextColumns":
        return TextColumns(TextPart(self.span.align(), self.dialect))

    def grow(self, other: "TextPart", size: int) -> "tuple[TextPart, ...] | None":
        spans = self.span.grow(other.span, size)
        return spans and tuple(TextPart(span, self.dialect) for span in spans)


def _describe_id(axis: str, field: str) -> str:
    if field == "''":
        return "an id is missing"
    return (
        f"the {axis} {field} is not a plain 64-bit integer: "
        "pass labels=True for other ids, or columns= if the ids are in other columns"
    )


class TextColumns:
    def __init__(self, part: TextPart) -> None:
        self.part, dialect = part, part.dialect
        self._text = text = part.span.read()
        size, slots = parse_lines.most_lines(text), np.full(dialect.width, -1)
        offset = index_dtype(len(text))
        slots[list(dialect.wanted)] = range(len(dialect.wanted))
        lines, fields = np.empty(size, offset), np.empty((len(dialect.wanted), 2, size), offset)
        fault, at, count = parse_lines.split_fields(
            text, ord(dialect.separator), dialect.width, slots, lines, fields
        )
        if fault:
            raise part.span.error(at, describe_split_fault(fault, dialect))
        self._lines = lines[:count]
        self._fields = [
            (firsts[:count], lasts[:count])
            for firsts, lasts in (fields[slots[k]] for k in dialect.wanted)
        ]

    def _numbers(self, column: int, dtype: np.dtype[Any]) -> tuple[Buffer, int]:
        (firsts, lasts), bits = self._fields[column], np.empty(len(self._lines), np.uint64)
        point = ord(self.part.dialect.decimal)
        fault, entry, flags = parse_lines.read_fields(
            self._text, firsts, lasts, point, *values.limits_of(dtype), bits
        )
        if not fault:
            return values.as_values(bits, dtype), flags
        raw = self.part.span.read()[firsts[entry] : lasts[entry]][:40]
        field = repr(raw.tobytes().decode(errors="replace"))
        if column < 2:
            raise self.error(entry, _describe_id(("row", "column")[column], field))
        if point == ord(",") and fault & NOT_NUMBER:
            raise self.error(entry, f"{field} is not a number with decimal=','")
        has_comma = "." not in field and re.search(r"\d,\d", field)
        hint = ", or pass decimal=',' for a decimal comma" if has_comma else ""
        raise self.error(entry, values.describe_fault(fault, field, dtype) + hint)

    def integers(self, axis: int) -> Buffer:
        # A line that starts with a spreadsheet's error must not be lost as a comment.
        commented = axis == 0 and parse_lines.count_byte(self._text, ord("#"))
        if commented and (found := _ERROR_CELL.search(self._text.data)):
            raise self.part.span.error(found.start(), f"{found[0].decode()!r} is not a number")
        return self._numbers(axis, _INT64)[0]

    def labels(self, axis: int) -> Any:
        arrow, compute = require("pyarrow", "dataframe"), require("pyarrow.compute", "dataframe")
        firsts, lasts = self._fields[axis]
        if axis == 0 and any(parse_lines.count_byte(self._text, mark) for mark in b"#%"):
            span = self.part.span
            refuse_labels_like_comments(span.text, span.start, self._text.data, self.part.dialect)
        if (empty := firsts == lasts).any():
            raise self.error(int(empty.argmax()), "an id is missing")
        offsets = offsets_from(lasts - firsts)
        joined = np.empty(offsets[-1], np.uint8)
        parse_lines.join_fields(self._text, firsts, lasts, joined)
        buffers = [None, arrow.py_buffer(offsets), arrow.py_buffer(joined)]
        raw = arrow.Array.from_buffers(arrow.large_binary(), len(firsts), buffers)
        try:
            labels = raw.cast(arrow.large_string())
        except arrow.ArrowInvalid:
            entry = next(
                k for k, x in enumerate(raw.to_pylist()) if x.decode(errors="ignore").encode() != x
            )
            raise self.error(entry, "an id is not UTF-8: save the file as UTF-8 text") from None
        if (quoted := self._text[firsts - 1] == ord('"')).any():
            return compute.if_else(quoted, compute.replace_substring(labels, '""', '"'), labels)
        return labels

    def values(self, dtype: np.dtype[Any]) -> Buffer:
        if len(self._fields) > 2:
            return self._numbers(2, dtype)[0]
        return np.ones(len(self._lines), dtype)

    def value_flags(self) -> int:
        return self._numbers(2, _FLOAT)[1] if len(self._fields) > 2 else NOT_DIGITS

    def offset(self, entry: int) -> int:
        span = self.part.span
        return int(self._lines[entry]) if entry < len(self._lines) else span.stop - span.start

    def error(self, entry: int, message: str) -> FormatError:
        return self.part.span.error(self.offset(entry), message)


def text_parts(
    files: Sequence[File], columns: Sequence[Any] | None, header: Any, labelled: bool, decimal: str
) -> list[TextPart]:
    texts = [open_text(file) for file in files]
    sniffed = [
        (t, *found) for t in texts if (found := sniff(t, columns, header, labelled, decimal))
    ]
    if not sniffed:
        return [TextPart(Span(texts[0], 0, 0), Dialect(" ", decimal, 2, (0, 1)))]
    filled, dialects, starts = zip(*sniffed)
    for text, dialect in zip(filled, dialects):
        if len(dialect.wanted) != len(dialects[0].wanted):
            raise FormatError(
                f"only one of {filled[0].file.location} and {text.file.location} has values"
            )
    spans = cut_into_spans(filled, starts)
    return [TextPart(span, dialect) for each, dialect in zip(spans, dialects) for span in each]
