"""Where a buffer lives, and how it moves."""

from typing import Any, TypeAlias

import numpy as np

from dsparse.errors import require

#: A NumPy or CuPy array.
Buffer: TypeAlias = Any
#: A SciPy or cupyx CSR matrix, or a ``RowSparse``.
Block: TypeAlias = Any


def device_of(buffer: Buffer) -> str:
    return "cuda" if type(buffer).__module__.startswith("cupy") else "cpu"


def module_for(device: str) -> Any:
    """NumPy or CuPy."""
    return np if device == "cpu" else require("cupy", "cuda13")


def namespace(buffer: Buffer) -> Any:
    """The array module that owns a buffer."""
    return np if type(buffer) is np.ndarray else module_for(device_of(buffer))


def to_device(buffer: Buffer, device: str) -> Buffer:
    if device_of(buffer) == device:
        return buffer
    return buffer.get() if device == "cpu" else module_for(device).asarray(buffer)
