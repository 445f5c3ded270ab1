import operator

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import scipy.special
from hypothesis import given, strategies as st
from oracle import (
    BLOCKINGS,
    DTYPES,
    STYPES,
    check,
    dense_arrays,
    maybe_lazy,
    pairs,
    sample,
    shapes,
    sparse,
    tiny_tiles,
)

import dsparse as ds
from dsparse.kernels import cpu

UNARY = [
    "abs",
    "sign",
    "square",
    "sqrt",
    "round",
    "rint",
    "fix",
    "floor",
    "ceil",
    "trunc",
    "sin",
    "tan",
    "arcsin",
    "arctan",
    "sinh",
    "tanh",
    "arcsinh",
    "arctanh",
    "degrees",
    "radians",
    "expm1",
    "log1p",
    "conj",
]
BINARY = [
    np.add,
    np.subtract,
    np.multiply,
    np.divide,
    np.floor_divide,
    np.remainder,
    np.maximum,
    np.minimum,
    np.equal,
    np.not_equal,
    np.less,
    np.greater_equal,
    np.bitwise_and,
    np.bitwise_xor,
    np.logical_or,
    np.hypot,
]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def by_the_rules(ufunc, x, y, x_sparse, y_sparse):
    """NumPy's result, except that a sparse operand's zero stays zero under * and under /."""
    result = ufunc(x, y)
    if ufunc is np.multiply or (ufunc is np.divide and not y_sparse):
        zero = (x_sparse & (np.asarray(x) == 0)) | (y_sparse & (np.asarray(y) == 0))
        return np.where(zero, result.dtype.type(0), result)
    return result


def agree(ufunc, left, right):
    (a, x), (b, y) = left, right
    try:
        expected = by_the_rules(
            ufunc, x, y, isinstance(a, ds.SparseArray), isinstance(b, ds.SparseArray)
        )
    except (TypeError, OverflowError) as error:
        with pytest.raises(TypeError if isinstance(error, TypeError) else OverflowError):
            ufunc(a, b)
        return None
    result = ufunc(a, b)
    check(result, expected)
    return result


def broadcastable(shape):
    return st.sampled_from([shape, (shape[0], 1), (1, shape[1]), (1, 1)])


@given(st.data(), shapes, st.sampled_from(BINARY))
def test_two_sparse_operands(data, shape, ufunc):
    operands = data.draw(
        st.permutations([data.draw(pairs(shape)), data.draw(pairs(broadcastable(shape)))])
    )
    with tiny_tiles():
        result = agree(ufunc, *operands)
    if isinstance(result, ds.SparseArray):
        stypes = {a.stype for a, _ in operands}
        assert result.stype == (stypes.pop() if len(stypes) == 1 else "csr")
        if result.stype != "row_sparse":
            assert result.compute().data.all()


@given(st.data(), shapes, st.sampled_from(BINARY))
def test_a_dense_operand(data, shape, ufunc):
    dense = data.draw(
        dense_arrays(data.draw(broadcastable(shape) | st.sampled_from([shape[1:], (1,), ()])))
    )
    operands = [
        data.draw(pairs(st.just(shape) | broadcastable(shape))),
        (data.draw(maybe_lazy(dense)), dense),
    ]
    with tiny_tiles():
        agree(ufunc, *data.draw(st.permutations(operands)))


@given(
    st.data(),
    pairs(dtypes=DTYPES),
    st.sampled_from(BINARY),
    st.sampled_from([0, 1, -2, 300, 0.5, np.inf, np.nan, True, np.float32(2), 1j]),
)
def test_a_scalar_operand(data, pair, ufunc, scalar):
    agree(ufunc, *data.draw(st.permutations([pair, (scalar, scalar)])))


