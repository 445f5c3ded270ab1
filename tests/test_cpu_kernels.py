"""The vector kernels, which only arrays larger than most tests' reach."""

import os
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import check, sample

import dsparse as ds
from dsparse.blocks import make_csr
from dsparse.kernels import cpu
from dsparse.kernels.columns import take_ascending


def ragged(shape, mean, dtype, seed):
    """Rows of all lengths, among them empty ones and a long one, over a few columns."""
    rng = np.random.default_rng(seed)
    lengths = rng.geometric(1 / mean, shape[0]) - 1
    lengths[shape[0] // 3] = 9000
    places = np.r_[0, shape[1] - 1, np.random.default_rng(0).integers(0, shape[1], 6000)]
    rows = np.repeat(np.arange(shape[0]), lengths)
    columns = places[(len(places) * rng.random(len(rows)) ** 3).astype(int)]
    ids = rows.astype(np.int32), columns.astype(np.int32)
    matrix = sp.csr_array((np.ones(len(rows)), ids), shape=shape)
    matrix.data = rng.integers(1, 6, matrix.nnz).astype(dtype)
    return matrix


def points(matrix):
    return np.ravel_multi_index(matrix.tocoo().coords, matrix.shape)


@pytest.mark.parametrize("dtypes", [("f4", "f4"), ("f8", "?"), ("i2", "c8")])
@pytest.mark.parametrize("ncols", [50, 4096, 2**24 + 1, 2**31 - 1])
@pytest.mark.parametrize("mean", [3, 60])
def test_merges(dtypes, ncols, mean):
    a, b = (ragged((30_000 // mean, ncols), mean, x, seed) for seed, x in enumerate(dtypes))
    for union in (True, False):
        expected = (np.union1d if union else np.intersect1d)(points(a), points(b))
        for result, source in zip(cpu.align(a, b, union), (a, b)):
            np.testing.assert_array_equal(points(result), expected)
            np.testing.assert_array_equal(result.data, source[result.tocoo().coords])


@pytest.mark.parametrize("dtype", ["f4", "i8", "?", "c16"])
@pytest.mark.parametrize("mean", [3, 700])
def test_filters(dtype, mean):
    matrix, rng = ragged((45_000 // mean, 4096), mean, dtype, 3), np.random.default_rng(0)
    (rows, columns), data = matrix.tocoo().coords, matrix.data
    assert matrix.nnz > 1 << 14

    def keeps(result, kept, renumbered):
        np.testing.assert_array_equal(result.tocoo().coords, (rows[kept], renumbered[kept]))
        np.testing.assert_array_equal(result.data, data[kept])

    for share in (0, 0.002, 0.5, 1):
        kept, chosen = rng.random(matrix.nnz) < share, rng.random(4096) < share
        table = np.where(chosen, chosen.cumsum() - 1, -1)
        keeps(cpu.compress(matrix, kept), kept, columns)
        keeps(cpu.remap_columns(matrix, table, chosen.sum()), chosen[columns], table[columns])
    for start, stop in ((0, 0), (0, 1), (700, 1100), (9, 4096), (4095, 4096)):
        kept = (start <= columns) & (columns < stop)
        keeps(cpu.column_window(matrix, start, stop), kept, columns - start)
    kept = np.isin(columns, range(2000, 3500, 7))
    keeps(take_ascending(matrix, range(2000, 3500, 7)), kept, (columns - 2000) // 7)


@pytest.mark.parametrize("width", ["i4", "i8"])
def test_one_fault_of_order_is_found_wherever_it_is(width):
    indptr, rising = np.array([0, 0, 16, 16, 17, 50, 50], width), np.r_[:16, 15, :33].astype(width)
    for k, step in product(range(1, 50), (0, -1)):
        indices = rising + 1
        indices[k] = indices[k - 1] + step
        rows = np.split(indices, indptr[1:-1])
        steps = np.concatenate([np.diff(row) for row in rows])
        found = cpu.disorder(make_csr(np.ones(50), indices, indptr, 40))
        assert found == ((steps < 0).any(), (steps == 0).any())


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u1", "?"])
@pytest.mark.parametrize("mean", [3, 20, 150])
def test_sums_products_and_lookups(dtype, mean):
    matrix = ragged((600, 1500), mean, dtype, 0)
    a, x = ds.asarray(matrix, chunks=250), matrix.toarray()
    v = np.arange(1500.0, dtype="f4") % 7
    for axis in (0, 1, None):
        check(a.sum(axis), x.sum(axis))
        check(a.var(axis, dtype=float), x.var(axis, dtype=float), rtol=1e-11)
    check(a @ v, x @ v)
    check(a * v, x * v)
    check(a.diagonal(3), x.diagonal(3))
    check(ds.matmul(a.T, a, dtype=float), x.T.astype(float) @ x)


@pytest.mark.parametrize("dtype", ["i8", "f8", "c8"])
def test_every_bit_survives_a_merge_with_complex128(dtype):
    x, z = np.array([[-6.1, 0, -1 / 3 - 7]]).astype(dtype), np.array([[0, 2j, 1]])
    check(ds.asarray(x) + ds.asarray(z), x + z, rtol=1e-300)
    check(ds.asarray(z) - ds.asarray(x), z - x, rtol=1e-300)


def test_a_vector_beyond_a_rows_end_takes_no_part():
    x = np.kron(np.eye(40), np.ones((1, 9)))
    v = np.r_[np.ones(9), np.full(351, np.inf)]
    check(ds.asarray(x) @ v, np.r_[9.0, np.full(39, np.inf)])


@pytest.mark.parametrize("width", [2, 16, 17, 48, 64, 65, 150])
def test_dense_operands_of_any_width(width):
    matrix = ragged((1500, 300), 30, "f4", 1)
    a, x, rng = ds.asarray(matrix), matrix.toarray(), np.random.default_rng(0)
    u, v = (rng.integers(-3, 4, (length, width)).astype("f4") for length in x.shape)
    check(a @ v, x @ v)
    check(a.T @ u, x.T @ u)
    check(ds.sampled_matmul(u, v.T, a), (u @ v.T) * (x != 0))


def test_permuting_on_the_first_processors_with_avx512():
    from dsparse.kernels.cpu.permute import permutes_fast

    if not permutes_fast() or "NUMBA_CPU_NAME" in os.environ:
        pytest.skip("this needs a processor with AVX-512")
    features = "+avx2,+avx512f,+avx512vl,+avx512bw,+avx512dq"
    older = {"NUMBA_CPU_NAME": "skylake-avx512", "NUMBA_CPU_FEATURES": features}
    chosen = "test_merges and 4096 or test_filters and not c16"
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", chosen]
    done = subprocess.run(command, env=os.environ | older, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
@pytest.mark.parametrize("mean", [2, 40])
def test_vectors_beyond_the_cache(dtype, mean):
    matrix, rng = ragged((4000, 300_000), mean, dtype, 2), np.random.default_rng(0)
    matrix = sp.vstack([matrix, sp.csr_array((50, 300_000), dtype=dtype)], "csr")
    a, (rows, columns) = ds.asarray(matrix, chunks=(0, 3, 2000, 2047)), matrix.tocoo().coords
    w, v = (rng.integers(-3, 4, length).astype(dtype) for length in matrix.shape)
    check(a @ v, np.bincount(rows, matrix.data * v[columns], len(w)).astype(dtype))
    check(w @ a, np.bincount(columns, matrix.data * w[rows], len(v)).astype(dtype))


@pytest.mark.parametrize("ncols", [3, 20_000])
def test_a_transposed_float32_product_keeps_its_digits(ncols):
    height = 300_000
    a = ds.csr_array((np.full(height, 0.1, "f4"), np.ones(height, int), np.arange(height + 1)),
                     (height, ncols), chunks=-1)  # fmt: skip
    expected = np.zeros((ncols, 5), "f4")
    expected[1] = height * float(np.float32(0.1))
    check(a.T @ np.ones((height, 5), "f4"), expected, rtol=1e-5)


@pytest.mark.parametrize("dtype", ["?", "f4", "c16"])
@pytest.mark.parametrize("ncols", [40_001, 2**18, 2**20 + 5])
def test_scattered_entries_are_put_in_order(dtype, ncols):
    rng, height = np.random.default_rng(0), 5000
    cells = np.unique(rng.integers(0, height * ncols, 300_000))
    cells = np.union1d(cells, np.arange(height) * ncols + ncols - 1)
    rows, columns = np.divmod(cells, ncols)
    values, order = (cells % 7 + 1).astype(dtype), np.lexsort((rows, columns))
    a = ds.csr_array((values, (rows, columns)), (height, ncols), chunks=(1, height - 1))
    mixed = rng.permutation(len(cells))
    built = ds.csr_array((values[mixed], (columns[mixed], rows[mixed])), (ncols, height))
    for result in (a.T.tostype("csr").compute(), built.compute()):
        np.testing.assert_array_equal(result.tocoo().coords, (columns[order], rows[order]))
        np.testing.assert_array_equal(result.data, values[order])


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "u8", "f4", "f8", "c8"])
@pytest.mark.parametrize("density", [0.1, 1])
def test_extremes_of_long_rows(dtype, density):
    rng = np.random.default_rng(0)
    x = (rng.integers(-120, 120, (70, 333)) * (rng.random((70, 333)) < density)).astype(dtype)
    x[5], x[6] = 1, x[6].min()
    with_nan = x.copy()
    with_nan[[9, 9, 40], [200, 330, 17]] = np.nan if x.dtype.kind in "fc" else 0
    for dense in (x, with_nan):
        a = ds.asarray(dense, chunks=30)
        for name in ("max", "min", "argmax", "argmin"):
            for axis in (1, None):
                check(getattr(a, name)(axis), getattr(dense, name)(axis))


def test_rows_of_a_large_row_sparse_array():
    rng = np.random.default_rng(0)
    x, y = (rng.integers(-2, 3, (9000, 40)) * (rng.random((9000, 1)) < 0.6) for _ in range(2))
    a, b = (ds.asarray(dense, stype="row_sparse", chunks=-1) for dense in (x, y))
    rows, w = rng.integers(0, 9000, 5000), rng.random((9000, 1))
    check(a[rows], x[rows])
    check(a - b, x - y)
    check(a * b, x * y)
    check(abs(a * w) * 2, abs(x * w) * 2)
    check(ds.hstack([a, b, a]), np.hstack([x, y, x]))


@pytest.mark.parametrize("window", [(0, 1), (0, 900), (411, 1200), (1499, 1500), (700, 700)])
def test_a_window_of_long_rows(window):
    x = sample((12, 1500), "c16", 0.6)
    check(ds.asarray(x, chunks=5)[:, slice(*window)], x[:, slice(*window)])
