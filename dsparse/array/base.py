"""What every sparse array is: an expression, and a Dask collection of its blocks."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import dask.array as da
import dask.threaded
import numpy as np
from dask.base import DaskMethodsMixin

from dsparse.blocks import Block
from dsparse.expr import gathering, sources
from dsparse.expr.elementwise import astype
from dsparse.expr.lowering import compute_blocks, lower
from dsparse.expr.nodes import Layout, Node, Stored
from dsparse.graph.running import runs_here
from dsparse.graph.tasks import add_layer
from dsparse.kernels.convert import is_sparse, to_csr
from dsparse.kernels.rows import stack_rows

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray

STYPES = ("csr", "csc", "row_sparse")


class Collection(DaskMethodsMixin):
    """The part of ``SparseArray`` that the operations build on.

    ``_node`` is always split along its rows. A CSC array is the transpose of its node, which is
    row-sparse where the array is the transpose of a row-sparse one.
    """

    stype: ClassVar[str]
    _classes: ClassVar[dict[str, Any]] = {}

    def __init__(self, node: Node) -> None:
        if not isinstance(node, Node):
            raise TypeError(
                "make an array with dsparse.asarray, csr_array, csc_array or row_sparse_array"
            )
        self._node = node

    def __init_subclass__(cls) -> None:
        if "stype" in vars(cls):
            Collection._classes.setdefault(cls.stype, cls)

    @property
    def _transposed(self) -> bool:
        return self.stype == "csc"

    def _oriented(self, items: tuple[Any, ...]) -> tuple[Any, ...]:
        """One item an axis, from the array's order to the node's, or back."""
        return items[::-1] if self._transposed else items

    def _like(self, node: Node) -> SparseArray:
        return wrap(node, self._transposed)

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis. It is always known."""
        return self._oriented(self._node.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._node.shape)

    @property
    def size(self) -> int:
        """The number of cells, stored or not."""
        return math.prod(self._node.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return self._node.dtype

    @property
    def device(self) -> str:
        """``"cpu"`` or ``"cuda"``."""
        return self._node.device

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        """The blocks' sizes along each axis."""
        return self._oriented((self._node.chunks, *[(size,) for size in self._node.shape[1:]]))

    @property
    def npartitions(self) -> int:
        """The number of blocks."""
        return len(self._node.chunks)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return (
            f"dsparse.{type(self).__name__}<{self._node.title()}, shape={self.shape}, "
            f"dtype={self.dtype}, npartitions={self.npartitions}, device={self.device}>"
        )

    def copy(self) -> Self:
        """An array of the same value, which later assignments to this one leave alone."""
        return type(self)(self._node)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        # The graph is flat, where a long expression would overflow the pickler's stack.
        node = self._node
        return type(self), (Stored(node.label, node.layout, (), lower(node)),)

    def compute(self, **kwargs: Any) -> Any:
        """The whole array in memory, in buffers of its own. The options are Dask's."""
        if kwargs or self.device != "cpu":
            return super().compute(**kwargs)
        if gathering.can_gather(self._node) and runs_here():
            return _as_result(gathering.gather(self._node), self._transposed)
        # Dask would join the blocks on one worker, which would have to hold them all twice.
        return _gathered(compute_blocks(self._node), self._transposed)

    def persist(self, **kwargs: Any) -> Any:
        """The same array, with its blocks computed and held. The options are Dask's."""
        if kwargs or not runs_here():
            return super().persist(**kwargs)
        node = self._node
        return self._like(sources.from_blocks(node.name, node.layout, compute_blocks(node)))

    def __dask_graph__(self) -> Any:
        return lower(self._node).graph

    def __dask_layers__(self) -> tuple[str]:
        return (self._node.name,)

    def __dask_keys__(self) -> list[Any]:
        return self._node.keys()

    def __dask_tokenize__(self) -> tuple[str, str]:
        return self.stype, self._node.token

    # dask.compute reorders its results when collections with different optimisers are mixed.
    __dask_optimize__ = vars(da.Array)["__dask_optimize__"]
    __dask_scheduler__ = staticmethod(dask.threaded.get)

    def __dask_postcompute__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _gathered, (self._transposed,)

    def __dask_postpersist__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return _persisted, (self._node.name, self._node.layout, self._transposed)


def check_cuda_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.kind in "iu":
        raise TypeError(
            f"on CUDA, CSR and CSC arrays cannot hold {dtype}, because cupyx holds no integers: "
            "call astype(float) first, or pass dtype="
        )


def wrap(node: Node, transposed: bool = False) -> SparseArray:
    """The array that a node, or its transpose, stands for."""
    import dsparse.array.classes  # noqa: F401  (it defines the classes from functions that use this one)

    if node.device == "cuda" and (transposed or not node.row_sparse):
        check_cuda_dtype(node.dtype)
    if transposed and node.dtype == np.float16:
        node = astype(node, np.float32)
    return Collection._classes["csc" if transposed else "row_sparse" if node.row_sparse else "csr"](
        node
    )


def _gathered(blocks: list[Block], transposed: bool) -> Block:
    return _as_result(stack_rows(*blocks), transposed)


def _as_result(whole: Block, transposed: bool) -> Block:
    if not transposed:
        return whole
    columns = to_csr(whole).T
    columns.has_canonical_format = True
    return columns


def _persisted(
    graph: Mapping[Any, Any],
    name: str,
    layout: Layout,
    transposed: bool,
    rename: Mapping[str, str] | None = None,
) -> SparseArray:
    name = (rename or {}).get(name, name)
    blocks = [graph.get((name, i)) for i in range(len(layout.chunks))]
    if all(is_sparse(block) for block in blocks):
        return wrap(sources.from_blocks(name, layout, blocks), transposed)
    return wrap(Stored("array", layout, (), add_layer(name, dict(graph))), transposed)


def check_stype(stype: str) -> str:
    if stype not in STYPES:
        raise ValueError(f"unknown stype {stype!r}: use 'csr', 'csc' or 'row_sparse'")
    return stype


def common_device(*arrays: Any) -> str:
    """The device of the sparse arrays among these, which must agree."""
    devices = {array.device for array in arrays if isinstance(array, Collection)}
    if len(devices) > 1:
        raise ValueError("the operands are on different devices: move one with to_device")
    return devices.pop() if devices else "cpu"
