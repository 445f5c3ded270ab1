"""The block contract.

A block is a SciPy ``csr_array``, a cupyx ``csr_array`` or a ``RowSparse``.

- It is canonical: indices are in range, sorted within a row, and never repeated.
  Kernels check no bounds, so whatever enters from outside is checked first.
- ``indptr`` starts at 0 and ends at ``len(data)``. It has the dtype of ``indices``, int32 or int64.
- Buffers are contiguous, shared freely between blocks, and never changed.
- A stored value may be zero.
"""

from dsparse.blocks import sizes as sizes, transport
from dsparse.blocks.csr import (
    empty_csr,
    full_csr,
    index_dtype,
    make_csr,
    offsets_from,
    row_range,
    with_data,
)
from dsparse.blocks.device import (
    Block,
    Buffer,
    NoGPUError,
    device_of,
    module_for,
    namespace,
    to_device,
)
from dsparse.blocks.piece import Piece
from dsparse.blocks.row_sparse import RowSparse

__all__ = [
    "Block",
    "Buffer",
    "NoGPUError",
    "Piece",
    "RowSparse",
    "device_of",
    "empty_csr",
    "full_csr",
    "index_dtype",
    "make_csr",
    "module_for",
    "namespace",
    "offsets_from",
    "row_range",
    "to_device",
    "with_data",
]

transport.register()
