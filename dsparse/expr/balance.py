"""Finding block boundaries that share out an array's stored entries evenly."""

from typing import Any

import numpy as np

from dsparse.blocks import Block, RowSparse, namespace, to_device
from dsparse.expr.lowering import compute_blocks
from dsparse.expr.nodes import Blockwise, Node
from dsparse.graph import partition
from dsparse.graph.operands import RowNumbers

_MARKS = 1024


def _profile(block: Block, rows: range) -> tuple[Any, Any]:
    """Rows that cut the block into small steps, and the bytes that come before each."""
    xp = namespace(block.data)
    if isinstance(block, RowSparse):
        stored = xp.unique(xp.linspace(0, len(block.indices), _MARKS).astype(np.int64))
        marks = xp.concatenate([block.indices, xp.asarray([len(rows)])])[stored]
        before = stored * float(block.data[:1].nbytes + 8)
    else:
        by_entries = xp.searchsorted(
            block.indptr, xp.linspace(0, len(block.data), _MARKS).astype(block.indptr.dtype)
        )
        marks = xp.unique(
            xp.concatenate([by_entries, xp.linspace(0, len(rows), _MARKS).astype(np.int64)])
        )
        before = partition.csr_bytes(marks, block.indptr[marks].astype(np.float64), block.dtype)
    return to_device(marks, "cpu") + rows.start, to_device(before, "cpu")


def balanced_chunks(node: Node) -> partition.Chunks:
    """Computes the array once, and brings back only a small profile of each block."""
    profiles = compute_blocks(
        Blockwise("count_entries", node.layout, (node, RowNumbers()), _profile)
    )
    earlier = np.cumsum([0, *[before[-1] for _, before in profiles]])
    marks = np.concatenate([marks for marks, _ in profiles])
    before = np.concatenate([before + start for (_, before), start in zip(profiles, earlier)])
    count = partition.block_count(earlier[-1])
    cuts = marks[np.searchsorted(before, np.arange(1, count) * (earlier[-1] / count))]
    return partition.from_cuts(cuts.tolist(), node.shape[0])
