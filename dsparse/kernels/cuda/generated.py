"""CUDA code generated from chains of floating-point steps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dsparse.blocks import Block, Buffer, device_of, namespace
from dsparse.kernels.cuda.launch import c_type, extent, for_entries
from dsparse.kernels.elementwise import Bound
from dsparse.kernels.steps import CUDA_FORMULAS

#: CuPy compiles a kernel for each of its own operators too, so generating is never the slower.
GENERATE_FROM = 0

_PLACES = {"scalar": "0", "row": "row", "column": "indices[k]"}


def entry_value(block: Block, steps: Sequence[Bound]) -> tuple[str, dict[str, Any]]:
    """Statements that leave the steps' result for entry ``k`` in ``x``, and their arguments.

    Scalars and vectors are arguments, so only operators and dtypes shape the code.
    """
    arguments = {"data": block.data, "indices": block.indices}
    lines = ["const data_t x0 = data[k];"]
    for done, (step, operands) in enumerate(steps):
        number, dense, terms = c_type(step.dtype), iter(operands), []
        for kind in step.kinds:
            term = f"x{done}"
            if kind != "value":
                term = name = f"a{len(arguments)}"
                arguments[name] = operand = _parameter(next(dense), step.dtype)
                if device_of(operand) == "cuda":
                    term = f"{name}[{_PLACES[kind]}]"
            terms.append(f"({number})({term})")
        formula = CUDA_FORMULAS[step.func].format(*terms)
        if step.keeps_zero:
            formula = f"({number})x{done} != 0 ? {formula} : 0"
        lines.append(f"const {number} x{done + 1} = {formula};")
    return "\n".join([*lines, f"const auto x = x{len(steps)};\n"]), arguments


def _parameter(operand: Any, dtype: np.dtype[Any]) -> Any:
    """A scalar that is on the GPU stays there, which spares the host a wait."""
    if device_of(operand) == "cpu":
        return dtype.type(operand)
    return namespace(operand).ascontiguousarray(operand, dtype)


def run_generated(block: Block, steps: Sequence[Bound], out: Buffer) -> None:
    code, arguments = entry_value(block, steps)
    for_entries("steps", code + "out[k] = x;", *extent(block), **arguments, out=out)
