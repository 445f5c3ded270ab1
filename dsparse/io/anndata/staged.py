"""An array held in the store's coding until its size is known, so that it is computed once."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from dsparse.blocks import Buffer, index_dtype, offsets_from
from dsparse.expr.lowering import feed
from dsparse.expr.nodes import Node
from dsparse.graph import partition
from dsparse.io import jobs
from dsparse.io.atomic import Draft
from dsparse.io.store.generation import Generation
from dsparse.io.store.manifest import StoredBlock
from dsparse.io.store.writing import new_generation

#: Some rows or entries of a stored block, and the entries of the array that come before it.
Cut = tuple[StoredBlock, range, int]


@dataclass(frozen=True)
class Window:
    """Consecutive entries, or row offsets, of the whole array."""

    generation: Generation
    offsets: bool
    start: int
    cuts: list[Cut]

    def read(self) -> dict[str, Buffer]:
        """Its part of ``indptr``, or of ``data`` and ``indices``."""
        parts: dict[str, list[Buffer]] = {}
        for record, span, before in self.cuts:
            if self.offsets:
                buffers = {"indptr": self.generation.indptr(record) + before}
            else:
                block = self.generation.read(record)
                buffers = {"data": block.data, "indices": block.indices}
            for name, buffer in buffers.items():
                parts.setdefault(name, []).append(buffer[span.start : span.stop])
        return {name: np.concatenate(buffers) for name, buffers in parts.items()}


@dataclass(frozen=True)
class Staged:
    generation: Generation
    blocks: list[StoredBlock]

    @classmethod
    def write(cls, node: Node, draft: Draft) -> Self:
        generation = new_generation(draft.fs, draft.staging, node)
        generation.begin()
        label, tasks = node.title("to_anndata"), range(len(node.chunks))
        receipts = jobs.run(label, generation.write, tasks, feed(node, node.chunks))
        return cls(generation, [block for receipt in receipts for block in receipt])

    def arrays(self) -> dict[str, tuple[int, np.dtype[Any]]]:
        """The length and dtype of each of the three arrays."""
        entries = sum(block.count for block in self.blocks)
        return {
            "data": (entries, self.generation.dtype),
            "indices": (entries, index_dtype(*self.generation.row_shape)),
            "indptr": (sum(block.rows for block in self.blocks) + 1, np.dtype(np.int64)),
        }

    def windows(self, size: int) -> list[Window]:
        """All three arrays, in windows that start at multiples of ``size``."""
        counts, heights = [b.count for b in self.blocks], [b.rows for b in self.blocks]
        before = offsets_from(np.array(counts, np.int64)).tolist()
        heights[-1] += 1  # the offset that ends the last row
        windows = []
        for offsets, lengths in ((False, counts), (True, heights)):
            sizes = partition.explicit(size, sum(lengths)) if sum(lengths) else ()
            for number, parts in enumerate(partition.overlaps(tuple(lengths), sizes)):
                cuts = [(self.blocks[i], span, before[i]) for i, span in parts]
                windows.append(Window(self.generation, offsets, number * size, cuts))
        return windows
