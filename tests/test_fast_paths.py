"""Rewrites and short cuts, which must change no value."""

import subprocess
import sys
from unittest.mock import patch

import dask
import numpy as np
import pytest
from dask.callbacks import Callback
from hypothesis import given, strategies as st
from oracle import check, full_shapes, pairs, sample, sparse, tiny_tiles

import dsparse as ds
from dsparse.array import spectrum
from dsparse.expr import reductions

STATISTICS = [
    lambda a, **axis: a.sum(**axis),
    lambda a, **axis: a.mean(**axis),
    lambda a, **axis: a.std(ddof=1, **axis),
    lambda a, **axis: a.norm(**axis),
    lambda a, **axis: a.norm(1, **axis),
    lambda a, **axis: a.norm(3, **axis),
    lambda a, **axis: a.max(**axis),
    lambda a, **axis: a.argmax(**axis),
    lambda a, **axis: a.getnnz(**axis),
    lambda a, **axis: a.count_nonzero(**axis),
    lambda a, **axis: abs(a).sum(**axis),
]


@given(pairs(full_shapes), st.sampled_from(STATISTICS), st.sampled_from([0, 1]), st.booleans())
def test_scaling_by_the_arrays_own_statistic(pair, statistic, axis, keepdims):
    a, x = pair
    lazy = statistic(a, axis=axis, keepdims=keepdims)
    lazy = lazy[:, None] if axis == 1 and not keepdims else lazy
    with np.errstate(all="ignore"):
        expected = x * lazy.compute()
    expected[x == 0] = 0
    with tiny_tiles():
        check(a * lazy, expected)
        check((a * lazy)[::-2], expected[::-2])


def test_a_row_statistic_takes_no_tasks_of_its_own():
    x = sample((9, 6))
    rows, columns = (ds.asarray(x, stype=stype, device="cpu", chunks=3) for stype in ("csr", "csc"))
    for source, scaled in (
        (rows, rows / rows.norm(axis=1, keepdims=True)),
        (rows, rows / rows.sum(axis=1)[:, None]),
        (columns, columns / columns.sum(axis=0)),
        (columns, columns / columns.norm(1, axis=0, keepdims=True)),
    ):
        assert len(scaled.__dask_graph__()) == 2 * source.npartitions


def test_a_changed_statistic_is_used_as_it_is():
    x = sample((6, 6), density=1)
    a, sums = sparse(x), x.sum(axis=1, keepdims=True)
    edited = a.sum(axis=1, keepdims=True)
    edited[0] = 7
    check(a * edited, x * np.r_[[[7]], sums[1:]])
    check(a * a.sum(axis=1, keepdims=True)[::-1], x * sums[::-1])
    check(a * a.sum(axis=1)[::-1, None], x * sums[::-1])
    check(a * a.sum(axis=1), x * sums.T)
    check(a.T * a.sum(axis=1)[:, None], x.T * sums)
    check(a * 2 * a.sum(axis=1, keepdims=True), x * 2 * sums)


@pytest.mark.parametrize("scheduler", [None, "sync", "processes"])
@pytest.mark.parametrize("stype", ["csr", "csc"])
def test_a_computed_chain_owns_its_buffers(scheduler, stype):
    x = sample((9, 7))
    a = ds.asarray(x, stype=stype, device="cpu", chunks=(3, 0, x.shape[stype == "csc"] - 3))
    with dask.config.set(scheduler=scheduler):
        result = (a * 2).compute()
    np.testing.assert_array_equal(result.toarray(), x * 2)
    result.data[:], result.indices[:], result.indptr[:] = 0, 0, 0
    check(a, x)


