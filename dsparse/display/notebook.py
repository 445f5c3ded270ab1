"""The notebook's view of an array: its facts, and a picture of its blocks. Nothing is computed."""

from html import escape
from itertools import pairwise

from dask.utils import format_bytes

from dsparse.array.base import Collection
from dsparse.display.summary import block_bytes

_SIDE, _MIN_SIDE = 160, 40
#: More blocks than this are drawn in groups, so that the page stays small and the lines distinct.
_MOST_STRIPS = 40


def _facts(a: Collection) -> dict[str, str]:
    layout = a._node.layout
    shortest, longest = min(layout.chunks), max(layout.chunks)
    heights = f"{longest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
    facts = {
        "Shape": str(a.shape),
        "Data type": str(a.dtype),
        "Device": a.device,
        "Task name": a._node.title(),
        "Blocks": f"{a.npartitions:,}",
        "Columns in a block" if a._transposed else "Rows in a block": heights,
    }
    if layout.counts is None:
        return facts | {"Stored entries": "not known until computed"}
    entries = sum(layout.counts)
    return facts | {
        "Stored entries": f"{entries:,} ({100 * entries / max(a.size, 1):.4g}%)",
        "Bytes": format_bytes(block_bytes(layout, entries)),
    }


def _picture(a: Collection) -> str:
    """One strip a block, darker the denser it is, where that is known."""
    layout = a._node.layout
    length, longest = max(layout.shape[0], 1), max(*layout.shape[:2], 1)
    along, across = (max(_SIDE * size // longest, _MIN_SIDE) for size in layout.shape[:2])
    count = min(a.npartitions, _MOST_STRIPS)
    groups = [
        slice(*ends) for ends in pairwise(i * a.npartitions // count for i in range(count + 1))
    ]
    heights = [sum(layout.chunks[group]) for group in groups]
    densities = [
        sum(layout.counts[group]) / height if layout.counts and height else 0
        for group, height in zip(groups, heights)
    ]
    strips, start = [], 0.0
    for height, density in zip(heights, densities):
        extent = along * height / length
        (y, x), (tall, wide) = a._oriented((start, 0)), a._oriented((extent, across))
        strips.append(
            f'<rect x="{x:.1f}" y="{y:.1f}" width="{wide:.1f}" height="{tall:.1f}" '
            f'fill-opacity="{0.15 + 0.7 * density / (max(densities) or 1):.2f}"/>'
        )
        start += extent
    tall, wide = (side + 2 for side in a._oriented((along, across)))
    return (
        f'<svg width="{wide}" height="{tall}" viewBox="-1 -1 {wide} {tall}" role="img" '
        f'aria-label="{a.npartitions} blocks" fill="#4292c6" stroke="currentColor" '
        f'stroke-width="0.6">{"".join(strips)}</svg>'
    )


def repr_html(a: Collection) -> str:
    rows = "".join(
        f'<tr><th style="text-align:left;padding-right:1em">{name}</th>'
        f'<td style="text-align:left">{escape(value)}</td></tr>'
        for name, value in _facts(a).items()
    )
    return (
        '<div style="display:flex;gap:2em;align-items:center">'
        f"<div><b>dsparse.{type(a).__name__}</b><table>{rows}</table></div>{_picture(a)}</div>"
    )
