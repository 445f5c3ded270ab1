import dask
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, strategies as st
from oracle import (
    BLOCKINGS,
    STYPES,
    check,
    dense_arrays,
    maybe_lazy,
    pairs,
    sample,
    sparse,
    tiny_tiles,
)

import dsparse as ds

sizes = st.integers(0, 8)
#: With tiny chunks, right-hand sides are fetched by rows and wide results are split.
chunk_sizes = st.sampled_from(["128MiB", "96B"]).map(lambda size: {"array.chunk-size": size})
REAL = ("?", "i1", "f4", "f8")


@given(st.data(), pairs(), st.sampled_from([(), (1,), (0,), (3,), (17,), (70,)]), chunk_sizes)
def test_sparse_and_dense(data, pair, rest, config):
    a, x = pair
    right, left = (
        data.draw(dense_arrays((x.shape[1], *rest))),
        data.draw(dense_arrays((*rest, x.shape[0]))),
    )
    with dask.config.set(config), tiny_tiles():
        check(a @ data.draw(maybe_lazy(right)), x @ right, "dense")
        check(data.draw(maybe_lazy(left)) @ a, left @ x, "dense")
        check((a * 2).dot(right), (x * 2) @ right, "dense")


@given(st.data(), sizes, sizes, sizes, chunk_sizes)
def test_sparse_and_sparse(data, m, k, n, config):
    (a, x), (b, y) = data.draw(pairs((m, k))), data.draw(pairs((k, n)))
    with dask.config.set(config), tiny_tiles():
        product = a @ b
        check(product, x @ y, "dense" if (a.stype, b.stype) == ("csr", "row_sparse") else "csr")
        check(a.T @ a, x.T @ x)
        check(product.sum(axis=0), (x @ y).sum(axis=0))


@pytest.mark.parametrize(
    ("ncols", "per_row"), [(50, 10), (5000, 5), (5000, 25), (300_000, 40), (2**25, 20)]
)
def test_each_way_of_summing_a_row(ncols, per_row):
    rng = np.random.default_rng(0)
    x, y = (
        sample((60, 80), "f4", per_row / 80),
        sample((80, min(ncols, 300)), "f4", per_row / min(ncols, 300)),
    )
    columns = np.sort(rng.choice(ncols, y.shape[1], replace=False))
    narrow = sp.csr_array(y)
    b = ds.csr_array((narrow.data, columns[narrow.indices], narrow.indptr), shape=(80, ncols))
    product = sparse(x) @ b
    product.check_format()
    check(product.nnz, np.count_nonzero(x @ y))
    check(product[:, columns], x @ y)
    check((product * b[:60])[:, columns], (x @ y) * y[:60])
    check(ds.matmul_topk(sparse(x), b, 3)[:, columns], top_k(x @ y, 3, x @ y != 0))


@given(st.data(), sizes, sizes, sizes, st.integers(-3, 3))
def test_rewrites_agree_with_the_formed_product(data, m, k, n, offset):
    (a, x), (b, y), (mask, z) = (
        data.draw(pairs((m, k))),
        data.draw(pairs((k, n), stypes=STYPES[:2])),
        data.draw(pairs((m, n))),
    )
    check((a @ b).trace(offset), (x @ y).trace(offset))
    check((a @ b).T.diagonal(offset), (x @ y).T.diagonal(offset))
    check((a @ b) * mask, (x @ y) * z, "csr")
    check(mask.T * (a @ b).T, ((x @ y) * z).T)


def test_rewrites_never_form_the_product():
    a = sparse(sample((6, 6)))
    product = a @ a
    (name,) = product.__dask_layers__()

    def forms_it(result):
        return any("csr_matmul" in layer for layer in result.__dask_graph__().layers)

    assert name.startswith("csr_matmul")
    assert not any(map(forms_it, [product.trace(), product.diagonal(1), product * a, a * product]))
    assert forms_it(product * a[0]) and forms_it((product * 2).trace())


def test_an_arrow_that_squares_to_dense():
    n = 12_000
    ids, zeros = np.arange(n), np.zeros(n, int)
    matrix = sp.csr_array((np.ones(3 * n, int), (np.r_[ids, zeros, ids], np.r_[zeros, ids, ids])))
    a = ds.asarray(matrix)
    assert (a @ a).npartitions > 8
    check((a @ a).trace(), (matrix * matrix.T).sum())
    check((a @ a).sum(), matrix.sum(axis=0) @ matrix.sum(axis=1))


@given(st.data(), sizes, st.sampled_from([0, 1, 5, 40]), sizes, st.booleans(), chunk_sizes)
def test_sampled_product(data, m, k, n, dense, config):
    (u, x), (v, y), (mask, _) = (
        data.draw(pairs((m, k))),
        data.draw(pairs((k, n))),
        data.draw(pairs((m, n))),
    )
    if dense:
        u, v = data.draw(maybe_lazy(x)), data.draw(maybe_lazy(y))
    with dask.config.set(config), tiny_tiles():
        result = ds.sampled_matmul(u, v, mask * 0)
        check(result, (x @ y) * mask.pattern(bool).toarray(), mask.stype)
    check(result.nnz, mask.nnz.compute())


