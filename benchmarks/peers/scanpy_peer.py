"""Scanpy and AnnData."""

import warnings

import anndata
import pandas as pd
import scanpy as sc
import scipy.sparse as sp
from jobs import TOTAL_COUNT
from scanpy.preprocessing._utils import _get_mean_var

from peers.scipy_alone import answer  # noqa: F401

warnings.simplefilter("ignore")


def prepare(x):
    return anndata.AnnData(sp.csr_matrix(x)) if sp.issparse(x) else x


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
