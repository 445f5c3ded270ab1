"""Filtering entries 16 at a time, with no regard to rows."""

import numpy as np

from dsparse.blocks import Buffer
from dsparse.kernels.cpu.jit import Buffers, kernel, signed, unsigned
from dsparse.kernels.cpu.permute import GROUP, copy_spread, store_packed
from dsparse.kernels.cpu.simd import bit_count, equal_lanes, lesser_lanes, load, read_ahead, splat
from dsparse.kernels.cpu.staging import RUN, by_column

#: The first column, and the one after the last.
Window = tuple[int, int]
#: Added to two numbers, it lets a signed comparison order them as unsigned ones.
_SIGN = 1 << 31


@kernel
def pack(
    block: Buffers, keep: Buffer, table: Buffer, window: Window, room: Buffers, out: Buffers
) -> int:
    """As ``filters._filter``, for 32-bit indices and outputs with ``GROUP`` elements to spare."""
    (indptr, indices, data), (staged, masks, before) = block, room
    shift, sign = splat(np.uint32(-window[0])), splat(np.uint32(_SIGN))
    limit = splat(np.uint32(window[1] - window[0])) + sign
    one, row, stored = unsigned(1), 1, unsigned(0)
    for start in range(0, len(indices), RUN):
        stop = min(start + RUN, len(indices))
        if len(table):
            by_column(table, indices, data, range(start, stop), staged)
        for group in range((stop - start) // GROUP + 1):
            k = start + group * GROUP
            count = min(stop - k, GROUP)
            read_ahead(indices, k)
            columns = load(staged, k - start, count) if len(table) else load(indices, k, count)
            columns = columns + shift
            kept = lesser_lanes(columns + sign, limit, count)
            if len(keep):
                kept &= ~equal_lanes(load(keep, k, count), splat(np.uint8(0)))
            # Skipping the groups that keep nothing pays only where the branch is predictable.
            if kept or stored * unsigned(8 * GROUP) > unsigned(k):
                read_ahead(data, k)
                store_packed(out[1], stored, kept, columns)
                copy_spread(out[2], stored, kept, data, k, (one << unsigned(count)) - one)
            masks[unsigned(group)], before[unsigned(group)] = kept, stored
            stored += bit_count(kept)
        while row < len(indptr) and signed(indptr[unsigned(row)]) <= stop:
            end, lane = divmod(unsigned(indptr[unsigned(row)]) - unsigned(start), unsigned(GROUP))
            out[0][unsigned(row)] = before[end] + bit_count(masks[end] & ((one << lane) - one))
            row += 1
    return stored
