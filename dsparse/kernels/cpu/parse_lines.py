"""Kernels that read lines of text into arrays.

``text`` holds whole lines and then ``PADDING`` line ends. A kernel that can fail first returns a
fault (0 for none) and the offset of the field at fault. Values are written as their 64 bits.
"""

from typing import Any

import numpy as np

from dsparse.blocks import Buffer
from dsparse.kernels.cpu.jit import kernel, unsigned
from dsparse.kernels.cpu.parse_numbers import (
    NOT_NUMBER,
    PADDING,
    POINT,
    SPACE,
    UNUSABLE,
    byte,
    digits,
    helper,
    i64,
    is_blank,
    is_line_end,
    line_ends,
    next_line,
    plain_bytes,
    read_index,
    read_number,
    read_rare_number,
    skip_blanks,
    u64,
    word,
)
from dsparse.kernels.cpu.simd import bit_count, lowest_bit, read_ahead

#: Faults beside those of numbers.
BAD_ROW, BAD_COLUMN, TOO_FEW, TOO_MANY, BAD_PAIR, BAD_LABEL, OPEN_QUOTE = range(64, 71)

_PERCENT, _HASH, _COLON, _COMMA, _QUOTE = b'%#:,"'
_QID = u64(int.from_bytes(b"qid:", "little"))


@helper
def _bounds(text: Buffer) -> tuple[int, int]:
    start = i64(text.ctypes.data)
    return start, start + len(text) - PADDING


@helper
def _ends_field(char: int) -> bool:
    return is_blank(char) | is_line_end(char)


@kernel
def most_lines(text: Buffer) -> int:
    """A bound on the lines that are not empty."""
    start, end = _bounds(text)
    count = 1
    for at in range(start, end, 64):
        ends = line_ends(at)
        count += i64(bit_count(ends & ~(ends << u64(1))))
    return count


@kernel
def count_byte(text: Buffer, char: int) -> int:
    count, wanted = 0, np.uint8(char)
    for k in range(len(text)):
        count += text[k] == wanted
    return count


@kernel
def skim_entries(text: Buffer, field: int, ids: Buffer) -> tuple[int, int, int]:
    """Read only the first or second id of each Matrix Market entry, less one. An odd one is -1.

    Returns the number of entries, the offset of the first whose id is not the first entry's,
    and the longest text after an id. Lines are found apart from each other, so their work overlaps.
    """
    start, end = _bounds(text)
    count, run_end, longest, line = 0, -1, 0, start
    for base in range(start, end + 1, 64):
        ends = line_ends(base)
        while ends:
            stop = base + lowest_bit(ends)
            ends &= ends - u64(1)
            at = skip_blanks(line)
            if at < stop and byte(at) != _PERCENT:
                after, value = digits(at, u64(0))
                if field and is_blank(byte(after)):
                    at = skip_blanks(after + 1)
                    after, value = digits(at, u64(0))
                elif field:
                    at = after
                plain = _ends_field(byte(after)) & (after - at < 19)
                ids[unsigned(count)] = i64(value) - 1 if plain else -1
                if run_end < 0 and ids[unsigned(count)] != ids[0]:
                    run_end = line - start
                count, longest = count + 1, max(longest, stop - after)
            line = stop + 1
    return count, run_end if run_end >= 0 else end - start, longest


