"""The sweep's operations, as each library writes them, and the operands that they name.

``A`` and ``B`` are sparse arrays of shape ``(m, n)``. ``S`` is ``A`` in SciPy for every library,
``R`` is ``A`` as CSR, and ``P`` has one entry for each column of ``A``.
Readers, writers and solvers are among the jobs of ``run.py``.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp


class Operation(NamedTuple):
    ours: str
    #: By default the same text.
    scipy: str = ""
    #: Whether SciPy's results for blocks of rows "stack" or "add" up, so that Dask can map it.
    blocks: str = ""
    pydata: str = ""
    graphblas: str = ""
    pytorch: str = ""
    mkl: str = ""
    #: False where each library draws numbers of its own, so that only shapes can be compared.
    repeatable: bool = True


def _on_values(ours, values, pydata=None, graphblas="", pytorch=""):
    """SciPy's own methods copy the pattern, so its best form here shares it."""
    pytorch = pytorch and f"on(A, A.values(){pytorch})"
    pydata = ours if pydata is None else pydata
    return Operation(ours, f"on(A, {values})", "stack", pydata, graphblas, pytorch)


_UNARY = """abs arcsin arcsinh arctan arctanh ceil conj degrees expm1 fix floor log1p negative
radians rint round sign sin sinh sqrt square tan tanh trunc"""
_IN_PYTORCH = {"degrees": "rad2deg", "radians": "deg2rad", "rint": "round", "conj": "clone"}
_MOMENT = "on(A, np.square(A.data)).mean(axis={0}) - A.mean(axis={0}) ** 2"

