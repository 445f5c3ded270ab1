"""Writing an array, with its labels, as AnnData."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef

from dsparse.array.base import Collection
from dsparse.blocks import Buffer, to_device
from dsparse.errors import require
from dsparse.expr import storage
from dsparse.graph.operands import Feed, with_known_chunks
from dsparse.graph.tasks import layers_of
from dsparse.io import atomic, jobs, paths
from dsparse.io.anndata.staged import Staged, Window
from dsparse.io.atomic import Draft

#: Numbers in one chunk of the file, and chunks in one task.
CHUNK_ENTRIES, _CHUNKS_A_TASK = 1 << 19, 8
#: A longer axis without a table gets empty names: numbering it would take gigabytes.
_MOST_NUMBERED = 50_000_000
_EMPTY_GROUPS = ("layers", "obsp", "uns", "varm", "varp")
_FOLDER_NAMES = {"X", "obs", "var", "obsm", "raw", *_EMPTY_GROUPS}
_FOLDER_NAMES |= {".zgroup", ".zattrs", ".zmetadata", "zarr.json", ".DS_Store"}
_DENSE_ENCODING = {"encoding-type": "array", "encoding-version": "0.2.0"}


def to_anndata(
    a: Collection,
    path: Any,
    obs: Any = None,
    var: Any = None,
    obsm: Mapping[str, Any] | None = None,
    *,
    overwrite: bool = False,
    storage_options: paths.Options = None,
) -> None:
    """Write the array as ``X`` of an AnnData: an h5ad file if ``path`` ends so, or a Zarr folder.

    ``obs`` and ``var`` are DataFrames, or names, for the rows and the columns. ``obsm`` maps names
    to arrays with a row for each row. The array is computed once, on the workers.
    """
    if a.ndim != 2:
        raise ValueError(f"AnnData holds matrices, but the array has shape {a.shape}")
    is_file = os.fspath(path).lower().endswith((".h5ad", ".h5"))
    belongs = None if is_file else _FOLDER_NAMES.__contains__
    draft = Draft.of_folder(path, overwrite, storage_options, belongs=belongs)
    tables = {"obs": _table("obs", obs, a.shape[0]), "var": _table("var", var, a.shape[1])}
    extras = {name: _row_aligned(name, x, a.shape[0]) for name, x in (obsm or {}).items()}
    with draft:
        (_write_h5ad if is_file else _write_zarr)(a, draft, tables, extras)


def _table(name: str, given: Any, length: int) -> Any:
    pd = require("pandas", "anndata")
    if given is None:
        given = pd.RangeIndex(length if length <= _MOST_NUMBERED else 0)
    elif not isinstance(given, Mapping) and len(given) != length:
        raise ValueError(f"{name} has {len(given)} rows, but the axis has {length}")
    if isinstance(given, Mapping):
        given = pd.DataFrame(dict(given), index=pd.RangeIndex(length))
    table = given if isinstance(given, pd.DataFrame) else pd.DataFrame(index=pd.Index(given))
    return _with_plain_text(table.set_axis(table.index.astype(str).fillna("nan").astype(object)))


def _with_plain_text(table: Any) -> Any:
    """Text as objects, or as categories if some is missing.

    AnnData 0.12 refuses pandas' string types, and later ones write what older ones cannot read.
    """
    is_text = require("pandas", "anndata").api.types.is_string_dtype
    table = table.copy(deep=False)
    for label in table:
        column = table[label]
        if is_text(column.dtype):
            column = column.astype("category" if column.hasnans else object)
        if column.dtype == "category" and is_text(column.cat.categories.dtype):
            column = column.cat.rename_categories(column.cat.categories.astype(object))
        table[label] = column
    return table


def _row_aligned(name: str, x: Any, height: int) -> Any:
    if not isinstance(name, str) or "/" in name or name.startswith(".") or not name:
        raise ValueError(f"{name!r} cannot name an entry of obsm")
    x = with_known_chunks(x) if isinstance(x, da.Array) else x
    x = x if hasattr(x, "shape") else np.asarray(x)
    if x.shape[:1] != (height,):
        raise ValueError(f"obsm[{name!r}] has shape {x.shape}, but the array has {height} rows")
    if isinstance(x, Collection):
        return x.to_device("cpu").tostype("csr").compute()
    return x if isinstance(x, da.Array) else to_device(x, "cpu")


def _write_labels(root: Any, a: Collection, tables: dict[str, Any], extras: dict[str, Any]) -> Any:
    """All that is small. Returns the group for the matrix."""
    write_elem = require("anndata.io", "anndata").write_elem
    root.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
    for name in _EMPTY_GROUPS:
        write_elem(root, name, {})
    for (name, table), length in zip(tables.items(), a.shape):
        if len(table) == length:
            write_elem(root, name, table)
        else:
            resizable: dict[str, Any] = {"chunks": (CHUNK_ENTRIES,)}
            if hasattr(root, "filename"):  # HDF5
                resizable["maxshape"] = (None,)
            write_elem(root, name, table, dataset_kwargs=resizable)
            root[name]["_index"].resize((length,))
    in_memory = {
        name: _with_plain_text(x.set_axis(tables["obs"].index)) if hasattr(x, "set_axis") else x
        for name, x in extras.items()
        if not isinstance(x, da.Array)
    }
    write_elem(root, "obsm", in_memory)
    matrix = root.create_group("X")
    kind = "csc_matrix" if a.stype == "csc" else "csr_matrix"
    matrix.attrs.update({"encoding-type": kind, "encoding-version": "0.1.0", "shape": a.shape})
    return matrix


def _write_h5ad(
    a: Collection, draft: Draft, tables: dict[str, Any], extras: dict[str, Any]
) -> None:
    """HDF5 has one writer, so this process copies the staged blocks, a few at a time."""
    h5py, local = require("h5py", "anndata"), paths.is_local(draft.fs)
    with tempfile.TemporaryDirectory(dir=draft.staging if local else None) as folder:
        path = os.path.join(folder, "whole")
        with h5py.File(path, "w") as root:
            matrix = _write_labels(root, a, tables, extras)
            staged = Staged.write(storage.to_csr(a._node), draft)
            for name, (length, dtype) in staged.arrays().items():
                step = (max(1, min(length, CHUNK_ENTRIES // 8)),)
                matrix.create_dataset(name, (length,), dtype, chunks=step, maxshape=(None,))
            for window in staged.windows(CHUNK_ENTRIES * _CHUNKS_A_TASK):
                for name, part in window.read().items():
                    matrix[name][window.start : window.start + len(part)] = part
            atomic.remove(draft.fs, staged.generation.path)
            for name, x in extras.items():
                if isinstance(x, da.Array):
                    dense = root["obsm"].create_dataset(name, data=to_device(x.compute(), "cpu"))
                    dense.attrs.update(_DENSE_ENCODING)
        if local:
            return draft.commit_part(os.path.relpath(path, draft.staging))
        with open(path, "rb") as file, draft.open_final() as final:
            shutil.copyfileobj(file, final)


def _compressor() -> Any:
    return require("numcodecs", "anndata").Blosc("lz4", 5, shuffle=1)


def _write_zarr(
    a: Collection, draft: Draft, tables: dict[str, Any], extras: dict[str, Any]
) -> None:
    """zarr-python and AnnData make the metadata in memory, and tasks write the large chunks."""
    zarr, documents = require("zarr", "anndata"), dict[str, Any]()
    root = zarr.open_group(zarr.storage.MemoryStore(documents), mode="w", zarr_format=2)
    matrix = _write_labels(root, a, tables, extras)
    staged = Staged.write(storage.to_csr(a._node), draft)

    def create(group: Any, name: str, shape: tuple[int, ...], dtype: Any, step: int) -> Any:
        chunks = tuple(max(size, 1) for size in (step, *shape[1:]))
        return group.create_array(
            name, shape=shape, dtype=dtype, chunks=chunks, compressors=_compressor()
        )

    layouts = {}
    for name, (length, dtype) in staged.arrays().items():
        array = create(matrix, name, (length,), dtype, min(length, CHUNK_ENTRIES))
        layouts[name] = array.chunks[0], dtype
    windows = staged.windows(CHUNK_ENTRIES * _CHUNKS_A_TASK)
    jobs.run("write_anndata", partial(_write_window, draft, layouts), windows)
    atomic.remove(draft.fs, staged.generation.path)
    for name, x in extras.items():
        if isinstance(x, da.Array):
            step = max(1, min(len(x), CHUNK_ENTRIES * len(x) // max(x.size, 1)))
            create(root["obsm"], name, x.shape, x.dtype, step).attrs.update(_DENSE_ENCODING)
            _write_dense(draft, f"obsm/{name}", x, step)
    zarr.consolidate_metadata(root.store)
    for name, content in documents.items():
        draft.write_part(name, content.to_bytes())
    draft.commit_folder(last=".zgroup")


def _write_window(draft: Draft, layouts: dict[str, tuple[int, Any]], window: Window) -> None:
    for name, part in window.read().items():
        _write_chunks(draft, f"X/{name}", *layouts[name], window.start, part)


def _write_dense(draft: Draft, array: str, x: da.Array, step: int) -> None:
    if x.size:
        x = x.rechunk((step, *x.shape[1:]), method="tasks")
        keys = [TaskRef((x.name, i, *[0] * (x.ndim - 1))) for i in range(x.numblocks[0])]
        write = partial(_write_chunks, draft, array, step, x.dtype)
        jobs.run("write_obsm", write, range(0, len(x), step), Feed(keys, layers_of(x)))


def _write_chunks(
    draft: Draft, array: str, step: int, dtype: Any, start: int, rows: Buffer
) -> None:
    """Rows from ``start`` on, as whole chunks. Zarr pads the last one."""
    rows = to_device(rows, "cpu")
    for top in range(0, len(rows), step):
        chunk = np.ascontiguousarray(rows[top : top + step], dtype)
        if len(chunk) < step:
            chunk = np.pad(chunk, [(0, step - len(chunk))] + [(0, 0)] * (chunk.ndim - 1))
        key = str((start + top) // step) + ".0" * (chunk.ndim - 1)
        draft.write_part(f"{array}/{key}", _compressor().encode(chunk))
