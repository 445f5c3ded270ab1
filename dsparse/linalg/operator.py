"""A sparse array as an operator for SciPy's solvers."""

from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from dsparse.array.construction import asarray
from dsparse.array.spectrum import Matrix, on_host


def aslinearoperator(a: Any) -> LinearOperator:
    """A SciPy ``LinearOperator``. The array is persisted, and vectors pass through the client.

    >>> import dsparse as ds
    >>> ds.linalg.aslinearoperator(ds.asarray([[1, 2], [0, 3]])).rmatvec([1, 1])
    array([1, 5])
    """
    a = asarray(a).persist()

    def forward(x: Matrix) -> Matrix:
        return on_host(a @ np.asarray(x))

    def adjoint(x: Matrix) -> Matrix:
        return on_host(a.T @ np.asarray(x).conj()).conj()

    return LinearOperator(a.shape, forward, adjoint, forward, a.dtype, adjoint)
