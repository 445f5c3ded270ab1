"""Putting two blocks on one pattern. Each entry finds its own place, by a search of the other."""

import numpy as np

from dsparse.blocks import Block, index_dtype, make_csr, with_data
from dsparse.kernels.cuda.launch import bits, extent, for_entries
from dsparse.kernels.cuda.marks import mark_where, marked_offsets
from dsparse.kernels.cuda.memory import empty

_RANK = """
const i64 stop = other_indptr[row + 1];
const i64 rank = lower_bound(other_indices, other_indptr[row], stop, indices[k]);
const bool matched = rank < stop && other_indices[rank] == indices[k];
"""
_MATCH = _RANK + "ranks[k] = matched ? ~rank : rank;"
# The marks are on the entries of the first block that the second has too.
_PLACE_FIRST = """
const bool matched = ranks[k] < 0;
const i64 rank = matched ? ~ranks[k] : ranks[k], both = marked_before(marks, counts, k);
if (is_union || matched) {
    const i64 at = is_union ? k + rank - both : both;
    out_indices[at] = indices[k];
    out[at] = data[k];
    other_out[at] = matched ? other_data[rank] : other_out_t();
}
"""
_PLACE_REST = f"""{_RANK}
if (!matched) {{
    const i64 at = k + rank - marked_before(marks, counts, rank);
    out_indices[at] = indices[k];
    out[at] = data[k];
    other_out[at] = other_out_t();
}}
"""


def align(a: Block, b: Block, union: bool) -> tuple[Block, Block]:
    def patterns(own: Block, other: Block) -> dict[str, object]:
        return {
            "indices": own.indices,
            "other_indptr": other.indptr,
            "other_indices": other.indices,
        }

    ranks = empty(len(a.indices), b.indptr.dtype)
    for_entries("match", _MATCH, *extent(a), **patterns(a, b), ranks=ranks)
    marks = mark_where("mark_matched", "marked = ranks[k] < 0;", len(ranks), ranks=ranks)
    indptr = marked_offsets(marks, a.indptr)
    if union:
        indptr = a.indptr.astype(np.int64) + b.indptr - indptr
    stored = int(indptr[-1])
    width = index_dtype(*a.shape, stored)
    indices, out_a, out_b = empty(stored, width), empty(stored, a.dtype), empty(stored, b.dtype)
    for_entries(
        "place_first",
        _PLACE_FIRST,
        *extent(a),
        **marks,
        ranks=ranks,
        is_union=union,
        indices=a.indices,
        data=bits(a.data),
        other_data=bits(b.data),
        out_indices=indices,
        out=bits(out_a),
        other_out=bits(out_b),
    )
    if union:
        for_entries(
            "place_rest",
            _PLACE_REST,
            *extent(b),
            **marks,
            **patterns(b, a),
            data=bits(b.data),
            out_indices=indices,
            out=bits(out_b),
            other_out=bits(out_a),
        )
    first = make_csr(out_a, indices, indptr.astype(width, copy=False), a.shape[1])
    return first, with_data(first, out_b)
