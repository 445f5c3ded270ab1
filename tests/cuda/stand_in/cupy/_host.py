"""Builds CUDA source for the host, and runs it with warps of 32 threads in lockstep."""

import ctypes
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

_HERE = Path(__file__).parent


def _build(source):
    """A library that holds the interpreter's lock while it runs, so launches never overlap."""
    folder = Path(os.environ["STAND_IN_CACHE"])
    library = folder / f"{hashlib.sha256(source.encode()).hexdigest()[:32]}.so"
    if not library.exists():
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch) / library.name
            flags = "-std=c++17 -shared -fPIC -pipe -fwrapv -ffp-contract=off -U_FORTIFY_SOURCE"
            command = ["g++", *flags.split(), "-x", "c++", "-", "-o", draft]
            done = subprocess.run(command, input=source, text=True, capture_output=True)
            if done.returncode:
                raise RuntimeError(done.stderr)
            draft.replace(library)
    return ctypes.PyDLL(library, ctypes.RTLD_GLOBAL if "run_warps(" in source else 0)


@cache
def _warps():
    return _build((_HERE / "warps.cpp").read_text())


def compiled(code, name):
    if log := os.environ.get("STAND_IN_SOURCES"):
        Path(log, f"{hashlib.sha256(code.encode()).hexdigest()}.cu").write_text(code)
    declared = re.search(rf"KERNEL {name}\((.*)\)", code)[1].split(", ")
    kinds = [parameter.rsplit(" ", 1)[0].removesuffix(" RESTRICT") for parameter in declared]
    call = ", ".join(f"*({kind}*)args[{i}]" for i, kind in enumerate(kinds))
    entry = f'extern "C" void entry(void** args) {{ {name}({call}); }}'
    warps, kernel = _warps(), _build("\n".join([(_HERE / "host.h").read_text(), code, entry]))

    def run(threads, values):
        cells = [np.array(x.ctypes.data if isinstance(x, np.ndarray) else x) for x in values]
        args = (ctypes.c_void_p * len(cells))(*[cell.ctypes.data for cell in cells])
        if warps.run_warps(kernel.entry, args, ctypes.c_longlong(threads)):
            raise RuntimeError(f"in {name}, only some threads of a warp made a warp-wide call")

    return run
