"""cupyx's compressed arrays, as far as dsparse uses them: they hold buffers and do no sums."""

import cupy
import numpy as np
import scipy.sparse


class _Compressed:
    ndim = 2

    def __init__(self, host):
        self.data, self.indices, self.indptr = map(
            cupy.asarray, (host.data, host.indices, host.indptr)
        )
        self.shape = host.shape

    @classmethod
    def _from_parts(cls, data, indices, indptr, shape, has_canonical_format=None):
        assert all(isinstance(x, cupy.ndarray) and x.ndim == 1 for x in (data, indices, indptr))
        assert indices.dtype == indptr.dtype and data.size == indices.size
        assert indptr.size == shape[cls.format == "csc"] + 1
        assert max(*shape, data.size) <= np.iinfo(indices.dtype).max
        array = cls.__new__(cls)
        array.data, array.indices, array.indptr, array.shape = data, indices, indptr, shape
        return array

    @property
    def dtype(self):
        return self.data.dtype

    @property
    def nnz(self):
        return self.data.size

    @property
    def T(self):
        other = csc_array if self.format == "csr" else csr_array
        return other._from_parts(self.data, self.indices, self.indptr, self.shape[::-1])

    def __getitem__(self, key):
        return type(self)(self.get()[key])

    def copy(self):
        parts = (x.copy() for x in (self.data, self.indices, self.indptr))
        return self._from_parts(*parts, self.shape)

    def get(self):
        parts = (self.data.get(), self.indices.get(), self.indptr.get())
        return getattr(scipy.sparse, f"{self.format}_array")(parts, self.shape)

    def toarray(self):
        return cupy.asarray(self.get().toarray())


class csr_array(_Compressed):
    format = "csr"


class csc_array(_Compressed):
    format = "csc"


# AnnData imports these wherever it finds CuPy.
class spmatrix: ...


class csr_matrix(spmatrix): ...


class csc_matrix(spmatrix): ...
