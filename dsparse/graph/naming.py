"""Tokens that name what a task computes."""

from typing import Any

import numpy as np
import xxhash
from dask.tokenize import tokenize

_PLAIN = (int, float, complex, str, bytes, bool, type(None), range, np.generic, np.dtype)


def token_of(*parts: Any) -> str:
    """A hash of values. An object with a ``token`` attribute stands for that."""
    return xxhash.xxh3_128_hexdigest(_describe(parts).encode("utf-8", "surrogatepass"))


def buffer_token(buffer: np.ndarray[Any, Any]) -> str:
    raw = np.ascontiguousarray(buffer).reshape(-1).view(np.uint8)
    return f"{buffer.dtype.str}{buffer.shape}{xxhash.xxh3_128_hexdigest(raw.data)}"


def _describe(part: Any) -> str:
    if isinstance(part, np.generic):
        return buffer_token(np.asarray(part))
    if isinstance(part, _PLAIN):
        return repr(part)
    if type(part) in (tuple, list):
        if set(map(type, part)) <= {int, range}:
            return repr(part)
        return f"({','.join(map(_describe, part))})"
    if type(part) is np.ndarray and part.dtype.kind != "O":
        return buffer_token(part)
    if isinstance(token := getattr(part, "token", None), str) and _is_ours(type(part)):
        return token
    if isinstance(part, np.ufunc) and id(getattr(np, part.__name__, None)) == id(part):
        return part.__name__
    if (
        _is_ours(part)
        and "<" not in getattr(part, "__qualname__", "<")
        and not hasattr(part, "__self__")
    ):
        return f"{part.__module__}.{part.__qualname__}"
    if _is_ours(type(part)) and hasattr(part, "__dataclass_fields__"):
        return _describe((type(part), *[getattr(part, name) for name in part.__dataclass_fields__]))
    return tokenize(part)


def _is_ours(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).startswith("dsparse.")
