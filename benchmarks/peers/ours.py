"""dsparse, on persisted arrays, timed from building the expression."""

import dask
import numpy as np
import scipy.sparse as sp
from distributed import futures_of, wait
from jobs import COMPONENTS, DAMPING, PAGERANK_STEPS, TOP, TOTAL_COUNT

import dsparse as ds
from dsparse.graph.partition import current_client


def cluster(workers):
    return ds.local_cluster(workers)


def _held(lazy):
    lazy = lazy.persist()
    if current_client() is not None:
        wait(futures_of(lazy))
    return lazy


def prepare(x):
    return _held(ds.asarray(x)) if sp.issparse(x) else x


def answer(x):
    return x.compute() if dask.is_dask_collection(x) else x


def scaled_norm(d):
    return (d.A * d.v / d.w[:, None]).norm().compute()


def _moments(a):
    logged = np.log1p(a / a.sum(axis=1, keepdims=True) * TOTAL_COUNT)
    return dask.compute(logged.mean(axis=0), logged.var(axis=0))


def gene_moments(d):
    return _moments(d.A)


def tf_idf(d):
    counts = d.A.getnnz(axis=0).compute()
    weighted = d.A * (np.log((1 + d.A.shape[0]) / (1 + counts)) + 1).astype(d.A.dtype)
    return _held(weighted / weighted.norm(axis=1, keepdims=True))


def distance(d):
    return (d.A - d.B).norm().compute()


def gram(d):
    return _held(d.A.T @ d.A)


def product_trace(d):
    return (d.A @ d.B).trace().compute()


def pagerank(d):
    nodes = d.A.shape[0]
    rank = np.full(nodes, 1 / nodes, d.A.dtype)
    for _ in range(PAGERANK_STEPS):
        rank = DAMPING * (d.A @ rank) + (1 - DAMPING) / nodes
    return rank.compute()


def norm(d):
    return d.A.norm().compute()


def trace(d):
    return d.A.trace().compute()


def column_sums(d):
    return d.A.sum(axis=0).compute()


def scale_columns(d):
    return _held(d.A * d.v)


def times_vector(d):
    return _held(d.A @ d.v)


def times_matrix(d):
    return _held(d.A @ d.X)


def transposed_times_matrix(d):
    return (d.A.T @ d.Y).compute()


def sampled_product(d):
    return _held(ds.sampled_matmul(d.Y, d.X.T, d.A))


def add(d):
    return _held(d.A + d.B)


def transpose(d):
    return _held(d.A.T.tostype("csr"))


def product(d):
    return _held(d.A @ d.B)


def take_rows(d):
    return _held(d.A[d.rows])


def filter_both(d):
    return _held(d.A[d.row_mask][:, d.column_mask])


def group_means(d):
    return d.A.groupby(d.labels).mean().compute()


def top_k(d):
    return _held(ds.matmul_topk(d.A, d.B, TOP))


def pca(d):
    result = ds.linalg.pca(d.A, COMPONENTS, seed=0)
    _held(result.scores)
    return result.explained_variance
