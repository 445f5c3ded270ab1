"""Finding a text table's separator and header from its first lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from dsparse.io.text.spans import Line, Text, padded
from dsparse.io.triplets.columns import choose_columns
from dsparse.kernels.cpu import parse_lines

_SAMPLED_LINES = 200
_QUOTED = re.compile(r'(?<![^\s,;])"[^"]*(?:""[^"]*)*"')
_SKIPPED = re.compile(r'\s*[#%]|[\s,;"]*$')
_DECIMAL_COMMA = re.compile(r"\S\s+[^\s,]+\s+[-+]?\d+,\d+\s*$")
_TIGHT_COMMENT = re.compile(rb"[#%](?<![^\r\n].)[^\s#%][^\r\n]*")
_ONLY_NUMBERS = re.compile(r"[-+.\deE \t]*")
#: What a line of data may have where a number belongs, and a header hardly would.
_LIKE_NUMBER = re.compile(r"\W*(\d.*|nan|inf|infinity|na|n/a|null|none|)", re.IGNORECASE)
_USUAL_NAME = re.compile(
    r"(row|col|column|source|src|target|dst|dest|destination|from|to|user|item|node|vertex)"
    r"[ _]?(id|name|[12])?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Dialect:
    #: A space stands for any run of blanks.
    separator: str
    decimal: str
    width: int
    #: The positions of the row, the column and perhaps the value.
    wanted: tuple[int, ...]


def describe_split_fault(fault: int, dialect: Dialect) -> str:
    if fault == parse_lines.OPEN_QUOTE:
        return "a quote must close on its own line, at the end of its field"
    separator = "blanks" if dialect.separator == " " else repr(dialect.separator)
    return (
        f"this line has {'fewer' if fault == parse_lines.TOO_FEW else 'more'} than the first "
        f"line's {dialect.width} fields, separated by {separator} (a title must start with #)"
    )


def _separator(lines: Sequence[Line]) -> str:
    bare = [_QUOTED.sub("x", line.text).strip() for line in lines]
    if all(_DECIMAL_COMMA.search(text) and not {"\t", ";"} & set(text) for text in bare[-9:]):
        return " "
    # Among numbers, tabs and spaces may be mixed, unless a header has spaces within its names.
    even = len({len(text.split()) for text in bare}) == 1
    if even and all(_ONLY_NUMBERS.fullmatch(text) for text in bare[-9:]):
        return " "
    return next((mark for mark in "\t;," if sum(mark in t for t in bare) * 2 > len(bare)), " ")


def refuse_labels_like_comments(text: Text, start: int, lines: Any, dialect: Dialect) -> None:
    """A label such as a hashtag must not be lost as a comment. ``lines`` begin at ``start``."""
    for found in _TIGHT_COMMENT.finditer(lines):
        line = found.group().decode(errors="replace")
        fields = line.split(dialect.separator.strip(" ") or None)
        if len(fields) != dialect.width or _USUAL_NAME.fullmatch(fields[0][1:]):
            continue
        if all(_LIKE_NUMBER.fullmatch(fields[k]) for k in dialect.wanted[2:]):
            raise text.error(
                start + found.start(),
                f"{line[:60]!r} may be an entry or a comment: quote the label, "
                f"or put a space after the comment's {line[0]}",
            )


def _fields(text: Text, line: Line, separator: str) -> list[str]:
    raw = line.text.encode()
    buffer, first = padded(raw), np.empty(1, np.int32)
    slots = np.arange(raw.count(separator.encode()) + raw.count(b"\t") + 1)
    fields = np.full((len(slots), 2, 1), -1, np.int32)
    fault, _, _ = parse_lines.split_fields(buffer, ord(separator), 0, slots, first, fields)
    if fault:
        raise text.error(line.start, describe_split_fault(fault, Dialect(separator, ".", 0, ())))
    names = [raw[a:b].decode().replace('""', '"') for a, b in fields[:, :, 0] if a >= 0]
    while len(names) > 3 and not names[-1]:
        names.pop()
    return names


def _is_header(rows: Sequence[Sequence[str]], wanted: Sequence[int], labelled: bool) -> bool | None:
    """Whether the first row holds names, or None if it might as well be data."""
    first, *rest = [[row[k] for k in wanted] for row in rows if len(row) > max(wanted)]
    if not labelled:
        return not any(field and _LIKE_NUMBER.fullmatch(field) for field in first)
    usual = all(_USUAL_NAME.fullmatch(field) for field in first)
    if {field for row in rest for field in row[:2]} & set(first[:2]):
        return None if usual else False
    if len(first) == 3:
        return not _LIKE_NUMBER.fullmatch(first[2])
    if usual:
        return True
    for field, *others in zip(first, *rest):
        if others and all(re.search(r"\d", other) for other in others):
            return not re.search(r"\d", field)
    return False if all(len(field) == 1 for field in first) or not rest else None


def sniff(
    text: Text, columns: Sequence[Any] | None, header: Any, labelled: bool, decimal: str
) -> tuple[Dialect, int] | None:
    """The dialect, and the byte at which the entries start. None if there is no line to read."""
    if next(text.head()).text.lower().startswith("%%matrixmarket"):
        raise text.error(0, "this is a Matrix Market file, whose ids count from 1: use read_mtx")
    lines = list(islice((x for x in text.head() if not _SKIPPED.match(x.text)), _SAMPLED_LINES))
    if not lines:
        return None
    separator, location = _separator(lines), text.file.location
    rows = [_fields(text, line, separator) for line in lines]
    first = rows[0]
    if len(first) == 3 and not any(row[2] for row in rows if len(row) > 2):
        first.pop()  # each line of an edge list ends with a separator
    if len(first) < 2 or not any(first[1:]):
        raise text.error(
            lines[0].start,
            f"expected a row and a column, not {lines[0].text[:60]!r} (a title must start with #)",
        )
    if header == "infer":
        by_name = any(isinstance(column, str) for column in columns or ())
        header = by_name or _is_header(
            rows, choose_columns(columns, None, len(first), location), labelled
        )
    if header is None:
        raise text.error(
            lines[0].start,
            f"{lines[0].text[:60]!r} may be a header or an entry: pass header=True or header=False",
        )
    wanted = choose_columns(columns, first if header else None, len(first), location)
    dialect = Dialect(separator, decimal, len(first), wanted)
    # Comments before the first entry are read too, as they may be entries after all.
    return dialect, lines[0].stop if header else next(text.head()).start
