"""How each library runs one of the sweep's operations."""

import importlib
import importlib.util
from functools import cache

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from operations import BY_ROW
from peers import ours, scipy_forms

import dsparse as ds

_NAMES = {"np": np, "sp": sp, "da": da, "ds": ds, **vars(scipy_forms)}
_DENSE = ("v", "w", "X", "Y")


@cache
def _code(text):
    return compile(text, "<operation>", "eval")


class Contender:
    """SciPy, and what the others share. Making one converts the operands, which is not timed."""

    title, field, module, package = "SciPy", "scipy", "scipy_alone", "scipy"

    def __init__(self, operands, stype):
        self.peer, self.stype = importlib.import_module(f"peers.{self.module}"), stype
        self.names = _NAMES | operands
        self.names |= self.own_names()

    def own_names(self):
        return {}

    def converted(self, *names):
        return {name: self.peer.prepare(self.names[name]) for name in names}

    def text(self, operation):
        """The operation in this library, or nothing."""
        return getattr(operation, self.field) or operation.ours * (self.field == "scipy")

    def run(self, operation):
        return self.finish(eval(_code(self.text(operation)), self.names))

    def finish(self, result):
        return result

    def answer(self, result):
        return self.peer.answer(result)


class Ours(Contender):
    title, field, module = "dsparse", "ours", "ours"

    def own_names(self):
        stypes = {"A": self.stype, "B": self.stype, "P": "csr", "R": "csr"}
        return {n: ours.held(ds.asarray(self.names[n], stype=s)) for n, s in stypes.items()}

    def finish(self, result):
        if isinstance(result, ds.SparseArray):
            return ours.held(result)
        return result.compute() if dask.is_dask_collection(result) else result

    def answer(self, result):
        result = ours.answer(result)
        stored_rows = isinstance(result, ds.RowSparse)
        return ds.asarray(result, stype="csr").compute() if stored_rows else result


class MappedDask(Contender):
    title, module = "dask.array", "mapped_dask"

    def own_names(self):
        return self.converted("A", "B")

    def text(self, operation):
        return operation.blocks and super().text(operation)

    def run(self, operation):
        code, names = _code(self.text(operation)), self.names

        def on_block(a, b, rows):
            return eval(code, names | {"A": a, "B": b} | {n: names[n][rows] for n in BY_ROW})

        a, b = names["A"], names["B"]
        tasks = map(dask.delayed(on_block), a.blocks, b.blocks, a.rows)
        parts = list(dask.compute(*tasks, scheduler="threads"))
        if operation.blocks == "add":
            return sum(parts)
        return parts if sp.issparse(parts[0]) else np.concatenate(parts)


class Pydata(Contender):
    title, field, module, package = "Dask on pydata/sparse", "pydata", "pydata_dask", "sparse"

    def own_names(self):
        return self.converted("A", "B")

    def finish(self, result):
        return result.persist(scheduler="threads")


class GraphBLAS(Contender):
    title, field, module, package = "GraphBLAS", "graphblas", "graphblas_peer", "graphblas"

    def own_names(self):
        return self.converted("A", "B", "v", "w") | {"gb": self.peer.gb}

    def finish(self, result):
        result = self.peer.done(result)
        return result.value if isinstance(result, self.peer.gb.Scalar) else result


class PyTorch(Contender):
    title, field, module, package = "PyTorch", "pytorch", "pytorch", "torch"

    def own_names(self):
        # Its CSC tensors can do little, so it always gets CSR.
        self.names |= {name: self.names[name].tocsr() for name in "AB"}
        return self.converted("A", "B", *_DENSE) | {"torch": self.peer.torch, "on": self.peer.on}

    def text(self, operation):
        # It has no product of integers with floats.
        mixed = self.names["S"].dtype.kind == "i" and not operation.pytorch.startswith("on(")
        return "" if mixed else operation.pytorch


class MKL(Contender):
    title, field, module, package = "MKL", "mkl", "mkl", "sparse_dot_mkl"

    def own_names(self):
        return {"dot": self.peer.dot_product_mkl}

    def text(self, operation):
        return operation.mkl * (self.names["S"].dtype.kind == "f")


PEERS = {
    peer.module: peer
    for peer in (MappedDask, GraphBLAS, PyTorch, MKL, Pydata)
    if importlib.util.find_spec(peer.package)
}
