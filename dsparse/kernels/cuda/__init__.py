"""The primitives of ``kernels``, for cupyx and CuPy buffers. Each is described in ``cpu``."""

# Random patterns and diagonals are made, and operands copied, on the host whatever the device.
from dsparse.kernels.cpu import bernoulli_rows, from_diagonals, map_in_threads
from dsparse.kernels.cuda.arrange import disorder, group_by_row, reduce_runs, transpose
from dsparse.kernels.cuda.dense_products import (
    TransposedProduct,
    add_gram,
    multiply_dense,
    sample_dense,
)
from dsparse.kernels.cuda.entries import expand, gather, lookup, mark_columns, scatter, uniforms
from dsparse.kernels.cuda.generated import GENERATE_FROM, run_generated
from dsparse.kernels.cuda.memory import (
    TILE_ENTRIES,
    concatenate,
    empty,
    reuse_scratch,
    scratch,
    shrink,
    zeros,
)
from dsparse.kernels.cuda.merge import align
from dsparse.kernels.cuda.reduce import (
    add_column_powers,
    add_moments,
    add_squares,
    add_sums,
    find_extremes,
)
from dsparse.kernels.cuda.select import (
    add_row_lengths,
    append_rows,
    column_window,
    compress,
    remap_columns,
    take_rows,
)
from dsparse.kernels.cuda.sparse_products import (
    WORKSPACE_COLUMNS,
    multiply_sparse,
    product_terms,
    sample_sparse,
    top_entries,
)
