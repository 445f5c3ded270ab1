"""Numbering ids that are names, or any numbers, once for the whole table."""

import threading
from collections.abc import Sequence
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import TaskRef

from dsparse.blocks import Buffer
from dsparse.errors import require
from dsparse.expr.lowering import lower
from dsparse.graph.naming import token_of
from dsparse.graph.operands import Argument, Feed
from dsparse.graph.partition import Chunks, current_client
from dsparse.graph.tasks import BlockTask, Tasks, add_layer, layers_of
from dsparse.graph.tree import merge_tree
from dsparse.io.parts import over_parts
from dsparse.io.triplets.columns import Columns

#: Dask warns of graphs over 10 MB.
_LARGEST_IN_GRAPH = 4 << 20
# An index builds its hash table on first use, which is not safe on two threads at once.
_lookup_lock = threading.Lock()


def _distinct(part: Any) -> list[Any]:
    columns: Columns = part.load()
    return [columns.labels(axis).unique() for axis in (0, 1)]


def _union(groups: Sequence[Any]) -> Any:
    arrow = require("pyarrow", "dataframe")
    tables = [arrow.table({"label": group}) for group in groups if len(group)]
    try:
        joined = arrow.concat_tables(tables, promote_options="permissive") if tables else None
    except (arrow.ArrowInvalid, arrow.ArrowTypeError) as error:
        raise TypeError(f"the labels are of types that do not mix: {error}") from None
    return groups[0] if joined is None else joined["label"].unique()


def _merged(*found: list[Any]) -> list[Any]:
    return [_union(axis) for axis in zip(*found)]


def _as_integers(labels: Any) -> Any:
    """Text as int64 if every label is the plain spelling of one, so that 007 is never 7."""
    arrow = require("pyarrow", "dataframe")
    try:
        numbers = labels.cast(arrow.int64())
    except arrow.ArrowInvalid:
        return labels
    return numbers if numbers.cast(labels.type).equals(labels) else labels


def _indexes(found: list[Any], shared: bool, text: bool) -> tuple[Any, Any]:
    axes = [_union(found)] if shared else found
    axes = [_as_integers(labels) if text else labels for labels in axes]
    pandas = require("pandas", "dataframe")
    indexes = [pandas.Index(labels.sort().to_pandas()) for labels in axes]
    return indexes[0], indexes[-1]


def find_labels(parts: Sequence[Any], shared: bool, text: bool) -> Delayed:
    """Both axes' sorted indexes, which stay on the workers."""
    each = over_parts("find_labels", _distinct, parts)
    name = f"sort_labels-{token_of(each, shared)}"
    tasks: Tasks = {}
    merged = merge_tree(tasks, (name,), each.keys(), _merged)
    tasks[name] = BlockTask(name, _indexes, TaskRef(merged), shared, text)
    return Delayed(name, add_layer(name, tasks, [lower(each)]).graph, layer=name).persist()


def given_labels(labels: Sequence[Any]) -> tuple[tuple[Any, Any], Delayed]:
    """A user's labels as indexes in the order given, and as workers get them."""
    pandas = require("pandas", "dataframe")
    rows, columns = (pandas.Index(each, copy=True) for each in labels)
    for index in (rows, columns):
        if not index.is_unique:
            raise ValueError(f"the label {index[index.duplicated()][0]!r} is given twice")
    pair, client = (rows.copy(deep=True), columns.copy(deep=True)), current_client()
    # Dask's own token of strings is that of their concatenation, which different labels may share.
    token = token_of([(str(x.dtype), pandas.util.hash_pandas_object(x).to_numpy()) for x in pair])
    if client and sum(index.memory_usage(deep=True) for index in pair) > _LARGEST_IN_GRAPH:
        (future,) = client.scatter([pair], hash=False)
        return (rows, columns), dask.delayed(future, name=f"labels-{token_of(future.key)}")
    return (rows, columns), dask.delayed(pair, name=f"labels-{token}", traverse=False)


class ForAllParts(Argument):
    """Indexes as the same argument of every task. They stand in the graph once."""

    def __init__(self, indexes: Delayed) -> None:
        self._indexes, self.token = indexes, token_of(indexes.key)

    def feed(self, chunks: Chunks) -> Feed:
        return Feed([TaskRef(self._indexes.key)] * len(chunks), layers_of(self._indexes))


def positions(columns: Columns, axis: int, index: Any, text: bool) -> Buffer:
    """Where each entry's label stands in an index."""
    coded = columns.labels(axis).dictionary_encode()
    distinct, codes = coded.dictionary.to_pandas(), coded.indices.to_numpy()
    if text and index.dtype.kind in "iu":
        pandas = require("pandas", "dataframe")
        numbers = _as_integers(coded.dictionary)
        distinct = numbers.to_pandas()
        if numbers is coded.dictionary:  # some are unknown, or need uint64
            plain = distinct.str.fullmatch(r"0|-?[1-9][0-9]{0,19}")
            distinct = pandas.Index([int(x) if ok else x for x, ok in zip(distinct, plain)], object)
    with _lookup_lock:
        places = index.get_indexer(distinct)
    if (places < 0).any():
        entry = int(np.argmax(places[codes] < 0))
        label = coded.dictionary[codes[entry]].as_py()
        raise columns.error(entry, f"{label!r} is not among the {('row', 'column')[axis]} labels")
    return places[codes]
