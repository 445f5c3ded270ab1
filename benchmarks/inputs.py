"""The benchmark's inputs, made with NumPy and SciPy alone and saved once for all processes."""

import importlib
import sys
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp

sys.path.append(str(Path(__file__).parents[1] / "examples"))

DENSE_WIDTH = 48
REAL_MATRIX = Path(__file__).parents[2] / "shared" / "data" / "mtx" / "bcsstk13.mtx"


def skewed(height, width, entries, rng, dtype=np.float32, power=3, columns=None):
    """Counts in rows of log-normal length, over columns with power-law popularity in no order."""
    weights = rng.lognormal(0, 0.8, height)
    columns = rng.permutation(width) if columns is None else columns
    matrix, wanted = sp.csr_array((height, width), dtype=dtype), entries
    # Draws that fall on one cell merge, so draw again until there are enough entries.
    while wanted > 0.02 * entries:
        lengths = rng.poisson(weights * (wanted / weights.sum()))
        drawn = columns[(width * rng.random(lengths.sum()) ** power).astype(np.int64)]
        counts = rng.geometric(0.5, len(drawn)).astype(dtype)
        buffers = counts, drawn.astype(np.int32), np.r_[0, lengths.cumsum()].astype(np.int32)
        more = sp.csr_array(buffers, shape=matrix.shape)
        more.sum_duplicates()
        matrix = matrix + more
        wanted = entries - matrix.nnz
    return matrix


def stencil(entries, rng, dtype=np.float32):
    """A 27-point stencil on a cube, with random values."""
    side = max(2, round((entries / 27) ** (1 / 3)))
    line = sp.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(side, side), dtype=np.float32)
    matrix = sp.kron(sp.kron(line, line, "csr"), line, "csr").astype(dtype)
    matrix.data[:] = rng.integers(1, 9, matrix.nnz)
    return matrix


