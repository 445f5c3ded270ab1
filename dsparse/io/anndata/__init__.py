"""AnnData, as a Zarr folder or an h5ad file."""

from dsparse.io.anndata.reading import read_anndata
from dsparse.io.anndata.writing import to_anndata

__all__ = ["read_anndata", "to_anndata"]
