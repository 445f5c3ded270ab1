"""Kernels that write entries as lines of text. Every value reads back with the same bits."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from dsparse.blocks import Buffer
from dsparse.kernels.cpu.jit import kernel
from dsparse.kernels.cpu.parse_numbers import (
    INFINITY,
    INT64_MAX,
    LF,
    MAX_POWER,
    MINUS,
    POINT,
    POWERS,
    SPACE,
    TENS,
    ZERO,
    binary_exponent,
    byte,
    helper,
    high_product,
    i64,
    leading_zeros,
    nearest_float,
    rare,
    u64,
)

#: How to take a value's 64 bits.
FLOAT, SIGNED, UNSIGNED = range(3)
#: The most bytes of a number and what follows it.
NUMBER_BYTES = 26

_COLON, _COMMA, _E = b":,e"
_INF, _NAN, _QID = (int.from_bytes(text, "little") for text in (b"inf", b"nan", b" qid:"))
_PAIRS = np.frombuffer(b"".join(b"%02d" % number for number in range(100)), np.uint8)


@intrinsic
def _put(typing: Any, address: Any, char: Any) -> Any:
    """Store a byte, and return the next address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.IntType(8)
        builder.store(builder.trunc(args[1], kind), builder.inttoptr(args[0], kind.as_pointer()))
        return builder.add(args[0], args[0].type(1))

    return types.int64(types.int64, types.int64), generate


@helper
def _put_word(at: int, text: int) -> int:
    while text:
        at, text = _put(at, text & 255), text >> 8
    return at


@helper
def _length(value: Any) -> int:
    guess = (64 - leading_zeros(value | u64(1))) * 1233 >> 12
    return max(guess + (value >= TENS[guess]), 1)


@helper
def _put_digits(at: int, value: Any, count: int) -> int:
    for place in range(at + count - 2, at - 1, -2):
        pair, value = value % u64(100) * u64(2), value // u64(100)
        _put(_put(place, i64(_PAIRS[pair])), i64(_PAIRS[pair + u64(1)]))
    if count & 1:
        _put(at, ZERO + i64(value))
    return at + count


@helper
def _put_index(at: int, value: Any) -> int:
    return _put_digits(at, u64(value), _length(u64(value)))


@helper
def _decimal(bits: Any) -> tuple[Any, int]:
    """Digits, and the power of ten of the last, for a positive finite float.

    Fifteen or sixteen digits are taken if they read back as that float. Seventeen always do.
    """
    exponent, fraction = i64(bits >> u64(52)), bits & u64((1 << 52) - 1)
    fraction |= u64(exponent > 0) << u64(52)
    zeros = leading_zeros(fraction)
    twos = max(exponent, 1) - 1075 - zeros
    scale = 16 - ((twos + 63) * 78913 >> 18)
    scaled = high_product(fraction << u64(zeros), POWERS[scale + MAX_POWER, 0])
    shift = u64(-1 - twos - binary_exponent(scale))
    if scaled >> shift >= TENS[17]:
        scaled, scale = scaled // u64(10), scale - 1
    value = ((scaled // u64(100) >> (shift - u64(1))) + u64(1)) >> u64(1)
    if nearest_float(value, 2 - scale) == bits:
        return value, 2 - scale
    value = ((scaled // u64(10) >> (shift - u64(1))) + u64(1)) >> u64(1)
    if nearest_float(value, 1 - scale) == bits:
        return value, 1 - scale
    return ((scaled >> (shift - u64(1))) + u64(1)) >> u64(1), -scale


@helper
def _put_float(at: int, bits: Any) -> int:
    if bits >= INFINITY:
        return _put_word(at, _INF if bits == INFINITY else _NAN)
    value, power = _decimal(bits) if bits else (u64(0), 0)
    while value and value % u64(10000) == u64(0):
        value, power = value // u64(10000), power + 4
    while value and value % u64(10) == u64(0):
        value, power = value // u64(10), power + 1
    count = _length(value)
    before = count + power
    if -4 < before <= 0:
        return _put_digits(_put(_put(at, ZERO), POINT), value, -power)
    if power >= 0 and before <= 16:
        return _put(_put(_put_digits(at, value * TENS[power], before), POINT), ZERO)
    plain = 0 < before <= 16
    stop, point = _put_digits(at + 1, value, count), at + (before if plain else 1)
    for place in range(at, point):
        _put(place, byte(place + 1))
    _put(point, POINT)
    if plain:
        return stop
    at = _put(stop - (count == 1), _E)
    return _put_index(_put(at, MINUS) if before < 1 else at, abs(before - 1))


@rare
def _put_value(at: int, bits: Any, kind: int) -> int:
    negative = kind != UNSIGNED and bits > INT64_MAX
    at = _put(at, MINUS) - (not negative)
    if kind == FLOAT:
        return _put_float(at, bits & INT64_MAX)
    return _put_index(at, u64(0) - bits if negative else bits)


@kernel
def write_entries(
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    kind: int,
    first_row: int,
    transposed: bool,
    out: Buffer,
) -> int:
    """Matrix Market lines of ``values[entry, part]``. Returns their size."""
    at = start = i64(out.ctypes.data)
    for row in range(len(indptr) - 1):
        for k in range(indptr[row], indptr[row + 1]):
            ids = (first_row + row + 1, i64(indices[k]) + 1)
            at = _put(_put_index(at, ids[1] if transposed else ids[0]), SPACE)
            at = _put_index(at, ids[0] if transposed else ids[1])
            for part in range(values.shape[1]):
                at = _put_value(_put(at, SPACE), values[k, part], kind)
            at = _put(at, LF)
    return at - start


@kernel
def write_samples(
    indptr: Buffer,
    indices: Buffer,
    values: Buffer,
    kind: int,
    label_offsets: Buffer,
    labels: Buffer,
    label_kind: int,
    queries: Buffer,
    base: int,
    out: Buffer,
) -> int:
    """LIBSVM lines, with query ids if any are given. Returns their size."""
    at = start = i64(out.ctypes.data)
    for row in range(len(indptr) - 1):
        line = at
        for k in range(label_offsets[row], label_offsets[row + 1]):
            at = _put_value(_put(at, _COMMA) - (at == line), labels[k], label_kind)
        if len(queries):
            at = _put_value(_put_word(at, _QID), queries[row], i64(SIGNED))
        for k in range(indptr[row], indptr[row + 1]):
            at = _put(_put_index(_put(at, SPACE), i64(indices[k]) + base), _COLON)
            at = _put_value(at, values[k, 0], kind)
        if at == line:  # readers skip a blank line, so the row gets a zero
            at = _put_value(_put(_put_index(_put(at, SPACE), base), _COLON), u64(0), kind)
        at = _put(at, LF)
    return at - start
