"""sparse_dot_topn, on every core."""

import scipy.sparse as sp
from dask.system import CPU_COUNT
from jobs import TOP
from sparse_dot_topn import sp_matmul_topn

from peers.scipy_alone import answer  # noqa: F401


def prepare(x):
    return sp.csr_matrix(x)


def top_k(d):
    return sp_matmul_topn(d.A, d.B, TOP, n_threads=CPU_COUNT)
