"""Reductions over groups of rows."""

from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np

from dsparse.array import reductions
from dsparse.array.arguments import as_dense
from dsparse.array.base import Collection, wrap
from dsparse.array.conversion import csr_node
from dsparse.blocks import Block, Buffer, index_dtype, make_csr, to_device
from dsparse.expr.nodes import Node, Rowwise
from dsparse.expr.reductions import Request, column_windows, reduce_columns
from dsparse.graph import partition
from dsparse.graph.operands import Dense, Rows
from dsparse.kernels import backend, reductions as kernels


def _side_by_side(block: Block, first_columns: Buffer, ncols: int) -> Block:
    columns = backend(block.data).expand(first_columns, block)
    columns += block.indices
    return make_csr(block.data, columns, block.indptr, ncols)


class GroupBy:
    """An array's rows in groups. Each reduction gives a lazy dense array with a row for each group.

    Labels are integers from 0, one a row. A label that no row has gives an empty group, whose
    mean is NaN. Lazy labels are computed at once.

    >>> import dsparse as ds
    >>> ds.asarray([[1, 0], [3, 0], [0, 5]]).groupby([0, 0, 1]).mean().compute()
    array([[2., 0.],
           [0., 5.]])
    """

    def __init__(self, a: Collection, labels: Any) -> None:
        labels = as_dense(labels)
        labels = to_device(labels.compute() if isinstance(labels, da.Array) else labels, "cpu")
        if labels.size and labels.dtype.kind not in "iub":
            raise TypeError(f"labels must be integers, not {labels.dtype}")
        if labels.shape != a.shape[:1]:
            raise ValueError(
                f"expected a label for each of {a.shape[0]} rows, not shape {labels.shape}"
            )
        if labels.size and labels.min() < 0:
            raise ValueError(f"labels must not be negative, but one is {labels.min()}")
        self._array, labels = wrap(csr_node(a)), labels.astype(np.int64, copy=False)
        self._sizes = np.bincount(labels)
        width = len(self._sizes) * a.shape[1]
        self._first_columns = Rows(Dense(labels * a.shape[1], index_dtype(width)))

    def _reduce(self, node: Node, request: Request) -> da.Array:
        """Each group gets columns of its own, which makes this a reduction over columns."""
        if request.reduction is kernels.MOMENTS:  # it would count the other groups' rows as zeros
            request = replace(request, reduction=kernels.SHIFTED_MOMENTS)
        count, ncols = len(self._sizes), node.shape[1]
        layout = node.layout.derive(shape=(node.shape[0], count * ncols))
        node = Rowwise("groupby", layout, (node, self._first_columns, count * ncols), _side_by_side)
        groups = column_windows(count, ncols * request.reduction.lane_bytes, least=1)
        lengths = [self._sizes[span.start : span.stop, None] for span in partition.spans(groups)]
        windows = tuple(size * ncols for size in groups)
        return reduce_columns(node, request, windows, lengths, (groups, (ncols,)))

    def sum(self, dtype: Any = None) -> da.Array:
        """Each group's column sums."""
        return self._reduce(*reductions.sum_request(self._array, dtype))

    def mean(self, dtype: Any = None) -> da.Array:
        """Each group's column means."""
        return self._reduce(*reductions.mean_request(self._array, dtype, with_variance=False))

    def var(self, dtype: Any = None, ddof: float = 0) -> da.Array:
        """Each group's column variances."""
        return reductions.spread(self._array, self._reduce, dtype, ddof, root=False)

    def std(self, dtype: Any = None, ddof: float = 0) -> da.Array:
        """Each group's column standard deviations."""
        return reductions.spread(self._array, self._reduce, dtype, ddof, root=True)

    def count_nonzero(self) -> da.Array:
        """How many values of each column are not zero, in each group."""
        return self._reduce(
            *reductions.count_request(self._array, "count_nonzero", kernels.total, np.int64)
        )
