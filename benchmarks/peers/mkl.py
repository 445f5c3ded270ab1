"""Intel MKL through sparse_dot_mkl, on its own threads."""

import os
import sys
from pathlib import Path

import numpy as np

from peers.scipy_alone import answer, power_steps, prepare  # noqa: F401

# pip puts the library where the loader does not look.
for library in Path(sys.prefix, "lib").glob("libmkl_rt.so*"):
    os.environ.setdefault("MKL_RT", str(library))

from sparse_dot_mkl import dot_product_mkl, gram_matrix_mkl  # noqa: E402


def gram(d):
    upper = gram_matrix_mkl(d.A, dense=True)
    return upper + np.triu(upper, 1).T


def pagerank(d):
    return power_steps(lambda x: dot_product_mkl(d.A, x), d.A.shape[0], d.A.dtype)


def times_vector(d):
    return dot_product_mkl(d.A, d.v)


def times_matrix(d):
    return dot_product_mkl(d.A, d.X)


def transposed_times_matrix(d):
    return dot_product_mkl(d.A.T, d.Y)


def product(d):
    return dot_product_mkl(d.A, d.B, reorder_output=True)
