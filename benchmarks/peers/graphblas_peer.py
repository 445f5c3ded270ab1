"""SuiteSparse:GraphBLAS through python-graphblas, on its own threads."""

import graphblas as gb
import numpy as np
import scipy.sparse as sp
from jobs import DAMPING, PAGERANK_STEPS


def prepare(x):
    if sp.issparse(x):
        return done(gb.io.from_scipy_sparse(x))
    if x.dtype.kind != "f":
        return x
    return (gb.Vector if x.ndim == 1 else gb.Matrix).from_dense(x)


def answer(x):
    if isinstance(x, gb.Matrix):
        return gb.io.to_scipy_sparse(x, "csr")
    return x.to_dense(fill_value=0) if isinstance(x, gb.Vector) else x


def done(x):
    """Sorting and other pending work are part of the job."""
    x = x.new() if hasattr(x, "new") else x
    x.wait()
    return x


def _norm(matrix):
    return (
        matrix.apply(gb.binary.pow, right=2).new().reduce_scalar(gb.monoid.plus["FP64"]).new().value
        ** 0.5
    )


def scaled_norm(d):
    return _norm(
        gb.semiring.any_rdiv(d.w.diag() @ gb.semiring.any_times(d.A @ d.v.diag()).new()).new()
    )


def distance(d):
    return _norm(d.A.ewise_union(d.B, gb.binary.minus, 0, 0).new())


def gram(d):
    return done(d.A.T @ d.A)


def product_trace(d):
    diagonal = gb.Vector.from_scalar(True, d.A.nrows).diag()
    return (
        (d.A @ d.B)
        .new(mask=diagonal.S)
        .reduce_scalar(gb.monoid.plus["FP64"], allow_empty=False)
        .new()
        .value
    )


def pagerank(d):
    nodes = d.A.nrows
    rank = gb.Vector.from_scalar(np.float32(1 / nodes), nodes)
    for _ in range(PAGERANK_STEPS):
        damped = (rank * np.float32(DAMPING)).new()
        rank[:] = (1 - DAMPING) / nodes
        rank(gb.binary.plus) << d.A @ damped
    return done(rank)


def column_sums(d):
    return done(d.A.reduce_columnwise())


def scale_columns(d):
    return done(gb.semiring.any_times(d.A @ d.v.diag()))


def times_vector(d):
    return done(d.A @ d.v)


def times_matrix(d):
    return done(d.A @ d.X)


def add(d):
    return done(d.A.ewise_add(d.B))


def transpose(d):
    return done(d.A.T)


def product(d):
    return done(d.A @ d.B)


def take_rows(d):
    return done(d.A[d.rows, :])