def test_a_new_constant_or_shape_compiles_nothing():
    script = """
import dask, numpy as np, dsparse as ds
import gc, numba

def work(height, width, constant):
    a = ds.random((height, width), 0.3, seed=height, chunks=-1, device="cpu").persist()
    v, x = np.full(width, constant), np.full((width, width // 50), constant)
    scaled = (a * v * constant / a.sum(axis=1, keepdims=True)).norm()
    dask.compute(scaled, a @ v, a @ x, a.T @ (a @ x), (a - a[::-1]).var(axis=0), a.max(axis=1))

def signatures():
    kernels = (x for x in gc.get_objects() if isinstance(x, numba.core.dispatcher.Dispatcher))
    return sum(len(kernel.signatures) for kernel in kernels)

work(900, 400, 2.0)
before = signatures()
work(1234, 1077, 0.37)
print(before, signatures())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    before, after = map(int, done.stdout.split() or pytest.fail(done.stderr))
    assert after == before > 5


@given(pairs(full_shapes), st.sampled_from(STATISTICS), st.sampled_from([0, 1]), st.booleans())
def test_short_rows_are_finished_tile_by_tile(pair, statistic, axis, keepdims):
    expected = statistic(pair[0], axis=axis, keepdims=keepdims).compute()
    with tiny_tiles(), patch.multiple(reductions, _FEW_LANES=0, _ENTRIES_A_LANE=10**9):
        check(statistic(pair[0], axis=axis, keepdims=keepdims), np.asarray(expected))


@pytest.mark.parametrize("stype", ["csr", "csc", "row_sparse"])
def test_spread_over_very_many_lanes(stype):
    x = sample((140_000, 5), "f8", 0.3)
    a, labels = (
        ds.asarray(x, stype=stype, chunks=(2, 3) if stype == "csc" else 50_000),
        [0, 1, 0, 1, 1],
    )
    check(a.var(axis=1), x.var(axis=1))
    check(a.T.groupby(labels).std(), np.stack([x[:, [0, 2]].std(1), x[:, [1, 3, 4]].std(1)]))


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "u8"])
@pytest.mark.parametrize("func", [np.degrees, np.radians, np.conj, np.ceil, np.imag, np.round, abs])
def test_a_cheaper_step_gives_the_same_bits(func, dtype):
    x = (np.random.default_rng(0).random((20, 30)) * 999 + 1).astype(dtype)
    for generate in (False, True):
        with tiny_tiles(generate):
            result = func(ds.asarray(x, device="cpu")).compute()
        assert result.nnz == x.size and result.dtype == func(x).dtype
        np.testing.assert_array_equal(result.toarray(), func(x))


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_cut_blocks_keep_no_larger_one_alive(stype):
    x = sample((90, 8), density=1)
    a = ds.asarray(x, stype=stype, device="cpu", chunks=45)
    for part, expected in ((a.rechunk(20), x), (a[5:15], x[5:15]), (a[:, :2], x[:, :2])):
        check(part, expected)
        for block in dask.compute(*part.persist().to_delayed()):
            assert getattr(block.data.base, "nbytes", 0) <= block.data.nbytes


def test_persist_runs_only_the_tasks_it_needs_under_dasks_callbacks():
    a, started = ds.random((40, 9), 0.5, seed=0, chunks=10), []
    with Callback(pretask=lambda key, *_: started.append(key)):
        held = a[12:18].persist()
    assert [key[1] for key in started] == [1, 0]
    check(held, a.toarray()[12:18])


def test_a_zero_divisor_that_meets_no_entry_has_no_gradient():
    a = ds.asarray([[0.0, 6.0, 1.0], [0.0, 2.0, 0.0]])
    check(ds.grad.divide(a, np.array([0.0, 2.0, 0.0]), 3.0)[1], np.array([0, -6, -np.inf]))


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_a_divisors_gradient_survives_a_product_out_of_range(size):
    x = np.full((2, 1), size, "f4")
    check(ds.grad.divide(ds.asarray(x), x[0], x[0, 0])[1], np.array([-2], "f4"))


@pytest.mark.parametrize("scale", [1e-14, 1, 1e14])
def test_lanczos_in_float32_at_any_scale(scale):
    x = (np.random.default_rng(0).standard_normal((300, 200)) * scale).astype("f4")
    apply = spectrum.normal_product(ds.asarray(x).persist())
    values, vectors = spectrum.iterated_eigenpairs(apply, 200, 8, x.dtype, 0)
    np.testing.assert_allclose(values**0.5, np.linalg.svdvals(x.astype(float))[:8], rtol=1e-4)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(8), atol=2e-5)
