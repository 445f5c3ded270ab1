"""Numbers from text, for use inside kernels. Floats are correctly rounded.

Text is read through addresses, which spares Numba's reference counts. It must end with at least
``PADDING`` line ends, so that no loop needs a bounds test and whole words can be loaded.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from dsparse.kernels.cpu.simd import _repeat, lowest_bit

PADDING = 128
TAB, LF, CR, SPACE, PLUS, MINUS, POINT, ZERO = b"\t\n\r +-.0"

#: What is learnt of a number as it is read. The flags of many numbers are or-ed together.
NOT_DIGITS, ABOVE_INT64 = 1, 2
#: Why a number cannot be used.
NOT_NUMBER, NOT_WHOLE, OUT_OF_RANGE = 8, 16, 32
UNUSABLE = NOT_NUMBER | NOT_WHOLE | OUT_OF_RANGE

u64: Any = np.uint64
i64: Any = np.int64
_I8, _I64, _I128 = ir.IntType(8), ir.IntType(64), ir.IntType(128)
INT64_MAX, UINT64_MAX = u64(2**63 - 1), u64(2**64 - 1)
INFINITY, _NAN = u64(0x7FF << 52), u64(0xFFF << 51)
_INF_TEXT, _NAN_TEXT, _INFINITY_TEXT = (
    u64(int.from_bytes(text, "little")) for text in (b"inf", b"nan", b"infinity")
)
_LOWER_CASE = u64(0x2020202020202020)
_TOP_BITS = u64(0x8080808080808080)
TENS = 10 ** np.arange(20, dtype=np.uint64)
_FLOAT_TENS = np.array([float(10**power) for power in range(23)])
MAX_POWER = 342


def _leading_bits(power: int) -> tuple[int, int]:
    """The first 128 bits of ``10 ** power``, rounded as Eisel and Lemire's method needs."""
    five = 5 ** abs(power)
    if power < 0:
        extra = 127 if power >= -27 else five.bit_length() + 128
        five = (1 << five.bit_length() + extra) // five + 1
    return divmod((five << 128) >> five.bit_length(), 1 << 64)


POWERS = np.array([_leading_bits(p) for p in range(-MAX_POWER, MAX_POWER + 1)], np.uint64)

# LLVM inlines these. Numba's own inliner would take many times as long to compile them.
helper: Any = numba.njit(forceinline=True, error_model="numpy", no_cpython_wrapper=True)
rare: Any = numba.njit(error_model="numpy", no_cpython_wrapper=True, _nrt=True)  # may allocate


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(builder.inttoptr(address, kind.as_pointer()), align=1)


@intrinsic
def byte(typing: Any, address: Any) -> Any:
    return types.int64(types.int64), lambda _, b, __, args: b.zext(_load(b, args[0], _I8), _I64)


@intrinsic
def word(typing: Any, address: Any) -> Any:
    return types.uint64(types.int64), lambda _, b, __, args: _load(b, args[0], _I64)


@intrinsic
def line_ends(typing: Any, address: Any) -> Any:
    """A bit for each of the next 64 bytes that ends a line."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I8, 64)
        text = _load(builder, args[0], vector)
        hits = [builder.icmp_unsigned("==", text, vector([end] * 64)) for end in (LF, CR)]
        return builder.bitcast(builder.or_(*hits), _I64)

    return types.uint64(types.int64), generate


@intrinsic
def plain_bytes(typing: Any, address: Any, separator: Any) -> Any:
    """How many of the next 32 bytes come before a separator, a blank or a control character."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(_I8, 32)
        text = _load(builder, args[0], vector)
        marks = _repeat(builder, builder.trunc(args[1], _I8), vector.count)
        low = builder.icmp_unsigned("<=", text, vector([SPACE] * vector.count))
        stops = builder.or_(low, builder.icmp_unsigned("==", text, marks))
        stops = builder.bitcast(stops, ir.IntType(vector.count))
        return builder.zext(builder.cttz(stops, ir.IntType(1)(0)), _I64)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def leading_zeros(typing: Any, value: Any) -> Any:
    return types.int64(types.uint64), lambda _, b, __, args: b.ctlz(args[0], ir.IntType(1)(0))


