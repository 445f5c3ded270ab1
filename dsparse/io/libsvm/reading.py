"""Reading LIBSVM files. One pass at once finds the shape, and each span is then a block."""

from dataclasses import dataclass, replace
from operator import getitem, index
from typing import Any, NamedTuple

import numpy as np

from dsparse.array.arguments import check_device, check_shape
from dsparse.array.base import wrap
from dsparse.array.conversion import explicit_chunks
from dsparse.blocks import Block, Buffer, index_dtype, with_data
from dsparse.errors import FormatError
from dsparse.expr.lowering import feed, map_layer
from dsparse.expr.nodes import Blockwise, Layout, Node, Source
from dsparse.graph import partition
from dsparse.graph.naming import token_of
from dsparse.graph.operands import PerBlock, as_dask_array
from dsparse.graph.tasks import dense_array
from dsparse.io.parts import run_on_parts
from dsparse.io.paths import Options, find_files
from dsparse.io.text import values
from dsparse.io.text.spans import Span, cut_into_spans, field_at, open_text
from dsparse.kernels.canonical import checked_csr
from dsparse.kernels.convert import storable
from dsparse.kernels.cpu import parse_lines

_LONGEST_AXIS = 2**63 - 1


@dataclass(frozen=True)
class _Rules:
    multilabel: bool
    query_id: bool
    #: The index of the first column.
    base: int
    width: int
    dtype: np.dtype[Any]


class _Lines(NamedTuple):
    indptr: Buffer
    indices: Buffer
    bits: Buffer
    label_offsets: Buffer
    labels: Buffer
    queries: Buffer
    flags: int


class _Summary(NamedTuple):
    span: Span
    height: int
    entries: int
    lowest: int
    highest: int
    highest_label: int
    flags: int


def _describe(fault: int, field: str, rules: _Rules) -> str:
    if fault == parse_lines.BAD_LABEL and rules.multilabel:
        return f"a label must be an integer from 0, not {field}"
    if fault == parse_lines.BAD_LABEL:
        hint = ": for lists of labels, pass multilabel=True" * bool({",", ":"} & set(field))
        return f"a line must start with a number, its label, not {field}{hint}"
    if fault == parse_lines.BAD_PAIR:
        return f"expected index:value with an integer index, not {field}"
    if fault == parse_lines.BAD_COLUMN:
        allowed = f"from {rules.base}"
        if rules.width < _LONGEST_AXIS:
            allowed += f" to {rules.width - 1 + rules.base}, as n_features={rules.width}"
        return f"indices run {allowed}, so {field} is out of range"
    return values.describe_fault(fault, field, rules.dtype)


def _parse(span: Span, rules: _Rules) -> _Lines:
    text = span.read()
    lines, pairs = parse_lines.most_lines(text), parse_lines.count_byte(text, ord(":"))
    commas = parse_lines.count_byte(text, ord(",")) if rules.multilabel else 0
    rows, labels = np.empty((3, lines + 1), np.int64), np.empty(lines + commas, np.uint64)
    indices, bits = np.empty(pairs, index_dtype(rules.width)), np.empty(pairs, np.uint64)
    fault, at, height, flags = parse_lines.read_samples(
        text,
        rules.multilabel,
        rules.query_id,
        rules.base,
        rules.width - 1 + rules.base,
        *values.limits_of(rules.dtype),
        rows,
        labels,
        indices,
        bits,
    )
    if fault == parse_lines.TOO_FEW:
        raise span.error(at, "there is no qid after the label, but query_id=True")
    if fault:
        raise span.error(at, _describe(fault, field_at(text, at), rules))
    indptr, label_offsets, queries = rows[:, : height + 1]
    indices, bits, labels = indices[: indptr[-1]], bits[: indptr[-1]], labels[: label_offsets[-1]]
    labels = labels.view(np.int64 if rules.multilabel else np.float64)
    return _Lines(indptr, indices, bits, label_offsets, labels, queries[1:], flags)


def _summarise(span: Span, rules: _Rules) -> _Summary:
    span = span.align()
    lines = _parse(span, rules)
    return _Summary(
        span,
        len(lines.queries),
        len(lines.indices),
        int(lines.indices.min(initial=1)),
        int(lines.indices.max(initial=0)) - (not len(lines.indices)),
        int(lines.labels.max(initial=-1)) if rules.multilabel else -1,
        lines.flags,
    )