def top_k(scores, k, allowed):
    result = np.zeros_like(scores)
    for row, values in enumerate(scores):
        best = sorted(np.flatnonzero(allowed[row]), key=lambda j: (-float(values[j]), j))[:k]
        result[row, best] = values[best]
    return result


@given(
    st.data(),
    sizes,
    sizes,
    sizes,
    st.integers(0, 5),
    st.sampled_from([None, 0.5, -1, 1000]),
    st.booleans(),
)
def test_top_k(data, m, inner, n, k, threshold, dense):
    (a, x), (b, y) = data.draw(pairs((m, inner), REAL)), data.draw(pairs((inner, n), REAL))
    exclude, _ = data.draw(st.just((None, None)) | pairs((m, n)))
    allowed = np.ones((m, n), bool) if dense else x @ y != 0
    if threshold is not None:
        allowed &= (x @ y).astype(float) >= threshold
    if exclude is not None:
        allowed &= ~exclude.pattern(bool).toarray()
    with tiny_tiles():
        result = ds.matmul_topk(
            *((data.draw(maybe_lazy(x)), y) if dense else (a, b)),
            k,
            threshold=threshold,
            exclude=exclude,
        )
        check(result, top_k(x @ y, k, allowed), "csr")


@given(st.data(), pairs(stypes=["csr"]), chunk_sizes)
def test_a_row_sparse_result_holds_only_touched_rows(data, pair, config):
    a, x = pair
    g = data.draw(dense_arrays((len(x), 3)))
    with dask.config.set(config):
        result = ds.matmul(a.T, data.draw(maybe_lazy(g)), stype="row_sparse")
    check(result, x.T @ g, "row_sparse")
    check(result.indices, np.flatnonzero(x.any(axis=0)))


def test_a_chosen_accumulator_and_result():
    x = np.full((200, 2), True)
    check(sparse(x).T @ sparse(x), x.T @ x)
    check(ds.matmul(sparse(x).T, sparse(x), dtype="i4"), np.full((2, 2), 200, "i4"))
    check(
        ds.matmul(sparse(x).T, x.astype("i1"), dtype="f4", stype="csc"),
        np.full((2, 2), 200, "f4"),
        "csc",
    )
    check(ds.matmul(sparse(x).T, sparse(x), stype="dense"), x.T @ x, "dense")


def test_only_stored_entries_take_part():
    check(sparse([[0.0, 2.0]]) @ np.array([np.nan, 1]), [2.0])
    check(sparse([[np.nan, 2.0]]) @ sparse([[0.0], [1.0]], "row_sparse"), [[2.0]])


@pytest.mark.parametrize("blocking", BLOCKINGS)
@pytest.mark.parametrize("stype", STYPES[:2])
def test_scaled_products_added_to_dense_and_sparse(stype, blocking):
    a, b, c = sample((4, 5), density=1), sample((5, 3)), sample((4, 3), seed=2)
    for right in (sparse(b, stype, blocking), sparse(b.T, stype, blocking).T):
        check(2 * a @ right + 3 * c, 2 * a @ b + 3 * c, "dense")
    mask = sparse(c, stype, blocking)
    for left in (a, np.ascontiguousarray(a.T).T):
        check(
            3 * mask + 2 * ds.sampled_matmul(left, b, mask), 3 * c + 2 * (a @ b) * (c != 0), stype
        )


@pytest.mark.parametrize("blocking", BLOCKINGS)
def test_a_fully_connected_layer_with_row_sparse_weights(blocking):
    x, w, b = sample((4, 5)), sample((6, 5), seed=1), sample((6, 1), seed=2)
    weight, bias = sparse(w, "row_sparse", blocking), sparse(b, "row_sparse", blocking)
    for batch in (x, sparse(x, "csr", blocking)):
        check(batch @ weight.T + bias.T, x @ w.T + b.T)


def test_mismatched_shapes_raise_when_built(no_compute):
    a = sparse(sample((4, 3)))
    for other in (np.ones((4, 2)), sparse(np.ones((4, 2)))):
        with pytest.raises(ValueError, match=r"\(4, 3\) and \(4, 2\)"):
            a @ other
    with pytest.raises(ValueError, match=r"\(4, 3\).*\(4, 4\)"):
        ds.sampled_matmul(a, a.T, a)
    with pytest.raises(ValueError, match="dimensions"):
        a @ 2
    with pytest.raises(TypeError, match="both"):
        ds.matmul_topk(a, np.ones((3, 2)), 1)
