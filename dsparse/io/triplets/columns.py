"""What a part of a table offers, whatever its format, and which columns are read."""

import operator
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from dsparse.blocks import Buffer
from dsparse.errors import FormatError


class Columns(Protocol):
    """The entries in one part of a table. Axis 0 is the rows' ids, and axis 1 the columns'."""

    #: What to load for these entries again.
    part: Any

    def integers(self, axis: int) -> Buffer: ...

    def labels(self, axis: int) -> Any:
        """The ids as an Arrow array, with none missing."""

    def values(self, dtype: np.dtype[Any]) -> Buffer: ...

    def value_flags(self) -> int:
        """Check the values, and return the flags of those that are text."""

    def offset(self, entry: int) -> int | None:
        """The byte of the part at which an entry starts, if it is text."""

    def error(self, entry: int, message: str) -> FormatError: ...


def choose_columns(
    columns: Sequence[Any] | None, names: Sequence[str] | None, width: int, location: str
) -> tuple[int, ...]:
    """The positions of the two or three columns that a user gave by name or by position."""
    if columns is None:
        if width < 2:
            raise FormatError(f"{location} has only one column, but a row and a column are needed")
        if names and not all(names[:3]):
            raise FormatError(
                f"{location} has the header {list(names)[:8]}, in which a column has no name, "
                "as a frame's index has none: choose the columns with columns="
            )
        keys = [name.strip().lower().replace("column", "col") for name in names or ()]
        if {"row", "col"} <= set(keys) and keys[:2] != ["row", "col"]:
            raise FormatError(
                f"{location} has the header {list(names or ())[:8]}, which does not start with "
                "the row and then the column: choose the columns with columns="
            )
        return tuple(range(min(width, 3)))
    places = []
    for column in columns:
        if not isinstance(column, str):
            if not 0 <= operator.index(column) < width:
                raise ValueError(f"{location} has {width} columns, so none at position {column}")
            places.append(operator.index(column))
        elif names is None or names.count(column) != 1:
            found = "no header" if names is None else f"the columns {list(names)[:20]}"
            raise ValueError(f"{location} has {found}, and not one column named {column!r}")
        else:
            places.append(names.index(column))
    return tuple(places)
