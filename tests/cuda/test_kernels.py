"""Each CUDA primitive against dense NumPy, on blocks that cross warps, spans and the grid."""

from unittest.mock import patch

import numpy as np
import pytest
import scipy.sparse as sp
from devices import on_host
from oracle import DTYPES, sample

from dsparse.blocks import make_csr, module_for, to_device
from dsparse.kernels import cpu, cuda
from dsparse.kernels.canonical import accumulator, check_block
from dsparse.kernels.convert import move_block
from dsparse.kernels.cuda import launch, sparse_products
from dsparse.kernels.elementwise import Pending
from dsparse.kernels.steps import CUDA_FORMULAS, FORMULAS, Step

pytestmark = pytest.mark.gpu
AXES = (0, 1, None)
#: Every dtype with narrow indices, and the commonest with wide ones.
CASES = [(dtype, "i4") for dtype in DTYPES] + [(np.dtype("f4"), "i8")]
WORKING = [(np.dtype(name), "i4") for name in ("i8", "f4", "f8", "c8", "c16")] + CASES[-1:]


def cases(pairs):
    return pytest.mark.parametrize(("dtype", "width"), pairs, ids=str)


def skewed(dtype, seed=0, shape=(70, 700)):
    """Short and empty rows, a full column, and full rows longer than a warp's span."""
    dense = sample(shape, dtype, 0.03, seed)
    dense[[0, 33]] = np.where(dense[[0, 33]], dense[[0, 33]], 1)
    dense[:60, 1], dense[60:] = 1, 0
    return dense


def gpu(dense, width="i4"):
    x = sp.csr_array(dense)
    block = make_csr(x.data, x.indices.astype(width), x.indptr.astype(width), x.shape[1])
    return move_block(block, "cuda")


def up(array):
    return to_device(np.asarray(array), "cuda")


def same(result, expected):
    if hasattr(result, "indptr"):
        check_block(result)
        result = on_host(result).toarray()
    np.testing.assert_array_equal(on_host(result), expected)


def lanes(dense, axis, dtype, *rest):
    return cuda.zeros((1 if axis is None else dense.shape[1 - axis], *rest), dtype)


@cases(CASES)
def test_moving_entries(dtype, width):
    x = skewed(dtype)
    a, (rows, columns) = gpu(x, width), np.nonzero(x)
    same(cuda.expand(up(x[:, 0]), a), x[rows, 0])
    same(cuda.gather(up(x[0]), a), x[0, columns])
    cuda.scatter(a, dense := cuda.zeros(x.shape, dtype))
    same(dense, x)
    points = np.arange(500) % 70, np.arange(500)
    same(cuda.lookup(a, *map(up, points)), x[points])
    same(cuda.transpose(a, 0, 70), x.T)
    picks = np.array([33, 69, 2, 33, 0])
    same(cuda.take_rows(a, up(picks)), x[picks])
    same(cuda.column_window(a, 5, 600), x[:, 5:600])
    same(cuda.compress(a, up(columns % 3 == 0)), np.where(np.arange(700) % 3, dtype.type(0), x))


@cases(CASES)
def test_two_patterns(dtype, width):
    x, y = skewed(dtype), skewed(dtype, 1)[::-1]
    for union, kept in ((True, (x != 0) | (y != 0)), (False, (x != 0) & (y != 0))):
        for block, dense in zip(cuda.align(gpu(x, width), gpu(y), union), (x, y)):
            same(block, np.where(kept, dense, dtype.type(0)))
            assert len(block.data) == kept.sum()


@cases(CASES)
def test_sums_and_runs(dtype, width):
    x, wide = skewed(dtype), accumulator(dtype)
    for axis in AXES:
        cuda.add_sums(gpu(x, width), axis, sums := lanes(x, axis, wide))
        same(sums, x.sum(axis, wide).reshape(-1))
    values, edges = x[x != 0], np.r_[0, 1, 40, 41, 900, np.count_nonzero(x)]
    for rule, ufunc in (("sum", np.add), ("max", np.maximum)):
        expected = ufunc.reduceat(values, edges[:-1]).astype(dtype)
        same(cuda.reduce_runs(up(values), up(edges), rule), expected)