@given(st.data(), shapes, st.integers(1, 7))
def test_random_chains(data, shape, length):
    floats = (np.dtype("f4"), np.dtype("f8"))
    a, x = data.draw(pairs(shape, floats))
    for _ in range(length):
        kind = data.draw(
            st.sampled_from(["scale", "sparse", "self", "unary", "rows", "columns", "transpose"])
        )
        if kind == "scale":
            d = data.draw(dense_arrays(data.draw(broadcastable(x.shape)), floats))
            ufunc = data.draw(st.sampled_from([np.multiply, np.divide]))
            a, x = ufunc(a, data.draw(maybe_lazy(d))), by_the_rules(ufunc, x, d, True, False)
        elif kind in ("sparse", "self"):
            b, y = data.draw(pairs(x.shape, floats)) if kind == "sparse" else (a * 2, x * 2)
            ufunc = data.draw(st.sampled_from([np.add, np.subtract, np.multiply, np.maximum]))
            a, x = ufunc(a, b), by_the_rules(ufunc, x, y, True, True)
        elif kind == "unary":
            ufunc = data.draw(st.sampled_from([np.abs, np.negative, np.tanh, np.square]))
            a, x = ufunc(a), ufunc(x)
        elif kind == "transpose":
            a, x = a.T, x.T
        else:
            mask = data.draw(dense_arrays((x.shape[kind == "columns"],), (bool,), (0.8,)))
            a, x = (a[mask], x[mask]) if kind == "rows" else (a[:, mask], x[:, mask])
    with tiny_tiles():
        check(a, x, rtol=1e-5)
        check(a.norm(1, axis=0), abs(x).sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_generated_kernels_give_the_evaluators_bits(dtype):
    x = sample((300, 90), dtype, 0.5)
    x[7], x[100:140] = 3, 0
    rng = np.random.default_rng(0)
    v, w = rng.normal(size=90).astype("f4"), rng.normal(size=(300, 1)).astype("f4")
    v[:3], w[:3, 0] = (np.nan, np.inf, 0), (0, np.inf, np.nan)
    a = ds.asarray(x, chunks=200)
    result = -np.sqrt(abs(np.square((a * v + 0) / w / 3) - 0)) * da.from_array(np.float32(7))
    evaluated = result.compute()
    with tiny_tiles(generate=True):
        in_tiles = result.compute()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu, "GENERATE_FROM", 0)
        generated = result.compute()
    np.testing.assert_array_equal(generated.data, evaluated.data)
    np.testing.assert_array_equal(in_tiles.data, evaluated.data)


@pytest.mark.parametrize("stype", STYPES)
@pytest.mark.parametrize("name", UNARY)
def test_unary_functions_and_methods(name, stype):
    for dtype in ("f4", "i1", "i8"):
        x = sample((7, 5), dtype)
        a, expected = sparse(x, stype), getattr(np, name)(x)
        for result in (getattr(ds, name)(a), getattr(a, name)(), getattr(np, name)(a)):
            check(result, expected, stype)


@pytest.mark.parametrize("stype", STYPES)
def test_other_unary_operators(stype):
    x, z = sample((6, 5)), sample((6, 5), complex)
    a, c = sparse(x, stype), sparse(z, stype)
    check(a.relu(), np.maximum(x, 0), stype)
    check(ds.negative(a), -x, stype)
    check(a, x)
    check(a.round(1), x.round(1), stype)
    check(a.clip(max=0.5), x.clip(max=0.5), stype)
    check(np.clip(a, -0.5, None), x.clip(-0.5), stype)
    check(c.real, z.real, stype)
    check(c.imag, z.imag, stype)
    check(a.imag, x.imag, stype)
    check(abs(c), abs(z), stype)
    check(scipy.special.erf(a), scipy.special.erf(x), stype)
    check(~(a > 0), ~(x > 0), "dense")
    for part, expected in zip(divmod(a, 0.75), divmod(x, 0.75), strict=True):
        check(part, expected, stype)
    for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum", "power"):
        check(getattr(ds, name)(a, 2), getattr(np, name)(x, 2))


SPARSE = "A+B A-B A*B A>B A!=B np.maximum(A,B) A+0 A-0 A*2 A/2 A**2 -A A>0 A!=0"
SPARSE += " A==1 A>=1 A<0 A>1 A*d d*A A/d np.log1p(abs(A)) A.clip(-1,1)"
DENSE = (
    "A/B A==B A>=B A<=B A**B A+1 1/A 2**A A==0 A!=1 A>=0 A<1 A<=0 A+d A>d d/A np.exp(A) A.clip(1,2)"
)


@pytest.mark.parametrize("blocking", BLOCKINGS)
@pytest.mark.parametrize("stype", STYPES)
def test_results_are_sparse_exactly_when_zeros_map_to_zero(stype, blocking):
    x, y, d = sample((5, 4)), sample((5, 4), seed=1), np.arange(1.0, 5)
    lazy = {"A": sparse(x, stype, blocking), "B": sparse(y, stype, "one"), "d": d, "np": np}
    for expressions, kind in ((SPARSE, stype), (DENSE, "dense")):
        for expression in expressions.split():
            check(
                eval(expression, lazy), eval(expression, {"A": x, "B": y, "d": d, "np": np}), kind
            )