ELEMENTWISE = [
    *[
        _on_values(
            f"A.{name}()",
            f"np.{name}(A.data)",
            f"np.{'trunc' if name == 'fix' else name}(A)",
            pytorch=f".{_IN_PYTORCH.get(name, name)}()",
        )
        for name in _UNARY.split()
    ],
    _on_values("A * 3", "A.data * 3", graphblas="A * 3", pytorch=" * 3"),
    _on_values("A / 3", "A.data / 3", pytorch=" / 3"),
    _on_values("A ** 2", "A.data ** 2", pytorch=" ** 2"),
    _on_values("A.power(1.5)", "A.data ** 1.5", "A ** 1.5", pytorch=" ** 1.5"),
    _on_values("A // 2", "A.data // 2"),
    _on_values("A % 2", "A.data % 2"),
    _on_values("A.relu()", "np.maximum(A.data, 0)", "da.maximum(A, 0)", pytorch=".relu()"),
    _on_values("A.clip(0, 2)", "A.data.clip(0, 2)", pytorch=".clip(0, 2)"),
    _on_values("A.astype('complex64')", "A.data.astype('complex64')"),
    _on_values("A.pattern()", "np.ones_like(A.data)", ""),
    Operation("A.real", blocks="stack"),
    Operation("A.imag", blocks="stack"),
    Operation("A > 1", blocks="stack", pydata="A > 1"),
    Operation("A * v", "scaled(A, v, 1)", "stack", "A * v", "gb.semiring.any_times(A @ v.diag())"),
    Operation("A / w[:, None]", "scaled(A, 1 / w, 0)", "stack", "A * (1 / w[:, None])"),
    Operation("A + B", "", "stack", "A + B", "A.ewise_add(B)", "A + B"),
    Operation("ds.subtract(A, B)", "A - B", "stack", "A - B"),
    Operation("A * B", "", "stack", "A * B", "A.ewise_mult(B)"),
    Operation("A != B", "", "stack", "A != B"),
    Operation("A.maximum(B)", "", "stack", "da.maximum(A, B)", "A.ewise_add(B, gb.binary.max)"),
    Operation("A.minimum(B)", "", "stack", "da.minimum(A, B)"),
    Operation("A.eliminate_zeros()", "(C := A.copy()).eliminate_zeros() or C", "stack"),
]
REDUCTIONS = [
    Operation("A.sum()", "A.data.sum()", "add", "A.sum()", "A.reduce_scalar()", "A.values().sum()"),
    Operation("A.sum(axis=0)", "", "add", "A.sum(axis=0)", "A.reduce_columnwise()"),
    Operation("A.sum(axis=1)", "", "stack", "A.sum(axis=1)", "A.reduce_rowwise()"),
    Operation("A.mean()", "A.data.sum() / m / n", "add", "A.mean()"),
    Operation("A.mean(axis=0)", "A.sum(axis=0) / m", "add", "A.mean(axis=0)"),
    Operation("A.mean(axis=1)", "A.sum(axis=1) / n", "stack", "A.mean(axis=1)"),
    Operation("A.std()", "(squares(A.data) / m / n - (A.data.sum() / m / n) ** 2) ** 0.5"),
    Operation("A.var(axis=0)", _MOMENT.format(0)),
    Operation("A.var(axis=1)", _MOMENT.format(1), "stack"),
    Operation("A.max()", pydata="A.max()"),
    Operation("A.max(axis=0)", "", "", "A.max(axis=0)", "A.reduce_columnwise(gb.monoid.max)"),
    Operation("A.min(axis=1)", "A.min(axis=1).toarray()", "stack", "A.min(axis=1)"),
    Operation("A.argmax()"),
    Operation("A.argmax(axis=0)", "first_largest(A.T)"),
    Operation("A.argmax(axis=1)", "first_largest(A)"),
    Operation("A.argmin()"),
    Operation("A.count_nonzero()", blocks="add"),
    Operation("A.count_nonzero(axis=0)", blocks="add"),
    Operation("A.getnnz(axis=0)", "stored(A, 0)", "add"),
    Operation("A.any(axis=1)", "A.count_nonzero(axis=1) > 0", "stack", "A.any(axis=1)"),
    Operation("A.all(axis=0)", "A.count_nonzero(axis=0) == m", "", "A.all(axis=0)"),
    Operation("A.norm()", "squares(A.data) ** 0.5"),
    Operation("A.norm(1, axis=0)", "on(A, abs(A.data)).sum(axis=0)", "add"),
    Operation("A.norm(axis=1)", "on(A, A.data ** 2).sum(axis=1) ** 0.5", "stack"),
    Operation("ds.linalg.norm(A, np.inf)", "on(A, abs(A.data)).sum(axis=1).max()"),
    Operation("A.groupby(labels).sum()", "group_sums(A, labels, 4)", "add"),
    Operation("A.trace()"),
    Operation("A.diagonal(1)", graphblas="A.diag(1)"),
]
STRUCTURE = [
    Operation("A[m // 4 : m // 2]", graphblas="A[m // 4 : m // 2, :]"),
    Operation("A[::3]", pydata="A[::3]", graphblas="A[::3, :]"),
    Operation("A[:, n // 4 : n // 2]", blocks="stack", graphblas="A[:, n // 4 : n // 2]"),
    Operation("A[:, ::3]", "", "stack", "A[:, ::3]", "A[:, ::3]"),
    Operation("A.take(rows)", "A[rows].sorted_indices() if by_columns else A[rows]"),
    Operation("A[:, columns]", "A[:, columns].sorted_indices()", "stack", "", "A[:, columns]"),
    Operation("A[row_mask]", blocks="stack"),
    Operation("A[:, column_mask]", blocks="stack"),
    Operation("A[rows[:k], columns[:k]]"),
    Operation("A.retain(row_mask)", "kept_rows(A, row_mask)", "stack"),
    Operation("(C := A.copy()).__setitem__(~row_mask, 0) or C", "kept_rows(A, row_mask)", "stack"),
    Operation("ds.tril(A)", "sp.tril(A, format=A.format)", graphblas="A.select('tril')"),
    Operation("ds.triu(A, 1)", "sp.triu(A, 1, format=A.format)", graphblas="A.select('triu', 1)"),
    Operation("ds.concatenate([A, B])", "sp.vstack([A, B])"),
    Operation("ds.hstack([A, B])", "sp.hstack([A, B])", "stack"),
    Operation("A[longest].broadcast_to((copies, n))", "A[[longest]][np.zeros(copies, int)]"),
    Operation("A.rechunk((n if by_columns else m) // 7 + 1)", "A.copy()"),
    Operation("A.map_blocks(doubled)", "A * 2", "stack"),
    Operation("A.random_split([0.8, 0.2], seed=0)[0]", "share_of(A, 0.8)", repeatable=False),
]
PRODUCTS = [
    Operation("A @ v", "", "stack", "A @ v", "A @ v", "A @ v", "dot(A, v)"),
    Operation("w @ A", "", "add", "", "w @ A", mkl="dot(A.T, w)"),
    Operation("A.dot(X)", "", "stack", "A @ X", "", "A @ X", "dot(A, X)"),
    Operation("A.T @ Y", "", "add", mkl="dot(A.T, Y)"),
    Operation("ds.linalg.aslinearoperator(A) @ v", "A @ v"),
    Operation("ds.matmul(A, P)", "(A @ P).sorted_indices()", "stack"),
    Operation(
        "ds.sampled_matmul(Y, X.T, A)",
        "sampled(A, Y, X)",
        "stack",
        pytorch="torch.sparse.sampled_addmm(A, Y, X.T, beta=0)",
    ),
    Operation("ds.grad.norm(A, 2.0)", "on(A, A.data * (2 / squares(A.data) ** 0.5))"),
    Operation("ds.grad.trace(A, 2.0)", "sp.eye_array(m, n, dtype=A.dtype, format=A.format) * 2"),
    Operation("ds.grad.multiply(A, v, 2.0)[1]", "A.sum(axis=0) * 2", "add"),
    Operation("ds.grad.divide(A, v, 2.0)[1]", "A.sum(axis=0) * -2 / v**2", "add"),
]
MAKING = [
    Operation(
        "A.T.tostype('csc' if by_columns else 'csr')", "A.T.asformat(A.format)", graphblas="A.T"
    ),
    Operation("(A * 3).compute()", "A * 3"),
    Operation("A[: 1 + size // n].toarray()"),
    Operation("A[: 1 + size // n].todense()", "A[: 1 + size // n].toarray()"),
    Operation("A.check_format() or 0", "checked(A) or 0"),
    Operation("A.to_triplets().value.sum()", "A.tocoo(copy=True).data.sum()"),
    Operation("ds.asarray(S, stype=A.stype)", "checked(C := S.copy()) or C"),
    Operation("ds.csr_array((values, ids), (m, n))", "sp.csr_array((values, ids), (m, n))"),
    Operation(
        "ds.from_triplets(frame, value='value', shape=(m, n))",
        "sp.csr_array((frame.value, (frame.row, frame.col)), (m, n))",
    ),
    Operation("ds.csc_array((values, ids), (m, n))", "sp.csc_array((values, ids), (m, n))"),
    Operation("ds.row_sparse_array((Y[: m // 2], rows), Y.shape)", "on_rows(Y[: m // 2], rows, m)"),
    Operation("ds.asarray(A.to_dask_array())", "checked(A) or A"),
    Operation(
        "ds.from_delayed(R.to_delayed(), ncols=n, dtype=R.dtype, rows=R.chunks[0])",
        "checked(R) or R",
    ),
    Operation("R.indices", "R.indices.astype(np.int64)"),
    Operation("R.indptr", "R.indptr.astype(np.int64)"),
    Operation("ds.zeros_like(A)", "type(A)(A.shape, dtype=A.dtype)"),
    Operation("ds.eye(size)", "sp.eye_array(size, format='csr')"),
    Operation(
        "ds.diags([1.0, 2.0, 3.0], offsets=[-1, 0, 9], shape=(size // 3,) * 2)",
        "sp.diags_array([1.0, 2.0, 3.0], offsets=[-1, 0, 9], shape=(size // 3,) * 2, format='csr')",
    ),
    Operation(
        "ds.random((m, n), size / 8 / m / n, seed=0)",
        "sp.random_array((m, n), density=size / 8 / m / n, format='csr', rng=0)",
        repeatable=False,
    ),
]
OPERATIONS = [*ELEMENTWISE, *REDUCTIONS, *STRUCTURE, *PRODUCTS, *MAKING]
#: The operands with an element for each row, of which a block takes its own.
BY_ROW = ("w", "Y", "row_mask", "labels")


