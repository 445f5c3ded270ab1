"""Arrays that are made on the workers from a few numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from dsparse.array.arguments import check_device, check_shape
from dsparse.array.base import Collection, check_stype, wrap
from dsparse.array.conversion import explicit_chunks, tostype
from dsparse.expr import sources
from dsparse.expr.nodes import Blockwise, Layout, Rowwise, Source
from dsparse.graph import partition
from dsparse.graph.operands import PerBlock, RowNumbers
from dsparse.kernels import generate
from dsparse.kernels.convert import storable

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray


def new_layout(
    shape: Any, stype: str, dtype: Any, chunks: Any, device: str | None, entries: float
) -> Layout:
    """The checked layout of the node for an array of this shape and type."""
    row_sparse = check_stype(stype) == "row_sparse"
    shape = check_shape(shape, row_sparse)[:: -1 if stype == "csc" else 1]
    layout = Layout(
        shape, storable(dtype, row_sparse), (), row_sparse, check_device(device), entries
    )
    if partition.is_auto(chunks):
        return layout.derive(chunks=partition.choose(chunks, shape[0], layout.likely_bytes))
    return layout.derive(chunks=explicit_chunks(chunks, shape, stype == "csc"))


def zeros(
    shape: Any,
    *,
    stype: str = "csr",
    dtype: Any = None,
    chunks: Any = "auto",
    device: str | None = None,
) -> SparseArray:
    """An array with nothing stored, of float64 by default."""
    return wrap(sources.zeros(new_layout(shape, stype, dtype, chunks, device, 0)), stype == "csc")


def zeros_like(a: Collection, dtype: Any = None) -> SparseArray:
    """An array of the same shape, type and blocks, with nothing stored."""
    dtype = storable(a.dtype if dtype is None else dtype, a.stype == "row_sparse")
    return a._like(sources.zeros(a._node.layout.derive(dtype=dtype)))


def _seeds(seed: Any, count: int) -> tuple[int, ...]:
    if isinstance(seed, np.random.Generator):
        seed = seed.integers(2**63)
    return tuple(np.random.SeedSequence(seed).generate_state(count, np.uint64).tolist())


def random(
    shape: Any,
    density: float = 0.01,
    *,
    stype: str = "csr",
    dtype: Any = None,
    seed: Any = None,
    structure: str = "uniform",
    values: str = "uniform",
    chunks: Any = "auto",
    device: str | None = None,
) -> SparseArray:
    """A random array that depends on ``seed`` and not on ``chunks``.

    ``structure`` is ``"uniform"`` (each cell, or each row of a row-sparse array, is stored with
    chance ``density``), ``"zipf"`` (heavy-tailed rows and columns) or ``"powerlaw"`` (exactly
    ``int(density * size)`` entries, packed to the left, each row twice the one above).
    ``values`` is ``"uniform"`` on (0, 1), ``"normal"`` or ``"gamma"`` (shape 2, scale 1). For an
    integer dtype they are multiplied by ten and rounded away from zero.

    >>> import dsparse as ds
    >>> a, b = (ds.random((100, 50), 0.1, seed=1, chunks=rows) for rows in (7, 100))
    >>> int((a != b).nnz)
    0
    """
    for name, value, known in (
        ("structure", structure, generate.STRUCTURES),
        ("values", values, generate.DISTRIBUTIONS),
    ):
        if value not in known:
            raise ValueError(f"{name} must be one of {known}, not {value!r}")
    if not 0 <= density <= 1:
        raise ValueError(f"density must be from 0 to 1, not {density}")
    shape = check_shape(shape, stype == "row_sparse" and structure == "uniform")
    layout = new_layout(shape, stype, dtype, chunks, device, density * math.prod(shape))
    if structure == "powerlaw":
        generate.powerlaw_lengths(shape, density, range(0))
        if stype == "csc":
            by_rows = random(
                shape,
                density,
                dtype=dtype,
                seed=seed,
                structure=structure,
                values=values,
                device=device,
            )
            return tostype(by_rows, "csc").rechunk(layout.chunks)
    maker = generate.RandomBlocks(
        layout.shape,
        float(density),
        layout.dtype,
        _seeds(seed, 6),
        structure,
        values,
        layout.row_sparse,
        layout.device,
    )
    return wrap(Source("random", layout, (RowNumbers(),), maker), stype == "csc")


def random_split(
    a: Collection, fractions: Sequence[float], *, seed: Any = None
) -> list[SparseArray]:
    """Arrays of this shape that share out the stored entries, whatever the blocks."""
    shares = np.asarray(fractions, float)
    if shares.ndim != 1 or (shares < 0).any() or not np.isclose(shares.sum(), 1):
        raise ValueError(
            f"fractions must be non-negative and add up to 1, but they are {fractions}"
        )
    node, (seed,) = a._node, _seeds(seed, 1)
    return [
        a._like(
            Rowwise(
                "random_split",
                node.layout.derive(),
                (node, RowNumbers(), seed, low, high),
                generate.share_of,
            )
        )
        for low, high in pairwise([0.0, *(shares.cumsum() / shares.cumsum()[-1]).tolist()])
    ]


def eye(
    m: int,
    n: int | None = None,
    *,
    k: int = 0,
    dtype: Any = float,
    format: str | None = None,
    chunks: Any = "auto",
    device: str | None = None,
) -> SparseArray:
    """Ones on the diagonal ``k``, as SciPy's ``eye_array``."""
    shape = check_shape((m, m if n is None else n))
    offsets = [k] if -shape[0] < k < shape[1] else []
    return diags(
        [1] * len(offsets),
        offsets=offsets,
        shape=shape,
        format=format,
        dtype=dtype or float,
        chunks=chunks,
        device=device,
    )


