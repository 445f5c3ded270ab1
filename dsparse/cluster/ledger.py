"""What each worker knows of the sparse blocks that it holds."""

from typing import Any, NamedTuple

from distributed import Worker, WorkerPlugin

from dsparse.blocks import RowSparse, device_of

#: The request that a worker answers with its blocks.
QUERY = "dsparse_blocks"


class HeldBlock(NamedTuple):
    array: str
    number: int
    shape: tuple[int, ...]
    kind: str
    entries: int
    nbytes: int


class BlockLedger(WorkerPlugin):
    """Notes each block as it arrives, so that the dashboard never reads a spilled one back."""

    def setup(self, worker: Worker) -> None:
        self.worker = worker
        self.blocks: dict[Any, HeldBlock] = {}
        worker.handlers[QUERY] = lambda: _held_blocks(worker)
        for key in list(worker.data):
            self._note(key)

    def transition(self, key: Any, start: str, finish: str, **kwargs: Any) -> None:
        if finish == "memory":
            self._note(key)
        elif start == "memory":
            self.blocks.pop(key, None)

    def _note(self, key: Any) -> None:
        task = self.worker.state.tasks.get(key)
        type_name = getattr(getattr(task, "type", None), "__name__", None)
        is_numbered = isinstance(key, tuple) and len(key) == 2 and isinstance(key[1], int)
        if not is_numbered or type_name not in ("csr_array", "csr_matrix", "RowSparse"):
            return
        if (block := self.worker.data.get(key)) is None:
            return
        stype = "row_sparse" if isinstance(block, RowSparse) else "csr"
        kind = f"{stype}, {block.dtype}, {device_of(block.data)}"
        self.blocks[key] = HeldBlock(
            key[0],
            key[1],
            tuple(map(int, block.shape)),
            kind,
            int(block.data.size),
            task.get_nbytes(),
        )


def _held_blocks(worker: Worker) -> list[tuple[Any, ...]]:
    """From any of the ledgers: each client brings one, and they agree."""
    ledgers = (plugin for plugin in worker.plugins.values() if isinstance(plugin, BlockLedger))
    return next((list(map(tuple, ledger.blocks.values())) for ledger in ledgers), [])
