"""True sizes of blocks. Workers decide by these when to spill."""

from dask.sizeof import sizeof
from scipy.sparse import csr_array

from dsparse.blocks.device import Block
from dsparse.blocks.piece import Piece
from dsparse.blocks.row_sparse import RowSparse

_OBJECT_BYTES = 400


@sizeof.register(csr_array)
def csr_bytes(block: Block) -> int:
    return _OBJECT_BYTES + block.data.nbytes + block.indices.nbytes + block.indptr.nbytes


@sizeof.register_lazy("cupyx")
def _register_cupyx() -> None:
    from cupyx.scipy import sparse

    sizeof.register((sparse.csr_array, sparse.csc_array), csr_bytes)


@sizeof.register(RowSparse)
def row_sparse_bytes(block: RowSparse) -> int:
    return _OBJECT_BYTES + block.data.nbytes + block.indices.nbytes


@sizeof.register(Piece)
def piece_bytes(piece: Piece) -> int:
    return sum(sizeof(part) for part in (piece.ids, piece.block, piece.rows))
