"""Number parsing and formatting, against Python's own."""

import math
import re
from decimal import Decimal, localcontext
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, strategies as st

from dsparse.io.text import values
from dsparse.io.text.spans import padded
from dsparse.io.text.writing import as_bits, room_for
from dsparse.kernels.cpu import format_lines, parse_lines


def parse(words, dtype="f8"):
    """The numbers that the kernel reads, or None if it refuses one."""
    dtype, out = np.dtype(dtype), np.empty((len(words) + 1, 1), np.uint64)
    fault, _, count, _ = parse_lines.read_entries(
        padded("\n".join(words).encode()),
        np.array([1, 1]),
        *values.limits_of(dtype),
        np.empty((0, len(out)), np.int32),
        out,
    )
    return None if fault else values.as_values(out[:count, 0], dtype)


def format_all(numbers):
    indptr, out = np.array([0, len(numbers)], np.int32), room_for(4 * len(numbers))
    indices = np.zeros(len(numbers), np.int32)
    size = format_lines.write_entries(indptr, indices, *as_bits(numbers), 0, False, out)
    return out[:size].tobytes().decode().split()[2::3]


def assert_parsed_as_python_does(words):
    expected = np.array([float(word) for word in words])
    wrong = np.flatnonzero(parse(words).view("u8") != expected.view("u8"))
    assert [words[k] for k in wrong] == []


def random_floats(count, seed):
    rng = np.random.default_rng(seed)
    anywhere = rng.integers(0, 0x7FF << 52, count).view("f8")
    tiny = (rng.integers(0, 2**54, count // 8) >> rng.integers(0, 54, count // 8)).view("f8")
    usual = rng.normal(size=count) * 10.0 ** rng.integers(-8, 24, count)
    powers = [2.0 ** np.arange(-1074, 1024), [float(f"1e{k}") for k in range(-323, 309)]]
    edges = [np.nextafter(p, to) for p in powers for to in (0, np.inf)]
    return np.concatenate([anywhere, tiny, usual, *powers, *edges])


@pytest.mark.parametrize("form", ["{!r}", "{:.6g}", "{:.16g}", "{:.17g}", "{:.18e}", "{:.24g}"])
def test_floats_are_correctly_rounded(form):
    assert_parsed_as_python_does([form.format(x) for x in random_floats(8000, 0).tolist()])


def test_midpoints_go_to_even_and_the_last_digit_decides():
    words = ["1e23", "9007199254740993", "9007199254740993." + "0" * 900 + "1", "9" * 23 + ".9"]
    with localcontext(prec=1200):
        for x in random_floats(300, 1)[::3].tolist():
            middle = (Decimal(x) + Decimal(math.nextafter(x, math.inf))) / 2
            nudge = middle.scaleb(-800)
            words += [str(middle), str(middle + nudge), str(middle - nudge), f"{middle:.19e}"]
    assert_parsed_as_python_does(words)


def test_extremes():
    words = "1e309 -1e999999999999999999999 1e-400 0e999 -0 -0.0 2.4703282292062327e-324"
    words += " 2.4703282292062328e-324 1.7976931348623158e308 1.7976931348623159e308 +.5 5. -inf"
    assert_parsed_as_python_does([*words.split(), "Infinity", "NaN", "0." + "0" * 400 + "1e401"])


_GRAMMAR = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)([ed][-+]?\d+)?|inf|infinity|nan)", re.IGNORECASE)
_PIECES = [*"0019.+-eD,x_", "inf", "nan", "inity", "00000000", "18446744073709551615", "922337203"]


@given(
    st.lists(st.lists(st.sampled_from(_PIECES), min_size=1, max_size=5).map("".join), min_size=20)
)
def test_a_number_is_read_whole_or_refused(words):
    for word in words:
        if not _GRAMMAR.fullmatch(word):
            assert parse([word]) is parse([word], "i8") is None, word
            continue
        plain = word.replace("D", "e")
        np.testing.assert_equal(parse([word])[0], float(plain))
        exact = Fraction(plain) if re.fullmatch(r"[-+.\d]+(e[-+]?\d{1,3})?", plain) else None
        for dtype in ("i8", "u8", "i1") if exact is not None else ():
            fits = exact.denominator == 1 and np.iinfo(dtype).min <= exact <= np.iinfo(dtype).max
            found = parse([word], dtype)
            assert (None if found is None else int(found[0])) == (exact if fits else None), word


def test_written_floats_read_back_and_are_short():
    numbers = np.concatenate([random_floats(20000, 2), [0.0, -0.0, np.inf, -np.inf, np.nan]])
    words = format_all(numbers)
    assert np.array([float(word) for word in words]).tobytes() == numbers.tobytes()
    assert max(map(len, words)) < format_lines.NUMBER_BYTES
    usual = np.array([0.1, -2.5, 3, 1e22, 1.5e-7, 0.00125, 1200, 1 / 3])
    expected = "0.1 -2.5 3.0 1e22 1.5e-7 0.00125 1200.0 0.3333333333333333"
    assert " ".join(format_all(usual)) == expected


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_written_integers(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    near = [sign * 10**k + step for k in range(20) for step in (-1, 0) for sign in (1, -1)]
    numbers = [low, high, *[n for n in near if low <= n <= high]]
    words = format_all(np.array(numbers, dtype))
    assert words == [str(n) for n in numbers]
    assert parse(words, dtype).tolist() == numbers
