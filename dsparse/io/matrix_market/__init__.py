"""Matrix Market files."""

from dsparse.io.matrix_market.reading import mtx_node, read_mtx
from dsparse.io.matrix_market.writing import to_mtx

__all__ = ["mtx_node", "read_mtx", "to_mtx"]
