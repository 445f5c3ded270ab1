"""The dsparse store: a Zarr group of compactly coded blocks. See docs/store-format.md."""

from dsparse.io.store.reading import read_zarr
from dsparse.io.store.writing import to_zarr

__all__ = ["read_zarr", "to_zarr"]
