"""The array classes. Their methods are the functions of this package."""

import pkgutil
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import dask.array as da
import numpy as np

from dsparse.array import (
    buffers,
    construction,
    conversion,
    creation,
    diagonals,
    indexing,
    joining,
    mapping,
    numpy_protocols,
    operators,
    products,
    reductions,
    triplets,
)
from dsparse.array.base import Collection
from dsparse.array.groups import GroupBy
from dsparse.expr.explain import explain


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if any(x is None or isinstance(x, (str, bytes)) for x in operands):
            return NotImplemented
        return numpy_protocols.array_ufunc(
            None, ufunc, "__call__", *operands[:: -1 if reflected else 1]
        )

    return method


def _both_ways(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _operator(ufunc), _operator(ufunc, reflected=True)


class _Provided:
    """A method that a higher layer provides, imported with its libraries on first use."""

    def __init__(self, module: str, function: str) -> None:
        self._target = f"dsparse.{module}:{function}"

    def __get__(self, instance: Any, owner: type) -> Any:
        return pkgutil.resolve_name(self._target).__get__(instance, owner)


class SparseArray(Collection):
    """A lazy sparse array in blocks, and a Dask collection.

    It is a value: no operation changes it, and assignment points the object at a new expression.
    Results are sparse where zeros map to zero, and otherwise lazy dask arrays.
    """

    # Above NumPy's, SciPy's and Dask's, so that they leave mixed operations to this class.
    __array_priority__ = 100.0
    __array_ufunc__ = numpy_protocols.array_ufunc
    __array_function__ = numpy_protocols.array_function

    __add__, __radd__ = _both_ways(np.add)
    __sub__, __rsub__ = _both_ways(np.subtract)
    __mul__, __rmul__ = _both_ways(np.multiply)
    __truediv__, __rtruediv__ = _both_ways(np.divide)
    __floordiv__, __rfloordiv__ = _both_ways(np.floor_divide)
    __mod__, __rmod__ = _both_ways(np.remainder)
    __divmod__, __rdivmod__ = _both_ways(np.divmod)
    __pow__, __rpow__ = _both_ways(np.power)
    __and__, __rand__ = _both_ways(np.bitwise_and)
    __or__, __ror__ = _both_ways(np.bitwise_or)
    __xor__, __rxor__ = _both_ways(np.bitwise_xor)
    __lshift__, __rlshift__ = _both_ways(np.left_shift)
    __rshift__, __rrshift__ = _both_ways(np.right_shift)
    __matmul__, __rmatmul__ = _both_ways(np.matmul)
    __lt__, __gt__ = _operator(np.less), _operator(np.greater)
    __le__, __ge__ = _operator(np.less_equal), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)
    __round__ = operators.round
    __hash__ = None  # type: ignore[assignment]
    __getitem__, __setitem__ = indexing.getitem, indexing.setitem

    T = property(conversion.transpose)
    real, imag = property(operators.real), property(operators.imag)
    data, indices, indptr = (
        property(buffers.data),
        property(buffers.indices),
        property(buffers.indptr),
    )

    transpose = conversion.transpose
    astype = conversion.astype
    tostype = conversion.tostype
    rechunk = conversion.rechunk
    to_device = conversion.move_to
    todense = conversion.todense
    toarray = conversion.toarray
    to_delayed = conversion.to_delayed
    to_dask_array = conversion.to_dask_array
    to_triplets = triplets.to_triplets
    check_format = construction.check_format
    zeros_like = creation.zeros_like
    random_split = creation.random_split
    map_blocks = mapping.map_blocks
    pattern = operators.pattern
    eliminate_zeros = operators.eliminate_zeros
    take = indexing.take
    retain = indexing.retain
    broadcast_to = joining.broadcast_to
    diagonal = diagonals.diagonal
    trace = diagonals.trace
    dot = products.dot

    to_zarr = _Provided("io.store", "to_zarr")
    to_anndata = _Provided("io.anndata", "to_anndata")
    to_mtx = _Provided("io.matrix_market", "to_mtx")
    to_libsvm = _Provided("io.libsvm", "to_libsvm")
    to_parquet = _Provided("io.parquet", "to_parquet")
    spy = _Provided("display.spy", "spy")
    _repr_html_ = _Provided("display.notebook", "repr_html")

    sum, mean, var, std = reductions.sum, reductions.mean, reductions.var, reductions.std
    min, max, argmin, argmax = reductions.min, reductions.max, reductions.argmin, reductions.argmax
    any, all, norm = reductions.any, reductions.all, reductions.norm
    count_nonzero, getnnz = reductions.count_nonzero, reductions.getnnz

    @property
    def nnz(self) -> da.Array:
        """The number of stored entries, lazily."""
        return reductions.getnnz(self)

    def groupby(self, labels: Any) -> GroupBy:
        """The rows in groups, by one integer label a row. See ``GroupBy``."""
        return GroupBy(self, labels)

    def explain(self) -> None:
        """Print the plan: each layer of tasks, what is fused into it, and the kernels used."""
        print(explain(self._node))

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(
            "a sparse array is never densified unasked: call toarray(), or todense() to stay lazy"
        )

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError("the truth value of an array is ambiguous: use any() or all()")
        return bool(self.toarray().item())


for _name, _function in operators.METHODS.items():
    setattr(SparseArray, _name, _function)


class CSRArray(SparseArray):
    """Compressed sparse rows, in blocks of rows. ``compute()`` gives a ``csr_array``."""

    stype = "csr"


class CSCArray(SparseArray):
    """Compressed sparse columns, as transposed CSR blocks. It computes to a ``csc_array``."""

    stype = "csc"


class RowSparseArray(SparseArray):
    """Dense rows, mostly absent, in two or more dimensions. It computes to a ``RowSparse``."""

    stype = "row_sparse"
