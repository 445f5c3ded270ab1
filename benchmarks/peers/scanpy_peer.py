"""Scanpy and AnnData."""

import warnings
from pathlib import Path

import anndata
import dask
import pandas as pd
import references
import scanpy as sc
import scipy.sparse as sp
import zarr
from jobs import TOTAL_COUNT
from scanpy.preprocessing._utils import _get_mean_var

from peers.scipy_alone import output

warnings.simplefilter("ignore")


def prepare(x):
    return anndata.AnnData(sp.csr_matrix(x)) if sp.issparse(x) else x


def answer(x):
    return x if isinstance(x, Path) else dask.compute(x)[0]


def _moments(cells):
    logged = sc.pp.log1p(
        sc.pp.normalize_total(cells, target_sum=TOTAL_COUNT, inplace=False)["X"], copy=False
    )
    return _get_mean_var(logged)


def _population(mean, variance, height):
    return mean, variance * ((height - 1) / height)


def gene_moments(d):
    return _population(*_moments(d.A), d.A.n_obs)


def group_means(d):
    d.A.obs["group"] = pd.Categorical(d.labels)
    return sc.get.aggregate(d.A, "group", "mean").layers["mean"]


def read_h5ad(d):
    return anndata.read_h5ad(d.folder / "cells.h5ad").X


def read_10x(d):
    return sc.read_10x_h5(d.folder / "cells.h5").X


def write_h5ad(d):
    d.A.write_h5ad(path := output(d, "theirs.h5ad"))
    return path


def write_store(d):
    d.A.write_zarr(d.folder / "theirs.zarr")
    return d.folder / "theirs.zarr"


def _lazy(d):
    element = zarr.open_group(d.folder / "cells.zarr", mode="r")["X"]
    return anndata.experimental.read_elem_lazy(element, chunks=(-(-d.A.n_obs // 8), -1))


def read_store(d):
    return _lazy(d).persist()


def moments_on_disk(d):
    cells = anndata.AnnData(_lazy(d))
    sc.pp.normalize_total(cells, target_sum=TOTAL_COUNT)
    sc.pp.log1p(cells)
    return _population(*dask.compute(*_get_mean_var(cells.X)), cells.n_obs)


def single_cell_job(d):
    path = str(d.folder / "single_cell" / "sample*.h5ad")
    return references.single_cell(path, d.folder / "theirs.h5ad").uns["pca"]["variance"]
