"""Writing one text file from many blocks. Workers write and pack parts, which are then joined."""

import bz2
import gzip
import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer
from dsparse.expr.lowering import compute_blocks
from dsparse.expr.nodes import Blockwise, Node
from dsparse.expr.storage import to_device
from dsparse.graph.operands import PerBlock, RowNumbers
from dsparse.io.atomic import Draft
from dsparse.kernels.cpu import format_lines

# Packed streams may follow each other in one file, so each tile is packed on its own.
_PACKERS: dict[str, Any] = {
    "gz": partial(gzip.compress, compresslevel=4, mtime=0),
    "bz2": bz2.compress,
}
_OTHER_PACKINGS = ("xz", "lz4", "zip", "zst")
_TILE_ITEMS = 1 << 18


def as_bits(values: Buffer) -> tuple[Buffer, int]:
    """Values as rows of one or two 64-bit numbers, and how a kernel is to take those."""
    wide, kind = {
        "f": (np.float64, format_lines.FLOAT),
        "c": (np.complex128, format_lines.FLOAT),
        "u": (np.uint64, format_lines.UNSIGNED),
    }.get(values.dtype.kind, (np.int64, format_lines.SIGNED))
    return np.ascontiguousarray(values, wide)[:, None].view(np.uint64), kind


def tiles(block: Block) -> Iterator[tuple[int, int]]:
    """Ranges of rows whose text is small."""
    height, marks = block.shape[0], np.arange(_TILE_ITEMS, len(block.data), _TILE_ITEMS)
    return pairwise(
        sorted({*range(0, height, _TILE_ITEMS), *block.indptr.searchsorted(marks), height})
    )


def room_for(numbers: int) -> Buffer:
    return np.empty(numbers * format_lines.NUMBER_BYTES, np.uint8)


def _write(draft: Draft, suffix: str, name: str, texts: Any) -> None:
    with draft.open_part(name) as part:
        for text in texts:
            part.write(_PACKERS.get(suffix, memoryview)(text))


def _write_block(
    draft: Draft, suffix: str, name: str, lines: Callable[..., Any], block: Block, *args: Any
) -> int:
    _write(draft, suffix, name, lines(block, *args))
    return len(block.data)


def write_text(
    label: str,
    draft: Draft,
    path: Any,
    node: Node,
    lines: Callable[..., Iterator[Buffer]],
    args: tuple[Any, ...],
    header: Callable[[int], str] = lambda entries: "",
) -> None:
    """Write ``header(entries)`` and then ``lines(block, rows, *args)`` of each block.

    The file is packed if ``path`` ends in ``.gz`` or ``.bz2``.
    """
    node, suffix = to_device(node, "cpu"), os.fspath(path).lower().rpartition(".")[2]
    if suffix in _OTHER_PACKINGS:
        raise ValueError(f"text is not packed as .{suffix}: end the name in .gz or .bz2")
    suffix, names = suffix * (suffix in _PACKERS), [str(i) for i in range(len(node.chunks))]
    args = (draft, suffix, PerBlock(names), lines, node, RowNumbers(), *args)
    with draft:
        counts = compute_blocks(Blockwise(label, node.layout, args, _write_block))
        _write(draft, suffix, "header", [header(sum(counts)).encode()])
        draft.commit_parts(["header", *names])
