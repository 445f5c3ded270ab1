"""A bit for each entry, and how many bits are set before any one. It stands in for a full scan."""

from typing import Any

import numpy as np

from dsparse.blocks import Buffer
from dsparse.kernels.cuda.launch import for_each
from dsparse.kernels.cuda.memory import empty

_WORD = 32
_MARK = """
const i64 k = i;
bool marked = false;
if (k < entries) {{
    {body}
}}
const unsigned votes = WARP_VOTES(marked);
if (i % WARP == 0) marks[i / WARP] = votes, counts[i / WARP] = BIT_COUNT(votes);
"""


def mark_where(name: str, body: str, entries: int, /, **arguments: Any) -> dict[str, Buffer]:
    """The arguments of the prelude's ``is_marked`` and ``marked_before``.

    The body sets ``marked`` for entry ``k``.
    """
    words = entries // _WORD + 1
    marks, counts = empty(words, np.uint32), empty(words, np.int64)
    outputs = {"entries": entries, "marks": marks, "counts": counts}
    for_each(name, _MARK.format(body=body), words * _WORD, **arguments, **outputs)
    return {"marks": marks, "counts": counts.cumsum(out=counts)}


def marked_offsets(marks: dict[str, Buffer], indptr: Buffer) -> Buffer:
    """How many entries are marked before each offset."""
    offsets = empty(len(indptr), indptr.dtype)
    body = "offsets[i] = marked_before(marks, counts, indptr[i]);"
    for_each("marked_offsets", body, len(indptr), **marks, indptr=indptr, offsets=offsets)
    return offsets
