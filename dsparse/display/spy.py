"""A density image of an array of any size, counted on the workers."""

import io
import operator
import os
from dataclasses import dataclass
from typing import IO, Any

import dask.array as da
import numpy as np
from PIL import Image, ImageOps

from dsparse.array.base import Collection
from dsparse.blocks import to_device
from dsparse.expr.elementwise import with_zeros_kept
from dsparse.expr.reductions import finished, fold
from dsparse.graph.operands import RowNumbers
from dsparse.kernels.chain import Stream
from dsparse.kernels.cpu import TILE_ENTRIES

Counts = np.ndarray[Any, np.dtype[np.int64]]
#: Consecutive rows of the picture: the first one's number, and their counts.
Band = tuple[int, Counts]

_MAX_SIZE = 4096
#: The picture keeps the array's proportions until one side is this many times the other.
_MAX_ASPECT = 4
#: The shade, of 255, of the emptiest pixel that is not empty, so that one entry shows.
_FAINTEST = 70


@dataclass(frozen=True, eq=False)
class DensityImage:
    """``counts[i, j]`` is the number of non-zeros in a rectangle of ``cell`` rows and columns.

    The rectangles of the last row and column end at the array's edge.
    """

    counts: Counts
    cell: tuple[int, ...]
    shape: tuple[int, ...]
    size: int

    @property
    def density(self) -> np.ndarray[Any, Any]:
        """The share of each rectangle that is non-zero."""
        sides = [
            np.minimum(length - np.arange(pixels) * step, step).astype(np.float64)
            for length, step, pixels in zip(self.shape, self.cell, self.counts.shape)
        ]
        return self.counts / np.outer(*sides)

    def to_image(self) -> Image.Image:
        """White where there is nothing, and darker with the logarithm of the density."""
        shades = np.zeros(np.maximum(self.counts.shape, 1), np.uint8)
        if (filled := np.nonzero(self.counts))[0].size:
            levels = np.log(self.density[filled])
            # At least a hundredfold range, or noise in an even array would look like structure.
            spread = max(np.ptp(levels), np.log(100))
            shades[filled] = np.rint(255 - (255 - _FAINTEST) * (levels.max() - levels) / spread)
        shape = self.shape if any(self.shape) else (1, 1)
        longest = max(shape)
        for axis, length in enumerate(shape):
            side = max(self.size * length // longest, self.size // _MAX_ASPECT, 1)
            # Where pixels merge the darkest stays, so that no lone entry is lost.
            shades = np.maximum.reduceat(shades, np.arange(side) * shades.shape[axis] // side, axis)
        image = Image.fromarray(shades)
        return ImageOps.colorize(image, black="white", mid="#4292c6", white="#08214f")

    def save(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the picture as a PNG."""
        self.to_image().save(path, "PNG")

    def _repr_png_(self) -> bytes:
        self.save(buffer := io.BytesIO())
        return buffer.getvalue()

    def __repr__(self) -> str:
        return f"<DensityImage of shape {self.shape}, {self.cell} cells a pixel>"


def _count_block(stream: Stream, rows: range, cell: tuple[int, int], width: int) -> Band:
    top = rows.start // cell[0]
    band = np.zeros(((rows.stop - 1) // cell[0] + 1 - top if rows else 0, width), np.int64)
    flat = band.reshape(-1)
    for tile_rows, tile in stream:
        ids, indptr, indices, data = (
            to_device(buffer, "cpu")
            for buffer in (stream.row_ids(tile_rows), tile.indptr, tile.indices, tile.data)
        )
        starts = ((ids + rows.start) // cell[0] - top) * width
        for first in range(0, len(data), TILE_ENTRIES):  # a tile may be a whole block
            last = min(first + TILE_ENTRIES, len(data))
            low, high = indptr.searchsorted(np.array([first, last - 1], indptr.dtype), "right")
            lengths = np.diff(indptr[low - 1 : high + 1].clip(first, last))
            origin = starts[low - 1]
            pixels = np.repeat(starts[low - 1 : high] - origin, lengths)
            pixels += indices[first:last] // cell[1]
            found = np.bincount(pixels[data[first:last] != 0])
            flat[origin : origin + len(found)] += found
    return top, band


def _join(upper: Band, lower: Band) -> Band:
    top = min(upper[0], lower[0])
    bottom = max(first + len(counts) for first, counts in (upper, lower))
    joined = np.zeros((bottom - top, upper[1].shape[1]), np.int64)
    for first, counts in (upper, lower):
        joined[first - top : first - top + len(counts)] += counts
    return top, joined


def _whole(band: Band, height: int) -> Counts:
    return band[1][:height]


def _counts(a: Collection, cell: tuple[int, ...]) -> da.Array:
    node = with_zeros_kept(a._node)
    height, width = (-(-length // step) for length, step in zip(node.shape, cell))
    state = fold(node, "spy", _count_block, (RowNumbers(), cell, width), _join)
    return finished("spy", [state], _whole, [(height,)], ((height,), (width,)), np.int64, "cpu")


def spy(
    a: Collection, path: str | os.PathLike[str] | None = None, *, size: int = 512
) -> DensityImage:
    """Where the non-zeros are, in at most ``size`` pixels a side. It runs at once, in one pass.

    A notebook shows the result. With ``path``, it is also written there as a PNG.

    >>> import dsparse as ds
    >>> ds.eye(1000).spy(size=2).counts
    array([[500,   0],
           [  0, 500]])
    """
    if a.ndim != 2:
        raise ValueError(f"spy draws two dimensions, but the array has shape {a.shape}")
    if not 1 <= operator.index(size) <= _MAX_SIZE:
        raise ValueError(f"size must be from 1 to {_MAX_SIZE} pixels, not {size}")
    cell = tuple(max(-(-length // size), 1) for length in a.shape)
    counts = _counts(a, a._oriented(cell)).compute()
    image = DensityImage(counts.T if a._transposed else counts, cell, a.shape, size)
    if path is not None:
        image.save(path)
    return image
