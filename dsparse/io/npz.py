"""Arrays in NumPy's ``.npz`` archives, in SciPy's layout for each sparse one.

One sparse array has its members at the top, as ``scipy.sparse.save_npz`` writes them. Otherwise
the member ``contents`` describes the items as JSON, and item ``i`` has its members under ``i/``.
"""

import json
import math
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse

from dsparse.array import construction
from dsparse.array.arguments import check_shape
from dsparse.array.base import STYPES, Collection
from dsparse.array.conversion import block_node
from dsparse.blocks import Block, RowSparse, index_dtype, to_device
from dsparse.errors import FormatError
from dsparse.expr.lowering import feed
from dsparse.graph import partition
from dsparse.io import file_blocks, jobs, paths
from dsparse.io.atomic import Draft
from dsparse.kernels.canonical import canonical_rows, checked_csr
from dsparse.kernels.convert import from_coordinates, is_sparse, move_block, storable

_CONTENTS = "contents"
#: Deflate cannot shrink anything further than this.
_BEST_COMPRESSION = 1100
#: For formats that store nothing for each row, where CSR needs an offset.
_MOST_ROWS = 1 << 28
_DAMAGED = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    EOFError,
    KeyError,
    IndexError,
    TypeError,
    ValueError,
    RuntimeError,
    SyntaxError,
    tokenize.TokenError,
)
_INT64 = np.dtype(np.int64)


def save(
    path: Any, x: Any, *, overwrite: bool = False, storage_options: paths.Options = None
) -> None:
    """Save an array, or a list or dict of sparse and dense arrays, as one ``.npz`` file.

    SciPy loads a single CSR or CSC array. Sparse arrays stream to the file block by block.

    >>> import dsparse as ds, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ds.save(f"{folder}/model.npz", {"weights": ds.eye(2), "bias": np.ones(2)})
    ...     ds.load(f"{folder}/model.npz")["bias"]
    array([1., 1.])
    """
    names = list(x) if isinstance(x, Mapping) else None
    if names and not all(isinstance(name, str) for name in names):
        raise TypeError(f"the names of arrays must be strings, but they are {names}")
    form = "dict" if names is not None else "list" if isinstance(x, (list, tuple)) else "one"
    items = list(map(_savable, [x] if form == "one" else x if names is None else x.values()))
    kinds = list(map(_kind, items))
    with (
        Draft.of_file(path, overwrite, storage_options) as draft,
        draft.open_final() as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        if form == "one" and kinds == ["sparse"]:
            return _save_sparse(archive, "", items[0], draft)
        contents = json.dumps({"form": form, "names": names, "kinds": kinds})
        _save_dense(archive, _CONTENTS, np.array(contents.encode()))
        for i, item in enumerate(items):
            if isinstance(item, Collection):
                _save_sparse(archive, f"{i}/", item, draft)
            else:
                dense = item.compute() if isinstance(item, da.Array) else item
                _save_dense(archive, f"{i}/data", to_device(dense, "cpu"))


def _kind(x: Any) -> str:
    return "sparse" if isinstance(x, Collection) else "dask" if isinstance(x, da.Array) else "numpy"


def _savable(x: Any) -> Any:
    if isinstance(x, Collection) or is_sparse(x) or is_sparse(getattr(x, "_meta", None)):
        return construction.asarray(x)
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError("masked arrays are not supported: fill them first")
    dense = x if isinstance(x, da.Array) else np.asarray(to_device(x, "cpu"))
    if dense.dtype.hasobject:
        raise TypeError(f"only arrays can be saved, and not Python objects: got {type(x).__name__}")
    return dense


def _save_dense(archive: zipfile.ZipFile, name: str, value: Any) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)


def _stage(draft: Draft, prefix: str, width: Any, task: int, rows: range, block: Block) -> int:
    block = move_block(block, "cpu")
    if isinstance(block, RowSparse):
        buffers = {"data": block.data, "indices": block.indices + rows.start}
    else:
        buffers = {"data": block.data, "indices": block.indices.astype(width, copy=False)}
        buffers["indptr"] = block.indptr[task > 0 :].astype(_INT64)
    for name, buffer in buffers.items():
        draft.write_part(f"{prefix}{name}-{task}", buffer.reshape(-1).view(np.uint8).data)
    return len(block.indices)


