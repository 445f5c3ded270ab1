"""Logistic regression, with gradients that touch only the features in the data.

The path is a glob of LIBSVM files. A positive label is a click.
"""

import dask
import dask.array as da
import numpy as np
from common import command_line
from scipy.optimize import minimize
from scipy.special import expit

import dsparse as ds


def make_data(folder, rows=200_000, features=100_000):
    rng = np.random.default_rng(0)
    truth = rng.normal(0, 0.5, features)
    for shard in range(4):
        x = ds.random((rows // 4, features), 20 / features, structure="zipf", seed=shard).pattern()
        clicks = rng.random(len(x)) < expit((x @ truth).compute())
        x.to_libsvm(folder / f"clicks-{shard}.svm", clicks.astype(int))
    return str(folder / "clicks-*.svm")


def load(path):
    x, labels = ds.read_libsvm(path, dtype=float)
    return dask.persist(x, da.where(labels > 0, 1.0, -1.0))


def _loss_and_slope(margins, signs):
    return np.stack([np.logaddexp(0, -signs * margins), -signs * expit(-signs * margins)], axis=1)


def fit(x, signs, penalty=1.0, tolerance=1e-4):
    """The weights that minimise the log loss plus ``penalty / 2`` times their squared norm."""

    def objective(weights):
        parts = da.map_blocks(
            _loss_and_slope,
            x @ weights,
            signs,
            new_axis=1,
            chunks=(x.chunks[0], 2),
            meta=np.empty((0, 2)),
        )
        loss, touched = dask.compute(
            parts[:, 0].sum(), ds.matmul(x.T, parts[:, 1:], stype="row_sparse")
        )
        gradient = penalty * weights
        gradient[touched.indices] += touched.data[:, 0]
        return (loss + penalty / 2 * np.square(weights).sum()) / len(x), gradient / len(x)

    options = {"gtol": tolerance, "ftol": 0, "maxiter": 1000}
    return minimize(objective, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B", options=options).x


if __name__ == "__main__":
    with command_line(__doc__, make_data) as (path, output):
        x, signs = load(path)
        weights = fit(x, signs)
        np.save(output / "weights.npy", weights)
        accuracy = float((signs * (x @ weights) > 0).mean())
        print(f"{len(x):,} rows, {x.shape[1]:,} features, training accuracy {accuracy:.1%}")
