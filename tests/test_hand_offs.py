"""Handing arrays to other libraries."""

import anndata
import dask.array as da
import numpy as np
import pytest
import scanpy as sc
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from oracle import check, sample, sparse

import dsparse as ds


@pytest.mark.filterwarnings("ignore")
def test_scanpy_works_on_the_dask_array():
    x = abs(sample((60, 30), "f4")) * 4 + np.eye(60, 30, dtype="f4")[np.arange(60) % 30]
    lazy, eager = (
        anndata.AnnData(ds.asarray(x, chunks=25).to_dask_array()),
        anndata.AnnData(sp.csr_matrix(x)),
    )
    for cells in (lazy, eager):
        sc.pp.normalize_total(cells, target_sum=100)
        sc.pp.log1p(cells)
        sc.pp.highly_variable_genes(cells, n_top_genes=10)
    assert isinstance(lazy.X, da.Array)
    check(ds.asarray(lazy[5:40].X), eager[5:40].X.toarray())
    assert list(lazy.var["highly_variable"]) == list(eager.var["highly_variable"])


def test_scipys_eigensolver():
    x = sample((30, 30))
    values = sla.eigsh(ds.linalg.aslinearoperator(sparse(x + x.T)), 2, which="LA")[0]
    np.testing.assert_allclose(values, np.linalg.eigvalsh(x + x.T)[-2:])


def test_numpys_functions():
    x = sample((5, 4))
    a = sparse(x)
    for call in (
        np.amax,
        np.transpose,
        np.copy,
        np.diagonal,
        np.linalg.vector_norm,
        np.linalg.matrix_norm,
        lambda x: np.around(x, 1),
        lambda x: np.astype(x, "f4"),
        lambda x: np.dot(x, np.ones(4)),
        lambda x: np.matmul(np.ones(5), x),
        lambda x: np.std(x, axis=0, ddof=1, keepdims=True),
        lambda x: np.concatenate([x, x], axis=-1),
        lambda x: np.add(x, x, dtype="f4"),
        lambda x: np.linalg.norm(x, 1, axis=1),
    ):
        check(call(a), call(x))
    assert (np.shape(a), np.ndim(a), np.size(a), np.iscomplexobj(a)) == ((5, 4), 2, 20, False)
    assert np.result_type(a, "c8") == np.complex128


@pytest.mark.parametrize(
    "call",
    [
        np.cumsum,
        np.unique,
        np.median,
        np.array,
        np.add.reduce,
        np.linalg.inv,
        lambda a: np.where(a, 1, 0),
        lambda a: np.allclose(a, 0),
    ],
)
def test_an_unsupported_numpy_function_raises(call, no_compute):
    with pytest.raises(TypeError):
        call(sparse(sample((4, 4))))
