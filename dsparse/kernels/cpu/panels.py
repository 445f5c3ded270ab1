"""For products with dense matrices: a panel is up to four vectors of one of their rows."""

from typing import Any

from dsparse.blocks import Buffer
from dsparse.kernels.cpu.jit import inline, signed, unsigned
from dsparse.kernels.cpu.simd import lanes, load, prefetch, read_ahead

#: float32 sums move to float64 after this many terms, so their error does not grow with size.
FLOAT32_TERMS = 512
_ENTRIES_AHEAD = 24


@inline
def fetch_panel_ahead(x: Buffer, width: int, left: int, indices: Buffer, k: int) -> None:
    """Start loading the panel that an entry some way past ``k`` names."""
    read_ahead(indices, k)
    ahead = indices[min(k + unsigned(_ENTRIES_AHEAD), unsigned(len(indices) - 1))]
    step, start, count = lanes(x), signed(ahead) * width + left, width - left
    prefetch(x, start)
    if count > step:
        prefetch(x, start + step)
    if count > 2 * step:
        prefetch(x, start + 2 * step)
    if count > 3 * step:
        prefetch(x, start + 3 * step)
    if width & (step - 1):  # rows then straddle cache lines
        prefetch(x, start + min(count, 4 * step) - 1)


@inline
def load_panel(x: Buffer, start: int, count: int) -> tuple[Any, ...]:
    """The next panel of a matrix that is read in order."""
    step = lanes(x)
    for done in range(0, min(count, 4 * step), step):
        read_ahead(x, start + done)
    return (
        load(x, start, count),
        load(x, start + step, count - step),
        load(x, start + 2 * step, count - 2 * step),
        load(x, start + 3 * step, count - 3 * step),
    )
