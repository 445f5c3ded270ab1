"""The jobs. Each module in ``peers`` does those that it can, in a function of the job's name."""

from typing import NamedTuple


class Job(NamedTuple):
    title: str
    function: str
    data: str
    group: str
    #: How many times faster than the fastest peer dsparse is meant to be.
    target: float | None = None

    @property
    def key(self):
        return f"{self.function}.{self.data}"


JOBS = [
    Job("`(A * v / w[:, None]).norm()`", "scaled_norm", "counts", "pipeline", 4),
    Job("normalise, `log1p`, column mean and variance", "gene_moments", "counts", "pipeline", 2),
    Job("TF-IDF with unit rows", "tf_idf", "counts", "pipeline", 4),
    Job("`(A - B).norm()`", "distance", "counts", "pipeline", 2.5),
    Job("`A.T @ A`", "gram", "narrow", "pipeline", 5),
    Job("`trace(A @ B)`", "product_trace", "graph", "pipeline", 1.5),
    Job("ten PageRank steps", "pagerank", "graph", "pipeline", 1.5),
    Job("`A.norm()`", "norm", "counts", "operator"),
    Job("`A.trace()`", "trace", "graph", "operator"),
    Job("`A.sum(axis=0)`", "column_sums", "counts", "operator"),
    Job("`A * v`", "scale_columns", "counts", "operator", 2.5),
    Job("`A @ x`", "times_vector", "mesh", "operator"),
    Job("`A @ x`", "times_vector", "graph", "operator"),
    Job("`A @ X`", "times_matrix", "counts", "operator", 1),
    Job("`A.T @ X`", "transposed_times_matrix", "counts", "operator", 3),
    Job("sampled `U @ V.T`", "sampled_product", "counts", "operator", 1.3),
    Job("`A + B`", "add", "counts", "operator", 1.5),
    Job("transpose to CSR", "transpose", "counts", "operator", 1.6),
    Job("`A @ B`, sorted", "product", "factors", "operator", 1.5),
    Job("half the rows at random", "take_rows", "counts", "operator", 1.3),
    Job("row mask, then column mask", "filter_both", "counts", "other", 2),
    Job("group means", "group_means", "counts", "other", 2),
    Job("top 10 of `A @ B`", "top_k", "documents", "other", 1.5),
    Job("PCA, 50 components", "pca", "narrow", "other", 3),
    Job("transpose to CSR", "transpose", "graph", "other"),
    Job("`(A * v / w[:, None]).norm()`", "scaled_norm", "real", "other"),
    Job("`A @ x`", "times_vector", "real", "other"),
    Job("`svds`, 10 values", "svds", "factors", "other"),
    Job("`cg`, 30 steps", "cg", "system", "other"),
    Job("`grad.matmul`", "product_gradients", "counts", "other"),
    Job("read Matrix Market, in row order", "read_mtx_by_rows", "files", "file", 1.5),
    Job("read Matrix Market, in column order", "read_mtx_by_columns", "files", "file", 1.5),
    Job("read LIBSVM", "read_libsvm", "files", "file", 10),
    Job("read CSV triplets", "read_csv", "files", "file"),
    Job("read Parquet triplets", "read_parquet", "files", "file"),
    Job("read `.h5ad`", "read_h5ad", "files", "file"),
    Job("read 10x `.h5`", "read_10x", "files", "file"),
    Job("read `.npz`", "read_npz", "files", "file"),
    Job("write Matrix Market", "write_mtx", "files", "file"),
    Job("write LIBSVM", "write_libsvm", "files", "file"),
    Job("write Parquet triplets", "write_parquet", "files", "file"),
    Job("write `.h5ad`", "write_h5ad", "files", "file"),
    Job("write `.npz`", "write_npz", "files", "file"),
    Job("write a store", "write_store", "files", "file", 2),
    Job("read a store", "read_store", "files", "file", 2),
    Job("normalise, `log1p`, mean and variance, from disk", "moments_on_disk", "files", "file", 2),
    Job("single-cell", "single_cell_job", "examples", "example", 2),
    Job("text matching", "text_job", "examples", "example", 2),
    Job("recommender", "recommender_job", "examples", "example", 2),
    Job("graph", "graph_job", "examples", "example", 2),
    Job("click model", "click_job", "examples", "example", 2),
    Job("Poisson", "poisson_job", "examples", "example", 2),
]

DAMPING = 0.85
PAGERANK_STEPS = 10
CG_STEPS = 30
SINGULAR_VALUES = 10
TOP = 10
COMPONENTS = 50
TOTAL_COUNT = 1e4
