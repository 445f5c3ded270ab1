"""The vector kernels, which only arrays larger than most tests' reach."""

import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
from oracle import check

import dsparse as ds
from dsparse.kernels import cpu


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


def test_merges_on_the_first_processors_with_avx512():
    from dsparse.kernels.cpu.permute import permutes_fast

    if not permutes_fast() or "NUMBA_CPU_NAME" in os.environ:
        pytest.skip("this needs a processor with AVX-512")
    features = "+avx2,+avx512f,+avx512vl,+avx512bw,+avx512dq"
    older = {"NUMBA_CPU_NAME": "skylake-avx512", "NUMBA_CPU_FEATURES": features}
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "test_merges and 4096"]
    done = subprocess.run(command, env=os.environ | older, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
