"""The banner and size line of a Matrix Market file."""

import re
from dataclasses import dataclass

from dsparse.errors import FormatError
from dsparse.io.parts import MAX_ROWS
from dsparse.io.text.spans import Line, Text

#: The numbers in a value of each field.
FIELDS = {"real": 1, "double": 1, "complex": 2, "integer": 1, "unsigned-integer": 1, "pattern": 0}
_BANNER = {
    "object": ("matrix", "vector"),
    "format": ("coordinate", "array"),
    "field": tuple(FIELDS),
    "symmetry": ("general", "symmetric", "skew-symmetric", "hermitian"),
}


@dataclass(frozen=True)
class Header:
    shape: tuple[int, int]
    #: The lines of entries that follow.
    entries: int
    #: The ids on each line: none in the array format, and one for a vector.
    ids: int
    field: str
    symmetry: str
    #: Where the size line starts, and where the entries do.
    size_line: int
    body: int


def _banner(text: Text, line: Line) -> list[str]:
    mark, *words = line.text.lower().split() or [""]
    if mark not in ("%%matrixmarket", "%matrixmarket") or len(words) != len(_BANNER):
        example = "%%MatrixMarket matrix coordinate real general"
        raise text.error(line.start, f"expected a banner like {example!r}, not {line.text[:80]!r}")
    for word, (what, known) in zip(words, _BANNER.items()):
        if word not in known:
            raise text.error(line.start, f"the {what} must be one of {known}, not {word[:40]!r}")
    if words[1:3] == ["array", "pattern"]:
        raise text.error(line.start, "a pattern must be in the coordinate format")
    return words


def read_header(text: Text, transposed: bool) -> Header:
    lines = (line for line in text.head() if line.text.strip())
    if (first := next(lines, None)) is None:
        raise FormatError(f"{text.file.location} is empty")
    kind, layout, field, symmetry = _banner(text, first)
    line = next((line for line in lines if not line.text.lstrip().startswith("%")), None)
    if line is None:
        raise FormatError(f"{text.file.location} is cut off: it ends before its size line")
    names = ["rows", "columns"][: 1 + (kind == "matrix")] + ["entries"] * (layout == "coordinate")
    words = line.text.partition("%")[0].split()
    if len(words) != len(names) or not all(re.fullmatch(r"\+?[0-9]{1,40}", w) for w in words):
        expected = f"the numbers of {', '.join(names)}"
        raise text.error(line.start, f"expected {expected}, not {line.text[:80]!r}")
    sizes = dict(zip(names, map(int, words)))
    shape = height, width = sizes["rows"], sizes.get("columns", 1)
    if max(sizes.values()) >= 2**63 or shape[transposed] > MAX_ROWS:
        limits = "2**40 rows, and 2**63 - 1 columns and entries"
        raise text.error(line.start, f"the sizes {' '.join(words)} are past the limits of {limits}")
    if symmetry != "general" and height != width:
        raise text.error(line.start, f"a {symmetry} matrix must be square, not {height} x {width}")
    triangle = height * (height + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    entries = sizes.get("entries", height * width if symmetry == "general" else triangle)
    ids = len(names) - 1 if layout == "coordinate" else 0
    return Header(shape, entries, ids, field, symmetry, line.start, line.stop)
