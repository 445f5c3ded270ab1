"""Count matrices from 10x Genomics' Cell Ranger, as a folder or an HDF5 file."""

import re
import zlib
from typing import Any

import numpy as np

from dsparse.errors import FormatError, require
from dsparse.expr.columns import take_columns
from dsparse.expr.nodes import Node
from dsparse.io import file_blocks, paths
from dsparse.io.anndata.labels import as_text
from dsparse.io.containers import matrices
from dsparse.io.containers.hdf5 import Hdf5File
from dsparse.io.matrix_market.reading import mtx_node

_MATRIX = re.compile(r"(.*)matrix\.mtx(\.gz|\.bz2)?")
#: Scanpy's name for each column of ``var``, and its dataset in an HDF5 file.
_FEATURES = {
    "gene_ids": ("features/id", "genes"),
    "feature_types": ("features/feature_type",),
    "genome": ("features/genome",),
}


def read_10x(
    path: Any,
    genome: str | None = None,
    *,
    labels: bool = False,
    chunks: Any = "auto",
    dtype: Any = None,
    device: str | None = None,
    storage_options: paths.Options = None,
) -> Any:
    """A CSR array of cells by features, from a Cell Ranger folder or ``.h5`` file.

    Features of every type are kept. ``genome`` picks one genome's features, and is needed where
    each genome has a matrix of its own. ``labels=True`` returns ``(A, obs, var)``: DataFrames
    indexed by barcode and by feature name.
    """
    file = paths.find_one(path, storage_options)
    node, obs, var = (_from_folder if file.is_folder else _from_hdf5)(file, genome, labels, chunks)
    array = file_blocks.with_options(node, False, chunks, dtype, device)
    return (array, obs, var) if labels else array


def _choose(genome: str | None, known: list[str], location: str) -> str:
    if genome in known or (genome is None and len(known) == 1):
        return known[0] if genome is None else genome
    raise ValueError(f"{location} holds the genomes {known}: genome= must be one, not {genome!r}")


def _tables(node: Node, barcodes: Any, names: Any, columns: dict[str, Any]) -> tuple[Any, Any]:
    pd = require("pandas", "anndata")
    if len(barcodes) != node.shape[0] or {*map(len, [names, *columns.values()])} != {node.shape[1]}:
        raise FormatError(
            f"there are {len(barcodes)} barcodes and {len(names)} features, "
            f"but the matrix has {node.shape[0]} and {node.shape[1]} "
            "(the tables may have no title or header)"
        )
    return pd.DataFrame(index=barcodes), pd.DataFrame(columns, index=names)


def _from_hdf5(
    file: paths.File, genome: str | None, labels: bool, chunks: Any
) -> tuple[Node, Any, Any]:
    container, obs, var = Hdf5File(file), None, None
    with container.open() as root:
        groups = [name for name in root if f"{name}/barcodes" in root]
        if not groups:
            raise FormatError("no group holds barcodes and a matrix, so this is not a 10x file")
        shared = "matrix" in groups
        group = root["matrix" if shared else _choose(genome, groups, file.location)]
        # Features by cells in CSC is already cells by features in CSR.
        shape = matrices.checked_shape(group["shape"][()])[::-1]
        node = matrices.compressed_node("read_10x", container, group, shape, chunks)
        picking = shared and genome is not None
        if labels or picking:
            columns = {
                column: as_text(group[name][()])
                for column, names in _FEATURES.items()
                for name in names
                if name in group
            }
            names = as_text(group["features/name" if shared else "gene_names"][()])
            obs, var = _tables(node, as_text(group["barcodes"][()]), names, columns)
        if picking:
            chosen = _choose(genome, sorted(set(columns.get("genome", [])) - {""}), file.location)
            kept = np.flatnonzero(columns["genome"] == chosen)
            node, var = take_columns(node, kept), var.iloc[kept]  # type: ignore[union-attr]
    return node, obs, var


def _matrices_in(folder: paths.File) -> list[paths.File]:
    found = [f for f in folder.children() if _MATRIX.fullmatch(f.name) and f.name[0] != "."]
    if len({_MATRIX.sub(r"\1", file.name) for file in found}) > 1:
        names = [file.name for file in found]
        raise ValueError(f"{folder.location} holds several matrices, {names}: give each a folder")
    return found


def _from_folder(
    folder: paths.File, genome: str | None, labels: bool, chunks: Any
) -> tuple[Node, Any, Any]:
    if not _matrices_in(folder):
        inner = {f.name: f for f in folder.children() if f.is_folder and _matrices_in(f)}
        if not inner:
            raise FormatError(f"{folder.location} holds no matrix.mtx, so it is not a 10x folder")
        folder = inner[_choose(genome, list(inner), folder.location)]
    elif genome not in (None, folder.name):
        raise ValueError(f"{folder.location} does not record genomes: leave out genome=")
    matrix = _matrices_in(folder)[0]
    node = mtx_node(matrix, transposed=True, chunks=chunks)
    if not labels:
        return node, None, None
    prefix = _MATRIX.sub(r"\1", matrix.name)
    barcodes = _read_table(folder, prefix, "barcodes")[0]
    ids, *others = _read_table(folder, prefix, "features|genes")
    columns = dict(zip(_FEATURES, [ids, *others[1:2]]))
    with file_blocks.blaming(folder.location):
        if not others and len(ids) and all(re.search("[,; ]", line) for line in ids):
            raise FormatError(f"the fields of a feature must be separated by tabs: {ids[0]!r}")
        return node, *_tables(node, barcodes, others[0] if others else ids, columns)


def _read_table(folder: paths.File, prefix: str, kinds: str) -> list[Any]:
    """The columns of a table, as text."""
    pd, pattern = require("pandas", "anndata"), rf"{re.escape(prefix)}({kinds})\.tsv(\.gz|\.bz2)?"
    file = next((f for f in folder.children() if re.fullmatch(pattern, f.name)), None)
    if file is None:
        raise FormatError(f"{folder.location} holds no {prefix}{kinds.partition('|')[0]}.tsv")
    with (
        file_blocks.blaming(file.location, ValueError, EOFError, OSError, zlib.error),
        file.open(compression="infer") as stream,
    ):
        table = pd.read_csv(stream, sep="\t", header=None, dtype=object, na_filter=False)
    table = table[(table != "").any(axis=1)]  # spreadsheets leave rows of bare tabs
    return [table[column].to_numpy() for column in table]
