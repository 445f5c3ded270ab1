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
#: Several times what the largest cards run at once. Threads loop over what is left.
_MOST_BLOCKS = 8192
#: How many neighbouring entries a thread takes for each long search for a row.
_ENTRIES_A_THREAD = 16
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
# A warp reads 32 neighbours at a time. Past the end, its threads repeat the last entry without
# being `live`, so that all of them reach each warp-wide call.
_EACH_ENTRY = f"""\
{{before}}
[[maybe_unused]] i64 row = 0;
const i64 span = {_WARP * _ENTRIES_A_THREAD};
for (i64 first = THREAD / WARP * span; first < count; first += THREADS / WARP * span)
for (i64 base = first; base < first + span && base < count; base += WARP) {{{{
    const bool live = base + THREAD % WARP < count;
    const i64 k = live ? base + THREAD % WARP : count - 1;
    {{find_row}}
{{body}}
}}}}
{{after}}"""


def c_type(dtype: np.dtype[Any]) -> str:
    return _TYPES[f"{dtype.kind}{dtype.itemsize}"]


def bits(buffer: Buffer) -> Buffer:
    """Values that are only moved, as a type that serves all dtypes of their size."""
    buffer = module_for("cuda").ascontiguousarray(buffer)
    return buffer.view("c16" if buffer.itemsize == 16 else f"u{buffer.itemsize}")


@cache
def _kernel(name: str, code: str, parameters: tuple[tuple[str, str, bool], ...]) -> Any:
    declared = ", ".join(f"{kind}{'*' * array} {key}" for key, kind, array in parameters)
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


def _over_entries(
    name: str, parts: dict[str, str], indptr: Buffer, count: int, arguments: dict[str, Any]
) -> None:
    by_row = re.search(r"\brow\b", parts["body"])
    find_row = "row = row_of(indptr, height, row, k);" if by_row else ""
    warps = -(-count // (_WARP * _ENTRIES_A_THREAD))
    arguments = {"count": count, "height": len(indptr) - 1, "indptr": indptr, **arguments}
    _launch(name, _EACH_ENTRY.format(find_row=find_row, **parts), warps * _WARP, arguments)


def for_entries(name: str, body: str, indptr: Buffer, count: int, /, **arguments: Any) -> None:
    """Run the body for each of the ``count`` entries ``k`` under some offsets, with its ``row``."""
    parts = {"before": "", "body": f"if (live) {{\n{body}\n}}", "after": ""}
    _over_entries(name, parts, indptr, count, arguments)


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
    term = f"const i64 lane = {LANES[axis]};\n{state} term{{}};\nif (live) {{\n{body}\n}}\n"
    lanes = f"{state}* lanes = ({state}*)sums;\n"
    if axis == 0:
        parts = {"before": lanes, "body": f"{term}if (live) add_to(lanes + lane, term);"}
    else:
        before = f"{lanes}Sums<{state}> running(lanes);"
        parts = {"before": before, "body": f"{term}running.add(lane, term);"}
    parts["after"] = "" if axis == 0 else "running.flush();"
    _over_entries(name, parts, indptr, count, arguments)


def extent(block: Block) -> tuple[Buffer, int]:
    """The offsets and the count that ``for_entries`` takes for a block's entries."""
    return block.indptr, len(block.indices)
