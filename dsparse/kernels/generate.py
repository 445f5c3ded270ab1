"""Blocks made from a few numbers: random ones and diagonals. They are made on the host."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, RowSparse, empty_csr, index_dtype, make_csr, offsets_from
from dsparse.kernels import backend, backend_for
from dsparse.kernels.convert import move_block, to_row_sparse
from dsparse.kernels.elementwise import keep_entries
from dsparse.kernels.positions import coordinates
from dsparse.kernels.rows import as_ids, take_rows

STRUCTURES = ("uniform", "zipf", "powerlaw")
DISTRIBUTIONS = ("uniform", "normal", "gamma")
_STRIPE_ROWS = 256
_VALUES_AT_ONCE = 1 << 15


@dataclass(frozen=True)
class RandomBlocks:
    """Makes any range of rows of one random array."""

    shape: tuple[int, ...]
    density: float
    dtype: np.dtype[Any]
    seeds: tuple[int, ...]
    structure: str
    values: str
    row_sparse: bool
    device: str

    def __call__(self, rows: range) -> Block:
        with np.errstate(all="ignore"):
            block = (
                self._stored_rows(rows)
                if self.row_sparse and self.structure == "uniform"
                else self._entries(rows)
            )
        return move_block(to_row_sparse(block) if self.row_sparse else block, self.device)

    def _stored_rows(self, rows: range) -> RowSparse:
        """Rows are drawn in fixed stripes, so the cost follows the rows kept and not the height."""
        stripe = min(int(_STRIPE_ROWS / max(self.density, 1e-18)), max(self.shape[0], 1))
        first, count = rows.start // stripe, -(-rows.stop // stripe) - rows.start // stripe
        within, indptr = backend_for("cpu").bernoulli_rows(
            self.seeds[0],
            first,
            stripe,
            np.full(count, self.density),
            False,
            count * _STRIPE_ROWS,
            np.int64,
        )
        ids = within + stripe * np.repeat(np.arange(first, first + count), np.diff(indptr))
        ids = ids[(ids >= rows.start) & (ids < rows.stop)] - rows.start
        block = RowSparse(
            np.empty((len(ids), *self.shape[1:]), self.dtype), ids, (len(rows), *self.shape[1:])
        )
        block.data[...] = self._values(*coordinates(block, rows))
        return block

    def _entries(self, rows: range) -> Block:
        ncols = self.shape[1]
        if self.structure == "powerlaw":
            indptr = offsets_from(powerlaw_lengths(self.shape, self.density, rows))
            indices = np.arange(indptr[-1]) - np.repeat(indptr[:-1], np.diff(indptr))
        else:
            zipf = self.structure == "zipf"
            rates = self._zipf_rates(rows) if zipf else np.full(len(rows), self.density)
            indices, indptr = backend_for("cpu").bernoulli_rows(
                self.seeds[0],
                rows.start,
                ncols,
                rates,
                zipf,
                self.density * len(rows) * ncols,
                index_dtype(ncols),
            )
        width = index_dtype(len(rows), ncols, len(indices))
        block = make_csr(
            np.empty(len(indices), self.dtype),
            indices.astype(width, copy=False),
            indptr.astype(width),
            ncols,
        )
        step = max(1, _VALUES_AT_ONCE * len(rows) // max(len(indices), 1))
        for top in range(0, len(rows), step):
            tile = take_rows(block, range(len(rows))[top : top + step])
            tile.data[:] = self._values(*coordinates(tile, rows[top : top + step]))
        return block

    def _zipf_rates(self, rows: range) -> Buffer:
        """Row lengths follow a Pareto law. A rate ``h`` gives ``sum(min(1, h / j))`` entries."""
        ncols = max(self.shape[1], 1)
        draws = backend_for("cpu").uniforms(self.seeds[1], as_ids(rows), np.zeros(1, np.int64))
        # The mean of min(1, floor / sqrt(u)) is the density for this floor.
        floor = self.density / (1 + math.sqrt(1 - self.density))
        lengths = ncols * np.minimum(1, floor / np.sqrt(draws))
        grid = np.geomspace(1, ncols, 512)
        reach = grid * (1 + np.log((ncols + 0.5) / (grid + 0.5)))
        return np.interp(lengths, np.r_[0, reach], np.r_[0, grid])

    def _values(self, rows: Buffer, columns: Buffer) -> Buffer:
        values = self._real_values(self.seeds[2:4], rows, columns)
        if self.dtype.kind == "c":
            return values + 1j * self._real_values(self.seeds[4:6], rows, columns)
        if self.dtype.kind == "f":
            return values
        whole = np.minimum(np.ceil(10 * abs(values)), 127)
        return whole * np.sign(values) if self.dtype.kind == "i" else whole

    def _real_values(self, seeds: Sequence[int], rows: Buffer, columns: Buffer) -> Buffer:
        first = backend_for("cpu").uniforms(seeds[0], rows, columns)
        if self.values == "uniform":
            return first
        second = backend_for("cpu").uniforms(seeds[1], rows, columns)
        if self.values == "gamma":
            return -np.log(first * second)
        return np.sqrt(-2 * np.log(first)) * np.cos(2 * np.pi * second)


def powerlaw_lengths(shape: tuple[int, ...], density: float, rows: range) -> Buffer:
    """One entry a row, then rows filled from the top to 1, 2, 4... until the total is reached."""
    height, ncols = shape
    total = int(density * (height * ncols))
    head = [min(2**i, ncols) - 1 for i in range(min(height, 64))]
    if not height <= total <= height + sum(head) + (height - len(head)) * (ncols - 1):
        raise ValueError(
            f"structure='powerlaw' cannot place {total} entries in shape {shape}: "
            "every row holds at least one, and row i at most 2**i"
        )
    ids = as_ids(rows)
    near = np.minimum(ids, len(head))
    before = offsets_from(np.array(head, np.int64))[near] + (ids - near) * (ncols - 1)
    return 1 + np.clip(total - height - before, 0, np.array([*head, ncols - 1])[near])


def diagonal_block(
    rows: range, ncols: int, offsets: Sequence[int], dtype: Any, device: str, *diagonals: Buffer
) -> Block:
    """``diagonals[d]`` holds a value for each row that ``offsets[d]`` crosses, or one for all."""
    crossing = {
        offset + rows.start: values
        for offset, values in zip(offsets, diagonals)
        if max(rows.start, -offset) < min(rows.stop, ncols - offset)
    }
    if not crossing:
        return empty_csr((len(rows), ncols), dtype, device)
    block = backend_for("cpu").from_diagonals((len(rows), ncols), [*crossing], [*crossing.values()])
    return move_block(block, device)


def share_of(block: Block, rows: Any, seed: int, low: float, high: float) -> Block:
    """The entries whose draw, a function of their position, falls between two bounds."""
    draws = backend(block.data).uniforms(seed, *coordinates(block, rows))
    return keep_entries(block, (low <= draws) & (draws < high))
