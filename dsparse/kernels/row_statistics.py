"""A reduction over each row of a tile, finished while the tile is in cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, empty_csr
from dsparse.kernels import backend_for
from dsparse.kernels.chain import Stream
from dsparse.kernels.elementwise import apply_steps
from dsparse.kernels.steps import Step


class _OneTile(Stream):
    def __init__(self, tile: Block) -> None:
        self.shape, self.row_sparse, self.device = tile.shape, False, "cpu"
        self.xp, self.kernels, self._tile = np, backend_for("cpu"), tile

    def __iter__(self) -> Iterator[tuple[Any, Block]]:
        yield slice(0, self.shape[0]), self._tile


@dataclass(frozen=True)
class RowStatistic:
    """``steps``, which take no operands, and then the parts of a reduction and their arguments."""

    steps: tuple[Step, ...]
    partial: Callable[..., Any]
    options: tuple[Any, ...]
    finish: Callable[..., Buffer]
    finish_args: tuple[Any, ...]
    dtype: np.dtype[Any]

    def __call__(self, tile: Block) -> Buffer:
        tile = apply_steps(tile, [(step, ()) for step in self.steps])
        state = self.partial(_OneTile(tile), 1, tile.dtype, range(tile.shape[0]), *self.options)
        return self.finish(state, tile.shape[1], *self.finish_args).astype(self.dtype, copy=False)


def of_rows(stream: Stream, statistic: RowStatistic, dtype: np.dtype[Any]) -> Buffer:
    """The sink that finishes each tile's rows at once, and so keeps no state for the block's."""
    out = np.empty(stream.shape[0], statistic.dtype)
    if stream.row_sparse:
        out[:] = statistic(empty_csr((1, stream.shape[1]), dtype, "cpu"))
    for rows, tile in stream:
        out[rows] = statistic(tile)
    return out
