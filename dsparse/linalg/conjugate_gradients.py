"""Conjugate gradients, with every long vector kept on the workers."""

from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.task_spec import TaskRef

from dsparse.array.arguments import as_dense
from dsparse.array.base import Collection, wrap
from dsparse.array.construction import asarray
from dsparse.array.conversion import csr_node
from dsparse.array.spectrum import inexact, on_host
from dsparse.blocks import Buffer, namespace
from dsparse.expr.lowering import map_layer, same
from dsparse.graph.naming import token_of
from dsparse.graph.operands import Dense, Feed, as_dask_array
from dsparse.graph.tasks import add_layer, by_key, dense_array, layers_of
from dsparse.graph.tree import merge_tree
from dsparse.kernels.convert import is_sparse
from dsparse.kernels.reductions import merge_all


class _Vectors:
    """Arithmetic on vectors in an array's row blocks, a task a block and no more.

    The same steps in dask.array take longer to build than a small system takes to solve.
    """

    def __init__(self, chunks: tuple[int, ...], dtype: np.dtype[Any], device: str) -> None:
        self.chunks, self.dtype, self.device = chunks, dtype, device

    def adopt(self, name: str, x: Any) -> da.Array:
        x, length = as_dense(x), sum(self.chunks)
        if x.shape not in ((length,), (length, 1)):
            raise ValueError(
                f"{name} has shape {x.shape}, but the matrix has shape {(length, length)}"
            )
        x = as_dask_array(x if x.ndim == 1 else x[:, 0], None, self.device)
        name = f"cg_{name}-{token_of(x.name, self.chunks, self.dtype)}"
        return self._array(name, same, [Dense(x, self.dtype).rows(self.chunks)])

    def _array(self, name: str, func: Callable[..., Any], feeds: list[Feed]) -> da.Array:
        layer = map_layer(name, [(name, i) for i in range(len(self.chunks))], func, feeds)
        return dense_array(layer, (self.chunks,), self.dtype, self.device)

    def _feeds(self, args: tuple[da.Array, ...]) -> list[Feed]:
        count = len(self.chunks)
        return [
            Feed([TaskRef((x.name, *[i] * x.ndim)) for i in range(count)], layers_of(x))
            for x in args
        ]

    def map(self, func: Callable[..., Any], *args: da.Array) -> da.Array:
        name = f"cg{func.__name__}-{token_of([x.name for x in args])}"
        return self._array(name, func, self._feeds(args))

    def dot(self, x: da.Array, y: da.Array) -> da.Array:
        token, tasks = token_of(x.name, y.name), by_key([])
        name, keys = f"cg_total-{token}", [(f"cg_dot-{token}", i) for i in range(len(self.chunks))]
        parts = map_layer(f"cg_dot-{token}", keys, _dot, self._feeds((x, y)))
        merge_tree(tasks, (name,), keys, merge_all, (np.add, ()), root=(name,))
        layer = add_layer(name, tasks, [parts])
        return dense_array(layer, (), np.promote_types(self.dtype, np.float64), self.device)


def _value_of(persisted: da.Array) -> complex:
    """A persisted scalar, without the cost of another computation."""
    held = persisted.dask[(persisted.name,)]
    return complex(held.result() if hasattr(held, "result") else held)


def _dot(x: Buffer, y: Buffer) -> Buffer:
    # Not BLAS, whose own threads would fight Dask's and make the bits depend on their number.
    return namespace(x).einsum("i,i->", x.conj(), y, dtype=np.promote_types(x.dtype, np.float64))


def _scaled(x: Buffer, top: Buffer, bottom: Buffer) -> Buffer:
    with np.errstate(all="ignore"):
        return x * (top / bottom).astype(x.dtype)


def _advance(x: Buffer, step: Buffer, top: Buffer, bottom: Buffer) -> Buffer:
    moved = _scaled(step, top, bottom)
    moved += x
    return moved


def _retreat(x: Buffer, step: Buffer, top: Buffer, bottom: Buffer) -> Buffer:
    return _advance(x, step, -top, bottom)


