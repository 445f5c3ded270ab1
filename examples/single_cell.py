"""Single-cell preprocessing: filter, normalise, pick variable genes and find components.

The path is a glob of h5ad files of raw counts. The result is written to cells.h5ad.
"""

import dask
import numpy as np
import pandas as pd
from common import command_line

import dsparse as ds


def make_data(folder, cells=20_000, genes=3000):
    """Three samples, each of a few kinds of cell that express their own genes more."""
    rng = np.random.default_rng(0)
    var = pd.DataFrame(index=[f"gene{i}" for i in range(genes)])
    programmes = rng.lognormal(0, 0.7, (5, genes)).astype("float32")
    for sample in range(3):
        kinds = [
            ds.random(
                (cells // 15, genes),
                0.05,
                structure="zipf",
                values="gamma",
                dtype="float32",
                seed=[sample, kind],
            )
            * programme
            for kind, programme in enumerate(programmes)
        ]
        counts = ds.vstack(kinds).ceil()
        obs = pd.DataFrame(index=[f"sample{sample}_cell{i}" for i in range(len(counts))])
        counts.to_anndata(folder / f"sample{sample}.h5ad", obs=obs, var=var)
    return str(folder / "sample*.h5ad")


def preprocess(path, output, min_genes=90, min_cells=3, top_genes=1000, components=20):
    counts, obs, var = ds.read_anndata(path, labels=True)
    cells = (counts.count_nonzero(axis=1) >= min_genes).compute()
    genes = (counts[cells].count_nonzero(axis=0) >= min_cells).compute()
    counts, obs, var = counts[cells][:, genes], obs[cells], var[genes]

    normalised = counts / counts.sum(axis=1, keepdims=True) * 10_000
    mean, variance = dask.compute(normalised.mean(axis=0), normalised.var(axis=0, ddof=1))
    variable = np.sort(np.argsort(-variance / mean, kind="stable")[:top_genes])

    logged = np.log1p(normalised)[:, variable].persist()
    pca = ds.linalg.pca(logged, components, seed=0)
    logged.to_anndata(
        output, obs=obs, var=var.iloc[variable], obsm={"X_pca": pca.scores}, overwrite=True
    )
    return logged.shape, pca


if __name__ == "__main__":
    with command_line(__doc__, make_data) as (path, output):
        (cells, genes), pca = preprocess(path, output / "cells.h5ad")
        print(f"kept {cells:,} cells and {genes:,} variable genes")
        print(f"the components explain {pca.explained_variance_ratio.sum():.1%} of the variance")
