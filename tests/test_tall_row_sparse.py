"""A row-sparse array's cost follows its stored rows. Any step that did not would never finish."""

import pickle

import numpy as np
import pytest
from oracle import check

import dsparse as ds

HEIGHT, FAR = 2**41, 2**40 + 3
ROWS = np.array([[1.0, -2, 0], [0, 4, 5]])


@pytest.fixture(params=["auto", (5, 0, HEIGHT - 5)], ids=["one block", "three blocks"])
def tall(request):
    return ds.row_sparse_array((ROWS, [1, FAR]), shape=(HEIGHT, 3), chunks=request.param)


def holds(array, ids, rows):
    result = array.compute()
    np.testing.assert_array_equal(result.indices, ids)
    np.testing.assert_allclose(result.data, rows)


def test_elementwise(tall):
    holds(
        np.tanh(tall * [1, 2, 3] / 2) + tall * tall,
        [1, FAR],
        np.tanh(ROWS * [1, 2, 3] / 2) + ROWS**2,
    )
    holds((tall > 0).astype("f2"), [1, FAR], ROWS > 0)
    holds(tall / tall.norm(), [1, FAR], ROWS / np.linalg.norm(ROWS))
    holds(tall * tall[1], [1, FAR], ROWS * ROWS[0])
    holds((tall.T * 2).T, [1, FAR], 2 * ROWS)
    holds(((tall.T > 0) + tall.T).T, [1, FAR], (ROWS > 0) + ROWS)
    holds(
        pickle.loads(pickle.dumps(tall.persist())).rechunk().eliminate_zeros().pattern(),
        [1, FAR],
        np.ones((2, 3)),
    )
    holds(tall.map_blocks(lambda block: block), [1, FAR], ROWS)
    holds(sum(tall.random_split([0.5, 0.5], seed=0)), [1, FAR], ROWS)


def test_reductions(tall):
    check(tall.sum(axis=0), ROWS.sum(axis=0))
    check(tall.T.max(axis=1), [1.0, 4, 5])
    check(tall.argmax(axis=0), [1, FAR, FAR])
    check(tall.argmin(), 4)
    check(tall.T.argmax(), 2 * HEIGHT + FAR)
    check(tall.mean(axis=0) * HEIGHT, ROWS.sum(axis=0))
    check(tall.var(axis=0) * HEIGHT, (ROWS**2).sum(axis=0), rtol=1e-10)
    check(tall.nnz, 6)
    check(tall.trace(), -2.0)
    check(tall.diagonal(1 - FAR), [0, 4, 0.0])
    for order in ("fro", 1, np.inf, 2):
        check(np.linalg.norm(tall, order), np.linalg.norm(ROWS, order))


def test_structure(tall):
    holds(tall[2:], [FAR - 2], ROWS[1:])
    holds(tall[::-2, 1:], [(HEIGHT - 1 - FAR) // 2, HEIGHT // 2 - 1], ROWS[::-1, 1:])
    check(tall[[FAR, 0, 1]], [ROWS[1], [0, 0, 0], ROWS[0]])
    check(tall[FAR, 2], 5.0)
    holds(tall.retain([FAR]), [FAR], ROWS[1:])
    holds(ds.vstack([tall, tall]), [1, FAR, HEIGHT + 1, HEIGHT + FAR], [*ROWS, *ROWS])
    holds(ds.hstack([tall, tall]), [1, FAR], np.hstack([ROWS, ROWS]))
    holds(ds.tril(tall, -1), [1, FAR], [[1, 0, 0], ROWS[1]])
    assert tall.T.tostype("csr").compute().indices.tolist() == [1, 1, FAR, FAR]
    assert tall.to_triplets().compute().row.max() == FAR
    tall[[7]] = 9
    tall[8:] = 0
    holds(tall, [1, 7], [ROWS[0], [9, 9, 9]])
    tall[:] = tall.zeros_like()
    check(tall.nnz, 0)


def test_products_and_gradients(tall):
    batch = ds.csr_array(([2.0, 1, 3], [1, 77, FAR], [0, 2, 3]), shape=(2, HEIGHT))
    check(batch @ tall, ROWS * [[2], [3]])
    check(tall.T @ tall, ROWS.T @ ROWS)
    d_batch, d_table = ds.grad.matmul(batch, tall, np.ones((2, 3)))
    check(d_batch.data, [-1.0, 0, 9])
    holds(d_table, [1, 77, FAR], np.outer([2, 1, 3], np.ones(3)))
    holds(ds.grad.trace(tall, 2.0), [0, 1, 2], 2 * np.eye(3))


def test_random():
    a = ds.random((HEIGHT, 2, 2), 1000 / HEIGHT, stype="row_sparse", seed=0)
    assert 850 < len(a.compute().indices) < 1150
