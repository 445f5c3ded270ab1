"""Writing Matrix Market files."""

from collections.abc import Iterator
from typing import Any

from dsparse.array.base import Collection
from dsparse.blocks import Block, Buffer, row_range
from dsparse.expr.storage import to_csr
from dsparse.io.atomic import Draft
from dsparse.io.paths import Options
from dsparse.io.text.writing import as_bits, room_for, tiles, write_text
from dsparse.kernels.cpu.format_lines import write_entries


def _lines(block: Block, rows: range, transposed: bool) -> Iterator[Buffer]:
    for start, stop in tiles(block):
        tile = row_range(block, start, stop)
        out, first = room_for(4 * len(tile.data)), rows.start + int(start)
        size = write_entries(tile.indptr, tile.indices, *as_bits(tile.data), first, transposed, out)
        yield out[:size]


def to_mtx(
    a: Collection, path: Any, *, overwrite: bool = False, storage_options: Options = None
) -> None:
    """Write one Matrix Market file in the coordinate format, whole or not at all.

    Values read back exactly. A name that ends in ``.gz`` or ``.bz2`` is compressed.
    """
    node = to_csr(a._node)
    field = {"f": "real", "c": "complex"}.get(node.dtype.kind, "integer")
    field = "unsigned-integer" if node.dtype == "u8" else field  # as SciPy needs it
    start = f"%%MatrixMarket matrix coordinate {field} general\n{a.shape[0]} {a.shape[1]}"
    draft = Draft.of_file(path, overwrite, storage_options)
    write_text("to_mtx", draft, path, node, _lines, (a._transposed,), lambda n: f"{start} {n}\n")
