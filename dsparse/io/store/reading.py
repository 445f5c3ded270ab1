"""Opening a store."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from dsparse.errors import FormatError
from dsparse.expr import rows
from dsparse.expr.nodes import Layout, Node, Source
from dsparse.graph import partition
from dsparse.graph.operands import PerBlock
from dsparse.io import atomic, file_blocks, paths
from dsparse.io.store import manifest
from dsparse.io.store.generation import Generation

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray


def read_zarr(
    path: Any,
    *,
    chunks: Any = "auto",
    dtype: Any = None,
    device: str | None = None,
    storage_options: paths.Options = None,
) -> SparseArray:
    """Open a store that ``to_zarr`` wrote, in the type that it was written in.

    Only the root document is read now. A piece that is missing or damaged raises ``FormatError``
    when it is computed, and so does an array whose store has been overwritten since.
    """
    folder = paths.find_one(path, storage_options)
    found = manifest.load(folder.fs, folder.path)
    if found is None:
        raise FormatError(f"{folder.location} {_what_it_is(folder)}")
    shape, row_sparse = found.block_shape, found.stype == "row_sparse"
    stored = np.dtype(found.dtype)
    generation = Generation(folder.fs, folder.path, found.generation, stored, shape[1:], row_sparse)
    width = math.prod(shape[1:]) if row_sparse else 1
    heights, counts = zip(*[(block.rows, block.count * width) for block in found.blocks])
    layout = Layout(shape, stored, heights, row_sparse, counts=counts)
    records = PerBlock(found.blocks, token=found.job)
    node: Node = Source("read_zarr", layout, (generation, records), Generation.read)
    if partition.is_auto(chunks):
        node = _cut_at_marks(node, found.blocks, width)
    return file_blocks.with_options(node, found.stype == "csc", chunks, dtype, device)


def _what_it_is(folder: paths.File) -> str:
    names = atomic.names_in(folder.fs, folder.path)
    if any(map(manifest.is_generation, names)):
        return "has no root document, so its write did not finish: resume it, or write it again"
    if "obs" in names:
        return "is not a dsparse store, but looks like AnnData: use read_anndata"
    return "is not a dsparse store"


def _cut_at_marks(node: Node, blocks: list[manifest.StoredBlock], width: int) -> Node:
    """Divide stored blocks that are above Dask's chunk size, or too few for the threads."""
    total = node.layout.likely_bytes
    wanted = total / partition.block_count(total)
    heights, counts = [], []
    for block in blocks:
        edges: Any = np.array(block.edges)
        before = partition.csr_bytes(
            0 if node.row_sparse else edges[:, 0], edges[:, 1] * float(width), node.dtype
        )
        count = round(before[-1] / wanted) if wanted else 1  # type: ignore[index]
        steps = np.diff(edges[file_blocks.equal_shares(before, max(count, 1))], axis=0)
        heights += steps[:, 0].tolist()
        counts += [size * width for size in steps[:, 1].tolist()]
    cut = rows.rechunk(node, tuple(heights))
    return node if cut is node else replace(cut, layout=replace(cut.layout, counts=tuple(counts)))
