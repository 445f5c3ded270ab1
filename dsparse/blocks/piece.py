"""What travels between tasks in a shuffle or a product."""

from dataclasses import dataclass

from dsparse.blocks.device import Block, Buffer


@dataclass(frozen=True, eq=False)
class Piece:
    """Some rows of an array: row ``ids[i]`` of the array is row ``i`` of ``block``.

    ``ids`` are sorted, distinct and int64. ``block`` is a CSR block or, for row-sparse and dense
    arrays, a dense array. With ``rows``, it is row ``rows[i]`` of ``block``, not yet copied out.
    """

    ids: Buffer
    block: Block
    rows: Buffer | None = None
