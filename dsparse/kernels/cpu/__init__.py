"""The primitives of ``kernels``, for SciPy and NumPy buffers."""

from dsparse.kernels.cpu.arrange import disorder, group_by_row, reduce_runs, transpose
from dsparse.kernels.cpu.dense_products import multiply_dense, sample_dense
from dsparse.kernels.cpu.diagonals import from_diagonals
from dsparse.kernels.cpu.entries import expand, gather, lookup, mark_columns, scatter
from dsparse.kernels.cpu.extremes import find_extremes
from dsparse.kernels.cpu.filters import column_window, compress, remap_columns
from dsparse.kernels.cpu.generated import GENERATE_FROM, run_generated
from dsparse.kernels.cpu.memory import (
    TILE_ENTRIES,
    concatenate,
    empty,
    map_in_threads,
    reuse_scratch,
    scratch,
    shrink,
    zeros,
)
from dsparse.kernels.cpu.merge import align
from dsparse.kernels.cpu.reduce import (
    add_column_powers,
    add_moments,
    add_squares,
    add_sums,
)
from dsparse.kernels.cpu.sample import bernoulli_rows, uniforms
from dsparse.kernels.cpu.select import add_row_lengths, append_rows, take_rows
from dsparse.kernels.cpu.sparse_products import (
    WORKSPACE_COLUMNS,
    multiply_sparse,
    product_terms,
    sample_sparse,
    top_entries,
)
from dsparse.kernels.cpu.transposed_products import TransposedProduct, add_gram
