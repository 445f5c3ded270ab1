"""A reduction over each row of a tile, for a step on that tile to use while it is in cache."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer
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
