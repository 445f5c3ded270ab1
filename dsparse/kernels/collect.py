"""The sink that turns a chain's tiles into one block."""

from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, RowSparse, index_dtype, make_csr, with_data
from dsparse.kernels.chain import Load, Map, Pick, Stream


def collect(stream: Stream, dtype: np.dtype[Any]) -> Block:
    stage, height = stream.stage, stream.shape[0]
    copies_once = isinstance(stage, Pick) and isinstance(stage.source, Load)
    one_pass = isinstance(stage, Map) and stage.is_one_pass(stream)
    if stream.row_sparse or copies_once or one_pass or len(cuts := stream.cuts()) <= 2:
        return _compact(stream.resolve(stage, range(height)))
    if stage.pattern is not None:
        source = stream.whole(stage.pattern)
        data = stream.xp.empty(len(source.data), dtype)
        for rows in stream.ranges(cuts):
            first, last = int(source.indptr[rows.start]), int(source.indptr[rows.stop])
            if isinstance(stage, Map):
                stage.tile(stream, rows, data[first:last])
            else:
                data[first:last] = stage.tile(stream, rows).data
        return with_data(source, data)
    return _collect_tiles(stream, dtype)


def _compact(block: Block) -> Block:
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
