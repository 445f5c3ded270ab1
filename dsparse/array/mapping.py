"""A user's function on each block."""

import re
from collections.abc import Callable
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.task_spec import TaskRef
from dask.utils import funcname

from dsparse.array.base import Collection
from dsparse.array.conversion import block_node, row_node, tostype
from dsparse.blocks import Block, Buffer, device_of, module_for
from dsparse.expr import sources
from dsparse.expr.lowering import feed, map_layer
from dsparse.expr.nodes import Blockwise, Node, NodeArgument
from dsparse.expr.rereading import waiting_for
from dsparse.expr.rows import rechunk
from dsparse.graph.naming import token_of
from dsparse.graph.operands import Dense, PerBlock, Rows, Whole
from dsparse.graph.tasks import dense_array, layers_of
from dsparse.kernels import convert


def _argument(arg: Any, a: Collection, node: Node) -> Any:
    """What stands in each task for an argument. Sparse ones are split as ``a`` is."""
    if isinstance(arg, Collection):
        other = block_node(tostype(arg, "csc")) if a._transposed else row_node(arg)
        if other.shape[0] == node.shape[0]:
            return rechunk(other, node.chunks)
        return NodeArgument(rechunk(other, other.shape[:1]), shared=True)
    if isinstance(arg, da.Array):
        dense = Dense(arg)
        return (
            Rows(dense) if dense.shape[:1] == node.shape[:1] and not a._transposed else Whole(dense)
        )
    if isinstance(arg, Delayed):
        return PerBlock([TaskRef(arg.key)] * len(node.chunks), layers_of(arg), token_of(arg.key))
    return (
        Whole(Dense(arg))
        if type(arg) is np.ndarray and arg.dtype.kind in "biufc"
        else _Constant(arg)
    )


class _Constant:
    """A user's value, hidden from Dask and from the graph builder."""

    def __init__(self, value: Any) -> None:
        self.value, self.token = value, token_of(value)


def _call(fn: Callable[..., Any], kwargs: dict[str, Any], transposed: bool, *args: Any) -> Any:
    """The function gets copies, so that one which works in place changes no array."""

    def given(arg: Any) -> Any:
        if isinstance(arg, _Constant):
            return arg.value
        if convert.is_sparse(arg):
            return arg.copy().T if transposed else arg.copy()
        return arg.copy() if isinstance(arg, np.ndarray) or device_of(arg) == "cuda" else arg

    result = fn(*map(given, args), **kwargs)
    return result.T if transposed and hasattr(result, "T") else result


def _sparse_result(layout: tuple[Any, ...], shape: tuple[int, ...], *call: Any) -> Block:
    return convert.adopt_expected(_call(*call), shape, *layout)


def _dense_result(
    dtype: Any, device: str, transposed: bool, shape: tuple[int, ...], *call: Any
) -> Buffer:
    result = _call(*call)
    result = module_for(device).asarray(result.toarray() if convert.is_sparse(result) else result)
    if result.shape != shape:
        raise ValueError(
            f"map_blocks expected a result of shape {shape}, not {result.shape}: pass ncols="
        )
    result = result.astype(dtype, casting="same_kind", copy=False)
    return result.T if transposed else result


def _sample(arg: Any) -> Any:
    """A stand-in with one row of zeros, for learning what a function returns."""
    if isinstance(arg, (Node, NodeArgument)):
        node = arg.node if isinstance(arg, NodeArgument) else arg
        shape = node.shape if isinstance(arg, NodeArgument) else node.layout.block_shape(1)
        return convert.empty_block(shape, node.dtype, node.row_sparse, "cpu")
    if isinstance(arg, (Rows, Whole)):
        dense = arg.dense
        return (
            np.ones((1, *dense.shape[1:]) if arg.by_row else dense.shape, dense.dtype)
            if dense.lazy
            else dense.array
        )
    return arg


def map_blocks(
    a: Collection,
    fn: Callable[..., Any],
    *args: Any,
    dtype: Any = None,
    ncols: int | None = None,
    dense: bool = False,
    **kwargs: Any,
) -> Any:
    """``fn(block, *args)`` for each block. It returns one as tall, dense if ``dense``.

    dsparse and dask arguments of the array's height arrive as the matching rows, and others
    whole. The blocks of a CSC array are CSC and hold whole columns, and ``ncols`` then counts
    rows. If ``dtype`` or ``ncols`` is not given, ``fn`` is tried on one empty row to learn it;
    should that fail, they are the array's own.

    >>> import dsparse as ds
    >>> ds.asarray([[1, 0], [0, 2]]).map_blocks(lambda block: block * 10).toarray()
    array([[10,  0],
           [ 0, 20]])
    """
    node = block_node(a)
    bound = [_argument(arg, a, node) for arg in args]
    for arg in bound:
        node = waiting_for(node, arg.dense, arg.by_row) if isinstance(arg, (Rows, Whole)) else node
    call = (fn, kwargs, a._transposed, node, *bound)
    row_shape, result_dtype = node.shape[1:], node.dtype
    if dtype is None or ncols is None:
        try:
            with np.errstate(all="ignore"):
                trial = _call(*[_sample(arg) for arg in call])
            row_shape, result_dtype = (
                trial.shape[1:] if dense or len(trial.shape) > 1 else row_shape,
                trial.dtype,
            )
        except Exception:  # the function's real errors surface when it runs on real blocks
            pass
    row_shape = tuple(row_shape) if ncols is None else (ncols,)
    dtype = np.dtype(result_dtype if dtype is None else dtype)
    label = re.sub(r"\W", "_", funcname(fn))
    layout = node.layout.derive(
        shape=(node.shape[0], *row_shape),
        dtype=dtype if dense else convert.storable(dtype, node.row_sparse),
    )
    if not dense:
        expected = (layout.dtype, layout.row_sparse, layout.device)
        return a._like(
            Blockwise(
                label, layout, (expected, sources.block_shapes(layout), *call), _sparse_result
            )
        )
    arguments = (dtype, node.device, a._transposed, sources.block_shapes(layout), *call)
    name = f"{label}-{token_of(layout.shape, arguments)}"
    keys = [(name, *a._oriented((i, *[0] * len(row_shape)))) for i in range(len(node.chunks))]
    layer = map_layer(name, keys, _dense_result, [feed(arg, node.chunks) for arg in arguments])
    return dense_array(
        layer, a._oriented((node.chunks, *[(size,) for size in row_shape])), dtype, node.device
    )