@kernel
def read_entries(
    text: Buffer, shape: Buffer, lowest: Any, highest: Any, ids: Buffer, values: Buffer
) -> tuple[int, int, int, int]:
    """Matrix Market entries: ``ids[axis, entry]`` from 0, and ``values[entry, part]``.

    Also returns the number of entries, and the flags of the values.
    """
    start, end = _bounds(text)
    at, count, seen = start, 0, 0
    while at < end:
        at = skip_blanks(at)
        if is_line_end(byte(at)) or byte(at) == _PERCENT:
            at = next_line(at)
            continue
        for axis in range(len(ids)):
            stop, index, flags = read_index(at)
            if flags or not _ends_field(byte(stop)) or u64(index - 1) >= u64(shape[axis]):
                return TOO_FEW if is_line_end(byte(at)) else BAD_ROW + axis, at - start, 0, 0
            ids[axis, unsigned(count)], at = index - 1, skip_blanks(stop)
        for part in range(values.shape[1]):
            stop, value, flags = read_number(at, lowest, highest)
            flags |= NOT_NUMBER * (not _ends_field(byte(stop)))
            if flags & UNUSABLE:
                return TOO_FEW if is_line_end(byte(at)) else flags & UNUSABLE, at - start, 0, 0
            values[unsigned(count), part], at, seen = value, skip_blanks(stop), seen | flags
        if not is_line_end(byte(at)):
            if byte(at) != _PERCENT:
                return TOO_MANY, at - start, 0, 0
            at = next_line(at) - 1
        at, count = at + 1, count + 1
    return 0, 0, count, seen


@helper
def _ends_sample(char: int) -> bool:
    return is_line_end(char) | (char == _HASH)


@helper
def _ends_pair(char: int) -> bool:
    return is_blank(char) | _ends_sample(char)


@helper
def _is_pair(at: int) -> bool:
    while not _ends_pair(byte(at)) and byte(at) != _COLON:
        at += 1
    return byte(at) == _COLON


@kernel
def read_samples(
    text: Buffer,
    multilabel: bool,
    needs_query: bool,
    first: int,
    last: int,
    lowest: Any,
    highest: Any,
    rows: Buffer,
    labels: Buffer,
    indices: Buffer,
    values: Buffer,
) -> tuple[int, int, int, int]:
    """LIBSVM lines, whose indices must be from ``first`` to ``last``, and are written from 0.

    After each line, ``rows[:, line + 1]`` is the entries and labels so far, and the line's query
    id. Also returns the number of lines, and the flags of the values.
    """
    start, end = _bounds(text)
    at, count, stored, labelled, seen = start, 0, 0, 0, 0
    rows[:, 0] = 0
    while at < end:
        at = skip_blanks(at)
        if _ends_sample(byte(at)):
            at = next_line(at)
            continue
        more, query = not (multilabel and _is_pair(at)), 0
        while more:
            if multilabel:
                stop, index, flags = read_index(at)
                label, flags = u64(index), flags | NOT_NUMBER * (index < 0)
            else:
                stop, label, flags = read_rare_number(at, u64(0), u64(0))
            more = multilabel and byte(stop) == _COMMA
            if flags & UNUSABLE or not (more or _ends_pair(byte(stop))):
                return BAD_LABEL, at - start, 0, 0
            labels[labelled], labelled = label, labelled + 1
            at = stop + 1 if more else skip_blanks(stop)
        if word(at) & u64(0xFFFFFFFF) == _QID:
            stop, query, flags = read_index(at + 4)
            if flags or not _ends_pair(byte(stop)):
                return BAD_PAIR, at - start, 0, 0
            at = skip_blanks(stop)
        elif needs_query:
            return TOO_FEW, at - start, 0, 0
        while not _ends_sample(byte(at)):
            stop, index, flags = read_index(at)
            if flags or byte(stop) != _COLON:
                return BAD_PAIR, at - start, 0, 0
            if index < first or index > last:
                return BAD_COLUMN, at - start, 0, 0
            at = stop + 1
            stop, value, flags = read_number(at, lowest, highest)
            flags |= NOT_NUMBER * (not _ends_pair(byte(stop)))
            if flags & UNUSABLE:
                return flags & UNUSABLE, at - start, 0, 0
            indices[unsigned(stored)], values[unsigned(stored)] = index - first, value
            at, stored, seen = skip_blanks(stop), stored + 1, seen | flags
        at, count = next_line(at), count + 1
        rows[0, count], rows[1, count], rows[2, count] = stored, labelled, query
    return 0, 0, count, seen


