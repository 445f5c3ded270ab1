"""Putting two blocks on one pattern. Each entry finds its own place, by a search of the other."""

import numpy as np

from dsparse.blocks import Block, index_dtype, make_csr, offsets_from, with_data
from dsparse.kernels.cuda.launch import bits, extent, for_entries
from dsparse.kernels.cuda.memory import empty, zeros

_MATCH = "matched[k] = find(other_indptr, other_indices, row, indices[k]) >= 0;"
# `shared[i]` counts the entries of the first block, before its entry i, that the second has too.
_PLACE = """
i64 stop = other_indptr[row + 1];
i64 rank = lower_bound(other_indices, other_indptr[row], stop, indices[k]);
i64 both = shared[is_first ? k : rank], at = is_union ? k + rank - both : both;
if (is_union || (rank < stop && other_indices[rank] == indices[k])) {
    out_indices[at] = indices[k];
    out[at] = data[k];
}
"""


def align(a: Block, b: Block, union: bool) -> tuple[Block, Block]:
    def patterns(own: Block, other: Block) -> dict[str, object]:
        return {
            "indices": own.indices,
            "other_indptr": other.indptr,
            "other_indices": other.indices,
        }

    matched = empty(len(a.indices), bool)
    for_entries("match", _MATCH, *extent(a), **patterns(a, b), matched=matched)
    shared = offsets_from(matched)
    indptr = shared[a.indptr]
    if union:
        indptr = a.indptr.astype(np.int64) + b.indptr - indptr
    stored = int(indptr[-1])
    width = index_dtype(*a.shape, stored)
    indices, values = empty(stored, width), [zeros(stored, a.dtype), zeros(stored, b.dtype)]
    for own, other, out in zip((a, b), (b, a), values):
        for_entries(
            "align",
            _PLACE,
            *extent(own),
            **patterns(own, other),
            data=bits(own.data),
            shared=shared,
            is_first=out is values[0],
            is_union=union,
            out_indices=indices,
            out=bits(out),
        )
    first = make_csr(values[0], indices, indptr.astype(width, copy=False), a.shape[1])
    return first, with_data(first, values[1])
