"""Where a buffer lives, and how it moves."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np

from dsparse.blocks import transport

#: A NumPy or CuPy array.
Buffer: TypeAlias = Any
#: A SciPy or cupyx CSR matrix, or a ``RowSparse``.
Block: TypeAlias = Any


def device_of(buffer: Buffer) -> str:
    return "cuda" if type(buffer).__module__.startswith("cupy") else "cpu"


class NoGPUError(RuntimeError):
    """CUDA was asked for in a process that lacks CuPy or a GPU."""


@cache
def _cupy() -> Any:
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()  # importing succeeds with no driver, and this does not
    except (ImportError, RuntimeError) as error:
        raise NoGPUError(
            f"device='cuda' needs an NVIDIA GPU, its driver and CuPy ({error}). In a clone, run "
            'pip install ".[cuda13]", or ".[cuda12]" if nvidia-smi shows CUDA 12'
        ) from None
    transport.register()
    return cupy


def module_for(device: str) -> Any:
    """NumPy or CuPy."""
    return np if device == "cpu" else _cupy()


def namespace(buffer: Buffer) -> Any:
    """The array module that owns a buffer."""
    return np if type(buffer) is np.ndarray else module_for(device_of(buffer))


def to_device(buffer: Buffer, device: str) -> Buffer:
    if device_of(buffer) == device:
        return buffer
    return buffer.get() if device == "cpu" else module_for(device).asarray(buffer)
