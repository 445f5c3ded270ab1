"""The row-sparse block."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.blocks.device import Buffer, namespace


@dataclass(frozen=True, eq=False, repr=False)
class RowSparse:
    """An in-memory array whose rows are zero, apart from those listed.

    ``indices`` holds the sorted int64 row ids, and ``data[i]`` is row ``indices[i]``.
    """

    data: Buffer
    indices: Buffer
    shape: tuple[int, ...]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.data.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nnz(self) -> int:
        return math.prod(self.data.shape)

    def copy(self) -> "RowSparse":
        return RowSparse(self.data.copy(), self.indices.copy(), self.shape)

    def toarray(self) -> Buffer:
        dense = namespace(self.data).zeros(self.shape, self.dtype)
        dense[self.indices] = self.data
        return dense

    def __repr__(self) -> str:
        return f"<RowSparse shape={self.shape} dtype={self.dtype} stored_rows={len(self.indices)}>"
