"""Writing a store: a new generation of blocks, and then the root document that commits it."""

import os
import uuid
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from dask.delayed import Delayed

from dsparse.array.base import Collection
from dsparse.array.conversion import block_node
from dsparse.errors import FormatError, require
from dsparse.expr.lowering import feed
from dsparse.expr.nodes import Node
from dsparse.graph.naming import token_of
from dsparse.graph.operands import Feed
from dsparse.io import atomic, jobs, paths
from dsparse.io.store import manifest
from dsparse.io.store.generation import Generation
from dsparse.io.store.manifest import DOCUMENT, Manifest, StoredBlock

Receipt = list[StoredBlock]
#: Stands for the generation of a store whose root cannot be read.
_UNREADABLE = "unreadable"


def to_zarr(
    a: Collection,
    path: Any,
    *,
    overwrite: bool = False,
    resume: bool = False,
    compute: bool = True,
    storage_options: paths.Options = None,
) -> Delayed | None:
    """Write the array as a dsparse store, in one pass on the workers.

    The store appears whole or not at all, and may be the one that the array is read from.
    ``resume=True`` writes only the blocks that an interrupted run of the same job lacks.
    ``compute=False`` returns the write as a delayed object.

    >>> import dsparse as ds, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     ds.asarray([[0, 2], [3, 0]]).to_zarr(f"{folder}/a.zarr")
    ...     ds.read_zarr(f"{folder}/a.zarr").toarray()
    array([[0, 2],
           [3, 0]])
    """
    fs, root = atomic.target(path, storage_options)
    node, location = block_node(a), paths.location_of(fs, root)
    job, current = token_of(node, a.stype), _committed(fs, root)
    earlier = _to_resume(fs, root, job, current) if resume else None
    if current and not overwrite and not earlier:
        hint = ", and was not written by this job" * resume
        raise FileExistsError(f"{location} exists{hint}: pass overwrite=True to replace it")
    generation = new_generation(fs, root, node, earlier)
    write = _Write(generation, job, a.stype, a.shape, current, overwrite)
    numbers = range(len(node.chunks))
    receipts = jobs.run("check_written", generation.written, numbers) if earlier else None
    kept = [receipt for receipt in receipts or [] if receipt]
    missing = [i for i in numbers if not (receipts and receipts[i])]
    blocks = feed(node, node.chunks)
    feeds = [Feed(missing), Feed([blocks.args[i] for i in missing], blocks.layers)]
    label = node.title("to_zarr")
    if not compute:
        return jobs.delay(label, write.block, feeds, write.commit, kept)
    if current != _UNREADABLE:
        _sweep(fs, root, keep=(current, generation.name))
    write.commit(kept, *jobs.run(label, write.block, *feeds))
    return None


def new_generation(fs: Any, root: str, node: Node, name: str | None = None) -> Generation:
    require("numcodecs", "zarr")
    name = name or f"generation-{uuid.uuid4().hex}"
    return Generation(fs, root, name, node.dtype, node.shape[1:], node.row_sparse)


def _committed(fs: Any, root: str) -> str | None:
    """The generation that a write would replace. Raises if the path holds anything but a store."""
    names = [name for name in atomic.names_in(fs, root) if not atomic.is_leftover(name)]
    generations = list(filter(manifest.is_generation, names))
    try:
        if found := manifest.load(fs, root):
            return found.generation
    except FormatError:
        if generations:
            return _UNREADABLE
    if names != generations or fs.isfile(root):
        raise FileExistsError(
            f"{paths.location_of(fs, root)} exists and is not a dsparse store, "
            "so it is not replaced: delete it, or write elsewhere"
        )
    return None


def _to_resume(fs: Any, root: str, job: str, current: str | None) -> str | None:
    """The generation that this job has begun or finished. Raises if another job was interrupted."""
    interrupted = False
    for name in filter(manifest.is_generation, atomic.names_in(fs, root)):
        try:
            begun = manifest.attributes_at(fs, f"{root}/{name}")
        except (FileNotFoundError, *manifest.MALFORMED):
            continue
        pending = name != current and begun.get("replaces") == current
        if begun.get("job") == job and (pending or name == current):
            return name
        interrupted |= pending
    if interrupted:
        raise ValueError(
            f"cannot resume {paths.location_of(fs, root)}: the source, the expression or its "
            "blocks have changed since the interrupted write. Write it again without resume"
        )
    return None


def _sweep(fs: Any, root: str, keep: Iterable[str | None]) -> None:
    for name in set(atomic.names_in(fs, root)) - set(keep):
        if manifest.is_generation(name) or atomic.is_leftover(name):
            atomic.remove(fs, f"{root}/{name}")


@dataclass(frozen=True)
class _Write:
    generation: Generation
    job: str
    stype: str
    shape: tuple[int, ...]
    replaces: str | None
    overwrite: bool

    def block(self, task: int, block: Any) -> Receipt:
        # Any task may be the first, so that none holds its block while it waits for another.
        self.generation.begin(job=self.job, replaces=self.replaces)
        return self.generation.write(task, block)

    def commit(self, kept: list[Receipt], *written: Receipt) -> None:
        generation = self.generation
        fs, root = generation.fs, generation.root
        blocks = [block for receipt in (*kept, *written) for block in receipt]
        blocks.sort(key=lambda block: (block.task, block.piece))
        current = _committed(fs, root)
        if current not in (None, self.replaces, generation.name) and not self.overwrite:
            raise FileExistsError(f"{paths.location_of(fs, root)} was written meanwhile")
        self._check_files(blocks)
        if current and paths.is_local(fs):
            atomic.flush(generation.path)
        new = Manifest(
            generation.name, self.job, self.stype, self.shape, generation.dtype.name, blocks
        )
        atomic.put(fs, f"{root}/{DOCUMENT}", new.document(), durable=bool(current))
        _sweep(fs, root, keep=[generation.name])

    def _check_files(self, blocks: list[StoredBlock]) -> None:
        """Make sure that the blocks are there, and delete what killed tasks left among them."""
        fs, folder = self.generation.fs, self.generation.path
        present = set(fs.find(folder))
        needed = {f"{folder}/{b.shard_name(buffer)}" for b in blocks for buffer in b.buffers}
        if lost := (needed | {f"{folder}/{b.task}/{DOCUMENT}" for b in blocks}) - present:
            raise FileNotFoundError(
                f"{paths.location_of(fs, min(lost))} was written but is not there: the workers "
                "do not share this file system, or another writer is at work"
            )
        for path in present:
            if atomic.is_leftover(os.path.basename(path)):
                atomic.remove(fs, path)
