"""The ``obs`` and ``var`` tables of AnnData files."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dsparse.errors import FormatError, require
from dsparse.io.containers.matrices import Container, is_group

#: The tables that label each kind of element's rows and columns.
_TABLES = {
    "X": ("obs", "var"),
    "layers": ("obs", "var"),
    "raw": ("obs", "raw/var"),
    "obsp": ("obs", "obs"),
    "varp": ("var", "var"),
    "obsm": ("obs", None),
    "varm": ("var", None),
}


def find(root: Any, name: str) -> Any:
    """An element, or None. Files from before AnnData 0.7 spell ``raw/X`` as ``raw.X``."""
    for spelling in (name, name.replace("raw/", "raw.", 1)):
        if spelling in root:
            return root[spelling]
    return None


def axis_table(container: Container, root: Any, element: str, axis: int, length: int) -> Any:
    """A DataFrame with a row for each place on an axis. It is numbered if the file has none."""
    pd = require("pandas", "anndata")
    name = _TABLES.get(element.partition("/")[0], (None, None))[axis]
    if name is None:
        return pd.DataFrame(index=pd.RangeIndex(length))
    if (item := find(root, name)) is None:
        raise FormatError(f"the table {name} is missing")
    container.check_safe(item)
    if is_group(item):
        table = require("anndata.io", "anndata").read_elem(item)
    else:
        table = _from_records(container, root, item[()])
    if not isinstance(table, pd.DataFrame) or len(table) != length:
        raise FormatError(f"{name} is not a table of {length} rows, as {element} needs")
    return table


def as_text(values: Any) -> Any:
    """An array with its byte strings decoded."""
    if values.dtype.kind not in "SO":
        return values
    return np.array([v.decode() if isinstance(v, bytes) else v for v in values.tolist()], object)


def _from_records(container: Container, root: Any, records: Any) -> Any:
    """A table from before AnnData 0.7: records, whose categories are kept in ``uns``."""
    pd = require("pandas", "anndata")
    if not records.dtype.names:
        return None
    index, *others = records.dtype.names
    columns = {name: as_text(records[name]) for name in others}
    for name in others:
        if (categories := find(root, f"uns/{name}_categories")) is not None:
            container.check_safe(categories)
            known = as_text(np.atleast_1d(categories[()]))
            columns[name] = pd.Categorical.from_codes(columns[name], known)
    return pd.DataFrame(columns, index=as_text(records[index]))


def union(tables: Sequence[Any], locations: Sequence[str]) -> tuple[Any, list[Any]]:
    """All names in first-seen order, and for each table its places among them: None if the same."""
    pd, first = require("pandas", "anndata"), tables[0]
    if all(table.index.equals(first.index) for table in tables):
        return first, [None] * len(tables)
    for table, location in zip(tables, locations):
        if not table.index.is_unique:
            name = table.index[table.index.duplicated()][0]
            raise ValueError(
                f"{location} has several columns named {name!r}, "
                "so its columns cannot be matched by name with those of the other files"
            )
    whole = pd.concat(tables)
    whole = whole[~whole.index.duplicated()]
    return whole, [
        None if table.index.equals(whole.index) else whole.index.get_indexer(table.index)
        for table in tables
    ]
