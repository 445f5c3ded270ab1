import dask
import dask.array as da
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg as sla
from oracle import STYPES, check, sample, sparse
from sklearn.decomposition import PCA

import dsparse as ds
from dsparse.array import spectrum
from dsparse.expr import products


@pytest.fixture(params=["gram", "iterated"])
def route(request, monkeypatch):
    if request.param == "iterated":
        monkeypatch.setattr(products, "GRAM_COLUMNS", 0)


def real_matrix(shared_data, name):
    return sp.csr_array(scipy.io.mmread(shared_data / "mtx" / f"{name}.mtx"))


def poisson(side):
    line = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(side, side))
    return sp.kronsum(line, line).tocsr()


@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize("preconditioner", [None, "jacobi", "matrix", "operator"])
def test_cg_takes_scipys_steps(stype, preconditioner):
    matrix, b = poisson(6) + sp.diags_array(np.arange(36.0)), sample((36,), density=1)
    inverse = preconditioner and sp.diags_array(1 / matrix.diagonal())
    ours = {"jacobi": "jacobi", "operator": preconditioner and sla.aslinearoperator(inverse)}.get(
        preconditioner, inverse
    )
    steps, reference_steps = [], []
    x, info = ds.linalg.cg(
        sparse(matrix.toarray(), stype),
        da.from_array(b, 10),
        x0=b,
        rtol=1e-9,
        M=ours,
        callback=steps.append,
    )
    expected, _ = sla.cg(matrix, b, b, rtol=1e-9, M=inverse, callback=reference_steps.append)
    check(x, expected, rtol=1e-8)
    assert info == 0 and len(steps) == len(reference_steps) and len(x.dask) == x.npartitions


def test_cg_on_a_real_stiffness_matrix(shared_data):
    matrix = real_matrix(shared_data, "bcsstk13")
    b = matrix @ np.ones(2003)
    x, info = ds.linalg.cg(ds.asarray(matrix, chunks=1100), b, M="jacobi", rtol=1e-12)
    assert info == 0 and np.linalg.norm(matrix @ x.compute() - b) <= 2e-12 * np.linalg.norm(b)
    check(x, sla.spsolve(matrix, b), rtol=1e-5)


def test_cg_says_when_it_has_not_converged():
    a = ds.asarray(poisson(8), chunks=20)
    assert ds.linalg.cg(a, np.arange(64), maxiter=3)[1] == 3
    assert ds.linalg.cg(a * 0, np.arange(64))[1] == -1
    check(ds.linalg.cg(a, np.zeros(64), x0=np.ones(64))[0], np.zeros(64))
    with pytest.raises(ValueError, match=r"\(63,\).*\(64, 64\)"):
        ds.linalg.cg(a, np.ones(63))


def test_cg_with_complex_values():
    z = sample((8, 8), complex)
    matrix, b = z.conj().T @ z + np.eye(8), z[2] + 1
    check(ds.linalg.cg(sparse(matrix), b, rtol=1e-12)[0], np.linalg.solve(matrix, b), rtol=1e-9)


def test_scipys_solvers_take_the_operator():
    z, b = sample((12, 5), complex), sample((12,), complex, 1)
    solution = sla.lsqr(ds.linalg.aslinearoperator(sparse(z)), b, atol=1e-12, btol=1e-12)[0]
    np.testing.assert_allclose(solution, np.linalg.lstsq(z, b)[0], atol=1e-8)


@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize(
    ("shape", "k", "dtype"),
    [((150, 130), 3, "f8"), ((20, 140), 5, "i8"), ((30, 6), 6, "c16"), ((150, 110), 4, "f4")],
)
def test_svds(shape, k, dtype, stype, route):
    x = sample(shape, dtype)
    u, s, vt = ds.linalg.svds(sparse(x, stype), k, seed=0)
    single = dtype == "f4"
    np.testing.assert_allclose(
        s, np.linalg.svd(x, compute_uv=False)[:k], rtol=1e-4 if single else 1e-6
    )
    assert isinstance(u, da.Array) and u.dtype == vt.dtype == (dtype if dtype != "i8" else float)
    u, tolerance = u.compute(), 2e-3 if single else 1e-5
    np.testing.assert_allclose(x @ vt.conj().T, u * s, atol=tolerance * s[0])
    np.testing.assert_allclose(u.conj().T @ u, np.eye(k), atol=tolerance)


