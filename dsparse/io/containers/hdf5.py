"""Reading ranges of HDF5 datasets."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dsparse.blocks import Buffer
from dsparse.errors import FormatError, require
from dsparse.io.file_blocks import blaming
from dsparse.io.paths import File, is_local

_REMOTE_READS = {"cache_type": "blockcache", "block_size": 2 << 20}


@dataclass(frozen=True)
class Hdf5File:
    file: File

    @contextlib.contextmanager
    def open(self) -> Iterator[Any]:
        """The root group. Errors in the ``with`` block are blamed on the file."""
        h5py, file = require("h5py", "anndata"), self.file
        try:
            with contextlib.ExitStack() as stack:
                stack.enter_context(blaming(file.location, OSError, KeyError, RuntimeError))
                local = is_local(file.fs)
                source = file.path if local else stack.enter_context(file.open(**_REMOTE_READS))
                yield stack.enter_context(h5py.File(source, "r"))
        finally:
            file.check_unchanged()

    def array(self, dataset: Any) -> "Hdf5Array":
        linked = is_local(self.file.fs) and dataset.file.filename != self.file.path
        if linked or dataset.is_virtual or dataset.external:
            raise FormatError(f"{dataset.name} is stored in other files, which are not read")
        stored = dataset.id.get_storage_size()
        if dataset.chunks:
            grid = (-(-size // step) for size, step in zip(dataset.shape, dataset.chunks))
            complete = dataset.id.get_num_chunks() >= math.prod(grid)
        else:
            complete = stored >= dataset.nbytes
        return Hdf5Array(self, dataset.name, dataset.shape, dataset.dtype, stored, complete)

    def check_safe(self, item: Any) -> None:
        """No HDF5 filter runs code from the file."""


@dataclass(frozen=True)
class Hdf5Array:
    container: Hdf5File
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    stored_bytes: int
    complete: bool

    def read(self, start: int, stop: int) -> tuple[Buffer, bool]:
        """A range of the first axis, and whether all of it is stored, not filled in."""
        with self.container.open() as root:
            dataset = root[self.name]
            out = np.empty((stop - start, *self.shape[1:]), self.dtype)
            if out.size:
                dataset.read_direct(out, np.s_[start:stop])
            return out, self.complete
