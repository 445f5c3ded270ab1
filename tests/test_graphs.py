"""Arrays as Dask collections, and the shape of their graphs."""

import copy
import pickle
import tracemalloc

import dask
import dask.array as da
import numpy as np
import pytest
from dask.core import flatten
from dask.optimization import cull
from dask.tokenize import tokenize
from dask.utils import key_split
from oracle import STYPES, check, sample, sparse

import dsparse as ds


def tasks_of(*collections):
    graph = {key: task for c in collections for key, task in c.__dask_graph__().items()}
    return cull(graph, list(flatten([c.__dask_keys__() for c in collections])))[0]


def counted(x, rows):
    """An array that notes each block that is made."""
    made = []

    def make(top):
        made.append(top)
        return x[top : top + rows]

    tops = range(0, len(x), rows)
    return ds.from_delayed(
        [dask.delayed(make)(top) for top in tops],
        ncols=x.shape[1],
        dtype=x.dtype,
        rows=[rows] * len(tops),
    ), made


@pytest.mark.parametrize("stype", STYPES)
def test_the_collection_protocol(stype):
    x = sample((6, 5))
    a = sparse(x, stype) * 2
    assert dask.is_dask_collection(a)
    assert tokenize(a) == tokenize(sparse(x, stype) * 2) != tokenize(a.T)
    for same in (
        a.persist(),
        dask.persist(a, a.sum())[0],
        dask.optimize(a)[0],
        pickle.loads(pickle.dumps(a)),
        copy.deepcopy(a),
        a.copy(),
    ):
        check(same, 2 * x, stype)
        check(same + a, 4 * x, stype)
    assert len(a.persist().__dask_graph__()) == a.npartitions
    np.testing.assert_array_equal(a.compute(scheduler="sync").toarray(), 2 * x)


def test_attributes_and_building_never_compute(no_compute, capsys, default_device):
    a = ds.random((40, 30), 0.2, seed=0, chunks=16)
    b = np.log1p(a / a.sum(axis=1, keepdims=True))[::2, [3, 1]].T.tostype("csr") @ a[:20]
    assert (b.shape, b.ndim, b.size, len(b), b.dtype, b.stype, b.device) == (
        (2, 30),
        2,
        60,
        2,
        float,
        "csr",
        default_device,
    )
    assert a.chunks == ((16, 16, 8), (30,)) and a.T.chunks == ((30,), (16, 16, 8))
    assert "shape=(2, 30)" in repr(b)
    assert all(isinstance(x, da.Array) for x in (b.nnz, b.indptr, b.trace(), b.todense()))
    b.explain()
    plan = capsys.readouterr().out
    assert all(
        word in plan for word in ("divide(value, row): generated", "log1p", "shuffle", "matmul")
    )


def test_results_keep_their_order_among_dense_ones():
    x = sample((6, 4))
    a = sparse(x)
    results = dask.compute(a, a.sum(), a * 2, da.ones(2), a * 3)
    for result, expected in zip(results, (x, x.sum(), 2 * x, np.ones(2), 3 * x), strict=True):
        np.testing.assert_array_equal(
            result.toarray() if hasattr(result, "toarray") else result, expected
        )


def test_long_descriptive_names_do_not_collide():
    def a_function_with_a_long_and_descriptive_name(block, k):
        return block * k

    results = []
    for k in range(600):
        a = ds.eye(1) * k
        for _ in range(3):
            a = a.map_blocks(a_function_with_a_long_and_descriptive_name, 1, dtype=float, ncols=1)
        results.append(a.sum() + 1)
    assert dask.compute(*results) == tuple(range(1, 601))
    (optimised,) = dask.optimize(results[0])
    assert "csr_a_function_with_a_long_and_descriptive_name" in map(key_split, optimised.dask)


def test_different_operations_have_different_names():
    a = ds.asarray(np.int8([[100, 0]]))
    scalars = [
        1,
        1.0,
        True,
        np.int16(1),
        np.float32(1),
        -1,
        0.0,
        -0.0,
        np.ones(2),
        np.ones((1, 2), int),
    ]
    arrays = [
        *(a * s for s in scalars),
        a.round(-1),
        a.round(-2),
        a.clip(min=-1),
        a.clip(max=1),
        *divmod(a, 3),
        a.astype("f2"),
        a.astype("f4"),
    ]
    assert len({tokenize(array) for array in arrays}) == len(arrays)


def test_a_chain_and_its_reduction_are_one_task_a_block():
    a = ds.random((10_000, 50), 0.1, seed=0, chunks=10)
    b = a
    for _ in range(3):
        b = np.log1p(abs(b * np.arange(50.0) - a))
    result = b[::2, np.arange(50) % 3 > 0].norm()
    assert len(tasks_of(result)) - len(tasks_of(a)) < 1.1 * a.npartitions
    assert "csr_multiply_log1p_sum" in map(key_split, np.log1p(a * 2).sum().dask)


def test_mean_and_variance_share_a_pass_and_results_share_a_read():
    a, made = counted(sample((40, 5)), 4)
    b = np.log1p(abs(a) / a.norm(1, axis=1, keepdims=True))
    assert len(tasks_of(b.mean(axis=0), b.var(axis=0))) == len(tasks_of(b.var(axis=0))) + 1
    dask.compute(b.mean(axis=0), b.var(axis=0), b.norm(), b)
    assert sorted(made) == list(range(0, 40, 4))


