"""A dask.array of SciPy blocks, one a core, with SciPy's best form mapped over them by hand."""

from itertools import pairwise

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.system import CPU_COUNT

from peers import scipy_alone as block


class Blocked:
    """Row blocks of equal height, so that two arrays of one shape line up."""

    def __init__(self, matrix):
        self.whole, self.shape, self.dtype = matrix, matrix.shape, matrix.dtype
        edges = np.linspace(0, matrix.shape[0], CPU_COUNT + 1).astype(int)
        self.rows = [slice(*pair) for pair in pairwise(edges)]
        chunks = (tuple(np.diff(edges)), -1)
        self.blocks = (
            da.from_array(matrix, chunks, name=False, asarray=False).persist().to_delayed().ravel()
        )

    def map(self, function):
        """``function(block, rows)`` for each block. The closure spares Dask hashing operands."""
        return list(
            dask.compute(*[dask.delayed(function)(b, r) for b, r in zip(self.blocks, self.rows)])
        )

    def zip(self, function, other):
        return list(dask.compute(*map(dask.delayed(function), self.blocks, other.blocks)))


def prepare(x):
    return Blocked(x) if sp.issparse(x) else x


def answer(x):
    if not isinstance(x, list):
        return x
    return sp.vstack(x) if sp.issparse(x[0]) else np.concatenate(x)


def scaled_norm(d):
    return sum(d.A.map(lambda a, rows: block.scaled_squares(a, d.v, d.w[rows]))) ** 0.5


def gene_moments(d):
    return block.mean_and_variance(sum(d.A.map(lambda a, _: block.logged_sums(a))), d.A.shape[0])


def tf_idf(d):
    counts = sum(d.A.map(lambda a, _: np.bincount(a.indices, minlength=a.shape[1])))
    idf = block.idf_of(counts, d.A)
    return d.A.map(lambda a, _: block.unit_rows(a, idf))


def distance(d):
    return sum(d.A.zip(lambda a, b: block.sum_of_squares((a - b).data), d.B)) ** 0.5


def gram(d):
    return sum(d.A.map(lambda a, _: (a.T @ a).toarray()))


def pagerank(d):
    return block.power_steps(
        lambda x: np.concatenate(d.A.map(lambda a, _: a @ x)), d.A.shape[0], d.A.dtype
    )


def norm(d):
    return sum(d.A.map(lambda a, _: block.sum_of_squares(a.data))) ** 0.5


def trace(d):
    return sum(d.A.map(lambda a, rows: a.trace(rows.start)))


def column_sums(d):
    return sum(d.A.map(lambda a, _: a.sum(axis=0)))


def scale_columns(d):
    return d.A.map(lambda a, _: block.scaled(a, d.v))


def times_vector(d):
    return d.A.map(lambda a, _: a @ d.v)


def times_matrix(d):
    return d.A.map(lambda a, _: a @ d.X)


def transposed_times_matrix(d):
    return sum(d.A.map(lambda a, rows: a.T @ d.Y[rows]))


def add(d):
    return d.A.zip(lambda a, b: a + b, d.B)


def product(d):
    return d.A.map(lambda a, _: block.sorted_product(a, d.B.whole))


def filter_both(d):
    return d.A.map(lambda a, rows: a[d.row_mask[rows]][:, d.column_mask])


def group_means(d):
    sizes = np.bincount(d.labels)
    return (
        sum(d.A.map(lambda a, rows: block.group_sums(a, d.labels[rows], len(sizes))))
        / sizes[:, None]
    )
