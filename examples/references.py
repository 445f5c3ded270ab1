"""Each example's job without dsparse, for the tests to check and the benchmark to race."""

import glob

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg


def single_cell(path, output, min_genes=90, min_cells=3, top_genes=1000, components=20):
    import anndata
    import scanpy as sc

    cells = anndata.concat([anndata.read_h5ad(name) for name in sorted(glob.glob(path))])
    sc.pp.filter_cells(cells, min_genes=min_genes)
    sc.pp.filter_genes(cells, min_cells=min_cells)
    sc.pp.normalize_total(cells, target_sum=10_000)
    sc.pp.log1p(cells)
    dispersions = sc.pp.highly_variable_genes(cells, inplace=False)["dispersions"].to_numpy()
    cells = cells[:, np.sort(np.argsort(-dispersions, kind="stable")[:top_genes])].copy()
    sc.pp.pca(cells, components, svd_solver="arpack")
    cells.write_h5ad(output)
    return cells


def text_matching(path, k=5):
    """The similarities of each document's nearest others, largest first, and which they are."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.neighbors import NearestNeighbors

    vectors = TfidfVectorizer(token_pattern=r"\S+").fit_transform(pd.read_parquet(path)["text"])
    distances, others = (
        NearestNeighbors(n_neighbors=k, metric="cosine", n_jobs=-1).fit(vectors).kneighbors()
    )
    return 1 - distances, others


def _largest(scores, k):
    scores[scores < np.partition(scores, -k, axis=1)[:, [-k]]] = 0
    return scores


def recommender(train, neighbours=50, k=10):
    """On a dense array of ratings."""
    unit = train / np.maximum(np.linalg.norm(train, axis=0), 1e-300)
    similar = unit.T @ unit
    np.fill_diagonal(similar, 0)
    return _largest(np.where(train == 0, train @ _largest(similar, neighbours), 0), k)


def graph(path):
    import networkx as nx

    links = nx.read_edgelist(path, create_using=nx.DiGraph, nodetype=int)
    rank = nx.pagerank(links, tol=1e-8 / len(links), max_iter=1000)
    return pd.Series(rank).sort_index(), sum(nx.triangles(links.to_undirected()).values()) // 3


def click_model(path, tolerance=1e-4):
    from sklearn.datasets import load_svmlight_files
    from sklearn.linear_model import LogisticRegression

    shards = load_svmlight_files(sorted(glob.glob(str(path))))
    model = LogisticRegression(fit_intercept=False, tol=tolerance, max_iter=1000)
    return model.fit(sp.vstack(shards[::2]), np.concatenate(shards[1::2]) > 0).coef_[0]


def poisson(path, rtol=1e-8):
    matrix = sp.csr_array(scipy.io.mmread(path, spmatrix=False))
    jacobi = sp.diags_array(1 / matrix.diagonal())
    return scipy.sparse.linalg.cg(matrix, np.ones(matrix.shape[0]), rtol=rtol, M=jacobi)[0]