def stiffness(entries, dtype=np.float64):
    """Copies of the matrix HB/bcsstk13 along the diagonal, or None where the file is absent."""
    if not REAL_MATRIX.exists():
        return None
    one = sp.csr_array(scipy.io.mmread(REAL_MATRIX, spmatrix=False)).astype(dtype)
    return sp.kron(sp.eye_array(max(1, entries // one.nnz), dtype=dtype), one, "csr")


def _dense(rng, *shape, dtype=np.float32):
    return rng.random(shape, dtype) + 0.5


def counts(entries, rng):
    height, width = entries // 60, 30_000
    columns = rng.permutation(width)
    a, b = (skewed(height, width, entries, rng, columns=columns) for _ in range(2))
    return {
        "A": a,
        "B": b,
        "v": _dense(rng, width),
        "w": _dense(rng, height),
        "X": _dense(rng, width, DENSE_WIDTH),
        "Y": _dense(rng, height, DENSE_WIDTH),
        "rows": rng.permutation(height)[: height // 2],
        "row_mask": rng.random(height) < 0.8,
        "column_mask": rng.random(width) < 0.5,
        "labels": rng.integers(0, 20, height),
    }


def narrow(entries, rng):
    entries = entries // 3
    a = skewed(entries // 80, 2000, entries, rng, power=2)
    a.data = np.log1p(a.data)
    return {"A": a}


def graph(entries, rng):
    """Two power-law graphs on the same nodes. The columns of the first sum to one."""
    nodes = entries // 12
    columns = rng.permutation(nodes)
    a, b = (skewed(nodes, nodes, entries, rng, columns=columns) for _ in range(2))
    a.data /= a.sum(axis=0, dtype=np.float64)[a.indices]
    return {"A": a, "B": b, "v": _dense(rng, nodes)}


def factors(entries, rng):
    """Two matrices whose product has about this many entries."""
    nodes = entries // 100
    return {name: skewed(nodes, nodes, nodes * 10, rng, power=2) for name in "AB"}


def documents(entries, rng):
    """Queries and transposed documents with continuous weights, so that no scores tie."""
    count, columns = max(int(8 * entries**0.5), 100), rng.permutation(50_000)
    a, b = (skewed(count, 50_000, count * 20, rng, np.float64, 2, columns) for _ in range(2))
    for matrix in (a, b):
        matrix.data = rng.random(matrix.nnz)
    return {"A": a, "B": b.T.tocsr()}


def mesh(entries, rng):
    a = stencil(entries, rng)
    return {"A": a, "v": _dense(rng, a.shape[1])}


def system(entries, rng):
    """A 27-point Laplacian."""
    a = stencil(entries, rng, np.float64)
    a.data[:] = -1
    a.setdiag(26.1)
    return {"A": a, "v": _dense(rng, a.shape[1], dtype=np.float64)}


def real(entries, rng):
    a = stiffness(entries)
    if a is None:
        return None
    return {"A": a} | {name: _dense(rng, a.shape[0], dtype=np.float64) for name in "vw"}


def _write_10x(a, path):
    import h5py

    ids = [np.arange(size).astype("S") for size in a.shape]
    parts = {"data": a.data, "indices": a.indices, "indptr": a.indptr, "shape": a.shape[::-1]}
    kinds = np.full(a.shape[1], b"Gene Expression")
    features = {"id": ids[1], "name": ids[1], "feature_type": kinds, "genome": ids[1]}
    with h5py.File(path, "w") as file:
        for name, values in (parts | {"barcodes": ids[0]}).items():
            file.create_dataset(f"matrix/{name}", data=values, compression="gzip", shuffle=True)
        for name, values in features.items():
            file[f"matrix/features/{name}"] = values


def triplets(a):
    """A PyArrow table of the stored entries."""
    import pyarrow as pa

    entries = a.tocoo(copy=False)
    return pa.table({"row": entries.row, "col": entries.col, "value": entries.data})


def files(entries, rng):
    """Counts, and functions that write them in each format with that format's usual writer."""
    import anndata
    import pyarrow.csv
    import pyarrow.parquet
    from sklearn.datasets import dump_svmlight_file

    a = skewed(entries // 600, 30_000, entries, rng)
    reals = a[: len(a.indptr) // 2].astype(np.float64) * rng.random(a.shape[1]).round(6)
    few = reals.tocsr()[: len(a.indptr) // 8]
    return {
        "A": a,
        "half": reals.tocsr(),
        "few": few,
        "half.csv": lambda path: pyarrow.csv.write_csv(triplets(reals.tocsr()), path),
        "cells.parquet": lambda path: pyarrow.parquet.write_table(triplets(a), path),
        "cells.h5ad": anndata.AnnData(sp.csr_matrix(a)).write_h5ad,
        "cells.h5": lambda path: _write_10x(a, path),
        "by_rows.mtx": lambda path: scipy.io.mmwrite(path, reals.tocsr()),
        "by_columns.mtx": lambda path: scipy.io.mmwrite(path, reals.tocsc()),
        "rows.svm": lambda path: dump_svmlight_file(few, np.ones(few.shape[0]), str(path)),
        "cells.zarr": anndata.AnnData(sp.csr_matrix(a)).write_zarr,
    }


def examples(entries, rng):
    """What the examples generate for themselves. The dense recommender needs a smaller input."""

    def writer(module, *args):
        return lambda path: path.mkdir() or importlib.import_module(module).make_data(path, *args)

    names = ("single_cell", "text_matching", "graph", "click_model", "poisson")
    return {name: writer(name) for name in names} | {"recommender": writer("recommender", 20_000)}


def save(arrays, folder):
    folder.mkdir(parents=True)
    for name, array in arrays.items():
        if callable(array):
            array(folder / name)
        elif sp.issparse(array):
            sp.save_npz(folder / name, array, compressed=False)
        else:
            np.save(folder / name, array)


def read_back(path):
    """What a job wrote, by a reader that is not dsparse's."""
    import anndata
    import pandas as pd
    from sklearn.datasets import load_svmlight_file

    if path.suffix == ".parquet":
        frame = pd.read_parquet(path)
        return sp.csr_array((frame["value"], (frame["row"], frame["col"])))
    return {
        ".mtx": scipy.io.mmread,
        ".npz": sp.load_npz,
        ".svm": lambda path: load_svmlight_file(str(path))[0],
        ".h5ad": lambda path: anndata.read_h5ad(path).X,
        ".zarr": lambda path: anndata.read_zarr(path).X,
    }[path.suffix](path)


def load(folder):
    sparse = {path.stem: sp.csr_array(sp.load_npz(path)) for path in folder.glob("*.npz")}
    return sparse | {path.stem: np.load(path) for path in folder.glob("*.npy")}
