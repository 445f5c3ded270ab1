"""How the numbers in a text become values of a dtype."""

import re
from typing import Any

import numpy as np

from dsparse.blocks import Buffer
from dsparse.kernels.cpu import parse_numbers as numbers

Limits = tuple[np.uint64, np.uint64]
ANY_FLOAT: Limits = (np.uint64(0), np.uint64(0))


def limits_of(dtype: np.dtype[Any]) -> Limits:
    """The sizes of the lowest and highest integer to accept, so that none wraps or is rounded."""
    if dtype.kind not in "iu":
        return ANY_FLOAT
    return np.uint64(-np.iinfo(dtype).min), np.uint64(np.iinfo(dtype).max)


def as_values(bits: Buffer, dtype: np.dtype[Any]) -> Buffer:
    """What a kernel read within ``limits_of(dtype)``, as that dtype."""
    wide = bits.view(f"{dtype.kind}8" if dtype.kind in "iu" else "f8")
    return wide.astype(dtype, copy=False)


def inferred_dtype(flags: list[int]) -> np.dtype[Any]:
    """The dtype for groups of numbers with these flags."""
    seen = int(np.bitwise_or.reduce([0, *flags]))
    if seen & numbers.NOT_DIGITS or not flags:
        return np.dtype(np.float64)
    return np.dtype(np.uint64 if seen & numbers.ABOVE_INT64 else np.int64)


def describe_fault(fault: int, field: str, dtype: Any) -> str:
    """Why a quoted field is no value of a dtype."""
    if field == "''":
        return "a value is missing"
    if fault & numbers.NOT_NUMBER:
        hint = ": write a decimal point, and no commas" if re.search(r"\d,\d", field) else ""
        return f"{field} is not a number{hint}"
    if fault & numbers.NOT_WHOLE:
        return f"{field} is not an integer: to accept it, pass dtype=float"
    return f"{field} does not fit {dtype}: pass a wider dtype, such as dtype=float"
