"""Buffers for CUDA kernels. CuPy's pool already aligns and reuses memory."""

from collections.abc import Sequence
from typing import Any

from dsparse.blocks import Buffer, module_for

#: A tile is in effect the whole block: there is no cache to stay in, and each launch has a cost.
TILE_ENTRIES = 1 << 30


def empty(shape: int | tuple[int, ...], dtype: Any) -> Buffer:
    return module_for("cuda").empty(shape, dtype)


def zeros(shape: int | tuple[int, ...], dtype: Any) -> Buffer:
    return module_for("cuda").zeros(shape, dtype)


scratch = empty


def reuse_scratch(reuse: bool) -> None:
    """Scratch space goes back to the pool when it is dropped, so there is none to take back."""


def shrink(buffer: Buffer, length: int) -> Buffer:
    return buffer if length == len(buffer) else buffer[:length].copy()


def concatenate(buffers: Sequence[Buffer], dtype: Any) -> Buffer:
    return module_for("cuda").concatenate([b.astype(dtype, copy=False) for b in buffers])
