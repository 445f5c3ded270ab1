"""Kinds of fault that users of other sparse libraries have reported."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from oracle import BLOCKINGS, STYPES, blocks_for, check, sparse

import dsparse as ds
from dsparse.blocks import offsets_from


@pytest.fixture(params=[(s, b) for s in STYPES for b in BLOCKINGS], ids="-".join)
def make(request):
    stype, blocking = request.param

    def make(x):
        a = ds.asarray(x, stype=stype)
        return a.rechunk(blocks_for(a.shape[stype == "csc"], blocking))

    return make


def test_dot_is_the_matrix_product(make):
    check(
        make([[1, 2], [3, 4], [5, 6], [7, 8]]).dot([[0, 1], [1, 0]]),
        [[2, 1], [4, 3], [6, 5], [8, 7]],
    )


def test_a_tie_between_a_stored_and_an_unstored_zero(make):
    check(make(sp.csr_array(([-4, 0], [0, 1], [0, 2]), shape=(1, 3))).argmax(axis=1), [1])


def test_unsorted_and_repeated_columns(make):
    a = make(sp.csr_array(([3, -1, 4], [1, 1, 0], [0, 3])))
    check(a, [[4, 2]])
    check(a.norm(), np.sqrt(20))


def test_a_product_has_sorted_indices(make):
    check((make([[1, 2]]) @ make([[1, 0, 3], [0, 4, 5]]))[:, 1:], [[8, 13]])


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_repeats_in_different_partitions(blocking):
    frame = dd.concat(
        [
            dd.from_pandas(pd.DataFrame(rows, columns=["row", "col", "v"]), 1)
            for rows in ([(0, 1, 2)], [(0, 1, 5), (1, 0, 1)])
        ]
    )
    a = ds.from_triplets(frame, value="v", chunks=blocks_for(2, blocking))
    check(a, [[0, 7], [1, 0]])
    check(a.nnz, 2)


def test_a_list_of_booleans_is_a_mask(make):
    check(make([[10], [20], [30]])[[False, True, True]], [[20], [30]])


def test_magnitudes_are_taken_in_a_wide_type(make):
    a = make(np.int8([[-128, 0], [0, 5]]))
    for order in (1, np.inf, 2):
        check(ds.linalg.norm(a, order), 128.0)
    check(a.norm(3, axis=0), [128.0, 5])


def test_offsets_do_not_wrap():
    offsets = offsets_from(np.int32([1_200_000_000] * 3))
    assert offsets.dtype == np.int64 and offsets[-1] == 3_600_000_000


@pytest.mark.parametrize("last", [3_000_000_000, 2**63 - 2])
@pytest.mark.parametrize("chunks", [(1,), (0, 1)])
def test_wide_indices(last, chunks):
    a = ds.csr_array(([7], [last], [0, 1]), chunks=chunks)
    same = [
        a * 1,
        abs(a),
        a + a - a,
        a * a // 7,
        a[[0]],
        a[:, ::-1][:, ::-1],
        ds.triu(a),
        a.T.T,
        ds.vstack([a, a])[[1, 0]][:1],
        ds.eye(1, dtype=int) @ a,
        a.rechunk(1),
        ds.hstack([a[:, :5], a[:, 5:]]),
        a.random_split([1])[0],
        ds.from_triplets(a.to_triplets(), value="value"),
    ]
    for result in same:
        block = result.compute()
        assert (block.shape, block.indices.tolist(), block.data.tolist()) == (
            (1, last + 1),
            [last],
            [7],
        )
    check(a.argmax(axis=1), [last])
    check(a[0, last], 7)
    check(a[:, [last, 0]], [[7, 0]])
    check(a.trace(last), 7)
    check(a.mean(), 7 / (last + 1))


def test_a_product_over_a_very_wide_inner_axis():
    a = ds.csr_array(([7], [3_000_000_000], [0, 1]))
    check(a @ a.T, [[49]])


def test_row_ids_never_pass_through_floats():
    a = ds.row_sparse_array((np.float32([[1], [2]]), [16_777_216, 16_777_217]))
    check(a.retain([16_777_217]).indices, [16_777_217])
    with pytest.raises(TypeError):
        a.retain(np.float32([16_777_217]))
    with pytest.raises(TypeError):
        ds.row_sparse_array(([[1]], [1.0]))


def test_a_sum_is_widened_before_adding(make):
    check(
        make(np.float32([[16777216], [1], [1]])).sum(axis=0, dtype=float), [16777218.0], rtol=1e-15
    )


def test_variance_is_not_from_summed_squares(make):
    check(make([[1e9 + 1], [1e9 + 2], [1e9 + 3]]).var(axis=0), [2 / 3])


def test_the_declared_dtype_is_the_computed_one(make):
    x = np.float32([[1, 0], [0, 3]])
    check(make(x) / 2, x / 2)
    check(make(x)[:, [False, False]], x[:, :0])


def test_a_filter_that_empties_a_block(make):
    a = make([[0, 1], [0, 2], [5, 3], [7, 4]])
    kept = a[a[:, 0] > 0]
    check(kept.max(axis=1), [5, 7])
    check(kept.max(axis=0), [7, 4])


@pytest.mark.parametrize("copy", [True, False])
def test_inputs_are_not_sorted_in_place(copy):
    matrix = sp.csr_array(([5, 6], [2, 0], [0, 2]))
    for buffer in (matrix.data, matrix.indices, matrix.indptr):
        buffer.flags.writeable = False
    check(abs(ds.asarray(matrix, copy=copy)), [[6, 0, 5]])
    assert (matrix.data.tolist(), matrix.indices.tolist()) == ([5, 6], [2, 0])


def test_a_product_has_bounded_fan_in():
    x = sparse([[1, 2]] * 64, blocking="each")
    gram = x.T @ x
    check(gram, [[64, 128], [128, 256]])
    assert max(len(task.dependencies) for task in gram.__dask_graph__().values()) <= 16


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_dividing_by_a_vector_allocates_no_dense_shape(blocking):
    a = ds.csr_array(([1, 3, 2], [0, 999_999_999, 5], [0, 2, 3]), chunks=blocks_for(2, blocking))
    check((a / a.sum(axis=1, keepdims=True)).data, [0.25, 0.75, 1])


def test_categories_coded_per_partition_are_refused():
    frame = dd.from_pandas(pd.DataFrame({"row": list("pqrs"), "col": range(4)}), 2)
    with pytest.raises(ValueError, match="unknown categories"):
        ds.from_triplets(frame.astype({"row": "category"}))