@pytest.mark.parametrize("density", [0, 0.5, 0.9])
@pytest.mark.parametrize("shape", [(4,), (1, 4), (5, 1), (5, 4), (1,), (1, 1), ()])
@pytest.mark.parametrize("stype", STYPES)
def test_scaling_stays_sparse(stype, shape, density):
    x, d = sample((5, 4), density=density), np.random.default_rng(0).random(shape) + 1
    for operand in (d, d.tolist(), da.from_array(d, chunks=2)):
        check(sparse(x, stype) * operand, x * d, stype)
        check(operand * sparse(x, stype), x * d, stype)
        check(sparse(x, stype) / operand, x / d, stype)


@pytest.mark.parametrize("stype", STYPES)
def test_zeros_stay_zero_stored_or_not(stype):
    a = ds.csr_array(([0.0, 2.0], [0, 1], [0, 2, 2]), shape=(2, 3)).tostype(stype)
    check(a * np.nan, [[0, np.nan, 0], [0, 0, 0]], stype)
    check(a / 0, [[0, np.inf, 0], [0, 0, 0]], stype)
    check(a * np.full(3, np.inf), [[0, np.inf, 0], [0, 0, 0]], stype)
    check(a / a.sum(axis=1, keepdims=True), [[0, 1.0, 0], [0, 0, 0]], stype)
    check(a * sparse([[np.nan, 0, np.inf], [np.nan, 1, 1]], stype), np.zeros((2, 3)), stype)
    check(
        sparse([[np.nan, np.inf, 1], [1, 1, 1]], stype) * a[0], [[0, np.inf, 0], [0, 2, 0]], stype
    )


@pytest.mark.parametrize(
    "op", [operator.iadd, operator.isub, operator.imul, operator.itruediv, operator.ipow]
)
def test_in_place_operators_change_no_other_name(op):
    x = sample((4, 3))
    a = sparse(x)
    check(op(a, 2), op(x.copy(), 2))
    check(a, x)


def test_a_scipy_matrix_may_stand_on_the_right():
    x, y = sample((4, 3)), sample((4, 3), seed=1)
    check(sparse(x) + sp.csr_matrix(y), x + y, "csr")
    check(sparse(x) * sp.coo_array(y), x * y, "csr")


def test_row_sparse_in_three_dimensions_and_half_precision():
    x, y = sample((6, 3, 2), "f2"), sample((6, 3, 2), "f2", seed=1)
    a, b = sparse(x, "row_sparse"), sparse(y, "row_sparse", "each")
    check(a * b - a, x * y - x, "row_sparse")
    for d in (y[0], y[:, :1, :1], y[:, :, :1], y[0, 0]):
        check(a * d, x * d, "row_sparse")
        check(a + d, x + d, "dense")
    check(a + b[:, :1], x + y[:, :1], "row_sparse")
    check(sparse(x[:, 0], "row_sparse").T * 2, x[:, 0].T * 2, "csc")


def test_bad_operands_are_refused_when_built(no_compute):
    a = sparse(sample((4, 3)))
    with pytest.raises(ValueError, match=r"\(4, 3\) \(4,\)"):
        a * np.ones(4)
    with pytest.raises(TypeError):
        a * np.array(["a", "b", "c"])
    dense = np.ones((4, 3))
    with pytest.raises(TypeError, match="lazy"):
        dense *= a
    with pytest.raises(TypeError, match="toarray"):
        np.asarray(a)
    with pytest.raises(TypeError, match="never densifies"):
        np.sort(a)
    with pytest.raises(ValueError, match="PiB"):
        ds.zeros((10**7, 10**9)) + 1
    with pytest.raises(MemoryError, match="PiB"):
        ds.zeros((10**7, 10**9)).toarray()


def test_changing_an_input_afterwards_changes_no_result():
    x, v = sample((4, 3)), np.arange(3.0)
    matrix, expected = sp.csr_array(x), x * v
    a = ds.asarray(matrix)
    scaled, shifted = a * v, a + v
    matrix.data[:], v[:] = 9, 9
    a.compute().data[:] = 9
    check(scaled, expected)
    check(shifted, x + np.arange(3.0))
