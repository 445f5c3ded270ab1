"""How CPU kernels are compiled, cached and handed their buffers."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import xxhash
from numba.core.caching import FunctionCache, IndexDataCacheFile

from dsparse.blocks import Block, Buffer

#: A block's offsets, indices and values.
Buffers = tuple[Buffer, Buffer, Buffer]
#: Indexing with an unsigned number spares Numba's test for a negative one.
unsigned: Any = numba.uintp
signed: Any = numba.intp

# Numba notices changes only to a kernel's own file, but kernels inline these.
_INLINED_FILES = ("jit.py", "simd.py", "permute.py", "staging.py", "panels.py", "parse_numbers.py")
_SHARED_CODE = xxhash.xxh3_64_hexdigest(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in _INLINED_FILES)
)
_BITS = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)} | {16: np.dtype("c16")}


class _CheckedCacheFile(IndexDataCacheFile):
    """Numba numbers its files without a lock. Two workers that compile different signatures at
    once can leave one's code under the other's key, so the key is stored with the code too."""

    def save(self, key: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs only a compilation later
            super().save(key, (self._source_stamp, key, data))

    def load(self, key: Any) -> Any:
        stored = super().load(key)
        return stored[2] if stored is not None and stored[:2] == (self._source_stamp, key) else None


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = (self._impl.locator.get_source_stamp(), _SHARED_CODE)
        self._cache_file = _CheckedCacheFile(self._cache_path, self._impl.filename_base, stamp)


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    # Serial and nogil: Dask's threads are the parallelism, and Numba's own can abort under them.
    # With no runtime a kernel cannot allocate, and counts no references in its inner loops.
    flags = {"nogil": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**flags, **options)(function)
    with contextlib.suppress(RuntimeError):  # there is no source file, or nowhere to write
        dispatcher._cache = _Cache(function)
    return dispatcher


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on first use for each signature, with a disk cache."""
    return _compile(function)


def summing_kernel(function: Callable[..., Any]) -> Any:
    """A kernel whose sums may be reordered to vectorise. NaN and inf still propagate."""
    return _compile(function, fastmath={"reassoc", "contract", "nsz"})


def inline(function: Callable[..., Any]) -> Any:
    """A helper for the kernels of the same file."""
    return numba.njit(inline="always")(function)


def bits(buffer: Buffer) -> Buffer:
    """A buffer as unsigned integers: indices, or values that are only moved and never read."""
    return buffer.view(_BITS[buffer.itemsize])


def structure(block: Block) -> tuple[Buffer, Buffer]:
    return bits(block.indptr), bits(block.indices)


def moving(block: Block) -> tuple[Buffer, Buffer, Buffer]:
    """A block's buffers for a kernel that moves entries, so one compilation serves many dtypes."""
    return bits(block.indptr), bits(block.indices), bits(block.data)


def numbers(buffer: Buffer) -> Buffer:
    """Values that a kernel computes with. Booleans become the integers 0 and 1."""
    return buffer.view(np.uint8) if buffer.dtype.kind == "b" else buffer