@helper
def _skip_padding(at: int, separator: int) -> int:
    while is_blank(byte(at)) and (separator == SPACE or byte(at) != separator):
        at += 1
    return at


@helper
def _separates(char: int, separator: int) -> bool:
    return is_line_end(char) | (is_blank(char) if separator == SPACE else char == separator)


@kernel
def split_fields(
    text: Buffer, separator: int, width: int, slots: Buffer, lines: Buffer, fields: Buffer
) -> tuple[int, int, int]:
    """Find each line's offset, and where some of its fields begin and end, inside any quotes.

    Lines have ``width`` fields, unless that is 0, and then only empty ones. A space as
    ``separator`` means any run of blanks. Field ``k`` goes to ``fields[slots[k], :, line]``, unless
    its slot is negative. Also returns the number of lines.
    """
    start, end = _bounds(text)
    at, count = start, 0
    while at < end:
        line, at = at, _skip_padding(at, separator)
        found, filled, more = 0, 0, not (_ends_sample(byte(at)) or byte(at) == _PERCENT)
        while more:
            first = last = at
            if byte(at) == _QUOTE:
                first = at = at + 1
                while byte(at) != _QUOTE or byte(at + 1) == _QUOTE:
                    if is_line_end(byte(at)):
                        return OPEN_QUOTE, first - 1 - start, 0
                    at += 1 + (byte(at) == _QUOTE)
                last, at = at, _skip_padding(at + 1, separator)
                if not (_separates(byte(at), separator) or (separator == SPACE and at > last + 1)):
                    return OPEN_QUOTE, first - 1 - start, 0
            else:
                last = at = at + plain_bytes(at, separator)
                while not _separates(byte(at), separator):
                    last = last if is_blank(byte(at)) else at + 1
                    at += 1
                at = _skip_padding(at, separator)
            if last > first:
                filled = found + 1
                if filled > width > 0:
                    return TOO_MANY, first - start, 0
            if found < len(slots) and slots[found] >= 0:
                fields[slots[found], 0, count] = first - start
                fields[slots[found], 1, count] = last - start
            found, more = found + 1, not is_line_end(byte(at))
            if more and separator != SPACE:
                at = _skip_padding(at + 1, separator)
        if filled:
            if found < width:
                return TOO_FEW, at - start, 0
            lines[count], count = line - start, count + 1
        at = next_line(at)
    return 0, 0, count


@kernel
def read_fields(
    text: Buffer, firsts: Buffer, lasts: Buffer, point: int, lowest: Any, highest: Any, out: Buffer
) -> tuple[int, int, int]:
    """A number from each field. A decimal ``point`` other than a full stop is changed in ``text``.

    A fault comes with the field's number, not its offset. Also returns the numbers' flags.
    """
    start, seen = _bounds(text)[0], 0
    for k in range(unsigned(len(out))):
        read_ahead(text, firsts[k])
        for place in range(firsts[k], lasts[k] if point != POINT else 0):
            if text[place] == POINT:
                return NOT_NUMBER, i64(k), 0
            text[place] = POINT if text[place] == point else text[place]
        stop, out[k] = digits(start + firsts[k], u64(0))
        if stop == start + lasts[k] and 0 < lasts[k] - firsts[k] < 19 and out[k] < highest:
            continue
        stop, out[k], flags = read_rare_number(start + firsts[k], lowest, highest)
        seen |= flags | NOT_NUMBER * (stop != start + lasts[k])
        if seen & UNUSABLE:
            return seen & UNUSABLE, i64(k), 0
    return 0, 0, seen


@kernel
def join_fields(text: Buffer, firsts: Buffer, lasts: Buffer, out: Buffer) -> None:
    at = 0
    for k in range(len(firsts)):
        for place in range(firsts[k], lasts[k]):
            out[at], at = text[place], at + 1
