"""How CUDA kernels are written, compiled and launched.

A kernel is a body and named arguments. Its parameters are declared from those arguments, so the
two cannot disagree, and ``x_t`` names the element type of ``x``. Work is shared out by stored
entries and never by rows, so a huge row costs what its entries cost.
"""

import re
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, module_for

PRELUDE = files(__package__).joinpath("prelude.cuh").read_text()
#: Fused multiply-add rounds once where NumPy rounds twice.
OPTIONS = ("--std=c++17", "--fmad=false")
#: For each axis of a reduction, the lane to which entry ``k`` belongs.
LANES = {0: "indices[k]", 1: "row", None: "0"}

_WARP = 32
_BLOCK_THREADS = 256
#: Several times what the largest cards run at once. Beyond it, each thread takes more work.
_MOST_BLOCKS = 4096
#: How many entries each thread loads before it works on any, to keep the memory busy.
_DEPTH = 4
#: Atomic additions to one address queue up, so sums over columns are spread over some copies.
_MOST_COPIES, _COPIES_BYTES = 64, 16 << 20
_TYPES = {
    "b1": "bool",
    "i1": "signed char",
    "u1": "unsigned char",
    "i2": "short",
    "u2": "unsigned short",
    "i4": "int",
    "u4": "unsigned",
    "i8": "i64",
    "u8": "u64",
    "f4": "float",
    "f8": "double",
    "c8": "Complex<float>",
    "c16": "Complex<double>",
}

_EACH = "for (i64 i = THREAD; i < count; i += THREADS) {{\n{body}\n}}"
# A warp takes `span` entries, 32 neighbours at a time. Past the end, its threads repeat the last
# entry without being `live`, so that all of them reach each warp-wide call.
_EACH_ENTRY = """\
const i64 first = THREAD / WARP * span;
if (first >= count) return;
const int length = count - first < span ? count - first : span;
{before}
for (int base = THREAD % WARP; base - THREAD % WARP < length; base += {depth} * WARP) {{
    indptr_t entries[{depth}];
    {declarations}
    UNROLLED for (int ahead = 0; ahead < {depth}; ahead++) {{
        const int place = base + ahead * WARP;
        entries[ahead] = indptr_t(first) + (place < length ? place : length - 1);
        {loads}
    }}
    UNROLLED for (int ahead = 0; ahead < {depth}; ahead++) {{
        const bool live = base + ahead * WARP < length;
        [[maybe_unused]] const indptr_t k = entries[ahead];
{body}
    }}
}}
{after}"""
_STREAMED = re.compile(r"\b(data|indices)\[k\]")


def c_type(dtype: np.dtype[Any]) -> str:
    return _TYPES[f"{dtype.kind}{dtype.itemsize}"]


def bits(buffer: Buffer) -> Buffer:
    """Values that are only moved, as a type that serves all dtypes of their size."""
    buffer = module_for("cuda").ascontiguousarray(buffer)
    return buffer.view("c16" if buffer.itemsize == 16 else f"u{buffer.itemsize}")


@cache
def _kernel(name: str, code: str, parameters: tuple[tuple[str, str, bool], ...]) -> Any:
    declared = ", ".join(f"{kind}{'* RESTRICT' * array} {key}" for key, kind, array in parameters)
    aliases = "".join(f"using {key}_t [[maybe_unused]] = {kind};\n" for key, kind, _ in parameters)
    source = f"{PRELUDE}\nKERNEL {name}({declared}) {{\n{aliases}{code}\n}}\n"
    return module_for("cuda").RawKernel(source, name, options=OPTIONS)


