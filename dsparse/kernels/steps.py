"""Elementwise steps on stored values, and the table of those that can be generated as code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from dsparse.blocks import Buffer, namespace
from dsparse.kernels import ufuncs

#: How an argument lines up with the stored values. ``value`` is the sparse operand itself,
#: ``row`` has one number a row, ``column`` one a column, and ``full`` one a cell.
Kind = Literal["value", "scalar", "row", "column", "full"]

#: Formulas that mean the same in Python and in CUDA C, and round exactly as NumPy does.
FORMULAS: dict[Any, str] = {
    np.add: "{} + {}",
    np.subtract: "{} - {}",
    np.multiply: "{} * {}",
    np.divide: "{} / {}",
    np.negative: "-{}",
    np.absolute: "abs({})",
    np.square: "{0} * {0}",
    np.sqrt: "sqrt({})",
}
_GENERATED_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))


@dataclass(frozen=True)
class Step:
    """``func`` applied to arguments of these ``kinds``, giving ``dtype``.

    With ``keeps_zero``, the result is zero wherever a sparse argument is, even against NaN.
    """

    func: Callable[..., Any]
    kinds: tuple[Kind, ...]
    dtype: np.dtype[Any]
    keeps_zero: bool = False
    generatable: bool = False

    @property
    def is_direct(self) -> bool:
        """Whether ``evaluate`` writes the result with no temporary as long as the values."""
        plain = isinstance(self.func, np.ufunc) or self.func in (cast, np.clip, *_FILLS)
        masks = self.keeps_zero and self.dtype.kind in "fc"
        return plain and not masks and set(self.kinds) <= {"value", "scalar"}


def can_generate(
    func: Any, kinds: Sequence[Kind], source: np.dtype[Any], result: np.dtype[Any]
) -> bool:
    """Whether the formula, computed in the type of the result, is what NumPy computes."""
    real = source.kind != "c" and result in _GENERATED_DTYPES
    return real and func in FORMULAS and "full" not in kinds


def cast(values: Buffer) -> Buffer:
    """The step that only changes dtype."""
    return values


def ones(values: Buffer) -> Buffer:
    return namespace(values).ones_like(values)


def zeros(values: Buffer) -> Buffer:
    return namespace(values).zeros_like(values)


_FILLS: dict[Any, int] = {ones: 1, zeros: 0}

#: A GPU generates these too. They are the functions that CuPy calls, where Numba's are slow.
CUDA_FORMULAS: dict[Any, str] = FORMULAS | {
    np.log1p: "log1p({})",
    np.expm1: "expm1({})",
    np.tanh: "tanh({})",
    cast: "{}",
}


def for_cuda(step: Step, source: np.dtype[Any]) -> Step:
    """The step, made generatable if it is one of the further formulas on such values."""
    fits = source.kind != "c" if step.func is cast else source == step.dtype
    further = step.func in CUDA_FORMULAS and step.func not in FORMULAS
    generatable = further and fits and step.dtype in _GENERATED_DTYPES
    return replace(step, generatable=True) if generatable else step


def evaluate(step: Step, arguments: Sequence[Any], out: Buffer) -> Buffer:
    """Run a step with NumPy or CuPy on arguments that broadcast together."""
    xp = namespace(out)
    if isinstance(step.func, np.ufunc) and not ufuncs.needs_own_code(step.func, arguments):
        step.func(*arguments, out=out, casting="unsafe")
    elif step.func is cast and out.dtype == bool:  # vectorised, unlike the cast
        xp.not_equal(arguments[0], arguments[0].dtype.type(0), out=out)
    elif step.func in _FILLS:
        out.fill(_FILLS[step.func])
    elif step.func is np.clip:
        np.clip(*arguments, out=out)
    else:
        values = ufuncs.call(step.func, *arguments)
        if values.dtype.kind == "c" and out.dtype.kind not in "cb":
            values = values.real
        xp.copyto(out, values, casting="unsafe")
    if step.keeps_zero and out.dtype.kind in "fc":
        for kind, argument in zip(step.kinds, arguments):
            if kind == "value":
                xp.copyto(out, out.dtype.type(0), where=argument == 0)
    return out
