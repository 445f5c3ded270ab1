"""Writing LIBSVM files."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from dsparse.array.arguments import as_dense
from dsparse.array.base import Collection
from dsparse.array.construction import asarray
from dsparse.array.conversion import csr_node
from dsparse.blocks import Block, Buffer, row_range, to_device
from dsparse.expr import storage
from dsparse.expr.rows import rechunk
from dsparse.graph.operands import Dense, Rows
from dsparse.io.atomic import Draft
from dsparse.io.paths import Options
from dsparse.io.text.writing import as_bits, room_for, tiles, write_text
from dsparse.kernels.convert import is_sparse
from dsparse.kernels.cpu.format_lines import write_samples


def _labels(y: Any) -> tuple[Buffer, Buffer]:
    """Where each row's labels start, and the labels."""
    if is_sparse(y):
        return y.indptr.astype(np.int64), y.indices
    y = to_device(y, "cpu")
    whole = y.dtype.kind == "f" and (abs(y) < 2**53).all() and (y == np.trunc(y)).all()
    return np.arange(len(y) + 1), y.astype(np.int64) if whole else y


def _lines(block: Block, rows: range, y: Any, queries: Any, base: int) -> Iterator[Buffer]:
    offsets, labels = _labels(y)
    labels, label_kind = as_bits(labels)
    queries = np.empty(0, np.int64) if queries is None else to_device(queries, "cpu")
    queries = queries.astype(np.int64, casting="same_kind").view(np.uint64)
    for start, stop in tiles(block):
        tile = row_range(block, start, stop)
        out = room_for(2 * (len(tile.data) + stop - start) + offsets[stop] - offsets[start])
        size = write_samples(
            tile.indptr,
            tile.indices,
            *as_bits(tile.data),
            offsets[start : stop + 1],
            labels.reshape(-1),
            label_kind,
            queries[start:stop],
            base,
            out,
        )
        yield out[:size]


def _one_a_row(x: Any, height: int, name: str, kinds: str) -> Rows:
    x = as_dense(x)
    if x.shape != (height,):
        raise ValueError(f"{name} must have one number a row, shape {(height,)}, not {x.shape}")
    if x.dtype.kind not in kinds:
        raise TypeError(f"LIBSVM files cannot hold a {name} of dtype {x.dtype}")
    return Rows(Dense(x))


def to_libsvm(
    a: Collection,
    path: Any,
    y: Any,
    *,
    query_id: Any = None,
    zero_based: bool = False,
    overwrite: bool = False,
    storage_options: Options = None,
) -> None:
    """Write one LIBSVM file, whole or not at all. ``.gz`` and ``.bz2`` names are compressed.

    ``y`` has a label for each row, or is a sparse indicator of many. The format does not record
    the width, so pass ``n_features`` when reading if the last columns may be empty.
    """
    node, height = csr_node(a), a.shape[0]
    if node.dtype.kind == "c":
        raise TypeError("LIBSVM files cannot hold complex values")
    if isinstance(y, Collection) or is_sparse(y):
        if y.shape[0] != height or not a.shape[1]:
            raise ValueError(f"an indicator of shape {y.shape} does not suit an array of {a.shape}")
        y = storage.to_device(rechunk(csr_node(asarray(y).eliminate_zeros()), node.chunks), "cpu")
    else:
        y = _one_a_row(y, height, "y", "biuf")
    queries = None if query_id is None else _one_a_row(query_id, height, "query_id", "iu")
    draft = Draft.of_file(path, overwrite, storage_options)
    write_text("to_libsvm", draft, path, node, _lines, (y, queries, int(not zero_based)))
