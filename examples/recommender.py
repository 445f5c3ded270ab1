"""Item-to-item recommendations, scored on ratings that were held out.

The path is Parquet with columns "user", "item" and "rating". Ids may be strings.
"""

import dask
import numpy as np
import pandas as pd
from common import command_line

import dsparse as ds


def make_data(folder, users=50_000, items=5000):
    """Each user rates items near one favourite."""
    rng = np.random.default_rng(0)
    user = rng.integers(0, users, 20 * users)
    item = (rng.integers(0, items, users)[user] + rng.normal(0, 25, len(user)).astype(int)) % items
    ratings = pd.DataFrame({"user": user, "item": item}).drop_duplicates().astype(str)
    ratings = pd.DataFrame({"user": "u" + ratings["user"], "item": "i" + ratings["item"]})
    ratings.assign(rating=rng.uniform(1, 5, len(ratings))).to_parquet(
        folder / "ratings.parquet", index=False, row_group_size=250_000
    )
    return folder / "ratings.parquet"


def load(path):
    ratings, users, items = ds.read_triplets(
        path, columns=["user", "item", "rating"], labels=True, duplicates="max", dtype=float
    )
    train, test = dask.persist(*ratings.persist().random_split([0.8, 0.2], seed=0))
    return train, test, users, items


def recommend(train, neighbours=50, k=10):
    """For each user, the ``k`` unseen items that are most like those they rated."""
    unit = (train / train.norm(axis=0)).persist()
    similar = ds.matmul_topk(unit.T, unit, neighbours, exclude=ds.eye(train.shape[1]))
    return ds.matmul_topk(train, similar, k, exclude=train)


if __name__ == "__main__":
    with command_line(__doc__, make_data) as (path, output):
        train, test, users, items = load(path)
        picks = recommend(train).persist()
        picks.to_parquet(output / "recommendations", overwrite=True)
        hits, held_out = dask.compute((picks * test).nnz, test.nnz)
        print(f"{len(users):,} users, {len(items):,} items, recall at 10: {hits / held_out:.1%}")
        print(f"for {users[0]}: {', '.join(map(str, items[picks[0].compute().indices]))}")
