"""Products of two CSR blocks. Work is shared out by terms: pairs of entries that multiply."""

from itertools import pairwise
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, index_dtype, make_csr, namespace, offsets_from, row_range
from dsparse.kernels.canonical import accumulator
from dsparse.kernels.cuda.arrange import reduce_runs
from dsparse.kernels.cuda.entries import expand
from dsparse.kernels.cuda.launch import extent, for_each, for_entries, sum_entries
from dsparse.kernels.cuda.memory import empty, zeros
from dsparse.kernels.cuda.select import compress, row_lengths
from dsparse.kernels.elementwise import drop_zeros, entry_rows
from dsparse.kernels.rows import stack_rows

#: The widest right-hand block that the kernels take. A row and a column must fit one int64 key.
WORKSPACE_COLUMNS = 1 << 30
#: Terms are listed and sorted about this many at a time, at some 60 bytes each.
_TERMS_AT_ONCE = 1 << 24
#: A bit for each cell of the product beats sorting, up to this many words for each entry of it.
_WORDS_AN_ENTRY = 4

# In all of these, `row` is an entry of the left side, and `k` counts the terms.
_TERM = "const i64 j = b_indptr[indices[row]] + k - indptr[row], column = b_indices[j];"
_LIST_TERMS = f"""{_TERM}
keys[k] = rows[row] * ncols + column;
terms[k] = terms_t(data[row]) * terms_t(b_data[j]);
"""
_CELL = f"""{_TERM}
const i64 word = rows[row] * words + (column >> 6);
const u64 bit = 1ull << (column & 63);
"""
_MARK_CELLS = _CELL + "ATOMIC_OR(marks + word, bit);"
_ADD_TERMS = f"""{_CELL}
const i64 at = before[word] + BIT_COUNT(marks[word] & (bit - 1));
out_indices[at] = column;
add_to(sums + at, sums_t(data[row]) * sums_t(b_data[j]));
"""
# The shorter of the right side's row and the mask's is walked, and the other is searched.
_MASKED = """
const i64 inner = indices[row], outer = rows[row], step = k - indptr[row];
i64 j = b_indptr[inner] + step, at = mask_indptr[outer] + step;
if (b_indptr[inner + 1] - j <= mask_indptr[outer + 1] - at)
    at = find(mask_indptr, mask_indices, outer, b_indices[j]);
else
    j = find(b_indptr, b_indices, inner, mask_indices[at]);
if (j >= 0 && at >= 0) add_to(sums + at, sums_t(data[row]) * sums_t(b_data[j]));
"""
_ELIGIBLE = "keep[k] = data[k] >= least && find(skip_indptr, skip_indices, row, indices[k]) < 0;"
_LEADING = "keep[order[k]] = k - indptr[row] < most;"


def _factors(a: Block, b: Block) -> dict[str, Buffer]:
    return {
        "rows": entry_rows(a),
        "indices": a.indices,
        "data": a.data,
        "b_indptr": b.indptr,
        "b_indices": b.indices,
        "b_data": b.data,
    }


def product_terms(a: Block, b: Block) -> Buffer:
    terms = zeros(a.shape[0], np.int64)
    body = "term = b_indptr[indices[k] + 1] - b_indptr[indices[k]];"
    sum_entries("terms", body, 1, *extent(a), indices=a.indices, b_indptr=b.indptr, sums=terms)
    return terms


def _marked_product(a: Block, b: Block, words: int) -> Block:
    """Set a bit for each cell that a term reaches. The bits before a cell then give its place."""
    offsets, marks = offsets_from(row_lengths(b, a.indices)), zeros(a.shape[0] * words, np.uint64)
    terms, arguments = (offsets, int(offsets[-1])), _factors(a, b) | {"words": words}
    for_entries("mark_cells", _MARK_CELLS, *terms, **arguments, marks=marks)
    before = empty(len(marks) + 1, np.int64)
    body = "before[i] = i ? BIT_COUNT(marks[i - 1]) : 0;"
    for_each("count_cells", body, len(before), marks=marks, before=before)
    stored = int(before.cumsum(out=before)[-1])
    width = index_dtype(a.shape[0], b.shape[1], stored)
    indices, sums = empty(stored, width), zeros(stored, accumulator(a.dtype))
    cells = {"marks": marks, "before": before, "out_indices": indices, "sums": sums}
    for_entries("add_terms", _ADD_TERMS, *terms, **arguments, **cells)
    data, indptr = sums.astype(a.dtype, copy=False), before[::words].astype(width)
    return drop_zeros(make_csr(data, indices, indptr, b.shape[1]))


