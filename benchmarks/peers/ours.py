"""dsparse, on persisted arrays, timed from building the expression."""

from pathlib import Path

import click_model
import dask
import graph
import numpy as np
import poisson
import recommender
import scipy.sparse as sp
import single_cell
import text_matching
from distributed import futures_of, wait
from jobs import CG_STEPS, COMPONENTS, DAMPING, PAGERANK_STEPS, SINGULAR_VALUES, TOP, TOTAL_COUNT

import dsparse as ds
from dsparse.graph.partition import current_client
from peers.scipy_alone import output


def cluster(workers):
    return ds.local_cluster(workers)


def held(lazy):
    lazy = lazy.persist()
    if current_client() is not None:
        wait(futures_of(lazy))
    return lazy


def prepare(x):
    return held(ds.asarray(x)) if sp.issparse(x) else x


def answer(x):
    x = ds.read_zarr(x) if isinstance(x, Path) and x.suffix == ".zarr" else x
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
    return held(weighted / weighted.norm(axis=1, keepdims=True))


def distance(d):
    return (d.A - d.B).norm().compute()


def gram(d):
    return held(d.A.T @ d.A)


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
    return held(d.A * d.v)


def times_vector(d):
    return held(d.A @ d.v)


def times_matrix(d):
    return held(d.A @ d.X)


def transposed_times_matrix(d):
    return (d.A.T @ d.Y).compute()


def sampled_product(d):
    return held(ds.sampled_matmul(d.Y, d.X.T, d.A))


def add(d):
    return held(d.A + d.B)


def transpose(d):
    return held(d.A.T.tostype("csr"))


def product(d):
    return held(d.A @ d.B)


def take_rows(d):
    return held(d.A[d.rows])


def filter_both(d):
    return held(d.A[d.row_mask][:, d.column_mask])


def group_means(d):
    return d.A.groupby(d.labels).mean().compute()


def top_k(d):
    return held(ds.matmul_topk(d.A, d.B, TOP))


def pca(d):
    result = ds.linalg.pca(d.A, COMPONENTS, seed=0)
    held(result.scores)
    return result.explained_variance


def svds(d):
    left, values, _ = ds.linalg.svds(d.A, SINGULAR_VALUES, seed=0)
    held(left)
    return values


def cg(d):
    return ds.linalg.cg(d.A, d.v, rtol=0, maxiter=CG_STEPS)[0]


def product_gradients(d):
    sampled, rows = map(held, ds.grad.matmul(d.A, d.X, d.Y))
    return sampled, rows.todense()


def read_mtx_by_rows(d):
    return held(ds.read_mtx(d.folder / "by_rows.mtx"))


def read_mtx_by_columns(d):
    return held(ds.read_mtx(d.folder / "by_columns.mtx"))


def read_libsvm(d):
    return held(ds.read_libsvm(d.folder / "rows.svm")[0])


def read_csv(d):
    return held(ds.read_triplets(d.folder / "half.csv"))


def read_parquet(d):
    return held(ds.read_triplets(d.folder / "cells.parquet"))


def read_h5ad(d):
    return held(ds.read_anndata(d.folder / "cells.h5ad"))


def read_10x(d):
    return held(ds.read_10x(d.folder / "cells.h5"))


def read_npz(d):
    return held(ds.load(d.folder / "A.npz"))


def write_mtx(d):
    d.half.to_mtx(path := output(d, "ours.mtx"), overwrite=True)
    return path


def write_libsvm(d):
    d.few.to_libsvm(path := output(d, "ours.svm"), np.ones(d.few.shape[0]), overwrite=True)
    return path


def write_parquet(d):
    d.A.to_parquet(path := output(d, "ours.parquet"), overwrite=True)
    return path


def write_h5ad(d):
    d.A.to_anndata(path := output(d, "ours.h5ad"), overwrite=True)
    return path


def write_npz(d):
    ds.save(path := output(d, "ours.npz"), d.A, overwrite=True)
    return path


def write_store(d):
    d.A.to_zarr(d.folder / "ours.zarr", overwrite=True)
    return d.folder / "ours.zarr"


def _store(d):
    """Written on the first call, which is never timed."""
    path = d.folder / "ours.zarr"
    return ds.read_zarr(path if path.exists() else write_store(d))


def read_store(d):
    return held(_store(d))


def moments_on_disk(d):
    return _moments(_store(d))


def single_cell_job(d):
    path = str(d.folder / "single_cell" / "sample*.h5ad")
    return single_cell.preprocess(path, d.folder / "ours.h5ad")[1].explained_variance


def text_job(d):
    return text_matching.neighbours(d.folder / "text_matching" / "documents").sum(axis=1).compute()


def recommender_job(d):
    ratings, *_ = ds.read_triplets(d.folder / "recommender" / "ratings.parquet", labels=True)
    return recommender.recommend(ratings.persist()).sum(axis=1).compute()


def graph_job(d):
    links, _ = graph.load(d.folder / "graph" / "edges.tsv")
    return graph.pagerank(links), graph.triangles(links)


def click_job(d):
    x, signs = click_model.load(str(d.folder / "click_model" / "clicks-*.svm"))
    return np.linalg.norm(click_model.fit(x, signs, tolerance=1e-6))


def poisson_job(d):
    return poisson.solve(ds.read_mtx(d.folder / "poisson" / "laplacian.mtx")).compute()