@cases([case for case in CASES if case[0].kind != "c"])
def test_squares_and_moments(dtype, width):
    x = skewed(dtype)
    a, wide = gpu(x, width), x.astype(float)
    for axis in AXES:
        squares = lanes(x, axis, float)
        assert cuda.add_squares(a, axis, squares)
        same(squares, (wide**2).sum(axis).reshape(-1))
        cuda.add_moments(a, axis, state := lanes(x, axis, float, 4))
        count, shift, sums, shifted = on_host(state).T
        same(count, np.ravel(np.count_nonzero(x, axis)))
        same(count * shift + sums, wide.sum(axis).reshape(-1))
        same(shifted + 2 * shift * sums + count * shift**2, on_host(squares))
    cuda.add_column_powers(a, powers := lanes(x, 0, float, 2))
    same(powers, np.stack([wide.sum(axis=0), (wide**2).sum(axis=0)], axis=1))


@cases(CASES)
def test_extremes_agree_with_the_cpu(dtype, width):
    x = skewed(dtype)
    if dtype.kind in "fc":
        x[[5, 9], 8] = np.nan
    a, rows = gpu(x, width), np.r_[:40, 45:75]
    for axis in AXES:
        for largest in (False, True):
            found = [lanes(x, axis, kind) for kind in (dtype, np.int64, np.int64)]
            found[1] -= 1
            expected = [state.get() for state in found]
            cuda.find_extremes(a, axis, up(rows), largest, *found)
            cpu.find_extremes(on_host(a), axis, rows, largest, *expected)
            for state, wanted in zip(found, expected):
                same(state, wanted)


@cases(WORKING)
def test_dense_products(dtype, width):
    x = skewed(dtype)
    a = gpu(x, width)
    for rest in ((), (1,), (37,)):
        right, left = sample((700, *rest), dtype, 1), sample((70, *rest), dtype, 1)
        cuda.multiply_dense(a, up(right), out := cuda.empty((70, *rest), dtype))
        same(out, x @ right)
        (product := cuda.TransposedProduct((700, *rest), dtype)).add(a, up(left))
        same(product.result(), x.T @ left)
    same(cuda.sample_dense(a, up(left), up(right)), (left @ right.T)[x != 0])
    narrow = x[:, :50]
    cuda.add_gram(gpu(narrow, width), gram := cuda.zeros((50, 50), accumulator(dtype)))
    same(gram, np.triu(narrow.T @ narrow))


@cases(WORKING)
def test_sparse_products(dtype, width):
    x, y, mask = skewed(dtype), skewed(dtype, 1).T, sample((70, 70), bool, 0.1)
    a, b = gpu(x, width), gpu(y, width)
    same(cuda.product_terms(a, b), ((x != 0) @ (y != 0).sum(axis=1)))
    for words in (0, 4):  # by sorting, and by marking cells
        with patch.multiple(sparse_products, _TERMS_AT_ONCE=3000, _WORDS_AN_ENTRY=words):
            product = cuda.multiply_sparse(a, b, True)
        same(product, x @ y)
        assert len(product.data) == np.count_nonzero(x @ y)
    same(cuda.sample_sparse(gpu(mask, width), a, b), (x @ y)[mask])


@cases([case for case in CASES if case[0].kind != "c"])
def test_top_entries(dtype, width):
    x, skipped = skewed(dtype), sample((70, 700), bool, 0.2, 3)
    eligible = (x > 0) & ~skipped
    ranks = np.argsort(np.argsort(np.where(eligible, -x.astype(float), 1), kind="stable"))
    top = cuda.top_entries(gpu(x, width), 4, dtype.type(0), gpu(skipped))
    same(top, np.where(eligible & (ranks < 4), x, dtype.type(0)))


