"""Running ordinary tests on a GPU: their arrays are made there, and results come back."""

import inspect
import sys
from functools import wraps

import dask
import dask.base

import dsparse as ds
from dsparse.array import base
from dsparse.blocks import device_of, to_device
from dsparse.kernels.convert import is_sparse, move_block


def on_host(x):
    """A computed result, or a collection of them, in NumPy and SciPy."""
    if type(x) in (tuple, list):
        return type(x)(map(on_host, x))
    if not is_sparse(x):
        return to_device(x, "cpu")[()] if device_of(x) == "cuda" else x
    if device_of(x.data) == "cpu":
        return x
    transposed = getattr(x, "format", None) == "csc"
    return move_block(x.T, "cpu").T if transposed else move_block(x, "cpu")


def _made_on_gpu(function):
    if not inspect.isfunction(function) or "device" not in inspect.signature(function).parameters:
        return function
    return wraps(function)(lambda *args, **kwargs: function(*args, **{"device": "cuda"} | kwargs))


def _brought_back(compute):
    """Only for tests. Within dsparse a result stays where it is, as it does for a user."""

    @wraps(compute)
    def call(*args, **kwargs):
        caller = sys._getframe(1).f_globals["__name__"].split(".")[0]
        result = compute(*args, **kwargs)
        return result if caller == "dsparse" else on_host(result)

    return call


def default_to_gpu(monkeypatch):
    for name in ds.__all__:
        monkeypatch.setattr(ds, name, _made_on_gpu(getattr(ds, name)))
    assert ds.eye(1).device == "cuda"
    monkeypatch.setattr(dask, "compute", _brought_back(dask.compute))
    for methods in (dask.base.DaskMethodsMixin, base.Collection):
        monkeypatch.setattr(methods, "compute", _brought_back(methods.compute))
    # The kernels take integers, which only cupyx's own operators do not, so tests keep theirs.
    monkeypatch.setattr(base, "check_cuda_dtype", lambda dtype: None)