def diags(
    diagonals: Any,
    /,
    *,
    offsets: Any = 0,
    shape: Any = None,
    format: str | None = None,
    dtype: Any = None,
    chunks: Any = "auto",
    device: str | None = None,
) -> SparseArray:
    """An array from its diagonals, as SciPy's ``diags_array``. A scalar fills its diagonal.

    >>> import dsparse as ds
    >>> ds.diags([-1.0, 2.0], offsets=[-1, 0], shape=(2, 3)).toarray()
    array([[ 2.,  0.,  0.],
           [-1.,  2.,  0.]])
    """
    if np.ndim(offsets) == 0:
        diagonals, offsets = [diagonals], [offsets]
    diagonals, offsets = (
        [np.atleast_1d(values) for values in diagonals],
        [operator.index(k) for k in offsets],
    )
    if (
        len(diagonals) != len(offsets)
        or len(set(offsets)) != len(offsets)
        or any(d.ndim != 1 for d in diagonals)
    ):
        raise ValueError(
            f"expected one vector or scalar for each of the distinct offsets {offsets}"
        )
    height, width = check_shape(
        (len(diagonals[0]) + abs(offsets[0]),) * 2 if shape is None else shape
    )
    lengths = [min(height + k, width - k, height, width) for k in offsets]
    for k, values, length in zip(offsets, diagonals, lengths):
        if length < 0 or (len(values) != 1 and len(values) < length):
            raise ValueError(
                f"{len(values)} values at offset {k} do not fit shape {(height, width)}"
            )
    stype = format or "csr"
    if stype == "row_sparse":
        return tostype(
            diags(
                diagonals,
                offsets=offsets,
                shape=(height, width),
                dtype=dtype,
                chunks=chunks,
                device=device,
            ),
            stype,
        )
    dtype = np.result_type(*diagonals or [float]) if dtype is None else dtype
    layout = new_layout((height, width), stype, dtype, chunks, device, sum(lengths))
    offsets = [-k for k in offsets] if stype == "csc" else offsets
    ncols, parts = layout.shape[1], []
    for k, values in zip(offsets, diagonals):
        values, first = values.astype(layout.dtype), max(0, -k)
        crossed = [
            slice(max(s.start - first, 0), max(min(s.stop, ncols - k) - first, 0))
            for s in partition.spans(layout.chunks)
        ]
        parts.append(PerBlock([values if len(values) == 1 else values[rows] for rows in crossed]))
    args = (RowNumbers(), ncols, tuple(offsets), layout.dtype, layout.device, *parts)
    return wrap(Blockwise("diags", layout, args, generate.diagonal_block), stype == "csc")