@pytest.mark.parametrize("source", [dtype for dtype in DTYPES if dtype.kind != "c"], ids=str)
@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
def test_every_formula_rounds_as_numpy(source, dtype):
    x, rng = skewed(source), np.random.default_rng(0)
    rows, columns = np.nonzero(x)
    by_row, by_column = rng.random(70).astype(dtype), rng.random(700).astype(dtype)
    operands = iter(
        [
            ("scalar", 0.1, dtype.type(0.1)),
            ("scalar", up(dtype.type(0.3)), dtype.type(0.3)),
            ("row", up(by_row[:, None]), by_row[rows]),
            ("column", up(by_column), by_column[columns]),
        ]
    )
    steps, expected = [], x[rows, columns].astype(dtype)
    for func in FORMULAS:
        dense = [next(operands) for _ in range(func.nin - 1)]
        kinds, given, values = zip(*dense) if dense else ((), (), ())
        steps.append((Step(func, ("value", *kinds), dtype, False, True), given))
        expected = func(expected, *values)
    cuda.run_generated(gpu(x), steps, out := cuda.empty(len(rows), dtype))
    same(out, expected)
    cuda.add_sums(Pending(gpu(x), steps), 1, sums := lanes(x, 1, float))
    np.testing.assert_allclose(on_host(sums), np.bincount(rows, expected, 70), rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.dtype("f4"), np.dtype("f8")], ids=str)
def test_the_further_formulas(dtype):
    x = abs(skewed(dtype))
    for func in CUDA_FORMULAS.keys() - FORMULAS:
        out, step = cuda.empty(np.count_nonzero(x), dtype), Step(func, ("value",), dtype)
        cuda.run_generated(gpu(x), [(step, ())], out)
        np.testing.assert_allclose(on_host(out), func(x[x != 0]), rtol=4 * np.finfo(dtype).eps)


def test_threads_loop_when_the_grid_is_full():
    x = np.tile(skewed(float), (5, 1))
    with patch.object(launch, "_MOST_BLOCKS", 1):
        cuda.add_sums(gpu(x), 1, sums := lanes(x, 1, float))
        same(cuda.column_window(gpu(x), 1, 700), x[:, 1:])
    same(sums, x.sum(axis=1))


def test_sums_over_few_columns_are_spread_over_copies():
    x = sample((900, 3), float, 0.9)
    cuda.add_sums(gpu(x), 0, sums := lanes(x, 0, float))
    same(sums, x.sum(axis=0))
    cuda.add_moments(gpu(x), 0, state := lanes(x, 0, float, 4))
    count, shift, sums, squares = on_host(state).T
    same(count * shift + sums, x.sum(axis=0))
    same(squares + 2 * shift * sums + count * shift**2, (x**2).sum(axis=0))
    cuda.add_column_powers(gpu(x), powers := lanes(x, 0, float, 2))
    same(powers, np.stack([x.sum(axis=0), (x**2).sum(axis=0)], axis=1))


def test_disorder_looks_only_within_rows():
    for indices, expected in (
        ([0, 2, 2, 3], (False, False)),
        ([2, 0, 0, 1], (True, False)),
        ([0, 2, 1, 1], (False, True)),
    ):
        block = make_csr(up(np.ones(4)), up(indices), up([0, 2, 2, 4]), 4)
        assert cuda.disorder(block) == expected


def test_draws_are_those_of_the_cpu():
    rows, columns = np.array([[0], [7], [2**62]]), np.arange(5)
    same(cuda.uniforms(2**63 + 1, up(rows), up(columns)), cpu.uniforms(2**63 + 1, rows, columns))


def test_a_kernel_refuses_memory_that_it_would_misread():
    for wrong in (np.zeros(1), module_for("cuda").zeros(4)[::2]):
        with pytest.raises(TypeError, match="not a contiguous array on the GPU"):
            launch.for_each("fill", "out[i] = 1;", 1, out=wrong)