def _sorted_product(a: Block, b: Block) -> Block:
    """List every term, sort them by position, and sum those of one position."""
    xp, height, ncols = namespace(a.data), a.shape[0], b.shape[1]
    offsets = offsets_from(row_lengths(b, a.indices))
    count = int(offsets[-1])
    keys, terms = empty(count, np.int64), empty(count, accumulator(a.dtype))
    lists = {"ncols": ncols, "keys": keys, "terms": terms}
    for_entries("list_terms", _LIST_TERMS, offsets, count, **_factors(a, b), **lists)
    order = xp.argsort(keys, kind="stable")
    keys, first = keys[order], xp.ones(count + 1, bool)
    first[1:-1] = keys[1:] != keys[:-1]
    edges = xp.flatnonzero(first)
    sums, keys = reduce_runs(terms[order], edges, "sum"), keys[edges[:-1]]
    indptr = xp.searchsorted(keys, xp.arange(height + 1, dtype=np.int64) * ncols)
    width = index_dtype(height, ncols, len(keys))
    indices = (keys % max(ncols, 1)).astype(width, copy=False)
    return drop_zeros(
        make_csr(sums.astype(a.dtype, copy=False), indices, indptr.astype(width), ncols)
    )


def multiply_sparse(a: Block, b: Block, ordered: bool) -> Block:
    """Rows always come out sorted, which ``top_entries`` relies on."""
    xp, terms, words = namespace(a.data), product_terms(a, b), b.shape[1] // 64 + 1
    if a.shape[0] * words <= _WORDS_AN_ENTRY * int(terms.clip(max=b.shape[1]).sum()):
        return _marked_product(a, b, words)
    before = offsets_from(terms)
    marks = xp.arange(_TERMS_AT_ONCE, int(before[-1]), _TERMS_AT_ONCE, dtype=np.int64)
    cuts = sorted({0, a.shape[0], *xp.searchsorted(before, marks).tolist()})
    if len(cuts) <= 2:
        return _sorted_product(a, b)
    return stack_rows(*[_sorted_product(row_range(a, *span), b) for span in pairwise(cuts)])


def sample_sparse(mask: Block, a: Block, b: Block) -> Buffer:
    xp, sums = namespace(a.data), zeros(len(mask.indices), accumulator(a.dtype))
    wanted = expand(mask.indptr[1:] - mask.indptr[:-1], a)
    offsets = offsets_from(xp.minimum(wanted, row_lengths(b, a.indices)))
    for_entries(
        "sample_sparse",
        _MASKED,
        offsets,
        int(offsets[-1]),
        **_factors(a, b),
        mask_indptr=mask.indptr,
        mask_indices=mask.indices,
        sums=sums,
    )
    return sums.astype(a.dtype, copy=False)


def top_entries(block: Block, k: int, floor: Any, exclude: Block) -> Block:
    xp, keep = namespace(block.data), empty(len(block.data), bool)
    for_entries(
        "eligible",
        _ELIGIBLE,
        *extent(block),
        indices=block.indices,
        data=block.data,
        least=block.dtype.type(floor),
        skip_indptr=exclude.indptr,
        skip_indices=exclude.indices,
        keep=keep,
    )
    block = compress(block, keep)
    # Both sorts are stable, so ties stay in the order of their columns. 0 - x makes no -0.
    order = xp.argsort(0 - block.data if block.dtype.kind == "f" else ~block.data, kind="stable")
    order = order[xp.argsort(entry_rows(block)[order], kind="stable")]
    keep = empty(len(order), bool)
    most = min(k, len(order))
    for_entries("leading", _LEADING, *extent(block), order=order, most=most, keep=keep)
    return compress(block, keep)
