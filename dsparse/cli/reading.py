"""Opening the array that a command is given, and the readers' flags."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import click

import dsparse as ds
from dsparse.cli import formats
from dsparse.cli.flags import Numbers, flag_group, json_object
from dsparse.cli.session import Session

if TYPE_CHECKING:
    from dsparse.array.classes import SparseArray

_TRIPLET_FLAGS = ("columns", "shape", "header", "duplicates", "labels")
#: Each format's reader, and the flags that are its own.
_READERS = {
    "zarr": ("read_zarr", ()),
    "anndata": ("read_anndata", ("element",)),
    "10x": ("read_10x", ("genome",)),
    "mtx": ("read_mtx", ()),
    "libsvm": ("read_libsvm", ("n_features", "zero_based", "multilabel")),
    "triplets": ("read_triplets", _TRIPLET_FLAGS),
    "parquet": ("read_triplets", _TRIPLET_FLAGS),
    "npz": ("load", ()),
}
_COMMON_FLAGS = ("chunks", "dtype", "storage_options")


class Opened(NamedTuple):
    format: str
    array: "SparseArray"
    #: LIBSVM's ``y``, and its query ids if there are any.
    targets: tuple[Any, ...] = ()
    #: The names of the rows and columns: two frames, or two indexes.
    labels: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Reading:
    format: str | None
    element: str | None
    genome: str | None
    columns: list[Any] | None
    shape: tuple[int, ...] | None
    header: bool | None
    duplicates: str | None
    labels: str | bool | None
    n_features: int | None
    zero_based: bool | None
    multilabel: bool | None
    chunks: int | None
    dtype: str | None
    storage_options: dict[str, Any] | None

    def open(self, path: str, session: Session, target: str | None = None) -> Opened:
        """Names and query ids are read too if ``target``, the format to be written, holds them."""
        from dsparse.io.paths import find

        first = find(path, self.storage_options)[0]
        name = self.format or formats.detect(first)
        reader, own_flags = _READERS[name]
        options = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "format"}
        options = {flag: value for flag, value in options.items() if value is not None}
        for flag in options.keys() - {*own_flags, *_COMMON_FLAGS}:
            raise click.UsageError(
                f"--{flag.replace('_', '-')} does not apply to {first.location}, "
                f"whose format is {name}"
            )
        if session.gpus is not None:
            options["device"] = "cuda"
        if target == "anndata" and name in ("anndata", "10x"):
            options["labels"] = True
        if target == name == "libsvm":
            options["query_id"] = formats.has_query_ids(first)
        result = getattr(ds, reader)(path, **options)
        if name == "libsvm":
            return Opened(name, result[0], targets=result[1:])
        if "labels" in options:
            return Opened(name, result[0], labels=result[1:])
        if not isinstance(result, ds.SparseArray):
            raise ValueError(f"{first.location} is not one sparse array: open it with dsparse.load")
        return Opened(name, result)


def _columns(context: click.Context, flag: click.Parameter, text: str | None) -> list[Any] | None:
    if text is None:
        return None
    return [int(part) if part.isdecimal() else part for part in map(str.strip, text.split(","))]


reading_flags = flag_group(
    "reading",
    Reading,
    click.option(
        "--format",
        type=click.Choice(formats.READABLE),
        help="The input's format.  [default: by extension and content]",
    ),
    click.option("--dtype", metavar="T", help="Read the values as this NumPy type."),
    click.option("--chunks", type=click.IntRange(1), metavar="ROWS", help="Rows in a block."),
    click.option(
        "--storage-options", callback=json_object, metavar="JSON", help="fsspec's, for the input."
    ),
    click.option("--element", metavar="NAME", help="AnnData: X, raw/X, layers/counts..."),
    click.option("--genome", metavar="NAME", help="10x: the genome to read."),
    click.option(
        "--columns",
        callback=_columns,
        metavar="ROW,COL[,VALUE]",
        help="Triplets: the columns, by name or by position from 0.",
    ),
    click.option("--shape", type=Numbers(), metavar="M,N", help="Triplets: the array's shape."),
    click.option(
        "--header/--no-header", default=None, help="Triplets: whether the first line holds names."
    ),
    click.option(
        "--duplicates",
        type=click.Choice(["sum", "max", "error"]),
        help="Triplets: what a repeated position does.  [default: sum]",
    ),
    click.option(
        "--labels",
        type=click.Choice(["separate", "shared"]),
        callback=lambda context, flag, value: value == "separate" or value,
        help="Triplets: ids are names, numbered for each axis or, for a graph, for both.",
    ),
    click.option("--n-features", type=click.IntRange(0), metavar="N", help="LIBSVM: the width."),
    click.option("--zero-based/--one-based", default=None, help="LIBSVM: the first index."),
    click.option("--multilabel", is_flag=True, default=None, help="LIBSVM: rows have many labels."),
)
