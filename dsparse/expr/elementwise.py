"""Elementwise nodes, and the rules for a result's dtype and for whether it stays sparse."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dsparse.blocks import Buffer, namespace
from dsparse.expr.nodes import Apply, Node, Rowwise
from dsparse.expr.rereading import on_last_reading, waiting_for
from dsparse.expr.row_statistics import statistic_of
from dsparse.graph.operands import Dense, Rows, Whole
from dsparse.kernels import elementwise as kernels, steps, ufuncs
from dsparse.kernels.convert import storable
from dsparse.kernels.steps import Kind, Step, can_generate, cast


def multiply_sparse(a: Buffer, b: Buffer) -> Buffer:
    """A product with ``b``, a sparse operand held densely, whose zeros stay zero too."""
    product = a * b
    return namespace(product).where(b == 0, product.dtype.type(0), product)


#: The positions at which a sparse operand's zero gives zero, whatever the other operand holds.
_ABSORBING: dict[Any, tuple[int, ...]] = {
    np.multiply: (0, 1),
    multiply_sparse: (0,),
    np.logical_and: (0, 1),
    np.bitwise_and: (0, 1),
    np.divide: (0,),
    np.ldexp: (0,),
    np.left_shift: (0,),
    np.right_shift: (0,),
}
#: The kinds of value that each function leaves as they are.
_UNCHANGED: dict[Any, str] = {
    np.positive: "iufc",
    np.absolute: "bu",
    **dict.fromkeys([np.real, np.conjugate], "biuf"),
    **dict.fromkeys([np.ceil, np.floor, np.trunc], "biu"),
}
#: NumPy multiplies by a constant for these too, but one value at a time.
_SCALINGS: tuple[Any, ...] = (np.degrees, np.rad2deg, np.radians, np.deg2rad)
COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


@dataclass(frozen=True)
class Output:
    """One result of a ufunc that has several."""

    ufunc: np.ufunc
    position: int

    def __call__(self, *args: Any) -> Buffer:
        return ufuncs.call(self.ufunc, *args)[self.position]


@dataclass(frozen=True)
class Outcome:
    dtype: np.dtype[Any]
    sparse: bool
    #: Whether zeros stay zero by rule, where arithmetic might give NaN.
    keeps_zero: bool


def is_scalar(operand: Any) -> bool:
    return isinstance(operand, (int, float, complex, np.generic))


def outcome(func: Callable[..., Any], operands: Sequence[Any], sparse: Sequence[int]) -> Outcome:
    """Judge an operation from scalars and dtypes. ``sparse`` says which operands are sparse."""
    samples = [x if is_scalar(x) else np.zeros(1, x.dtype) for x in operands]
    with np.errstate(all="ignore"):
        at_zero = func(*samples)
    absorbing = _ABSORBING.get(func, ())
    known = all(is_scalar(x) or i in sparse for i, x in enumerate(operands))
    if all(position in absorbing for position in sparse):
        # Arithmetic alone makes 0 * 3 a positive zero, and then the rule need not be enforced.
        by_itself = known and len(sparse) == 1 and not any(at_zero.tobytes())
        return Outcome(at_zero.dtype, sparse=True, keeps_zero=not by_itself)
    return Outcome(at_zero.dtype, sparse=known and not at_zero[0], keeps_zero=False)


def _kind(operand: Any, ndim: int) -> Kind:
    """``operand`` has the array's number of dimensions, or fewer if it is the same for all rows."""
    if is_scalar(operand) or all(size == 1 for size in operand.shape):
        return "scalar"
    if operand.ndim < ndim or operand.shape[0] == 1:
        return "column"
    return "row" if all(size == 1 for size in operand.shape[1:]) else "full"


def apply(label: str, func: Callable[..., Any], operands: Sequence[Any], result: Outcome) -> Node:
    """An operation on one node, of the result's shape, and any scalars and dense arrays."""
    node = next(x for x in operands if isinstance(x, Node))
    if node.dtype.kind in _UNCHANGED.get(func, "") and result.dtype == node.dtype:
        return node
    if func in _SCALINGS and result.dtype != np.float16:
        operands = [node, func(result.dtype.type(1))]
        func = np.multiply
    elif func is np.imag and node.dtype.kind != "c":
        func = steps.zeros
    kinds = tuple("value" if x is node else _kind(x, len(node.shape)) for x in operands)
    args: list[Any] = []
    for kind, operand in zip(kinds, operands):
        if is_scalar(operand):
            args.append(operand)
        elif kind == "row" and (statistic := statistic_of(node, operand)):
            args.append(statistic)
        elif kind != "value":
            dense, by_row = (
                Dense(
                    operand[(0,) * operand.ndim + (...,)]
                    if kind == "scalar" and operand.ndim
                    else operand
                ),
                kind in ("row", "full"),
            )
            args.append(Rows(dense) if by_row else Whole(dense))
            node = waiting_for(node, dense, by_row)
    dtype = storable(result.dtype, node.row_sparse)
    step = Step(
        func, kinds, dtype, result.keeps_zero, can_generate(func, kinds, node.dtype, result.dtype)
    )
    return Apply(label, replace(node.layout, dtype=dtype), (node, *args), step)


def unary(label: str, func: Callable[..., Any], node: Node, *scalars: Any) -> Node:
    """A step that is known to map zero to zero."""
    return apply(label, func, [node, *scalars], outcome(func, [node, *scalars], [0]))


def astype(node: Node, dtype: Any, label: str = "") -> Node:
    wanted = np.dtype(dtype)
    if (
        storable(wanted, node.row_sparse) == node.dtype and wanted != np.float16
    ) or wanted == node.dtype:
        return node
    if node.dtype.kind == "c" and wanted.kind not in "cb":
        warnings.warn(
            "Casting complex values to real discards the imaginary part",
            np.exceptions.ComplexWarning,
            stacklevel=3,
        )
    return apply(
        label, _to_half if wanted == np.float16 else cast, [node], Outcome(wanted, True, False)
    )


def _to_half(values: Buffer) -> Buffer:
    return values.real.astype(np.float16)


def ones(node: Node, dtype: Any) -> Node:
    """One at each stored entry."""
    return apply("pattern", steps.ones, [node], Outcome(np.dtype(dtype), True, False))


def combine(label: str, func: Callable[..., Any], a: Node, b: Node, result: Outcome) -> Node:
    """An operation on two nodes with the same blocks. The result may store zeros."""
    a, b = on_last_reading([a, b])
    sizes: list[Any] = [a.layout.known_entries, b.layout.known_entries]
    entries = None if None in sizes else min(sizes) if result.keeps_zero else sum(sizes)
    layout = a.layout.derive(dtype=storable(result.dtype, a.row_sparse), entries=entries)
    step = Step(func, ("value", "value"), layout.dtype, result.keeps_zero)
    return Rowwise(label, layout, (a, b, step), kernels.combine)


def drop_zeros(node: Node, label: str = "") -> Node:
    return Rowwise(label, node.layout.derive(), (node,), kernels.drop_zeros)


def with_zeros_kept(node: Node) -> Node:
    """Rewrite: a consumer to which a stored zero is just a zero need not have zeros dropped."""
    while isinstance(node, Rowwise) and node.func is kernels.drop_zeros:
        node = node.args[0]
    return node