def _read(span: Span, height: int, rules: _Rules, classes: int) -> tuple[Block, Any, Buffer]:
    lines = _parse(span, rules)
    data = values.as_values(lines.bits, rules.dtype)
    block = checked_csr(data, lines.indices, lines.indptr, (height, rules.width))
    labels = lines.labels.copy()
    if rules.multilabel:
        labels = checked_csr(np.ones(len(labels)), labels, lines.label_offsets, (height, classes))
        labels = with_data(labels, np.ones_like(labels.data))
    return block, labels, lines.queries.copy()


def _vector(name: str, source: Node, item: int, dtype: Any) -> Any:
    name = f"{name}-{token_of(source)}"
    keys = [(name, i) for i in range(len(source.chunks))]
    feeds = [feed(arg, source.chunks) for arg in (source, item)]
    return dense_array(map_layer(name, keys, getitem, feeds), (source.chunks,), dtype, "cpu")


def read_libsvm(
    path: Any,
    *,
    n_features: int | None = None,
    zero_based: bool | str = "auto",
    multilabel: bool = False,
    query_id: bool = False,
    dtype: Any = None,
    chunks: Any = "auto",
    device: str | None = None,
    storage_options: Options = None,
) -> tuple[Any, ...]:
    """``X, y`` from LIBSVM files, whose rows are stacked. ``query_id`` adds the query ids.

    ``y`` is a float64 dask array on ``X``'s row blocks or, with ``multilabel``, a sparse indicator.
    The files are read now for the shape, and again when the results are computed. Indices count
    from 1 unless any file has an index 0.
    """
    if zero_based not in (True, False, "auto"):
        raise ValueError(f"zero_based must be True, False or 'auto', not {zero_based!r}")
    width = _LONGEST_AXIS if n_features is None else check_shape((0, index(n_features)))[1]
    dtype, device = dtype if dtype is None else storable(dtype, False), check_device(device)
    texts = [open_text(file) for file in find_files(path, storage_options)]
    starts = [next(text.head()).start for text in texts]
    spans = [span for each in cut_into_spans(texts, starts) for span in each]

    guessing = zero_based == "auto"
    rules = _Rules(
        bool(multilabel),
        bool(query_id),
        int(not zero_based),
        _LONGEST_AXIS if guessing else width,
        np.dtype(np.float64) if dtype is None else dtype,
    )
    found: list[_Summary] = run_on_parts("scan_libsvm", _summarise, spans, rules)
    shift = int(guessing and min(s.lowest for s in found) > 0)
    needed = max(max(s.highest for s in found) + 1 - shift, 0)
    if dtype is None:
        dtype = values.inferred_dtype([s.flags for s in found if s.entries])
    width = needed if n_features is None else width
    rules = replace(rules, base=rules.base + shift, width=width, dtype=dtype)
    if needed > rules.width:
        wide = next(s.span for s in found if s.highest - shift >= rules.width)
        run_on_parts("scan_libsvm", _summarise, [wide], rules)  # raises, with the line
        raise FormatError(f"{wide.text.file.location} has more than n_features={width} columns")

    found = [s for s in found if s.height] or found[:1]
    heights, classes = tuple(s.height for s in found), max(s.highest_label for s in found) + 1
    layout = Layout(
        (sum(heights), rules.width), rules.dtype, heights, entries=sum(s.entries for s in found)
    )
    args = (PerBlock([s.span for s in found]), PerBlock(heights), rules, classes)
    source = Source("read_libsvm", layout, args, _read)
    sizes = heights if partition.is_auto(chunks) else explicit_chunks(chunks, layout.shape, False)

    def sparse(label: str, layout: Layout, item: int) -> Any:
        node = Blockwise(label, layout, (source, item), getitem)
        return wrap(node).rechunk(sizes).to_device(device)

    def dense(label: str, item: int, dtype: Any) -> Any:
        return as_dask_array(_vector(label, source, item, dtype), (sizes,), device)

    indicator = Layout(
        check_shape((sum(heights), classes)), np.dtype(np.float64), heights, entries=sum(heights)
    )
    x = sparse("libsvm_features", layout, 0)
    y = sparse("libsvm_labels", indicator, 1) if multilabel else dense("libsvm_labels", 1, "f8")
    return (x, y, dense("libsvm_query_ids", 2, "i8")) if query_id else (x, y)
