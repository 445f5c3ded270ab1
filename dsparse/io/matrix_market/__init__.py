"""Matrix Market files."""

from dsparse.io.matrix_market.reading import mtx_node, read_mtx

__all__ = ["mtx_node", "read_mtx"]