def operands(a, rng):
    (m, n), entries = a.shape, a.tocoo()
    order, dtype = rng.permutation(a.nnz), np.result_type(a.dtype, np.float32)
    width = int(rng.integers(9, 30)) if max(m, n) < 3e6 else 3
    values, ids = entries.data[order], (entries.row[order], entries.col[order])
    folding = np.ones(n, a.dtype), rng.integers(0, n // 2, n, np.int32), np.arange(n + 1)
    lengths = np.bincount(entries.row)
    return {
        "longest": int(lengths.argmax()), "copies": min(m, a.nnz // int(lengths.max())),
        "m": m, "n": n, "k": min(m, n) // 2, "size": a.nnz, "by_columns": a.format == "csc",
        "S": a, "R": a.tocsr(),
        "P": sp.csr_array(folding, (n, n // 2)), "values": values, "ids": ids,
        "v": (rng.random(n) + 1).astype(dtype), "w": (rng.random(m) + 1).astype(dtype),
        "X": rng.random((n, width)).astype(dtype), "Y": rng.random((m, width)).astype(dtype),
        "rows": rng.permutation(m)[: m // 2], "columns": rng.permutation(n)[: n // 2],
        "row_mask": rng.random(m) < 0.7, "column_mask": rng.random(n) < 0.7,
        "labels": rng.permutation(m) % 4,
        "frame": pd.DataFrame({"row": ids[0], "col": ids[1], "value": values}, copy=False),
    }  # fmt: skip
