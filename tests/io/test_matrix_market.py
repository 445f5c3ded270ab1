import gzip
import io
import re

import dask
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, strategies as st
from oracle import DTYPES, check, pairs, sample
from text_files import assert_expected, expected_files, spans_of

import dsparse as ds
from dsparse.array.base import wrap
from dsparse.io.matrix_market import mtx_node
from dsparse.io.paths import find_one

BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.fixture
def write(tmp_path):
    def write(text, name="a.mtx"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("parts", [1, 7])
def test_public_files(shared_data, parts):
    for path, expected in expected_files(shared_data, "mtx/"):
        with spans_of(path.stat().st_size // parts + 1):
            assert_expected(ds.read_mtx(path), expected)
    assert ds.read_mtx(shared_data / "mtx/matrix_uint64.mtx").toarray()[0, 1] == 2**64 - 1


@pytest.mark.parametrize("size", [8, 1000])
@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("bad_value", 3),
        ("indices_out_of_range_1", 5),
        ("indices_out_of_range_3", 5),
        ("matrix_coord_too_long", 7),
    ],
)
def test_public_invalid_files(shared_data, name, line, size):
    with spans_of(size), pytest.raises(ds.FormatError, match=f"invalid_{name}.mtx, line {line}:"):
        ds.read_mtx(shared_data / f"mtx-invalid/invalid_{name}.mtx").compute()


@given(
    st.sampled_from(["general", "symmetric", "skew-symmetric", "hermitian"]),
    st.sampled_from(["i8", "f8", "c16"]),
    st.sampled_from(["rows", "columns", "none", "array"]),
    st.sampled_from([3, 25, 70, 10000]),
    st.sampled_from(["auto", 2, (0, 5, 0, 2)]),
    st.booleans(),
    st.integers(0, 999),
)
def test_what_scipy_writes(tmp_path_factory, symmetry, dtype, order, size, chunks, swap, seed):
    dense = sample((7, 7), "c16" if symmetry == "hermitian" else dtype, seed=seed)
    image = {"symmetric": dense.T, "skew-symmetric": -dense.T, "hermitian": dense.T.conj()}
    dense = dense + image.get(symmetry, 0)
    coo, path = scipy.sparse.coo_array(dense), tmp_path_factory.mktemp("mtx") / "a.mtx"
    key = {"rows": coo.row, "columns": coo.col}.get(
        order, np.random.default_rng(seed).random(coo.nnz)
    )
    at = np.argsort(key, kind="stable")
    coo = scipy.sparse.coo_array((coo.data[at], (coo.row[at], coo.col[at])), dense.shape)
    scipy.io.mmwrite(path, dense if order == "array" else coo, symmetry=symmetry)
    with spans_of(size):
        node = mtx_node(
            find_one(path), transposed=swap, chunks=chunks, dtype=None if coo.nnz else dense.dtype
        )
        check(wrap(node), dense.T if swap else dense, "csr")
        assert wrap(node).nnz == coo.nnz


@given(pairs(dtypes=DTYPES), st.sampled_from(["a.mtx", "a.mtx.gz", "a.mtx.bz2"]))
def test_round_trip(tmp_path_factory, pair, name):
    (a, dense), path = pair, tmp_path_factory.mktemp("mtx") / name
    a.to_mtx(path)
    check(ds.read_mtx(path, dtype=dense.dtype), dense, "csr", rtol=1e-300)
    np.testing.assert_array_equal(scipy.io.mmread(path, spmatrix=False).toarray(), dense)
    assert [p.name for p in path.parent.iterdir()] == [name]


