"""SciPy, written on the buffers wherever that beats its operators."""

import inputs
import numpy as np
import pandas as pd
import pyarrow.csv
import pyarrow.parquet
import references
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg
from jobs import CG_STEPS, DAMPING, PAGERANK_STEPS, SINGULAR_VALUES, TOTAL_COUNT


def prepare(x):
    return x


def answer(x):
    return x


def with_data(a, data):
    return sp.csr_array((data, a.indices, a.indptr), shape=a.shape)


def per_entry(a, by_row):
    return np.repeat(by_row, np.diff(a.indptr))


def sum_of_squares(values):
    # In runs, because one float32 dot product over millions of values loses most of its digits.
    return sum(float(run @ run) for run in np.array_split(values, len(values) // 2**18 + 1))


def scaled_squares(a, v, w):
    values = v.take(a.indices)
    values *= a.data
    values /= per_entry(a, w)
    return sum_of_squares(values)


def scaled_norm(d):
    return scaled_squares(d.A, d.v, d.w) ** 0.5


def logged_sums(a):
    """The column sums of the normalised logarithms, and of their squares."""
    with np.errstate(divide="ignore"):
        values = per_entry(a, TOTAL_COUNT / a.sum(axis=1))
    values *= a.data
    logged = with_data(a, np.log1p(values, out=values))
    sums = logged.sum(axis=0)
    np.square(logged.data, out=logged.data)
    return np.stack([sums, logged.sum(axis=0)]).astype(np.float64)


def mean_and_variance(sums, height):
    mean, mean_square = sums / height
    return mean, mean_square - mean**2


def gene_moments(d):
    return mean_and_variance(logged_sums(d.A), d.A.shape[0])


def idf_of(counts, a):
    return (np.log((1 + a.shape[0]) / (1 + counts)) + 1).astype(a.dtype)


def unit_rows(a, idf):
    weighted = scaled(a, idf)
    weighted.data /= per_entry(a, np.sqrt(with_data(a, weighted.data**2).sum(axis=1)))
    return weighted


def tf_idf(d):
    return unit_rows(d.A, idf_of(np.bincount(d.A.indices, minlength=d.A.shape[1]), d.A))


def distance(d):
    return sum_of_squares((d.A - d.B).data) ** 0.5


def gram(d):
    return d.A.T @ d.A


def product_trace(d):
    return d.A.multiply(d.B.T.tocsr()).sum(dtype=np.float64)


def power_steps(times, nodes, dtype):
    rank = np.full(nodes, 1 / nodes, dtype)
    for _ in range(PAGERANK_STEPS):
        rank = times(rank)
        rank *= DAMPING
        rank += (1 - DAMPING) / nodes
    return rank


def pagerank(d):
    return power_steps(d.A.__matmul__, d.A.shape[0], d.A.dtype)


def norm(d):
    return sum_of_squares(d.A.data) ** 0.5


def trace(d):
    return d.A.trace()


def column_sums(d):
    return d.A.sum(axis=0)


def scaled(a, v):
    values = v.take(a.indices)
    values *= a.data
    return with_data(a, values)


def scale_columns(d):
    return scaled(d.A, d.v)


def times_vector(d):
    return d.A @ d.v


def times_matrix(d):
    return d.A @ d.X


def transposed_times_matrix(d):
    return d.A.T @ d.Y


def add(d):
    return d.A + d.B


def transpose(d):
    return d.A.T.tocsr()


def sorted_product(a, b):
    result = a @ b
    result.sort_indices()
    return result


def product(d):
    return sorted_product(d.A, d.B)


def take_rows(d):
    return d.A[d.rows]


def filter_both(d):
    return d.A[d.row_mask][:, d.column_mask]


def group_sums(a, labels, count):
    members = sp.csc_array(
        (
            np.ones(len(labels), a.dtype),
            labels.astype(np.int32),
            np.arange(len(labels) + 1, dtype=np.int32),
        ),
        shape=(count, len(labels)),
    )
    return (members.tocsr() @ a).toarray()


def group_means(d):
    sizes = np.bincount(d.labels)
    return group_sums(d.A, d.labels, len(sizes)) / sizes[:, None]


def svds(d):
    return scipy.sparse.linalg.svds(d.A, SINGULAR_VALUES, tol=1e-4, rng=0)[1][::-1]


def cg(d):
    return scipy.sparse.linalg.cg(d.A, d.v, rtol=0, maxiter=CG_STEPS)[0]


def output(d, name):
    """Apart from the inputs, among which any .npz file is loaded."""
    (d.folder / "written").mkdir(exist_ok=True)
    return d.folder / "written" / name


def _from_table(table):
    rows, columns, values = (column.to_numpy() for column in table.columns)
    return sp.csr_array((values, (rows, columns)))


def read_csv(d):
    return _from_table(pyarrow.csv.read_csv(d.folder / "half.csv"))


def read_parquet(d):
    return _from_table(pyarrow.parquet.read_table(d.folder / "cells.parquet"))


def read_npz(d):
    return sp.load_npz(d.folder / "A.npz")


def write_mtx(d):
    scipy.io.mmwrite(path := output(d, "theirs.mtx"), d.half, symmetry="general")
    return path


def write_parquet(d):
    pyarrow.parquet.write_table(inputs.triplets(d.A), path := output(d, "theirs.parquet"))
    return path


def write_npz(d):
    sp.save_npz(path := output(d, "theirs.npz"), d.A, compressed=False)
    return path


def read_mtx_by_rows(d):
    return scipy.io.mmread(d.folder / "by_rows.mtx", spmatrix=False).tocsr()


def read_mtx_by_columns(d):
    return scipy.io.mmread(d.folder / "by_columns.mtx", spmatrix=False).tocsr()


def poisson_job(d):
    return references.poisson(d.folder / "poisson" / "laplacian.mtx")


def recommender_job(d):
    frame = pd.read_parquet(d.folder / "recommender" / "ratings.parquet")
    ids = tuple(pd.factorize(frame[name], sort=True)[0] for name in ("user", "item"))
    return references.recommender(sp.coo_array((frame["rating"], ids)).toarray()).sum(axis=1)
