"""Find each document's nearest neighbours by TF-IDF.

The path is Parquet with a column "text". Documents are numbered in the order read.
"""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from common import command_line

import dsparse as ds


def make_data(folder, documents=20_000, words=40_000):
    rng = np.random.default_rng(0)
    vocabulary = np.array([f"w{i}" for i in range(words)])
    texts = [
        " ".join(vocabulary[(words * rng.random(length) ** 2).astype(int)])
        for length in rng.integers(5, 40, documents)
    ]
    dd.from_pandas(pd.DataFrame({"text": texts}), npartitions=4).to_parquet(folder / "documents")
    return folder / "documents"


def _words(part, first_rows, partition_info):
    """One row for each word of each document in a partition."""
    split = pc.utf8_split_whitespace(pc.utf8_lower(pa.array(part["text"])))
    rows = pc.list_parent_indices(split).to_numpy() + first_rows[partition_info["number"]]
    words = pd.DataFrame(
        {"document": rows, "word": pd.arrays.ArrowStringArray(pc.list_flatten(split))}
    )
    return words[words["word"] != ""]


def tf_idf(frame):
    first_rows = np.r_[0, frame.map_partitions(len).compute().cumsum()]
    meta = {"document": "int64", "word": "string[pyarrow]"}
    words = frame.map_partitions(_words, first_rows, meta=meta).persist().categorize(["word"])
    shape = (first_rows[-1], len(words["word"].cat.categories))
    counts = ds.from_triplets(words, "document", "word", shape=shape).persist()
    weighted = counts * (np.log((1 + len(counts)) / (1 + counts.getnnz(axis=0))) + 1)
    return weighted / weighted.norm(axis=1, keepdims=True)


def neighbours(path, k=5):
    """Row ``i`` holds the cosine similarity of document ``i`` to its ``k`` nearest others."""
    vectors = tf_idf(dd.read_parquet(path, columns=["text"])).persist()
    return ds.matmul_topk(vectors, vectors.T, k, exclude=ds.eye(len(vectors)))


if __name__ == "__main__":
    with command_line(__doc__, make_data) as (path, output):
        matches = neighbours(path).persist()
        matches.to_parquet(output / "matches", overwrite=True)
        print(f"{len(matches):,} documents; the closest pairs:")
        print(matches.to_triplets().nlargest(5, "value").compute().to_string(index=False))
