"""How CuPy buffers and the blocks that hold them leave a GPU, for another worker or to spill.

Blocks are pickled, which hands their buffers over out of band, as host arrays.
"""

import sys
from typing import Any

import numpy as np


def register() -> None:
    """Tell whichever of distributed and dask-cuda are loaded. Nothing here imports CuPy."""
    if "distributed" in sys.modules:
        from distributed.protocol import dask_deserialize, dask_serialize

        # These replace distributed's own, which cannot load an array without rmm or numba.cuda.
        for dispatch in (dask_serialize, dask_deserialize):
            dispatch.register_lazy("cupy", _register_arrays)
            dispatch.register_lazy("cupyx", _register_arrays)
    if "dask_cuda" in sys.modules:
        _register_spilling()


def _register_arrays() -> None:
    import cupy
    from distributed.protocol import register_serialization

    register_serialization(cupy.ndarray, _dump_array, _load_array)


def _dump_array(array: Any) -> tuple[dict[str, Any], list[Any]]:
    """The header is the one that distributed uses, so either side can read the other's."""
    host = array.get(order="A")
    header = {"shape": host.shape, "typestr": host.dtype.str, "strides": host.strides}
    return header, [host.ravel("K").view(np.uint8).data]


def _load_array(header: dict[str, Any], frames: list[Any]) -> Any:
    import cupy

    host = np.ndarray(header["shape"], header["typestr"], frames[0], strides=header["strides"])
    # A client with no GPU gets NumPy arrays, which is what its dask arrays declare.
    return cupy.asarray(host) if cupy.is_available() else host.copy()


def _register_spilling() -> None:
    from dask_cuda.is_device_object import is_device_object

    from dsparse.blocks.piece import Piece
    from dsparse.blocks.row_sparse import RowSparse

    is_device_object.register(RowSparse, lambda block: is_device_object(block.data))
    is_device_object.register(Piece, lambda piece: is_device_object(piece.ids))

    @is_device_object.register_lazy("cupyx")
    def register_matrices() -> None:
        from cupyx.scipy.sparse import csc_array, csr_array

        is_device_object.register((csr_array, csc_array), lambda block: True)
