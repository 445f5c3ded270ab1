"""Calling NumPy's ufuncs on either device, with NumPy's results."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dsparse.blocks import Buffer, device_of, module_for

#: CuPy takes these from ``floor(a / b)``, which makes ``1 // 0.1`` ten where NumPy has nine.
_FLOORED: dict[Any, Any] = {np.floor_divide: 0, np.remainder: 1, np.divmod: slice(None)}


def needs_own_code(func: Callable[..., Any], args: Any) -> bool:
    return (
        func in _FLOORED
        and any(device_of(x) == "cuda" for x in args)
        and _result_type(args).kind == "f"
    )


def call(func: Callable[..., Any], *args: Any) -> Any:
    with np.errstate(all="ignore"):
        return _float_divmod(*args)[_FLOORED[func]] if needs_own_code(func, args) else func(*args)


def _result_type(args: Any) -> np.dtype[Any]:
    return np.result_type(*[getattr(x, "dtype", x) for x in args])


def _float_divmod(a: Any, b: Any) -> tuple[Buffer, Buffer]:
    xp, dtype = module_for("cuda"), _result_type((a, b))
    a, b = (xp.asarray(x, dtype).astype(np.promote_types(dtype, np.float32)) for x in (a, b))
    rest = np.fmod(a, b)
    crosses = (rest != 0) & ((b < 0) != (rest < 0))
    whole = np.rint((a - rest) / b - crosses)
    quotient = xp.where(b == 0, a / b, xp.where(whole == 0, np.copysign(whole, a / b), whole))
    rest = xp.where(rest == 0, np.copysign(rest, b), xp.where(crosses, rest + b, rest))
    return quotient.astype(dtype), rest.astype(dtype)
