"""Numba kernels generated from chains of floating-point steps, and their disk cache."""

import os
import stat
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import platformdirs
import xxhash

from dsparse.blocks import Block, Buffer
from dsparse.kernels.cpu.jit import numbers, structure
from dsparse.kernels.cpu.memory import scratch
from dsparse.kernels.steps import FORMULAS, Step

#: Below this many entries NumPy is fast enough, and nothing is compiled.
GENERATE_FROM = 1 << 16

# Operands are first copied beside the values, a short run at a time. The arithmetic is then one
# flat loop, which vectorises however short the rows are.
_SOURCE = """\
import numpy as np
from numpy import sqrt
from dsparse.kernels.cpu.jit import kernel, unsigned
from dsparse.kernels.cpu.simd import lanes, pick, read_ahead, splat, store

@kernel
def run(indptr, indices, data, staged, out{parameters}):
    number, width, row = out.dtype.type, lanes(out), 0
{names}
    for start in range(0, len(data), 1024):
        stop, first = min(start + 1024, len(data)), unsigned(start)
{by_column}
{by_row}
        for k in range(unsigned(stop - start)):
            x = number(data[first + k])
{arithmetic}
            out[first + k] = x
"""
_BY_COLUMN = """\
        whole = (stop - start) // width * width
        for k in range(0, whole, width):
            read_ahead(indices, start + k)
            read_ahead(data, start + k)
            store(s{0}, k, width, pick(a{0}, indices, start + k, out))
        for k in range(whole, stop - start):
            s{0}[k] = a{0}[indices[start + k]]"""
_BY_ROW = """\
        at = start
        while at < stop:
            row_end = np.intp(indptr[row + 1])
{}
            at = min(row_end, stop)
            row += row_end <= stop"""
_FILL = """\
            value = splat(number(a{0}[row]))
            store(s{0}, at - start, width, value)
            store(s{0}, at - start + width, width, value)
            for k in range(at + 2 * width, min(row_end, stop), width):
                store(s{0}, k - start, width, value)"""

_kernels: dict[tuple[Step, ...], Any] = {}
_lock = threading.Lock()


def source_for(steps: Sequence[Step]) -> str:
    """Scalars and vectors are parameters, so only the operators and their order shape the code."""
    kinds: list[str] = []
    arithmetic = []
    for step in steps:
        terms = []
        for kind in step.kinds:
            terms.append({"value": "x", "scalar": "a{}"}.get(kind, "s{}[k]").format(len(kinds)))
            kinds += [kind] * (kind != "value")
        arithmetic.append(f"y = {FORMULAS[step.func].format(*terms)}")
        arithmetic.append("x = y if x != 0 else number(0)" if step.keeps_zero else "x = y")
    staged = [i for i, kind in enumerate(kinds) if kind != "scalar"]
    fills = "\n".join(_FILL.format(i) for i in staged if kinds[i] == "row")
    return _SOURCE.format(
        parameters="".join(f", a{i}" for i in range(len(kinds))),
        names="\n".join(f"    s{i} = staged[{place}]" for place, i in enumerate(staged)),
        by_column="\n".join(_BY_COLUMN.format(i) for i in staged if kinds[i] == "column"),
        by_row=_BY_ROW.format(fills) if fills else "",
        arithmetic="\n".join(" " * 12 + line for line in arithmetic),
    )


def _private_folder() -> Path:
    """Cached code is run, so only its owner may be able to write it."""
    folder = Path(os.environ.get("DSPARSE_CACHE_DIR") or platformdirs.user_cache_dir("dsparse"))
    folder /= "kernels"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.stat()
    if os.name == "posix" and (
        status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        raise PermissionError(f"{folder} can be written by other users")
    return folder


def _load(source: str) -> Any:
    module = ModuleType(f"dsparse_kernel_{xxhash.xxh3_128_hexdigest(source.encode())}")
    if module.__name__ in sys.modules:
        return sys.modules[module.__name__].run
    try:
        path = _private_folder() / f"{module.__name__}.py"
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
                draft.write(source)
            os.replace(draft.name, path)
        module.__file__ = str(path)
    except OSError:
        module.__file__ = "<uncached dsparse kernel>"
    exec(compile(source, module.__file__, "exec"), module.__dict__)
    sys.modules[module.__name__] = module
    return module.run


def run_generated(block: Block, steps: Sequence[tuple[Step, Sequence[Any]]], out: Buffer) -> None:
    """Write the result of generatable steps, all of one dtype, for each entry of a block."""
    key = tuple(step for step, _ in steps)
    if key not in _kernels:
        with _lock:
            _kernels[key] = _load(source_for(key))
    arguments = [
        _parameter(operand, kind, out.dtype)
        for step, operands in steps
        for kind, operand in zip([kind for kind in step.kinds if kind != "value"], operands)
    ]
    staged = scratch((len(arguments), 1024 + 64), out.dtype)
    _kernels[key](*structure(block), numbers(block.data), staged, out, *arguments)


def _parameter(operand: Any, kind: str, dtype: np.dtype[Any]) -> Any:
    if kind == "scalar":
        return dtype.type(operand.item() if isinstance(operand, np.ndarray) else operand)
    vector = operand.reshape(-1)
    return (
        vector.astype(dtype)
        if vector.dtype == np.float16
        else numbers(np.ascontiguousarray(vector))
    )