def test_a_slice_never_touches_blocks_outside_it():
    x = sample((40, 5))
    a, made = counted(x, 4)
    scale = np.arange(40.0)[:, None]
    for result, blocks in [
        ((a * scale)[9:14, 1:], [8, 12]),
        (a[[30, 2]], [0, 28]),
        (a[::20].sum(), [0, 20]),
        (a[33, 1], [32]),
        (a.trace(), [0, 4]),
    ]:
        made.clear()
        result.compute()
        assert sorted(made) == blocks


def test_a_fused_chain_allocates_nothing_of_the_blocks_size():
    a, b = (ds.random((80_000, 2000), 0.05, seed=seed, chunks=-1).persist() for seed in (0, 1))
    v, w = np.ones(2000), np.ones((80_000, 1))
    for result in (
        (a * v / w).norm(),
        np.log1p(a / w).var(axis=0),
        (a - b).norm(),
        a[:, ::2].sum(),
    ):
        result.compute(scheduler="sync")
        tracemalloc.start()
        result.compute(scheduler="sync")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 0.1 * 8 * 8_000_000


def test_a_very_long_expression():
    x = sample((4, 3))
    a = total = sparse(x, blocking="one")
    for i in range(1500):
        total = total + a if i % 2 else total.map_blocks(abs, dtype=float, ncols=3) * 0
    check(pickle.loads(pickle.dumps(total)), x)
    for _ in range(200):
        total = (total + total) / 2
    check(total, x)


def test_a_shuffle_of_thousands_of_blocks_is_staged():
    tasks = ds.zeros((20_000, 20_000), chunks=10).T.tostype("csr").__dask_graph__()
    assert len(tasks) < 150_000
    assert max(len(task.dependencies) for task in tasks.values()) <= 32


@pytest.mark.parametrize("stype", ["csr", "row_sparse"])
def test_a_staged_shuffle_gives_the_same_values(stype):
    x = sample((3000, 45))
    a, order = (
        ds.asarray(x, stype=stype, chunks=70),
        np.random.default_rng(0).integers(0, 3000, 3100),
    )
    for result, expected in ((a.T.tostype("csr"), x.T), (a[order], x[order])):
        assert any("merge" in key_split(key) for key in result.__dask_graph__())
        check(result, expected)


def test_a_large_dask_operand_is_never_gathered():
    x, dense = sample((12, 64)), sample((64, 4), density=1)
    lazy = da.from_array(dense, chunks=(8, 4))
    with dask.config.set({"array.chunk-size": "256B"}):
        product = sparse(x) @ lazy
    graph = tasks_of(product)
    holders = {
        key
        for key, task in graph.items()
        if any(k[0] == lazy.name for k in getattr(task, "dependencies", ()))
    }
    assert len(holders) == 8 and all(len(graph[key].dependencies) == 1 for key in holders)
    check(product, x @ dense)


def test_a_dask_operand_that_lies_about_its_shape_is_refused():
    liar = da.ones(5).map_blocks(lambda chunk: chunk[:2], dtype=float)
    with pytest.raises(ValueError, match="declared"):
        (sparse(sample((4, 5))) @ liar).compute()


def test_dense_results_have_the_arrays_row_blocks_or_dasks_chunk_size():
    a = sparse(sample((9, 700)))
    assert (a @ np.ones(700)).chunks[0] == a.sum(axis=1).chunks[0] == a.chunks[0]
    with dask.config.set({"array.chunk-size": "2KiB"}):
        for dense, expected in ((a.todense(), a.toarray()), (a.T + 1, a.toarray().T + 1)):
            assert np.prod(dense.chunksize) * 8 <= 2048
            check(dense, expected)


def test_the_same_blocks_give_the_same_bits():
    a = ds.random((5000, 60), 0.3, values="normal", seed=0, chunks=100).persist()
    runs = [
        dask.compute(a.sum(), a.var(axis=0), a.T @ a.sum(axis=1), scheduler=s)
        for s in ("sync", "threads", "threads")
    ]
    assert len({b"".join(x.tobytes() for x in run) for run in runs}) == 1


@pytest.mark.parametrize("stype", STYPES[:2])
def test_map_blocks(stype):
    x, y = sample((6, 4)), sample((6, 4), seed=1)
    a = sparse(x, stype).persist()

    def in_place(block):
        block.data *= 2
        return block

    check(a.map_blocks(in_place), 2 * x, stype)
    check(a, x)
    check(a.map_blocks(lambda p, q: p > q, sparse(y, "csr", "each")), x > y, stype)
    check(a.map_blocks(lambda p, k=1: p.toarray() + k, dense=True, k=2), x + 2, "dense")
    with pytest.raises(ValueError, match="shape"):
        a.map_blocks(lambda block: block[:1, :1], dtype=float, ncols=4).compute()


def test_map_blocks_with_dense_arguments():
    x, w, v = sample((6, 4)), np.arange(6.0), np.arange(4.0)
    a = sparse(x)
    scaled = a.map_blocks(
        lambda block, rows, whole: block * rows[:, None] * whole,
        da.from_array(w, 4),
        da.from_array(v, 3),
    )
    check(scaled, x * w[:, None] * v)
    check(a.map_blocks(lambda block, whole: block @ whole, v, dense=True), x @ v)
    check(
        a.map_blocks(lambda block, other: block @ other, sparse(x[:4, :2]), ncols=2), x @ x[:4, :2]
    )
