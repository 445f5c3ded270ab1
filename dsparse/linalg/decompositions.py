"""Truncated singular value decomposition and principal components."""

import operator
from dataclasses import dataclass
from typing import Any

import dask
import dask.array as da
import numpy as np

from dsparse.array import spectrum
from dsparse.array.base import Collection
from dsparse.array.construction import asarray
from dsparse.array.elementwise import as_operand
from dsparse.array.spectrum import Matrix, inexact, on_host
from dsparse.blocks import to_device
from dsparse.graph.operands import as_dask_array


def _check_rank(a: Collection, k: int) -> int:
    if a.ndim != 2 or not 1 <= operator.index(k) <= min(a.shape):
        raise ValueError(
            f"k must be from 1 to the shorter side of a matrix, not {k} for shape {a.shape}"
        )
    return int(k)


def _phases(rows: Matrix) -> Matrix:
    """Factors that make each row's largest element positive, which fixes the signs."""
    largest = rows[np.arange(len(rows)), abs(rows).argmax(axis=1)]
    return abs(largest) / largest


def _like(x: da.Array, matrix: Matrix) -> Any:
    return np.asarray(matrix, x.dtype, like=x._meta)


def svds(A: Any, k: int = 6, *, seed: Any = None) -> tuple[da.Array, Matrix, Matrix]:
    """The ``k`` largest singular values and their vectors: ``(U, s, Vt)``, largest first.

    ``U`` is a dask array. The array is persisted, and the client holds some ``12 * (k + 6)``
    vectors as long as its shorter side. Raises ``LinAlgError`` if the solver does not converge.

    >>> import dsparse as ds
    >>> ds.linalg.svds(ds.asarray([[3.0, 0.0], [0.0, -4.0], [0.0, 0.0]]), 2)[1]
    array([4., 3.])
    """
    a = asarray(A)
    k, dtype, flipped = _check_rank(a, k), inexact(a.dtype), a.shape[0] < a.shape[1]
    tall = (a.T if flipped else a).astype(dtype).persist()
    _, right = spectrum.normal_eigenpairs(tall, k, seed)
    # Values from the images, not from their squares, keep their digits far below the largest.
    images = tall @ right.astype(dtype)
    images = images.rechunk({0: _at_least(images.chunks[0], k)}, method="tasks")
    basis, triangle = dask.persist(*da.linalg.tsqr(images))
    turn_left, values, turn_right = np.linalg.svd(on_host(triangle))
    left, right = basis @ _like(basis, turn_left), (turn_right @ right.conj().T).astype(dtype)
    if flipped:
        left, right = as_dask_array(right.T, None, a.device), on_host(left).T
    phases = _phases(right)
    return left * _like(left, phases.conj()), values, right * phases[:, None]


def _at_least(chunks: tuple[int, ...], rows: int) -> tuple[int, ...]:
    """Blocks merged until each has this many rows, which the tall QR needs."""
    merged = [0]
    for size in chunks:
        merged[-1:] = [merged[-1] + size] if merged[-1] < rows else [merged[-1], size]
    return tuple(merged if merged[-1] >= rows else [*merged[:-2], sum(merged[-2:])])


@dataclass(frozen=True, eq=False)
class PCA:
    """Principal components, as ``pca`` returns them."""

    #: One unit vector a row, by falling variance.
    components: Matrix
    explained_variance: Matrix
    explained_variance_ratio: Matrix
    #: What each column is centred by, and then divided by.
    mean: Matrix
    scale: Matrix
    _fitted: Collection

    @property
    def scores(self) -> da.Array:
        """The fitted array in the basis of the components, lazily."""
        return self.transform(self._fitted)

    def transform(self, B: Any) -> da.Array:
        """Rows with the same columns in the basis of the components, lazily."""
        rows, weights = as_operand(B), (self.components / self.scale).T
        scores = (rows if isinstance(rows, Collection) else da.asarray(rows)) @ weights
        return scores - _like(scores, self.mean @ weights)


def pca(A: Any, k: int, *, scale: bool = False, seed: Any = None) -> PCA:
    """The first ``k`` principal components of the rows. Centring is implicit, and never densifies.

    With ``scale``, columns are also divided by their standard deviation. Up to 4,096 columns it
    takes one pass and holds nothing. A wider array is persisted for a block Lanczos method,
    which raises ``LinAlgError`` if it does not converge. Variances use ``ddof=1``.
    """
    a = asarray(A)
    k, dtype, height = _check_rank(a, k), inexact(a.dtype), a.shape[0]
    if dtype.kind == "c" or height < 2:
        raise ValueError(
            f"pca needs two or more rows of real values, not shape {a.shape} of {a.dtype}"
        )
    narrow = spectrum.is_narrow(a)
    a = a if narrow else a.persist()
    moments = a.mean(axis=0, dtype=np.float64), a.var(axis=0, dtype=np.float64, ddof=1)
    mean, variance, *gram = (
        to_device(x, "cpu")
        for x in dask.compute(*moments, *([spectrum.lazy_gram(a)] if narrow else []))
    )
    spread = np.where(variance > 0, np.sqrt(variance), 1) if scale else np.ones_like(mean)
    # A constant column takes no part, rather than its rounding errors.
    weights = np.where(variance == 0, 0, 1 / spread)[:, None]
    if narrow:
        covariance = (gram[0] - np.outer(height * mean, mean)) / (height - 1)
        np.fill_diagonal(covariance, variance)
        values, vectors = spectrum.dense_eigenpairs(covariance * weights * weights.T, k)
    else:
        normal = spectrum.normal_product(a)

        def covariance_times(x: Matrix) -> Matrix:
            x = x * weights
            return (normal(x) - np.outer(height * mean, mean @ x)) * (weights / (height - 1))

        values, vectors = spectrum.iterated_eigenpairs(covariance_times, a.shape[1], k, dtype, seed)
    components = vectors.T * _phases(vectors.T)[:, None]
    ratios = values / ((variance / spread**2).sum() or 1)
    return PCA(*[x.astype(dtype) for x in (components, values, ratios, mean, spread)], a)  # type: ignore[call-arg,arg-type]
