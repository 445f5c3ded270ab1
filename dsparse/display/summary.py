"""Figures that describe an array to a person."""

import math

from dsparse.blocks import index_dtype
from dsparse.expr.nodes import Layout

_ROW_ID_BYTES = 8


def block_bytes(layout: Layout, entries: int) -> int:
    """The memory that an array's blocks take, given how many entries they store."""
    values = entries * layout.dtype.itemsize
    if layout.row_sparse:
        return values + entries // max(math.prod(layout.shape[1:]), 1) * _ROW_ID_BYTES
    width = index_dtype(max(layout.chunks), layout.shape[1], entries // len(layout.chunks))
    return values + (entries + layout.shape[0] + len(layout.chunks)) * width.itemsize
