"""PageRank and a triangle count.

The path is an edge list: two ids a line, separated by commas, tabs or spaces.
"""

import numpy as np
import pandas as pd
from common import command_line

import dsparse as ds


def make_data(folder, nodes=200_000):
    rng = np.random.default_rng(0)
    ends = rng.permutation(nodes)[(nodes * rng.random((8 * nodes, 2)) ** [1, 3]).astype(int)]
    pd.DataFrame(ends).to_csv(folder / "edges.tsv", sep="\t", header=False, index=False)
    return folder / "edges.tsv"


def load(path):
    edges, names, _ = ds.read_triplets(path, labels="shared")
    return edges.pattern(float).persist(), names


def pagerank(links, damping=0.85, tolerance=1e-8):
    nodes = len(links)
    incoming = (links / links.sum(axis=1, keepdims=True) * damping).T.tostype("csr").persist()
    rank = np.full(nodes, 1 / nodes)
    while True:
        followed = (incoming @ rank).compute()
        # What no link passes on, through damping or from dead ends, is shared out evenly.
        rank, before = followed + (1 - followed.sum()) / nodes, rank
        if abs(rank - before).sum() < tolerance:
            return rank


def triangles(links):
    """Each is counted once, as a path of two steps down the node order closed by a third."""
    downward = ds.tril(links + links.T, -1).pattern().persist()
    return int(((downward @ downward) * downward).sum())


if __name__ == "__main__":
    with command_line(__doc__, make_data) as (path, _):
        links, names = load(path)
        print(f"{len(names):,} nodes, {int(links.nnz):,} edges, {triangles(links):,} triangles")
        print(pd.Series(pagerank(links), names, name="PageRank").nlargest(5).to_string())
