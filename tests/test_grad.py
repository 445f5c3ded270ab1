import numpy as np
import pytest
from oracle import BLOCKINGS, STYPES, check, sample, sparse

import dsparse as ds

everywhere = pytest.mark.parametrize(
    ("stype", "blocking"), [(s, b) for s in STYPES for b in BLOCKINGS]
)


def numeric(function, x, g):
    """The gradient of ``(function(x) * g).sum()``, by central differences."""
    gradient = np.zeros(np.shape(x))
    for place in np.ndindex(gradient.shape):
        step = np.zeros(gradient.shape)
        step[place] = 1e-5
        gradient[place] = ((function(x + step) - function(x - step)) * g).sum() / 2e-5
    return gradient


def normal(shape):
    return np.asarray(np.random.default_rng(0).normal(size=shape))


@everywhere
@pytest.mark.parametrize("shape", [(4,), (1, 4), (5, 1), (5, 4), (1,), (1, 1), ()])
@pytest.mark.parametrize("name", ["multiply", "divide"])
def test_scaling(name, shape, stype, blocking):
    x, d, g, ufunc = sample((5, 4)), abs(normal(shape)) + 1, normal((5, 4)), getattr(np, name)
    a = sparse(x, stype, blocking)
    if blocking == "each":
        g = g * sample((5, 4), bool)
    d_a, d_d = getattr(ds.grad, name)(a, d, sparse(g) if blocking == "each" else g)
    check(d_a, numeric(lambda x: ufunc(x, d), x, g) * a.pattern().toarray(), stype, 1e-6)
    check(d_d, numeric(lambda d: ufunc(x, d), d, g), "dense", 1e-6)


@everywhere
def test_norm(stype, blocking):
    x = sample((5, 4))
    check(
        ds.grad.norm(sparse(x, stype, blocking), 3.0), numeric(np.linalg.norm, x, 3.0), stype, 1e-6
    )
    check(ds.grad.norm(sparse(x, stype, blocking) * 0, 3.0), 0 * x)


@everywhere
@pytest.mark.parametrize("args", [(0,), (-2,), (1, 1, 0), (4,)])
def test_trace_of_a_matrix(args, stype, blocking):
    x = sample((5, 4))
    expected = numeric(lambda x: x.trace(*args), x, 2.0)
    check(ds.grad.trace(sparse(x, stype, blocking), 2.0, *args), expected, stype, 1e-6)


@pytest.mark.parametrize("shape", [(3, 4, 2), (2, 3, 2, 3), (3, 0, 2)])
@pytest.mark.parametrize(
    "args", [(0, 0, 1), (-1, 0, -1), (1, 2, 0), (1, 1, 2), (-1, 2, 1), (-5, 0, 1)]
)
def test_trace_in_more_dimensions(shape, args):
    x = sample(shape)
    g = normal(x.trace(*args).shape)
    for a in (x, sparse(x, "row_sparse")):
        check(
            ds.grad.trace(a, g, *args), numeric(lambda x: x.trace(*args), x, g), "row_sparse", 1e-6
        )


@everywhere
def test_matmul(stype, blocking):
    x, w, g = sample((5, 4)), sample((4, 3), seed=3), normal((5, 3))
    a = sparse(x, stype, blocking)
    for weights in (w, sparse(w, "row_sparse", blocking)):
        d_a, d_w = ds.grad.matmul(a, weights, g)
        check(d_a, numeric(lambda x: x @ w, x, g) * a.pattern().toarray(), stype, 1e-6)
        check(d_w, numeric(lambda w: x @ w, w, g), "row_sparse", 1e-6)


def test_a_gradient_of_the_wrong_shape():
    with pytest.raises(ValueError, match="shape"):
        ds.grad.multiply(sparse(sample((5, 4))), np.ones(4), np.ones((4, 5)))