@intrinsic
def high_product(typing: Any, a: Any, b: Any) -> Any:
    """The upper half of a 128-bit product."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        product = builder.mul(*[builder.zext(arg, _I128) for arg in args])
        return builder.trunc(builder.lshr(product, _I128(64)), _I64)

    return types.uint64(types.uint64, types.uint64), generate


@intrinsic
def _bits_of(typing: Any, value: Any) -> Any:
    return types.uint64(types.float64), lambda _, builder, __, args: builder.bitcast(args[0], _I64)


@helper
def is_digit(char: int) -> bool:
    return u64(char - ZERO) < u64(10)


@helper
def is_blank(char: int) -> bool:
    return (char == SPACE) | (char == TAB)


@helper
def is_line_end(char: int) -> bool:
    return (char == LF) | (char == CR)


@helper
def skip_blanks(at: int) -> int:
    while is_blank(byte(at)):
        at += 1
    return at


@helper
def next_line(at: int) -> int:
    while not is_line_end(byte(at)):
        at += 1
    return at + 1


@helper
def digits(at: int, value: Any) -> tuple[int, Any]:
    """Append a run of digits to a value, eight at a time. It wraps past 19 digits."""
    while True:
        text = word(at) ^ u64(0x3030303030303030)
        others = ((text + u64(0x7676767676767676)) | text) & _TOP_BITS
        count = lowest_bit(others) >> 3 if others else 8
        half = u64(32 - 4 * count)
        text = (text << half) << half
        text = (text * u64(2561)) >> u64(8) & u64(0x00FF00FF00FF00FF)
        text = (text * u64(6553601)) >> u64(16) & u64(0x0000FFFF0000FFFF)
        value = value * TENS[u64(count)] + ((text * u64(42949672960001)) >> u64(32))
        at += count
        if others:
            return at, value


@helper
def binary_exponent(power: int) -> int:
    """``floor(log2(10 ** power))``."""
    return (217706 * power) >> 16


@helper
def nearest_float(mantissa: Any, power: int) -> Any:
    """The bits of the float64 nearest to ``mantissa * 10 ** power`` (Eisel and Lemire)."""
    if mantissa == u64(0) or power < -MAX_POWER:
        return u64(0)
    if power > 308:
        return INFINITY
    zeros = leading_zeros(mantissa)
    mantissa <<= u64(zeros)
    row = u64(power + MAX_POWER)
    high, low = high_product(mantissa, POWERS[row, 0]), mantissa * POWERS[row, 0]
    if high & u64(511) == u64(511):
        carry = high_product(mantissa, POWERS[row, 1])
        low += carry
        high += u64(carry > low)
    top = high >> u64(63)
    kept = high >> (top + u64(9))
    exponent = binary_exponent(power) + i64(top) - zeros + 1086
    if exponent <= 0:
        kept >>= u64(min(1 - exponent, 63))
        return (kept + (kept & u64(1))) >> u64(1)
    if low <= u64(1) and -4 <= power <= 23 and kept << (top + u64(9)) == high:
        kept -= u64(kept & u64(3) == u64(1))  # a tie goes to the even neighbour
    return min(((kept + (kept & u64(1))) >> u64(1)) + (u64(exponent - 1) << u64(52)), INFINITY)


@rare
def _nearer(below: Any, at: int, stop: int) -> Any:
    """A float or the next, by comparing significant digits with all those of their midpoint."""
    exponent, fraction = i64(below >> u64(52)), i64(below) & ((1 << 52) - 1)
    carry, twos = 2 * (fraction | (exponent > 0) << 52) + 1, max(exponent, 1) - 1076
    middle, length, factor = np.empty(800, np.int64), 0, 1
    while factor:
        place = 0
        while place < length or carry:
            carry += middle[place] * factor if place < length else 0
            middle[place], carry, place = carry % 10, carry // 10, place + 1
        # Halving and multiplying by five give the same digits.
        length, step = place, max(min(twos, 20), -20)
        factor, twos = (2**step if step > 0 else 5**-step) * (step != 0), twos - step
    if byte(at) == ZERO + 9 and middle[length - 1] == 1:
        return below
    while at < stop or length > 0:
        at += at < stop and byte(at) == POINT
        given = byte(at) - ZERO if at < stop else 0
        exact = middle[length - 1] if length > 0 else 0
        if given != exact:
            return below + u64(given > exact)
        at, length = at + 1, length - 1
    return below + (below & u64(1))


@rare
def _long_float(at: int, stop: int, power: int, wrapped: Any) -> Any:
    """A number of more than 19 digits, whose last digit stands for ``10 ** power``."""
    while at < stop and (byte(at) == ZERO or byte(at) == POINT):
        at += 1
    if stop - at <= 19:  # the others were leading zeros
        return nearest_float(wrapped, power)
    mantissa, count = u64(0), 0
    for place in range(at, stop):
        if byte(place) != POINT:
            mantissa = mantissa * u64(10) + u64(byte(place) - ZERO) if count < 19 else mantissa
            count += 1
    power += max(count - 19, 0)
    below = nearest_float(mantissa, power)
    if count <= 19 or below == nearest_float(mantissa + u64(1), power):
        return below
    return _nearer(below, at, stop)


@rare
def _whole_number(at: int, stop: int, power: int) -> tuple[Any, int]:
    """Digits of any length times ``10 ** power``, exactly, and what is wrong with that."""
    while stop > at and (byte(stop - 1) == ZERO or byte(stop - 1) == POINT):
        power, stop = power + (byte(stop - 1) == ZERO), stop - 1
    if stop == at:
        return u64(0), 0
    if power < 0:
        return u64(0), NOT_WHOLE
    value = u64(0)
    for place in range(at, stop + min(power, 20)):
        char = byte(place) if place < stop else ZERO
        if char != POINT:
            if value > (UINT64_MAX - u64(char - ZERO)) // u64(10):
                return u64(0), OUT_OF_RANGE
            value = value * u64(10) + u64(char - ZERO)
    return value, 0


@rare
def _named_float(at: int) -> tuple[int, Any, int]:
    text = word(at) | _LOWER_CASE
    if text & u64(0xFFFFFF) == _NAN_TEXT:
        return at + 3, _NAN, NOT_DIGITS
    if text & u64(0xFFFFFF) == _INF_TEXT:
        return at + (8 if text == _INFINITY_TEXT else 3), INFINITY, NOT_DIGITS
    return at, u64(0), NOT_NUMBER


@helper
def read_number(at: int, lowest: Any, highest: Any) -> tuple[int, Any, int]:
    """Where a number ends, its 64 bits, and its flags. The caller checks what follows it.

    It is read as an integer from ``-lowest`` to ``highest`` or, if both are 0, as a float64.
    """
    whole, negative = (lowest | highest) != u64(0), byte(at) == MINUS
    first = at + (negative | (byte(at) == PLUS))
    at, mantissa = digits(first, u64(0))
    count, power, flags = at - first, 0, 0
    if byte(at) == POINT:
        point = at + 1
        at, mantissa = digits(point, mantissa)
        count, power, flags = count + at - point, point - at, NOT_DIGITS
    stop, sign = at, u64(negative) << u64(63)
    if count == 0:
        at, value, flags = _named_float(first)
        return at, value | sign, flags | NOT_WHOLE * whole
    if (byte(at) | 33) == 101:  # E, or Fortran's D, in either case
        falling = byte(at + 1) == MINUS
        at += 1 + (falling | (byte(at + 1) == PLUS))
        exponent, flags = 0, NOT_DIGITS if is_digit(byte(at)) else NOT_NUMBER
        while is_digit(byte(at)):
            exponent, at = min(exponent * 10 + byte(at) - ZERO, 1 << 40), at + 1
        power += -exponent if falling else exponent
    if whole:
        if power != 0 or count > 19:
            mantissa, fault = _whole_number(first, stop, power)
            flags |= fault
        flags |= OUT_OF_RANGE * (mantissa > (lowest if negative else highest))
        return at, u64(0) - mantissa if negative else mantissa, flags
    if flags == 0 and count > 18 and not negative:
        flags = ABOVE_INT64 * (_whole_number(first, stop, 0)[0] > INT64_MAX)
    if count > 19:
        value = _long_float(first, stop, power, mantissa)
    elif count <= 15 and -22 <= power <= 0:
        value = _bits_of(np.float64(i64(mantissa)) / _FLOAT_TENS[u64(-power)])
    else:
        value = nearest_float(mantissa, power)
    return at, value | sign, flags


@rare
def read_rare_number(at: int, lowest: Any, highest: Any) -> tuple[int, Any, int]:
    return read_number(at, lowest, highest)


@helper
def read_index(at: int) -> tuple[int, int, int]:
    """As ``read_number``, for an int64 that is nearly always plain digits."""
    stop, value = digits(at, u64(0))
    flags, after = 0, byte(stop)
    if u64(stop - at - 1) >= u64(18) or after == POINT or (after | 33) == 101:
        stop, value, flags = read_rare_number(at, INT64_MAX, INT64_MAX)
    return stop, i64(value), flags & UNUSABLE
