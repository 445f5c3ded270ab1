"""Matrix norms."""

from typing import Any

import dask.array as da
import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from dsparse.array import reductions, spectrum
from dsparse.array.base import wrap
from dsparse.blocks import RowSparse, with_data
from dsparse.expr.nodes import Rowwise


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> da.Array:
    """``np.linalg.norm``: a vector norm along one axis, or a matrix norm.

    The matrix norms are ``"fro"``, 1, -1, inf, -inf and 2. The last runs a solver at once.
    """
    x = reductions.as_sparse(x)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if (len(axes) == 1 and not isinstance(ord, str)) or (ord is None and axis is None):
        return reductions.norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError(f"a norm of order {ord!r} cannot be taken over the axes {axes}")
    if ord in (None, "fro", "f"):
        return reductions.norm(x, 2, axes, keepdims)
    if ord == 2 and x.ndim == 2:
        return _spectral(x).reshape((1, 1) if keepdims else ())
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(
            f"the matrix norm of order {ord!r} is not supported: use 'fro', 1, -1, inf, -inf or 2"
        )
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    if ord > 0 and not x.shape[compared]:
        return reductions.norm(x, 2, axes, keepdims)
    if x._node.row_sparse and x.ndim == 2 and compared == x._transposed and x.shape[compared]:
        return _over_stored_rows(x, ord, keepdims)
    # Dask's own max and min fail on empty chunks.
    x = x.rechunk(tuple(filter(None, x._node.chunks)))
    sums = reductions.norm(x, 1, summed, keepdims=True)
    return (da.max if ord > 0 else da.min)(sums, axis=axes, keepdims=keepdims)


def _over_stored_rows(x: Any, ord: float, keepdims: bool) -> da.Array:
    """The extreme row sum, without a dense vector as tall as the array."""
    node = x._node
    layout = node.layout.derive(shape=(node.shape[0], 1), dtype=reductions.real_result(x.dtype))
    rows = wrap(Rowwise("norm", layout, (node, layout.dtype), _row_magnitudes))
    return (reductions.max if ord > 0 else reductions.min)(rows, keepdims=keepdims)


def _row_magnitudes(block: RowSparse, dtype: np.dtype[Any]) -> RowSparse:
    wide = block.data.astype(np.promote_types(block.dtype, np.float64))
    return with_data(block, abs(wide).sum(axis=1, keepdims=True).astype(dtype))


def _spectral(x: Any) -> da.Array:
    dtype = reductions.real_result(x.dtype)
    scale = float(spectrum.on_host(reductions.norm(x, np.inf)))
    if not 0 < scale < np.inf:
        return da.asarray(np.array(scale, dtype))
    x = (x if x.shape[0] >= x.shape[1] else x.T) / scale
    values, _ = spectrum.normal_eigenpairs(x if spectrum.is_narrow(x) else x.persist(), 1, seed=0)
    return da.asarray(np.array(scale * np.sqrt(values[0]), dtype))
