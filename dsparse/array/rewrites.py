"""Rewrites that use a sparse product without forming it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np

from dsparse.array import products, reductions
from dsparse.array.base import Collection, wrap
from dsparse.array.conversion import transpose
from dsparse.array.elementwise import elementwise
from dsparse.expr.nodes import Node
from dsparse.expr.points import crossed_rows
from dsparse.kernels.products import working
from dsparse.kernels.rows import as_slice

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray


def product_diagonal(node: Node, offset: int) -> da.Array | None:
    """``diagonal(A @ B) = (A * B.T).sum(axis=1)``, over the rows that the diagonal crosses."""
    if node.factors is None:
        return None
    # An array on CUDA holds no integers, so there booleans are counted in floating point.
    counted = np.float64 if node.device == "cuda" and node.dtype == bool else working(node.dtype)
    a, b = (wrap(*factor).astype(node.dtype).astype(counted) for factor in node.factors)
    rows = crossed_rows(node.shape, offset)
    columns = range(rows.start + offset, rows.stop + offset)
    terms = elementwise(np.multiply, a[as_slice(rows)], transpose(b)[as_slice(columns)])
    sums = reductions.sum(terms, axis=1)
    return sums if sums.dtype == node.dtype else sums.astype(node.dtype)


def masked_product(x: Any, y: Any) -> SparseArray | None:
    """``(A @ B) * M = sampled_matmul(A, B, M) * M``, for a sparse ``M`` of the product's shape."""
    if not (isinstance(x, Collection) and isinstance(y, Collection)) or x.shape != y.shape:
        return None
    product, mask = (y, x) if x._node.factors is None else (x, y)
    if product._node.factors is None:
        return None
    if product._transposed:
        flipped = masked_product(transpose(product), transpose(mask))
        return transpose(flipped).tostype("csc" if mask._transposed else "csr")  # type: ignore[arg-type]
    a, b = (wrap(*factor) for factor in product._node.factors)
    mask = mask.tostype("csr")
    return elementwise(np.multiply, products.sampled_matmul(a, b, mask, dtype=product.dtype), mask)
