"""The largest eigenpairs of ``A.H @ A``, which singular values and principal components rest on."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from dsparse.array.conversion import row_node
from dsparse.blocks import to_device
from dsparse.expr import products

Matrix = np.ndarray[Any, Any]

_MAX_PASSES = 600
_EXTRA_VECTORS = 6
_BASIS_BLOCKS = 8
#: The share of their digits that rows may lose by being made orthonormal through a Gram matrix.
_INDEPENDENT = 0.2


def inexact(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which solvers work on such values."""
    return np.promote_types(dtype, np.float32) if dtype.kind in "fc" else np.dtype(np.float64)


def on_host(result: Any) -> Matrix:
    return np.asarray(to_device(result.compute(), "cpu"))


def is_narrow(a: Any) -> bool:
    return a.shape[1] <= products.GRAM_COLUMNS and a.dtype.kind != "c"


def lazy_gram(a: Any) -> Any:
    return products.gram(row_node(a), np.dtype(np.float64))


def normal_product(a: Any) -> Callable[[Matrix], Matrix]:
    """``x -> a.H @ (a @ x)`` as one computation, whose long side never leaves the workers."""
    adjoint, dtype = a.conj().T if a.dtype.kind == "c" else a.T, inexact(a.dtype)
    return lambda x: on_host(adjoint @ (a @ x.astype(dtype, copy=False))).astype(
        x.dtype, copy=False
    )


def _check_finite(matrix: Matrix) -> Matrix:
    if not np.isfinite(matrix).all():
        raise np.linalg.LinAlgError("the array holds NaN or inf, or values too large to square")
    return matrix


def dense_eigenpairs(matrix: Matrix, k: int) -> tuple[Matrix, Matrix]:
    """The ``k`` largest eigenvalues of a Hermitian matrix, largest first, and their vectors."""
    size = len(matrix)
    values, vectors = scipy.linalg.eigh(_check_finite(matrix), subset_by_index=(size - k, size - 1))
    return values[::-1].clip(min=0), vectors[:, ::-1]


def iterated_eigenpairs(
    apply: Callable[[Matrix], Matrix], size: int, k: int, dtype: np.dtype[Any], seed: Any
) -> tuple[Matrix, Matrix]:
    """As ``dense_eigenpairs`` for an operator, by block Lanczos with thick restarts.

    Each step is one pass over the data for a whole block of vectors, since passes are what a
    cluster pays for. Raises ``LinAlgError`` if the residuals do not fall to the tolerance.
    """
    rng, epsilon = np.random.default_rng(seed), np.finfo(dtype).eps
    tolerance, width = 1e-6 if epsilon < 1e-10 else 1e-3, min(size, k + _EXTRA_VECTORS)
    room = min(size, max(_BASIS_BLOCKS * width, 96))
    basis = np.empty((room, size), dtype)
    projected = np.zeros((room, room), np.promote_types(dtype, np.float64))
    block, used, unit, clean = rng.standard_normal((width, size)).astype(dtype), 0, 0.0, True
    for _ in range(_MAX_PASSES):
        new = slice(used, min(used + width, room))
        basis[new] = _orthonormal(block[: new.stop - used], basis[:used], clean, rng)
        images, used = apply(basis[new].T), new.stop
        unit = unit or float(abs(images).max())  # so that squares stay in range
        block = np.divide(_check_finite(images).T, unit or 1, order="C", dtype=dtype)
        weights, clean = _remove_basis(block, basis[:used], 2 * width)
        projected[:used, new] = weights.T
        values, mix = np.linalg.eigh(projected[:used, :used], "U")
        values, mix = values[::-1], mix[:, ::-1].astype(dtype)
        # Only the newest vectors' images leave the basis, so they alone make the residuals.
        residuals = _lengths(mix[new, :k].T @ block)
        if (
            used == size
            or (residuals <= tolerance * values[:k] + 50 * epsilon * abs(values[0])).all()
        ):
            return values[:k].clip(min=0) * unit, (mix[:, :k].T @ basis[:used]).T
        if used + width > room and room < size:
            kept = room // 2
            basis[:kept] = mix[:, :kept].T @ basis[:used]
            projected[:kept, :kept], used = np.diag(values[:kept]), kept
    raise np.linalg.LinAlgError(
        f"the solver did not converge in {_MAX_PASSES} passes: the largest relative residual is "
        f"{(residuals / values[:k]).max():.1e}, against a tolerance of {tolerance:.0e}"
    )


def _lengths(rows: Matrix) -> Matrix:
    return np.sqrt(np.vecdot(rows, rows).real)


def _remove_span(rows: Matrix, basis: Matrix) -> Matrix:
    """Take from each row, in place, its part along orthonormal rows, and return the weights."""
    weights = (rows.conj() @ basis.T).conj()
    rows -= weights @ basis
    return weights


def _remove_basis(images: Matrix, basis: Matrix, recent: int) -> tuple[Matrix, bool]:
    """As ``_remove_span``, and whether what is left is orthogonal to the basis, to rounding.

    Nearly all of an image lies along the recent vectors. With that gone, one pass is enough.
    """
    near, lengths = _remove_span(images, basis[-recent:]), _lengths(images)
    weights = _remove_span(images, basis)
    clean = bool((_lengths(weights) < lengths / 2).all())
    weights[:, -recent:] += near
    return weights, clean


def _orthonormal(rows: Matrix, basis: Matrix, clean: bool, rng: np.random.Generator) -> Matrix:
    """Orthonormal rows that extend a basis. Random ones stand in for any that add nothing."""
    limits = np.finfo(rows.dtype)
    rows /= np.maximum(_lengths(rows), limits.tiny**0.5)[:, None]
    while True:
        if not clean:
            _remove_span(rows, basis)
        # The Gram matrix is many times cheaper than a QR, but serves only independent rows.
        squares, turn = np.linalg.eigh(rows @ rows.conj().T)
        if squares[0] > limits.eps**_INDEPENDENT:
            return (turn / np.sqrt(squares)).conj().T @ rows
        columns, triangle = scipy.linalg.qr(rows.T, mode="economic", check_finite=False)
        rows, lost, clean = columns.T, abs(triangle.diagonal()) < limits.eps**0.75, False
        rows[lost] = rng.standard_normal((lost.sum(), len(columns))) / len(columns) ** 0.5


def normal_eigenpairs(a: Any, k: int, seed: Any) -> tuple[Matrix, Matrix]:
    """The top of the spectrum of ``a.H @ a``. Persist a wide array first: it takes many passes."""
    if is_narrow(a):
        return dense_eigenpairs(on_host(lazy_gram(a)), k)
    return iterated_eigenpairs(normal_product(a), a.shape[1], k, inexact(a.dtype), seed)