def _launch(name: str, code: str, threads: int, arguments: dict[str, Any]) -> None:
    if not threads:
        return
    array = module_for("cuda").ndarray
    values = [np.int64(x) if isinstance(x, int) else x for x in arguments.values()]
    for key, value in zip(arguments, values):
        # A kernel sees only an address, and would read the wrong memory without complaint.
        if not (value.flags.c_contiguous if isinstance(value, array) else np.isscalar(value)):
            raise TypeError(f"{key} of the kernel {name} is not a contiguous array on the GPU")
    parameters = tuple(
        (key, c_type(x.dtype), isinstance(x, array)) for key, x in zip(arguments, values)
    )
    blocks = min(-(-threads // _BLOCK_THREADS), _MOST_BLOCKS)
    _kernel(f"dsparse_{name}", code, parameters)((blocks,), (_BLOCK_THREADS,), tuple(values))


def for_each(name: str, body: str, count: int, /, **arguments: Any) -> None:
    """Run the body for each ``i`` below ``count``."""
    _launch(name, _EACH.format(body=body), count, {"count": count, **arguments})


@cache
def _entry_loop(before: str, body: str, after: str, depth: int) -> str:
    if re.search(r"\brow\b", body):
        before += "\nRowFinder<indptr_t> finder(indptr, height, first);"
        body = "const indptr_t row = finder.row_of(k);\n" + body
    streamed = sorted(set(_STREAMED.findall(body)))
    return _EACH_ENTRY.format(
        before=before,
        declarations=" ".join(f"{name}_t {name}_ahead[{depth}];" for name in streamed),
        loads=" ".join(f"{name}_ahead[ahead] = {name}[entries[ahead]];" for name in streamed),
        body=_STREAMED.sub(r"\1_ahead[ahead]", body),
        after=after,
        depth=depth,
    )


def _over_entries(
    name: str, parts: tuple[str, str, str], indptr: Buffer, count: int, arguments: dict[str, Any]
) -> None:
    step = _WARP * _DEPTH
    span = step * max(1, -(-count // (_MOST_BLOCKS * _BLOCK_THREADS * _DEPTH)))
    extents = {"count": count, "span": span, "height": len(indptr) - 1, "indptr": indptr}
    _launch(name, _entry_loop(*parts, _DEPTH), -(-count // span) * _WARP, extents | arguments)


def for_entries(name: str, body: str, indptr: Buffer, count: int, /, **arguments: Any) -> None:
    """Run the body for each of the ``count`` entries ``k`` under some offsets, with its ``row``."""
    _over_entries(name, ("", f"if (live) {{\n{body}\n}}", ""), indptr, count, arguments)


def sum_entries(
    name: str,
    body: str,
    axis: int | None,
    indptr: Buffer,
    count: int,
    /,
    state: str = "sums_t",
    **arguments: Any,
) -> None:
    """As ``for_entries``, adding the ``term`` that the body sets to its ``lane`` of ``sums``."""
    term = f"const auto lane = {LANES[axis]};\n{state} term{{}};\nif (live) {{\n{body}\n}}\n"
    if axis != 0:
        before = f"Sums<{state}, indptr_t> running(({state}*)sums);"
        parts = (before, f"{term}running.add(lane, term);", "running.flush();")
        _over_entries(name, parts, indptr, count, arguments)
        return
    sums = arguments["sums"]
    room = min(_COPIES_BYTES, count) // max(sums.nbytes, 1)
    copies = max(1, min(_MOST_COPIES, room))
    spread = module_for("cuda").zeros((copies - 1, *sums.shape), sums.dtype)
    before = f"""\
const i64 copy = THREAD / WARP % copies;
{state}* lanes = copy ? ({state}*)spread + (copy - 1) * width : ({state}*)sums;"""
    parts = (before, f"{term}add_scattered(lanes, lane, term, live);", "")
    shared = {"spread": spread, "width": len(sums)}
    _over_entries(name, parts, indptr, count, arguments | shared | {"copies": copies})
    gather = f"add_to(({state}*)sums + i % width, (({state}*)spread)[i]);"
    for_each("gather_copies", gather, (copies - 1) * len(sums), sums=sums, **shared)


def extent(block: Block) -> tuple[Buffer, int]:
    """The offsets and the count that ``for_entries`` takes for a block's entries."""
    return block.indptr, len(block.indices)