def test_svds_of_low_rank_and_of_zeros(route):
    x = np.outer(np.arange(200.0), np.arange(120.0) % 3)
    for matrix in (x, 0 * x):
        u, s, vt = ds.linalg.svds(sparse(matrix), 3)
        np.testing.assert_allclose(s, [np.linalg.norm(matrix), 0, 0], atol=1e-8)
        check((u * s) @ vt, matrix, rtol=1e-9)


@pytest.mark.parametrize("name", ["cryg2500", "jagmesh7", "sparse-images-1024_subset", "arrow"])
def test_svds_on_real_matrices(shared_data, name, monkeypatch):
    monkeypatch.setattr(products, "GRAM_COLUMNS", 1100)
    matrix = real_matrix(shared_data, name)
    expected = sla.svds(matrix.astype(float), 2, return_singular_vectors=False, rng=0)
    np.testing.assert_allclose(
        ds.linalg.svds(ds.asarray(matrix), 2, seed=0)[1], sorted(expected)[::-1], rtol=1e-6
    )


def test_a_solver_that_runs_out_of_passes_says_so(monkeypatch):
    monkeypatch.setattr(products, "GRAM_COLUMNS", 0)
    monkeypatch.setattr(spectrum, "_MAX_PASSES", 2)
    with pytest.raises(np.linalg.LinAlgError, match="did not converge"):
        ds.linalg.svds(sparse(sample((200, 200))), 3)


@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize("scale", [False, True])
def test_pca(scale, stype, route):
    x = abs(sample((160, 120)))
    x[:, 3], x[:, 4] = 0, 7
    result = ds.linalg.pca(sparse(x, stype), 4, scale=scale, seed=0)
    scaled = x / np.where(x.std(axis=0) > 0, x.std(axis=0, ddof=1), 1) if scale else x
    expected = PCA(4, svd_solver="full").fit(scaled)
    np.testing.assert_allclose(result.explained_variance, expected.explained_variance_, rtol=1e-6)
    np.testing.assert_allclose(
        result.explained_variance_ratio, expected.explained_variance_ratio_, rtol=1e-6
    )
    np.testing.assert_allclose(result.components, expected.components_, atol=1e-4)
    np.testing.assert_allclose(result.mean, x.mean(axis=0))
    check(result.scores, expected.transform(scaled), rtol=1e-4)
    check(result.transform(x[:5]), expected.transform(scaled[:5]), rtol=1e-4)


@pytest.mark.parametrize(
    "solve",
    [
        lambda a: ds.linalg.pca(a, 2),
        lambda a: ds.linalg.svds(a, 2),
        lambda a: ds.linalg.cg(a, np.ones(144)),
    ],
)
def test_an_input_is_read_once(solve, route):
    reads = []
    block = dask.delayed(lambda: reads.append(1) or poisson(12))()
    solve(ds.from_delayed([block], ncols=144, dtype=float, rows=[144]))
    assert len(reads) == 1


def test_bad_ranks():
    for solver in (ds.linalg.svds, ds.linalg.pca):
        with pytest.raises(ValueError, match="k must be"):
            solver(sparse(sample((5, 3))), 4)
        with pytest.raises(np.linalg.LinAlgError, match="NaN"):
            solver(sparse([[np.nan, 1], [2, 3]]), 1)


@pytest.mark.parametrize("decay", [0.97, 0.5, 0.01])
def test_the_iterated_solver_on_flat_and_steep_spectra(decay):
    values = decay ** np.arange(4200.0).clip(max=150)
    order = np.random.default_rng(0).permutation(4200)
    a = ds.csr_array((values, (order, order[::-1])), (4200, 4200), chunks=2000)
    left, found, right = ds.linalg.svds(a, 3, seed=0)
    np.testing.assert_allclose(found, values[:3], rtol=1e-6)
    np.testing.assert_allclose(right @ right.T, np.eye(3), atol=1e-10)
    np.testing.assert_allclose((a @ right.T).compute(), left.compute() * found, atol=1e-9)