@pytest.mark.parametrize(
    "row",
    [
        np.array([0.1, np.inf, np.nan, 5e-324, -np.pi]),
        np.array([0.1, 3e38], "f4"),
        np.array([-(2**63), 2**63 - 1]),
        np.array([1, 2**64 - 1], "u8"),
        np.array([0.1 - 1j / 3]),
    ],
)
def test_values_and_wide_columns_are_kept_exactly(tmp_path, row):
    columns = 3_000_000_000 - np.arange(len(row))[::-1]
    ds.csr_array((row, columns, [0, len(row)]), (1, 3_000_000_001)).to_mtx(tmp_path / "a.mtx")
    for back in (
        ds.read_mtx(tmp_path / "a.mtx").compute(),
        scipy.io.mmread(tmp_path / "a.mtx", spmatrix=False).tocsr(),
    ):
        assert back.shape == (1, 3_000_000_001) and back.dtype.kind == row.dtype.kind
        np.testing.assert_array_equal(back.data, row)
        np.testing.assert_array_equal(back.indices, columns)


def test_many_tiles_are_written(tmp_path):
    a = ds.random((300_000, 50), 0.02, seed=0, chunks=-1)
    a.to_mtx(tmp_path / "a.mtx")
    assert (ds.read_mtx(tmp_path / "a.mtx").compute() != a.compute()).nnz == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("matrix coordinate real general\n1 2 1\n1 2 2.5D+02", [[0, 250.0]]),
        ("matrix coordinate integer general\n1 2 1\n1 2 3e+05\n", [[0, 300000]]),
        ("matrix coordinate integer general\n2 1 2\n1e0 +1 -4.0\n2.0 1 5 % why\n", [[-4], [5]]),
        ("matrix coordinate pattern general\r1 2 2\r1 2\r1\t2\r", [[0, 2.0]]),
        ("vector coordinate real general\n3 2\n3 1.5\n1 2\n", [[2], [0], [1.5]]),
        ("vector coordinate pattern general\n2 1\n2\n", [[0], [1.0]]),
        (
            "vector array integer general\n2\n18446744073709551615\n0\n",
            np.array([[2**64 - 1], [0]], "u8"),
        ),
    ],
)
def test_unusual_files(write, text, expected):
    path = write("\ufeff%%MatrixMarket " + text)
    check(ds.read_mtx(path), expected)
    check(wrap(mtx_node(find_one(path), transposed=True)), np.transpose(expected))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("Title\n" + BANNER, "line 1: expected a banner"),
        (BANNER.replace("real", "text"), "line 1: the field must be"),
        (BANNER.encode("utf-16"), "line 1: .*UTF-16"),
        (BANNER + "% only\n", "cut off"),
        (BANNER + "2 2\n", "line 2: expected the numbers of rows, columns, entries"),
        (BANNER + "-2 2 0\n", "line 2: expected the numbers"),
        (BANNER + f"{2**62} 2 0\n", "line 2: .*limits"),
        (BANNER + f"2 {2**64} 0\n", "line 2: .*limits"),
        (BANNER + f"2 2 {10**18}\n1 1 1\n", f"line 2: {10**18} entries expected, 1 found"),
        ("%%MatrixMarket matrix array real symmetric\n1000000000 1000000000\n1\n", "1 found"),
        (BANNER.replace("general", "symmetric") + "2 3 0\n", "line 2: .*must be square"),
        (BANNER + "2 2 3\n1 1 1\n", "line 2: 3 entries expected, 1 found"),
        (BANNER + "2 2 1\n1 1 2,5\n", "line 3: '2,5' is not a number"),
        (BANNER + "2 2 1\n1 1 2.5e\n", "line 3: '2.5e' is not a number"),
        (BANNER + "2 2 1\n1 1\n", "line 3: .*fewer"),
        (BANNER + "2 2 1\n1\n", "line 3: .*fewer"),
        (BANNER + "2 2 1\n1 1 2 5\n", "line 3: .*'5' too"),
        (BANNER + "2 2 1\n1 3 2\n", "line 3: the column must be"),
        (BANNER + "2 2 1\n1.5 1 2\n", "line 3: the row must be"),
        (BANNER + f"2 2 1\n{2**64 + 1} 1 2\n", "line 3: the row must be"),
        (BANNER.replace("real", "integer") + "2 2 1\n1 1 2.5\n", "line 3: '2.5' is not an integer"),
        (BANNER.replace("real", "integer") + f"2 2 1\n1 1 {2**64}\n", "line 3: .*does not fit"),
        (
            f"%%MatrixMarket matrix array integer skew-symmetric\n2 2\n{-(2**63)}\n",
            "line 3: .*not fit",
        ),
    ],
)
def test_bad_files(write, text, message):
    with pytest.raises(ds.FormatError, match=f"a.mtx.*{message}"):
        ds.read_mtx(write(text)).compute()


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_line_numbers_from_parallel_ranges(write, end, pack):
    lines = [BANNER.strip(), "", "500 1 500", *[f"{i} 1 1" for i in range(1, 501)]]
    lines[403] = "401 1 x"
    with spans_of(301), pytest.raises(ds.FormatError, match=r"a.mtx, line 404: 'x'"):
        ds.read_mtx(write(pack(end.join(lines).encode()))).compute()