def _save_sparse(archive: zipfile.ZipFile, prefix: str, a: Collection, draft: Draft) -> None:
    node = block_node(a)
    tasks = range(len(node.chunks))
    width = _INT64 if node.row_sparse else index_dtype(*node.shape)
    stage = partial(_stage, draft, prefix, width)
    counts = jobs.run(
        node.title("save"), stage, tasks, partition.spans(node.chunks), feed(node, node.chunks)
    )
    row_shape = node.shape[1:] if node.row_sparse else ()
    members = {"data": ((sum(counts), *row_shape), node.dtype), "indices": ((sum(counts),), width)}
    if not node.row_sparse:
        members["indptr"] = (node.shape[0] + 1,), _INT64
    for name, (shape, dtype) in members.items():
        with archive.open(f"{prefix}{name}.npy", "w", force_zip64=True) as member:
            header = {"descr": dtype.str, "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(member, header)
            before = 0
            for task, count in zip(tasks, counts):
                with draft.fs.open(draft.part(f"{prefix}{name}-{task}"), "rb") as part:
                    if name == "indptr":
                        member.write((np.frombuffer(part.read(), _INT64) + before).tobytes())
                    else:
                        shutil.copyfileobj(part, member, 4 << 20)
                before += count
    small = {"format": a.stype.encode(), "shape": a.shape, "_is_array": True}
    for name, value in small.items():
        _save_dense(archive, prefix + name, value)


def load(
    path: Any,
    *,
    chunks: Any = "auto",
    dtype: Any = None,
    device: str | None = None,
    storage_options: paths.Options = None,
) -> Any:
    """What ``save`` wrote, or the array that ``scipy.sparse.save_npz`` wrote.

    The file is read into this process's memory now. Sparse arrays keep their type, or become CSR
    if dsparse lacks it, and take the options. Dense ones are NumPy or dask arrays, as they were.
    """
    file = paths.find_one(path, storage_options)
    with (
        file_blocks.blaming(file.location, *_DAMAGED),
        file.open() as stream,
        zipfile.ZipFile(stream) as archive,
        file.open() as second_stream,
        zipfile.ZipFile(second_stream) as second,
        ThreadPoolExecutor(1) as helper,
    ):
        read = partial(_read_member, archive, file.size)
        later = partial(_read_member, second, file.size)
        load_item = partial(_load_item, read, lambda name: helper.submit(later, name))
        present = archive.namelist()
        if f"{_CONTENTS}.npy" in present:
            contents = json.loads(read(_CONTENTS).item())
            form, names = contents["form"], contents["names"]
            items = [load_item(f"{i}/", kind) for i, kind in enumerate(contents["kinds"])]
        elif "format.npy" in present:
            form, names, items = "one", None, [load_item("", "sparse")]
        else:
            raise FormatError("neither dsparse nor SciPy wrote this archive: try numpy.load")
    items = [
        construction.asarray(item, chunks=chunks, dtype=dtype, device=device, copy=False)
        if is_sparse(item)
        else item
        for item in items
    ]
    return items[0] if form == "one" else items if form == "list" else dict(zip(names, items))


def _read_member(archive: zipfile.ZipFile, file_size: int, name: str) -> np.ndarray[Any, Any]:
    """NumPy allocates whatever size a header claims, so that is checked first."""
    info = archive.getinfo(f"{name}.npy")
    if not 0 <= info.header_offset < file_size:
        raise FormatError(f"{name} lies outside the file")
    with archive.open(info) as member:
        old = np.lib.format.read_magic(member) == (1, 0)
        header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = header(member)
        if dtype.hasobject:
            raise FormatError(f"{name} is pickled, and a pickle is never loaded")
        nbytes = math.prod(shape) * dtype.itemsize
        if member.tell() + nbytes != info.file_size or nbytes > _BEST_COMPRESSION * file_size:
            raise FormatError(f"{name} claims {nbytes:,} bytes, which the file does not hold")
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _load_item(read: Any, start_reading: Any, prefix: str, kind: str) -> Any:
    """A dense array, or a sparse one in memory whose structure has been checked."""
    if kind != "sparse":
        data = read(f"{prefix}data")
        return da.from_array(data) if kind == "dask" else data
    stype = str(read(f"{prefix}format").astype(str))
    shape = check_shape(read(f"{prefix}shape").tolist(), stype == "row_sparse")
    indices = start_reading(f"{prefix}indices") if stype in STYPES else None
    data = read(f"{prefix}data")
    if indices and stype == "row_sparse":
        return canonical_rows(data, indices.result(), shape)
    data = data.astype(storable(data.dtype, row_sparse=False), copy=False)
    if indices:
        order = -1 if stype == "csc" else 1
        block = checked_csr(data, indices.result(), read(f"{prefix}indptr"), shape[::order])
        return block.T if stype == "csc" else block
    if shape[0] > _MOST_ROWS:
        raise FormatError(f"{shape[0]:,} rows in {stype} format are over the limit, {_MOST_ROWS:,}")
    if stype == "coo":
        try:
            rows, columns = read("row"), read("col")
        except KeyError:
            rows, columns = read("coords")
        return from_coordinates(data, rows, columns, shape)
    if stype == "dia":
        return scipy.sparse.dia_array((data, read("offsets")), shape=shape).tocsr()
    if stype == "bsr":
        tiles = scipy.sparse.bsr_array((data, read("indices"), read("indptr")), shape=shape)
        tiles.check_format(full_check=True)
        return tiles.tocsr()
    raise FormatError(f"the sparse format {stype!r} is unknown")
