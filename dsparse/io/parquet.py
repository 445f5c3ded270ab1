"""Writing triplets to a folder of Parquet files. ``io.triplets`` reads them."""

import json
import re
from typing import Any

from dsparse.array.base import Collection
from dsparse.blocks import Block
from dsparse.errors import require
from dsparse.expr import storage
from dsparse.expr.lowering import compute_blocks
from dsparse.expr.nodes import Blockwise
from dsparse.graph.operands import PerBlock, RowNumbers
from dsparse.io.atomic import Draft
from dsparse.io.paths import Options
from dsparse.kernels.positions import coordinates

#: Under this key, each file's metadata has the array's ``shape`` and its number of ``parts``.
METADATA_KEY = b"dsparse"
COMPLEX_PARTS = ("real", "imag")


def _is_part(name: str) -> bool:
    return re.fullmatch(r"part\.\d+\.parquet", name) is not None


def _write_part(
    block: Block, rows: range, transposed: bool, draft: Draft, name: str, metadata: str
) -> None:
    arrow, parquet = require("pyarrow", "dataframe"), require("pyarrow.parquet", "dataframe")
    row, col = coordinates(block, rows)[:: -1 if transposed else 1]
    value = block.data
    if value.dtype.kind == "c":
        value = arrow.StructArray.from_arrays([value.real, value.imag], COMPLEX_PARTS)
    table = arrow.table({"row": row, "col": col, "value": value}, metadata={METADATA_KEY: metadata})
    with draft.open_part(name) as file:
        parquet.write_table(table, file, write_page_checksum=True)


def to_parquet(
    a: Collection, path: Any, *, overwrite: bool = False, storage_options: Options = None
) -> None:
    """Write a folder of Parquet files with columns ``row``, ``col`` and ``value``.

    It appears whole or not at all, and ``read_triplets`` restores the shape and dtype.
    A complex value is a struct of ``real`` and ``imag``.
    """
    require("pyarrow.parquet", "dataframe")
    node = storage.to_device(storage.to_csr(a._node), "cpu")
    count = len(node.chunks)
    names = [f"part.{i:0{len(str(count - 1))}}.parquet" for i in range(count)]
    metadata = json.dumps({"shape": a.shape, "parts": count})
    with Draft.of_folder(path, overwrite, storage_options, belongs=_is_part) as draft:
        args = (node, RowNumbers(), a._transposed, draft, PerBlock(names), metadata)
        compute_blocks(Blockwise("to_parquet", node.layout, args, _write_part))
        draft.commit_folder()
