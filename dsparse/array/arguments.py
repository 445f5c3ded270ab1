"""Checks on the arguments that many functions share."""

import operator
from typing import Any

import dask.array as da
import numpy as np

from dsparse.blocks import device_of
from dsparse.graph.operands import with_known_chunks
from dsparse.graph.tasks import meta_device


def check_shape(shape: Any, row_sparse: bool = False) -> tuple[int, ...]:
    sizes = tuple(operator.index(size) for size in (shape if np.iterable(shape) else [shape]))
    if len(sizes) != 2 and not (row_sparse and len(sizes) > 2):
        need = "a row-sparse array has two or more" if row_sparse else "CSR and CSC arrays have two"
        raise ValueError(f"{need} dimensions, but the shape is {sizes}")
    if not all(0 <= size < 2**63 for size in sizes):
        raise ValueError(f"each axis must be from 0 to 2**63 - 1 long, but the shape is {sizes}")
    return sizes


def check_device(device: str | None, default: str = "cpu") -> str:
    device = default if device is None else device
    if device not in ("cpu", "cuda"):
        raise ValueError(f"unknown device {device!r}: use 'cpu' or 'cuda'")
    meta_device(device)
    return device


def broadcast_shapes(*shapes: tuple[int, ...]) -> tuple[int, ...]:
    """NumPy's rule, which NumPy itself refuses to apply to shapes too large to allocate."""
    ndim = max(map(len, shapes))
    axes = [set(sizes) - {1} for sizes in zip(*[(1,) * (ndim - len(s)) + s for s in shapes])]
    if any(len(sizes) > 1 for sizes in axes):
        listed = " ".join(str(shape) for shape in shapes if shape)
        raise ValueError(f"operands could not be broadcast together with shapes {listed}")
    return tuple(sizes.pop() if sizes else 1 for sizes in axes)


def as_dense(x: Any) -> Any:
    """A dask array with a known shape, a CuPy array or a NumPy array, of numbers."""
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("masked arrays are not supported: fill them first")
    if hasattr(x, "to_dask_array"):
        x = x.to_dask_array()
    if isinstance(x, da.Array):
        x = with_known_chunks(x)
    elif device_of(x) == "cpu":
        x = np.asarray(x)
    if x.dtype.kind not in "biufc":
        raise TypeError(f"expected an array of numbers, but the dtype is {x.dtype}")
    return x
