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
from dsparse.kernels.cpu.staging import ROOM
from dsparse.kernels.steps import FORMULAS, Step

#: Below this many entries NumPy is fast enough, and nothing is compiled.
GENERATE_FROM = 1 << 16

# Operands are first copied beside the values, a short run at a time. The arithmetic is then one
# flat loop, which vectorises however short the rows are.
_SOURCE = """\
import numpy as np
from numpy import sqrt
from dsparse.kernels.cpu.jit import kernel, unsigned
from dsparse.kernels.cpu.staging import RUN, by_column, by_row

@kernel
def run(indptr, indices, data, staged, out{parameters}):
    number, row, next_row = out.dtype.type, 0, 0
    for start in range(0, len(data), RUN):
        entries, first, row = range(start, min(start + RUN, len(data))), unsigned(start), next_row
{staging}
        for k in range(unsigned(len(entries))):
            x = number(data[first + k])
{arithmetic}
            out[first + k] = x
"""
_STAGING = {
    "column": "s{0} = staged[{0}]; by_column(a{0}, indices, data, entries, s{0})",
    "row": "s{0} = staged[{0}]; next_row = by_row(a{0}, indptr, row, entries, s{0})",
}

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
    staging = [_STAGING[kind].format(i) for i, kind in enumerate(kinds) if kind != "scalar"]
    return _SOURCE.format(
        parameters="".join(f", a{i}" for i in range(len(kinds))),
        staging="\n".join(" " * 8 + line for line in staging),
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
    staged = scratch((len(arguments), ROOM), out.dtype)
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