def test_a_bad_value_in_a_large_file(write):
    path = write(BANNER + "1 1 100001\n" + "1 1 1.5\n" * 100_000 + "1 1 1.5.2\n")
    with pytest.raises(ds.FormatError, match=r"line 100003: '1\.5\.2'"):
        ds.read_mtx(path).compute()


def test_a_dtype_never_changes_a_value_silently(write):
    path = write(BANNER + "1 2 2\n1 1 300\n1 2 2.0\n")
    check(ds.read_mtx(path, dtype="i2"), np.array([[300, 2]], "i2"))
    with pytest.raises(ds.FormatError, match="line 3: '300' does not fit int8"):
        ds.read_mtx(path, dtype="i1").compute()
    with pytest.raises(TypeError, match="complex"):
        ds.read_mtx(write(BANNER.replace("real", "complex") + "1 1 0\n"), dtype=float)


def test_rows_in_order_need_no_shuffle_and_slices_read_one_span(tmp_path):
    dense = sample((200, 30))
    ds.asarray(dense).to_mtx(tmp_path / "a.mtx")
    with spans_of(2000):
        a = ds.read_mtx(tmp_path / "a.mtx")
    assert len(a.__dask_graph__()) == a.npartitions > 5
    (first,) = dask.optimize(a[:2].sum(axis=1))
    assert sum("read_mtx" in key[0] and "sum" not in key[0] for key in first.dask) == 1
    check(a, dense)


def test_a_glob_stacks_rows(write, tmp_path):
    for number in (10, 2):
        write(BANNER + f"1 2 1\n1 2 {number}\n", f"p{number}.mtx")
    check(ds.read_mtx(tmp_path / "p*.mtx", chunks=2), [[0, 2.0], [0, 10]])


_EDITS = st.tuples(
    st.integers(0, 200), st.integers(0, 3), st.sampled_from([*"019 \n\r%.-e,\0x", ""])
)


@given(
    st.lists(st.lists(_EDITS, min_size=1, max_size=3), min_size=5, max_size=5), st.integers(5, 90)
)
def test_damaged_files_read_as_a_plain_parse_does_or_fail(tmp_path_factory, trials, size):
    for edits in trials:
        body = "1 1 1.5\n1 12 -2e3\n2 3 4\n% c\n3 3 .25\n12 1 70\n"
        for at, length, new in edits:
            body = body[: at % len(body)] + new + body[at % len(body) + length :]
        path = tmp_path_factory.mktemp("mtx") / "a.mtx"
        path.write_bytes(f"{BANNER}12 12 5\n{body}".encode())
        try:
            rows = [re.split(r"(?:^|\s)%", line)[0].split() for line in io.StringIO(body, None)]
            table = np.array([[float(word) for word in row] for row in rows if row]).reshape(5, 3)
            valid = np.isin(table[:, :2], range(1, 13)).all() and sum(map(bool, rows)) == 5
            valid &= "\0" not in body
        except ValueError:
            valid = False
        with spans_of(size):
            if valid:
                expected = np.zeros((12, 12))
                np.add.at(expected, tuple(table[:, :2].T.astype(int) - 1), table[:, 2])
                check(ds.read_mtx(path), expected)
            else:
                with pytest.raises(ds.FormatError, match=r"a.mtx, line \d"):
                    ds.read_mtx(path).compute()
