"""The sink that turns a chain's tiles into one block."""

from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, RowSparse, index_dtype, make_csr, with_data
from dsparse.errors import FormatError
from dsparse.kernels.chain import Map, Stream


def collect(stream: Stream, dtype: np.dtype[Any]) -> Block:
    stage, height = stream.stage, stream.shape[0]
    if stream.row_sparse or len(cuts := _cuts(stream)) <= 2:
        return compact(stream.resolve(stage, range(height)))
    if stage.pattern is None:
        return _collect_tiles(stream, dtype)
    source = stream.whole(stage.pattern)
    data = stream.xp.empty(len(source.data), dtype)
    _write_values(stream, cuts, source.indptr, data)
    return with_data(source, data)


def collect_into(stream: Stream, place: tuple[range, range], out: Block) -> None:
    """Write the block into these rows and entries of a larger one."""
    (rows, entries), pattern = place, stream.stage.pattern
    block = collect(stream, out.dtype) if pattern is None else stream.whole(pattern)
    if len(block.data) != len(entries):
        raise FormatError(f"a block holds {len(block.data)} entries, not {len(entries)} as stated")
    part, ends = slice(entries.start, entries.stop), out.indptr[rows.start + 1 : rows.stop + 1]
    if pattern is None:
        out.data[part] = block.data
    else:
        _write_values(stream, _cuts(stream), block.indptr, out.data[part])
    out.indices[part] = block.indices
    np.add(block.indptr[1:], ends.dtype.type(entries.start), out=ends)


def _cuts(stream: Stream) -> list[int]:
    return [0, stream.shape[0]] if stream.stage.is_one_pass(stream) else stream.cuts()


def _write_values(stream: Stream, cuts: list[int], indptr: Buffer, data: Buffer) -> None:
    for rows in stream.ranges(cuts):
        first, last = int(indptr[rows.start]), int(indptr[rows.stop])
        if isinstance(stream.stage, Map):
            stream.stage.tile(stream, rows, data[first:last])
        else:
            data[first:last] = stream.stage.tile(stream, rows).data


def compact(block: Block) -> Block:
    """Copy buffers that are a small part of a larger one, which they would keep alive unseen."""

    def own(buffer: Buffer) -> Buffer:
        held = getattr(buffer.base, "nbytes", 0)
        return buffer.copy() if held > 1.25 * buffer.nbytes else buffer

    if isinstance(block, RowSparse):
        return RowSparse(own(block.data), own(block.indices), block.shape)
    return make_csr(own(block.data), own(block.indices), block.indptr, block.shape[1])


def _collect_tiles(stream: Stream, dtype: np.dtype[Any]) -> Block:
    xp, (height, ncols) = stream.xp, stream.shape
    bound = int(stream.offsets(stream.stage)[-1])
    width = index_dtype(height, ncols)
    # Pages that are never written cost nothing, so room is taken generously and given back after.
    room = min(bound, 1 << 27)
    data, indices = xp.empty(room, dtype), xp.empty(room, width)
    indptr, stored = xp.zeros(height + 1, np.int64), 0
    for rows, tile in stream:
        end = stored + len(tile.data)
        if end > len(data):
            room = max(end, 2 * len(data))
            data, indices = (
                xp.concatenate([b[:stored], xp.empty(room - stored, b.dtype)])
                for b in (data, indices)
            )
        data[stored:end], indices[stored:end] = tile.data, tile.indices
        xp.add(tile.indptr[1:], np.int64(stored), out=indptr[rows.start + 1 : rows.stop + 1])
        stored = end
    return make_csr(
        stream.kernels.shrink(data, stored), stream.kernels.shrink(indices, stored), indptr, ncols
    )
