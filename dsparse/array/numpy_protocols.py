"""How NumPy's functions reach a sparse array. One not listed raises, and never densifies."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dsparse.array import (
    conversion,
    creation,
    diagonals,
    indexing,
    joining,
    norms,
    operators,
    products,
    reductions,
)


def _take(
    a: Any, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Any:
    if axis is None or out is not None:
        raise TypeError("np.take of a sparse array needs an axis, and has no out=")
    return indexing.take(a, indices, axis, mode)


def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Any:
    return reductions.norm(x, ord, axis, keepdims)


def _matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norms.norm(x, ord, (-2, -1), keepdims)


def _result_type(*args: Any) -> np.dtype[Any]:
    return np.result_type(*[arg.dtype if hasattr(arg, "npartitions") else arg for arg in args])


_SAME_NAMES = {
    reductions: "sum mean var std min max argmin argmax any all count_nonzero",
    operators: "round clip fix real imag",
    diagonals: "trace diagonal tril triu",
    joining: "concatenate vstack hstack broadcast_to",
    conversion: "transpose astype",
    creation: "zeros_like",
    products: "dot",
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    getattr(np, name): getattr(module, name)
    for module, names in _SAME_NAMES.items()
    for name in names.split()
} | {
    np.amin: reductions.min,
    np.amax: reductions.max,
    np.around: operators.round,
    np.take: _take,
    np.linalg.norm: norms.norm,
    np.linalg.vector_norm: _vector_norm,
    np.linalg.matrix_norm: _matrix_norm,
    np.copy: lambda a: a.copy(),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.iscomplexobj: lambda a: a.dtype.kind == "c",
    np.isrealobj: lambda a: a.dtype.kind != "c",
    np.result_type: _result_type,
}


def array_function(self: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if func not in FUNCTIONS:
        raise TypeError(
            f"{func.__module__}.{func.__name__} is not supported for sparse arrays, and dsparse "
            "never densifies unasked: call todense() or toarray() first"
        )
    return FUNCTIONS[func](*args, **kwargs)


def array_ufunc(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    if "out" in kwargs:
        raise TypeError(
            "a sparse array's results are lazy, and cannot be written into an array: "
            "write x = x * A, not x *= A or out="
        )
    if method != "__call__" or (ufunc.signature is not None and ufunc is not np.matmul):
        return NotImplemented
    dtype = kwargs.pop("dtype", None)
    if kwargs:
        raise TypeError(f"{ufunc.__name__} of a sparse array does not take {', '.join(kwargs)}")
    if ufunc is np.matmul:
        return products.matmul(*inputs, dtype=dtype)
    if dtype is not None:
        inputs = tuple(x.astype(dtype) if hasattr(x, "astype") else x for x in inputs)
    return operators.apply_ufunc(ufunc, *inputs)
