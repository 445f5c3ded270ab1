"""Reading a matrix out of one or more AnnData files."""

from typing import Any, NamedTuple

from dsparse.array.base import wrap
from dsparse.array.joining import concatenate
from dsparse.blocks import Block, Buffer
from dsparse.errors import FormatError, require
from dsparse.expr import columns, storage
from dsparse.expr.nodes import Node, Rowwise
from dsparse.io import file_blocks, paths
from dsparse.io.anndata.labels import axis_table, find, union
from dsparse.io.containers import matrices
from dsparse.io.containers.hdf5 import Hdf5File
from dsparse.io.containers.zarr_folder import ZarrFolder
from dsparse.kernels.canonical import canonical
from dsparse.kernels.columns import place_columns


class _Element(NamedTuple):
    node: Node
    transposed: bool
    obs: Any
    var: Any


def read_anndata(
    path: Any,
    element: str = "X",
    *,
    labels: bool = False,
    chunks: Any = "auto",
    dtype: Any = None,
    device: str | None = None,
    storage_options: paths.Options = None,
) -> Any:
    """A matrix of an AnnData Zarr folder or h5ad file: CSC if it is stored so, and otherwise CSR.

    ``element`` may also be ``"raw/X"``, ``"layers/counts"``, ``"obsp/distances"`` and the like.
    Several paths stack their rows as CSR, with the union of their columns by name, in first-seen
    order. ``labels=True`` returns ``(A, obs, var)``, with pandas DataFrames for the two axes.
    """
    files = paths.find(path, storage_options)
    element = "raw/X" if element == "raw.X" else element.strip("/")
    if len(files) == 1:
        node, transposed, obs, var = _open(files[0], element, chunks, labels, labels)
    else:
        parts = [_open(file, element, "auto", labels, True) for file in files]
        var, places = union([part.var for part in parts], [file.location for file in files])
        placed = [wrap(_placed(part, at, len(var))) for part, at in zip(parts, places)]
        node, transposed = concatenate(placed)._node, False
        obs = require("pandas", "anndata").concat([part.obs for part in parts]) if labels else None
    array = file_blocks.with_options(node, transposed, chunks, dtype, device)
    return (array, obs, var) if labels else array


def _open(file: paths.File, element: str, chunks: Any, obs: bool, var: bool) -> _Element:
    container: matrices.Container = ZarrFolder(file) if file.is_folder else Hdf5File(file)
    with container.open() as root:
        if "dsparse" in root.attrs:
            raise FormatError("this is a dsparse store, not AnnData: use read_zarr")
        if (item := find(root, element)) is None:
            raise FormatError(f"there is no element {element!r}; there are {_elements(root)}")
        node, transposed = _matrix(container, item, chunks)
        tables = [
            axis_table(container, root, element, axis, length) if wanted else None
            for axis, (length, wanted) in enumerate(zip(wrap(node, transposed).shape, (obs, var)))
        ]
    return _Element(node, transposed, *tables)


def _elements(root: Any) -> list[str]:
    names = [name for name in ("X", "raw/X") if find(root, name) is not None]
    for parent in ("layers", "obsm", "obsp", "varm", "varp"):
        if parent in root and matrices.is_group(root[parent]):
            names += [f"{parent}/{name}" for name in sorted(root[parent])]
    return names


def _matrix(container: matrices.Container, item: Any, chunks: Any) -> tuple[Node, bool]:
    if not matrices.is_group(item):
        return matrices.dense_node("read_anndata", container, item, chunks), False
    kind = item.attrs.get("encoding-type", item.attrs.get("h5sparse_format"))
    kind = kind.decode() if isinstance(kind, bytes) else str(kind)
    if kind.removesuffix("_matrix") not in ("csr", "csc"):
        raise FormatError(f"{item.name} is not a matrix: its encoding is {kind}")
    shape = matrices.checked_shape(item.attrs.get("shape", item.attrs.get("h5sparse_shape")))
    transposed = kind.startswith("csc")
    shape = shape[::-1] if transposed else shape
    node = matrices.compressed_node("read_anndata", container, item, shape, chunks, transposed)
    return node, transposed


def _placed(part: _Element, places: Buffer | None, ncols: int) -> Node:
    node = storage.transpose(part.node) if part.transposed else part.node
    if places is None:
        return node
    layout = node.layout.derive(shape=(node.shape[0], ncols))
    return Rowwise("align_columns", layout, (node, columns.shared(places), ncols), _place)


def _place(block: Block, places: Buffer, ncols: int) -> Block:
    return canonical(place_columns(block, places, ncols))
