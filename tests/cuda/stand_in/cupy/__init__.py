"""A strict stand-in for CuPy, for machines with no GPU. NumPy computes, and g++ builds kernels.

It refuses what CuPy refuses: implicit conversion, NumPy arrays as operands, and functions or
keywords that CuPy lacks. It says nothing of speed, of races, or of CuPy's own arithmetic.
"""

import builtins
import operator
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from cupy import _host

__version__ = "14.2.0"
_ADDABLE = {np.dtype(name) for name in ("i4", "i8", "u4", "u8", "f2", "f4", "f8")}
_FROM_HOST = {"array", "asarray", "asanyarray", "result_type"}
_HOST_RESULTS = {"item", "tolist", "ndim", "shape", "result_type"}
_NO_UFUNCS = {"isnat", "matvec", "spacing", "vecdot", "vecmat"}


def _wrap(x):
    if isinstance(x, (tuple, list)):
        return tuple(map(_wrap, x))
    return ndarray(np.asarray(x)) if isinstance(x, (np.ndarray, np.generic)) else x


def _unwrap(x, from_host=False):
    if isinstance(x, (tuple, list)):
        return type(x)(_unwrap(item, from_host) for item in x)
    if isinstance(x, np.ndarray):
        if not from_host:
            raise TypeError("Unsupported type <class 'numpy.ndarray'>")
        return x.copy(order="K")
    return x._values if isinstance(x, ndarray) else x


def _operation(name, function, keywords):
    def call(*args, **kwargs):
        if "kwargs" not in keywords and (unknown := set(kwargs) - set(keywords)):
            raise TypeError(f"CuPy's {name} takes {keywords}, not {list(unknown)}")
        args = _unwrap(args, name in _FROM_HOST)
        kwargs = {key: _unwrap(value) for key, value in kwargs.items()}
        with np.errstate(all="ignore"):
            result = function(*args, **kwargs)
        return result if name in _HOST_RESULTS else _wrap(result)

    call.__name__ = call.__qualname__ = name
    return call


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, values):
        self._values = values

    @property
    def __cuda_array_interface__(self):
        return {**self._values.__array_interface__, "version": 3}

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        known = (ndarray, np.ndarray, np.generic, int, float, complex)
        if ufunc.__name__ in _NO_UFUNCS or not builtins.all(isinstance(x, known) for x in inputs):
            return NotImplemented
        function = globals().get(ufunc.__name__) or _ufunc(ufunc)  # as cupyx.scipy.special
        return (function if method == "__call__" else getattr(function, method))(*inputs, **kwargs)

    def __array_function__(self, func, types, args, kwargs):
        module = linalg if "linalg" in func.__module__ else sys.modules[__name__]
        known = builtins.all(issubclass(kind, (ndarray, np.ndarray)) for kind in types)
        function = getattr(module, func.__name__, None) if known else None
        return NotImplemented if function is None else function(*args, **kwargs)

    def get(self, order="C"):
        return self._values.copy(order=order)

    def __reduce__(self):
        return ndarray, (self.get(order="A"),)

    def __getitem__(self, key):
        key = _unwrap(key, from_host=True)
        found = self._values[(*key, ...) if _is_point(key) else key]
        return _wrap(found if np.may_share_memory(found, self._values) else found.copy())

    def __setitem__(self, key, value):
        self._values[_unwrap(key, from_host=True)] = _unwrap(value)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __repr__(self):
        return f"cupy.{self._values!r}"

    def __format__(self, spec):
        return format(self._values, spec)


def _is_point(key):
    return isinstance(key, tuple) and builtins.all(isinstance(item, int) for item in key)


def _ufunc(ufunc):
    return _operation(ufunc.__name__, ufunc, ["out", "dtype", "casting"])


def _operator(function, reflected=False, in_place=False):
    def method(self, other):
        if not isinstance(other, (ndarray, np.ndarray, np.generic, int, float, complex)):
            return NotImplemented
        operands = (other, self) if reflected else (self, other)
        return function(*operands, out=self) if in_place else function(*operands)

    return method


def _add_at(a, indices, values):
    if a.dtype not in _ADDABLE:
        raise TypeError(f"cupy.add.at does not support {a.dtype}")
    np.add.at(*_unwrap((a, indices, values)))


def _forwarded(convert):
    return lambda self: convert(self._values)


def _define():
    for ufunc in vars(np).values():
        if isinstance(ufunc, np.ufunc) and ufunc.__name__ not in _NO_UFUNCS:
            globals()[ufunc.__name__] = _ufunc(ufunc)
    globals()["add"].at, globals()["abs"] = _add_at, globals()["absolute"]
    for line in Path(__file__).with_name("signatures.txt").read_text().splitlines()[1:]:
        path, *keywords = line.split()
        owner, _, name = path.rpartition(".")
        target = {"ndarray": ndarray, "linalg": linalg, "": sys.modules[__name__]}[owner]
        setattr(target, name, _operation(name, operator.attrgetter(path)(np), keywords))
    for name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides", "flags"):
        setattr(ndarray, name, property(_forwarded(operator.attrgetter(name))))
    for name in ("T", "real", "imag", "base"):
        setattr(ndarray, name, property(lambda self, name=name: _wrap(getattr(self._values, name))))
    for convert in (int, float, complex, bool, len):
        setattr(ndarray, f"__{convert.__name__}__", _forwarded(convert))
    for name, ufunc in {"neg": "negative", "abs": "absolute", "invert": "invert"}.items():
        setattr(ndarray, f"__{name}__", globals()[ufunc])
    for name, ufunc in _COMPARISONS.items():
        setattr(ndarray, f"__{name}__", _operator(globals()[ufunc]))
    for name, ufunc in _ARITHMETIC.items():
        setattr(ndarray, f"__{name}__", _operator(globals()[ufunc]))
        setattr(ndarray, f"__r{name}__", _operator(globals()[ufunc], reflected=True))
        setattr(ndarray, f"__i{name}__", _operator(globals()[ufunc], in_place=True))


_COMPARISONS = {
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater",
    "ge": "greater_equal",
}  # fmt: skip
_ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "mod": "remainder",
    "floordiv": "floor_divide", "divmod": "divmod", "pow": "power", "matmul": "matmul",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "lshift": "left_shift",
    "rshift": "right_shift",
}  # fmt: skip


class RawKernel:
    def __init__(self, code, name, options=()):
        self._run = _host.compiled(code, name)

    def __call__(self, grid, block, args):
        values = [x._values if isinstance(x, ndarray) else x for x in args]
        self._run(grid[0] * block[0], values)


def is_available():
    return True


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


int64, newaxis, linalg = np.int64, None, SimpleNamespace()
cuda = SimpleNamespace(
    runtime=SimpleNamespace(
        getDeviceCount=lambda: 1,
        memGetInfo=lambda: (1 << 30, 1 << 30),
        deviceSynchronize=lambda: None,
        getDeviceProperties=lambda number: {"name": b"no GPU: the tests' stand-in"},
    )
)
_define()
