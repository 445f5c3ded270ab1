"""Work on one block's buffers. Nothing here knows of Dask.

The modules in this folder serve every device. They use what NumPy and CuPy have in common, and
the primitives of ``backend()``, which ``cpu`` and ``cuda`` both provide.
"""

import importlib
from functools import cache
from typing import Any

from dsparse.blocks import Buffer, device_of


@cache
def backend_for(device: str) -> Any:
    return importlib.import_module(f"{__name__}.{device}")


def backend(buffer: Buffer) -> Any:
    """The primitives for the device that holds a buffer."""
    return backend_for(device_of(buffer))
