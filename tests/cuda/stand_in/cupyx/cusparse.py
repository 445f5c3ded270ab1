"""The one call that dsparse makes to cuSPARSE, done by SciPy."""

from types import SimpleNamespace

import cupy
import scipy.sparse


def csr2cscEx2(x):
    assert x.data.dtype.char in "fdFD" and x.indices.dtype == x.indptr.dtype == "i4"
    turned = scipy.sparse.csr_array(
        (x.data.get(), x.indices.get(), x.indptr.get()), x.shape
    ).tocsc()
    buffers = ("data", "indices", "indptr")
    return SimpleNamespace(**{name: cupy.asarray(getattr(turned, name)) for name in buffers})
