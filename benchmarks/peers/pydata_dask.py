"""dask.array over pydata/sparse blocks: the one way to do this with Dask's own operators."""

import dask.array as da
import scipy.sparse as sp
import sparse
from dask.system import CPU_COUNT


def prepare(x):
    if not sp.issparse(x):
        return x
    chunks = (-(-x.shape[0] // CPU_COUNT), -1)
    return da.from_array(sparse.COO(x), chunks, name=False, asarray=False).persist()


def answer(x):
    x = x.compute() if isinstance(x, da.Array) else x
    return (x.tocsr() if x.ndim == 2 else x.todense()) if isinstance(x, sparse.COO) else x


def norm(d):
    return da.sqrt((d.A**2).sum(dtype=float)).compute()


def column_sums(d):
    return d.A.sum(axis=0).compute()


def scale_columns(d):
    return (d.A * d.v).persist()


def add(d):
    return (d.A + d.B).persist()
