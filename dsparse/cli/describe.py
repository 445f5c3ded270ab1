"""The commands that look at an array: ``info``, ``stats`` and ``spy``."""

import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dsparse.cli.flags import writable_file
from dsparse.cli.reading import Reading, reading_flags
from dsparse.cli.session import Session, session_flags

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray

_json_flag = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def _for_json(value: Any) -> Any:
    """JSON has no complex numbers, no NaN and no infinity."""
    if isinstance(value, complex):
        return [_for_json(value.real), _for_json(value.imag)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _show(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({name: _for_json(value) for name, value in facts.items()}))
        return
    width = max(map(len, facts))
    for name, value in facts.items():
        text = " x ".join(map(str, value)) if name == "shape" else value
        click.echo(f"{name:{width}}  {'undefined' if value is None else text}")


@click.command()
@click.argument("path")
@_json_flag
@reading_flags
@session_flags
def info(path: str, as_json: bool, reading: Reading, session: Session) -> None:
    """Print the shape, dtype, blocks, stored entries and bytes.

    The bytes are those of the blocks in memory. Entries are counted only where the format does
    not record them.
    """
    with session.open():
        from dask.utils import format_bytes

        from dsparse.display.summary import block_bytes

        opened = reading.open(path, session)
        a, layout = opened.array, opened.array._node.layout
        entries = int(a.nnz.compute()) if layout.counts is None else int(sum(layout.counts))
    nbytes = block_bytes(layout, entries)
    facts = {
        "format": opened.format,
        "stype": a.stype,
        "shape": a.shape,
        "dtype": str(a.dtype),
        "blocks": a.npartitions,
        "nnz" if as_json else "stored entries": entries,
        "bytes": nbytes if as_json or nbytes < 1024 else f"{nbytes} ({format_bytes(nbytes)})",
    }
    _show(facts, as_json)


def statistics(a: "SparseArray") -> dict[str, Any]:
    """All in one computation, so each block is read once. What is undefined is None."""
    import dask

    lazy = {
        "nnz": a.nnz,
        "sum": a.sum(),
        "min": a.min() if a.size else None,
        "max": a.max() if a.size else None,
        "norm": a.norm(),
        "trace": a.trace() if a.ndim == 2 else None,
    }
    defined = {name: value for name, value in lazy.items() if value is not None}
    values = {name: value.item() for name, value in zip(defined, dask.compute(*defined.values()))}
    return {"shape": a.shape, "dtype": str(a.dtype), **lazy, **values}


@click.command()
@click.argument("path")
@_json_flag
@reading_flags
@session_flags
def stats(path: str, as_json: bool, reading: Reading, session: Session) -> None:
    """Print the shape, dtype, nnz, sum, min, max, norm and trace.

    They come from one pass. Unstored zeros count, and the norm is Frobenius's.
    """
    with session.open():
        facts = statistics(reading.open(path, session).array)
    _show(facts, as_json)


def _png(context: click.Context, argument: click.Parameter, path: Path) -> Path | None:
    # The name is checked so that swapped arguments cannot overwrite the data with a picture.
    if path.suffix.lower() != ".png":
        raise click.BadParameter(f"the picture is a PNG, but {path} does not end in .png")
    return writable_file(context, argument, path)


@click.command()
@click.argument("path")
@click.argument(
    "out", type=click.Path(dir_okay=False, path_type=Path), callback=_png, metavar="OUT.png"
)
@click.option(
    "--size",
    type=click.IntRange(1),
    default=512,
    show_default=True,
    metavar="N",
    help="Pixels on the longer side.",
)
@reading_flags
@session_flags
def spy(path: str, out: Path, size: int, reading: Reading, session: Session) -> None:
    """Draw where the non-zeros are, as a density image."""
    with session.open():
        reading.open(path, session).array.spy(out, size=size)