def _subtract(x: Buffer, y: Buffer) -> Buffer:
    return x - y


def _divide(x: Buffer, y: Buffer) -> Buffer:
    return x / y


def _preconditioner(m: Any, a: Any, vectors: _Vectors) -> Callable[[da.Array], da.Array]:
    if m is None:
        return same
    if isinstance(m, str):
        if m != "jacobi":
            raise ValueError(f"M must be 'jacobi', a matrix or an operator, not {m!r}")
        diagonal = vectors.adopt("diagonal", a.diagonal()).persist()
        if on_host((diagonal == 0).any()):
            raise ValueError("M='jacobi' needs a diagonal without zeros")
        return lambda r: vectors.map(_divide, r, diagonal)
    if m.shape != a.shape:
        raise ValueError(f"M has shape {m.shape}, but the matrix has shape {a.shape}")
    if isinstance(m, Collection) or is_sparse(m) or not hasattr(m, "matvec"):
        matrix = asarray(m, device=a.device).persist()
        return lambda r: vectors.adopt("z", matrix @ r)
    # A SciPy operator lives on the client, so the residual has to come here.
    return lambda r: vectors.adopt("z", m.matvec(on_host(r)))


def cg(
    A: Any,
    b: Any,
    *,
    x0: Any = None,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[da.Array], Any] | None = None,
) -> tuple[da.Array, int]:
    """Solve ``A @ x = b`` for a Hermitian positive definite ``A``, as SciPy's ``cg``.

    Returns ``x``, a persisted dask array, and ``info``: 0 if the residual fell to
    ``max(rtol * norm(b), atol)``, the number of steps if it did not, and -1 if the method broke
    down. ``M`` approximates the inverse of ``A``, or is ``"jacobi"``. ``callback`` gets ``x``
    after each step.

    >>> import dsparse as ds
    >>> x, info = ds.linalg.cg(ds.asarray([[2.0, 0.0], [0.0, 4.0]]), [2.0, 2.0])
    >>> x.compute().round(6), info
    (array([1. , 0.5]), 0)
    """
    a, b = asarray(A), as_dense(b)
    if a.ndim != 2 or a.shape[0] != a.shape[1]:
        raise ValueError(f"cg needs a square matrix, but the shape is {a.shape}")
    if rtol < 0 or atol < 0:
        raise ValueError(f"rtol and atol must not be negative, but they are {rtol} and {atol}")
    dtype = inexact(np.result_type(a.dtype, b.dtype))
    a = wrap(csr_node(a)).astype(dtype)
    vectors = _Vectors(a.chunks[0], dtype, a.device)
    b = vectors.adopt("b", b)
    x = vectors.map(_subtract, b, b) if x0 is None else vectors.adopt("x0", x0)
    a, b, x = dask.persist(a, b, x)
    size = abs(on_host(vectors.dot(b, b))) ** 0.5
    if size == 0:
        return b, 0
    goal, precondition = max(rtol * size, atol), _preconditioner(M, a, vectors)
    r = b if x0 is None else vectors.map(_subtract, b, a @ x)
    p = precondition(r)
    r, p, rho, squares = dask.persist(r, p, vectors.dot(r, p), vectors.dot(r, r))
    steps, most = 0, 10 * a.shape[0] if maxiter is None else maxiter
    while (residual := abs(_value_of(squares)) ** 0.5) > goal and steps < most:
        q = a @ p
        curvature = vectors.dot(p, q)
        x, r = (
            vectors.map(_advance, x, p, rho, curvature),
            vectors.map(_retreat, r, q, rho, curvature),
        )
        z = precondition(r)
        rho, before = vectors.dot(r, z), rho
        p = vectors.map(_advance, z, p, rho, before)
        x, r, p, rho, squares = dask.persist(x, r, p, rho, vectors.dot(r, r), optimize_graph=False)
        steps += 1
        if callback is not None:
            callback(x)
    return x, -1 if not np.isfinite(residual) else 0 if residual <= goal else max(steps, 1)
