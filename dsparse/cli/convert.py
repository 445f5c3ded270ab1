"""``dsparse convert``: from any format that is read to any that is written."""

from typing import Any

import click

import dsparse as ds
from dsparse.cli import formats
from dsparse.cli.flags import json_object
from dsparse.cli.reading import Opened, Reading, reading_flags
from dsparse.cli.session import Session, session_flags


def _arranged(opened: Opened, transpose: bool, stype: str | None) -> Opened:
    a = opened.array
    if not transpose:
        return opened._replace(array=a.tostype(stype or a.stype))
    # A.T alone would turn row blocks into column blocks, and leave the work to every later reader.
    kept = "csr" if a.stype == "row_sparse" and a.ndim == 2 else a.stype
    return opened._replace(array=a.T.tostype(stype or kept), labels=opened.labels[::-1])


def _write(opened: Opened, path: str, target: str, transposed: bool, **options: Any) -> str | None:
    """Returns what was read and has no place in the output, if anything."""
    a = opened.array
    if target == "libsvm":
        if transposed or not opened.targets:
            raise ValueError(
                "a LIBSVM file needs a label for each row, which only an untransposed LIBSVM "
                "input has: in Python, call A.to_libsvm(path, y)"
            )
        a.to_libsvm(path, **dict(zip(("y", "query_id"), opened.targets)), **options)
        return None
    if target == "npz":
        ds.save(path, a, **options)
    elif target == "anndata":
        a.to_anndata(path, *opened.labels, **options)
    else:
        getattr(a, f"to_{target}")(path, **options)
    if opened.targets:
        return "the LIBSVM labels"
    if target == "anndata":
        return (
            "any other layers, embeddings, graphs and metadata"
            if opened.format == "anndata"
            else None
        )
    has_names = opened.labels or opened.format in ("anndata", "10x")
    return "the row and column names" if has_names else None


@click.command()
@click.argument("src")
@click.argument("dst")
@click.option(
    "--to",
    type=click.Choice(formats.WRITABLE),
    help="The output's format.  [default: by extension; .zarr is the dsparse store]",
)
@click.option("--transpose", is_flag=True, help="Swap rows and columns.")
@click.option(
    "--stype",
    type=click.Choice(["csr", "csc", "row_sparse"]),
    help="The output's storage type.  [default: the input's]",
)
@click.option("--overwrite", is_flag=True, help="Replace DST if it exists.")
@click.option("--resume", is_flag=True, help="Finish an interrupted write of a dsparse store.")
@click.option(
    "--dst-storage-options",
    callback=json_object,
    metavar="JSON",
    help="fsspec's, for the output.",
)
@reading_flags
@session_flags
def convert(
    src: str,
    dst: str,
    to: str | None,
    transpose: bool,
    stype: str | None,
    overwrite: bool,
    resume: bool,
    dst_storage_options: dict[str, Any] | None,
    reading: Reading,
    session: Session,
) -> None:
    """Write an array in another format. DST appears whole or not at all."""
    target = to or formats.by_extension(dst)
    if target not in formats.WRITABLE:
        raise click.UsageError(
            f"the name of the output gives no format that can be written: "
            f"pass --to with one of {', '.join(formats.WRITABLE)}"
        )
    if resume and target != "zarr":
        raise click.UsageError("--resume works only when the output is a dsparse store")
    options: dict[str, Any] = {"overwrite": overwrite, "storage_options": dst_storage_options}
    options |= {"resume": True} if resume else {}
    with session.open():
        opened = reading.open(src, session, target)
        left_out = _write(_arranged(opened, transpose, stype), dst, target, transpose, **options)
    if left_out:
        click.echo(f"dsparse: the output leaves out {left_out}", err=True)
