"""Cutting text files into ranges of whole lines, which workers read on their own."""

import codecs
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dsparse.blocks import Buffer
from dsparse.errors import FormatError
from dsparse.graph import partition
from dsparse.io.parts import run_on_parts
from dsparse.io.paths import File, is_local
from dsparse.io.text.compression import compression_of, unpacked, unpacked_start
from dsparse.kernels.cpu.parse_numbers import LF, PADDING

#: Parsing needs a few times a span's size, so spans are smaller than Dask's usual chunk.
_SPAN_BYTES = 32 << 20
#: The longest line, and the longest header.
MAX_LINE_BYTES = 256 << 20
_PROBE_BYTES = 1 << 16
_LINE_END = re.compile(rb"[\r\n]")


@dataclass(frozen=True)
class Text:
    """A file's bytes, unpacked if need be."""

    file: File
    compression: str | None

    def read_into(self, start: int, out: Buffer) -> int:
        if self.compression:
            return unpacked(self.file, self.compression).read_into(start, out)
        if is_local(self.file.fs):
            with self.file.open() as stream:
                stream.seek(start)
                return stream.readinto(out)
        data = self.file.read(start, start + len(out))
        out[: len(data)] = np.frombuffer(data, np.uint8)
        return len(data)

    def read(self, start: int, size: int) -> bytes:
        out = np.empty(size, np.uint8)
        return out[: self.read_into(start, out)].tobytes()

    def line_start(self, offset: int) -> int:
        """Where the first line at or after an offset begins. The offset is above 0."""
        at, size = offset - 1, _PROBE_BYTES
        while data := self.read(at, size):
            if found := _LINE_END.search(data):
                return at + found.end()
            at, size = at + len(data), min(2 * size, _SPAN_BYTES)
            if at - offset > MAX_LINE_BYTES:
                raise self.error(offset, f"the line is longer than {MAX_LINE_BYTES >> 20} MiB")
        return at

    def head(self) -> Iterator["Line"]:
        """The first lines, for a reader that needs few of them. An empty file has one."""
        at, size = 0, _PROBE_BYTES
        while size <= MAX_LINE_BYTES:
            packed = self.compression
            data = unpacked_start(self.file, packed, size) if packed else self.file.read(0, size)
            if b"\0" in data[:_PROBE_BYTES]:
                raise self.error(0, "this is binary or UTF-16: save it as UTF-8, plain or gzipped")
            at = at or len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
            lines, ended = data[at:].splitlines(keepends=True), len(data) < size
            for line in (lines or [b""]) if ended else lines[:-1]:
                yield Line(at, at + len(line), line.rstrip(b"\r\n").decode(errors="replace"))
                at += len(line)
            if ended:
                return
            size *= 4
        raise self.error(at, f"the line or header is longer than {MAX_LINE_BYTES >> 20} MiB")

    def error(self, offset: int, message: str) -> FormatError:
        """An error at a byte. Lines are counted only now, so that reading never has to."""
        number = 1
        for at in range(0, offset, _SPAN_BYTES):
            size = min(_SPAN_BYTES, offset - at)
            data = self.read(at, size + 1)
            number += data.count(b"\n", 0, size) + data.count(b"\r", 0, size) - data.count(b"\r\n")
        return FormatError(f"{self.file.location}, line {number}: {message}")


class Line(NamedTuple):
    start: int
    stop: int
    text: str


@dataclass(frozen=True)
class Span:
    """The lines that begin from byte ``start`` up to ``stop``."""

    text: Text
    start: int
    stop: int
    #: Whether a line is known to begin at each end.
    aligned: tuple[bool, bool] = (True, True)

    def align(self) -> "Span":
        start, stop = (
            offset if known else self.text.line_start(offset)
            for offset, known in zip((self.start, self.stop), self.aligned)
        )
        return Span(self.text, start, stop)

    def read(self) -> Buffer:
        """The bytes of an aligned span, padded for the parsing kernels."""
        size = self.stop - self.start
        out = np.empty(size + PADDING, np.uint8)
        found = self.text.read_into(self.start, out[:size])
        self.text.file.check_unchanged()
        if found != size:
            raise FormatError(f"{self.text.file.location} ends before its stated size")
        out[size:] = LF
        return out

    def error(self, offset: int, message: str) -> FormatError:
        return self.text.error(self.start + int(offset), message)

    def grow(self, other: "Span", size: int) -> "tuple[Span, Span] | None":
        """This span and the next, with ``size`` bytes moved over. None if they do not touch."""
        if (self.text, self.stop) != (other.text, other.start):
            return None
        return replace(self, stop=self.stop + size), replace(other, start=other.start + size)


def open_text(file: File) -> Text:
    return Text(file, compression_of(file))


def _unpacked_size(text: Any) -> int:
    return unpacked(text.file, text.compression).unpack(math.inf)


def cut_into_spans(texts: Sequence[Text], starts: Sequence[int]) -> list[list[Span]]:
    """For each text, at least one span. Together they hold its lines from ``start`` on."""
    measured = iter(run_on_parts("unpack", _unpacked_size, [t for t in texts if t.compression]))
    stops = [next(measured) if text.compression else text.file.size for text in texts]
    total = max(sum(stops) - sum(starts), 1)
    count = partition.block_count(total * max(partition.chunk_bytes() / _SPAN_BYTES, 1))
    count = min(count, -(-total // min(partition.chunk_bytes(), 1 << 20)))
    spans = []
    for text, start, stop in zip(texts, starts, stops):
        cuts = partition.spans(partition.even(stop - start, -(-(stop - start) * count // total)))
        spans.append(
            [
                Span(text, start + c.start, start + c.stop, (c is cuts[0], c is cuts[-1]))
                for c in cuts
            ]
        )
    return spans


def padded(text: bytes) -> Buffer:
    """Text as the parsing kernels take it."""
    return np.frombuffer(bytearray(text + b"\n" * PADDING), np.uint8)


def field_at(buffer: Buffer, offset: int) -> str:
    """The text of a field, quoted for a message."""
    shown = buffer[offset : offset + 40].tobytes()
    size = next((i for i, char in enumerate(shown) if char in b" \t\r\n"), len(shown))
    return repr(shown[:size].decode(errors="replace") + "..." * (size == 40))
