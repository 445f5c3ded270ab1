"""The named elementwise operators. Each is both a ``dsparse`` function and a method."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from dsparse.array import rewrites
from dsparse.array.base import Collection
from dsparse.array.elementwise import as_operand, elementwise
from dsparse.blocks import Buffer
from dsparse.expr import elementwise as nodes

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray

#: Those that are methods too.
METHODS: dict[str, Callable[..., Any]] = {}


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    METHODS[function.__name__] = function
    return function


def _unary(name: str, func: Callable[..., Any] | None = None) -> Callable[..., Any]:
    def function(a: Any) -> Any:
        return elementwise(func or getattr(np, name), a, label=name)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"NumPy's ``{name}`` of each stored value. The pattern is shared."
    return _method(function)


def _binary(ufunc: np.ufunc) -> Callable[..., Any]:
    def function(a: Any, b: Any) -> Any:
        return apply_ufunc(ufunc, a, b)

    function.__name__ = function.__qualname__ = ufunc.__name__
    function.__doc__ = (
        f"NumPy's ``{ufunc.__name__}``: sparse if zeros map to zero, else a dask array."
    )
    return function


def apply_ufunc(ufunc: np.ufunc, *inputs: Any) -> Any:
    if ufunc.nout > 1:
        return tuple(
            elementwise(nodes.Output(ufunc, i), *inputs, label=ufunc.__name__)
            for i in range(ufunc.nout)
        )
    if (
        ufunc is np.power
        and type(inputs[1]) in (int, float)
        and inputs[1] == 2
        and as_operand(inputs[0]).dtype.kind in ("fiu" if type(inputs[1]) is int else "f")
    ):
        return elementwise(np.square, inputs[0], label="power")
    if ufunc is np.multiply and (masked := rewrites.masked_product(*inputs)) is not None:
        return masked
    return elementwise(ufunc, *inputs)


abs = _unary("abs")
arcsin = _unary("arcsin")
arcsinh = _unary("arcsinh")
arctan = _unary("arctan")
arctanh = _unary("arctanh")
ceil = _unary("ceil")
degrees = _unary("degrees")
expm1 = _unary("expm1")
fix = _unary("fix", np.trunc)
floor = _unary("floor")
conj = _unary("conj")
log1p = _unary("log1p")
negative = _unary("negative")
radians = _unary("radians")
rint = _unary("rint")
sign = _unary("sign")
sin = _unary("sin")
sinh = _unary("sinh")
sqrt = _unary("sqrt")
square = _unary("square")
tan = _unary("tan")
tanh = _unary("tanh")
trunc = _unary("trunc")

add = _binary(np.add)
subtract = _binary(np.subtract)
multiply = _method(_binary(np.multiply))
divide = _binary(np.divide)
maximum = _method(_binary(np.maximum))
minimum = _method(_binary(np.minimum))
power = _method(_binary(np.power))


@_method
def relu(a: Any) -> Any:
    """``maximum(a, 0)``, in the dtype of ``a``. Negative values become stored zeros."""
    a = as_operand(a)
    return elementwise(np.maximum, a, a.dtype.type(0), label="relu")


@_method
def round(a: Any, decimals: int = 0) -> Any:
    """NumPy's ``round`` of each stored value. Ties go to the even neighbour."""
    if operator.index(decimals) == 0 and isinstance(a, Collection) and a.dtype.kind in "fiu":
        return elementwise(np.rint if a.dtype.kind == "f" else np.positive, a, label="round")
    return elementwise(np.round, a, operator.index(decimals))


def _clip_below(values: Buffer, low: Any) -> Buffer:
    return np.clip(values, low, None)


def _clip_above(values: Buffer, high: Any) -> Buffer:
    return np.clip(values, None, high)


@_method
def clip(a: Any, min: Any = None, max: Any = None, *, a_min: Any = None, a_max: Any = None) -> Any:
    """Limit the values. The result is sparse if the limits are scalars that include zero."""
    low, high = a_min if min is None else min, a_max if max is None else max
    if low is None:
        return (
            as_operand(a).copy()
            if high is None
            else elementwise(_clip_above, a, high, label="clip")
        )
    return (
        elementwise(_clip_below, a, low, label="clip")
        if high is None
        else elementwise(np.clip, a, low, high)
    )


def real(a: Any) -> Any:
    """The real part."""
    return elementwise(np.real, a)


def imag(a: Any) -> Any:
    """The imaginary part."""
    return elementwise(np.imag, a)


def pattern(a: Collection, dtype: Any = None) -> SparseArray:
    """One wherever an entry is stored, even a zero, in the array's dtype by default."""
    dtype = a.dtype if dtype is None else dtype
    if a._transposed and a._node.row_sparse:  # the zeros that pad its columns are not entries
        return a._like(nodes.astype(nodes.astype(a._node, bool), dtype))
    return a._like(nodes.ones(a._node, dtype))


def eliminate_zeros(a: Collection) -> SparseArray:
    """The array without its stored zeros or, if row-sparse, without its rows of zeros."""
    return a._like(nodes.drop_zeros(a._node, "eliminate_zeros"))
