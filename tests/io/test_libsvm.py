import dask
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, strategies as st
from oracle import check, pairs, sample
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from text_files import assert_expected, expected_files, spans_of

import dsparse as ds


def read(folder, text, **options):
    (folder / "a.svm").write_bytes(text.encode())
    return ds.read_libsvm(folder / "a.svm", **options)


@pytest.mark.parametrize("parts", [1, 7])
def test_public_files(shared_data, parts):
    for path, expected in expected_files(shared_data, "libsvm/"):
        with spans_of(path.stat().st_size // parts + 1):
            x, y = ds.read_libsvm(path)
        assert_expected(x, expected)
        assert y.chunks == x.chunks[:1] and y.sum().compute() == expected["label_sum"]


def test_the_base_and_width_belong_to_all_shards(tmp_path):
    (tmp_path / "s2").write_text("1 0:5 2:7")
    (tmp_path / "s3").write_text("")
    (tmp_path / "s10").write_text("0 1:9")
    x, y = ds.read_libsvm(tmp_path / "s*")
    check(x, [[5, 0, 7], [0, 9, 0]])
    check(y, [1.0, 0])
    check(ds.read_libsvm(tmp_path / "s10")[0], [[9]])
    check(ds.read_libsvm(tmp_path / "s10", zero_based=True, n_features=3)[0], [[0, 9, 0]])
    assert ds.read_libsvm(tmp_path / "s3")[0].compute().shape == (0, 0)


@pytest.mark.parametrize("chunks", ["auto", 4, (0, 20)])
@pytest.mark.parametrize("zero_based", [True, False])
def test_what_scikit_learn_writes(tmp_path, zero_based, chunks):
    dense, labels, queries = sample((20, 6)), np.linspace(-1, 1, 20).round(3), np.arange(20) // 3
    path = str(tmp_path / "a")
    dump_svmlight_file(dense, labels, path, zero_based=zero_based, query_id=queries, comment="c")
    with spans_of(100):
        x, y, q = ds.read_libsvm(path, query_id=True, chunks=chunks)
    assert y.chunks == q.chunks == x.chunks[:1]
    for found, expected in ((x, dense), (y, labels), (q, queries)):
        check(found, expected)


@given(pairs(dtypes=["?", "i1", "u8", "f4", "f8"]), st.booleans(), st.sampled_from(["a", "a.gz"]))
def test_round_trip(tmp_path_factory, pair, lazy, name):
    (a, dense), path = pair, tmp_path_factory.mktemp("libsvm") / name
    labels = np.arange(len(dense)) / (3 if lazy else 1)
    a.to_libsvm(path, da.from_array(labels, 2) if lazy else labels)
    x, y = ds.read_libsvm(path, n_features=a.shape[1], dtype=a.dtype)
    check(x, dense, rtol=1e-300)
    check(y, labels, rtol=1e-300)
    if dense.size:
        x, y = load_svmlight_file(str(path), n_features=a.shape[1])
        np.testing.assert_array_equal(x.toarray(), dense)
        np.testing.assert_array_equal(y, labels)


def test_dtypes_and_wide_columns_survive(tmp_path):
    for value in (7.0, 2**62 + 1, 2**64 - 1):
        a = ds.csr_array((np.array([value]), [3_000_000_000], [0, 1]), (1, 3_000_000_001))
        a.to_libsvm(tmp_path / "a", [1], query_id=[-(2**62) - 1], overwrite=True)
        x, _, q = dask.compute(*ds.read_libsvm(tmp_path / "a", query_id=True))
        assert (x.dtype, x.shape, x.data.item()) == (a.dtype, a.shape, value)
        assert x.indices.item() == 3_000_000_000 and q.item() == -(2**62) - 1


def test_multilabel(tmp_path):
    x, y = read(tmp_path, "2,0,2 1:1\n 2:3\n1\n", multilabel=True)
    check(x, [[1, 0], [0, 3], [0, 0]])
    check(y, [[1.0, 0, 1], [0, 0, 0], [0, 1, 0]], "csr")
    x, y = (ds.vstack([a, a[:1] * 0]).eliminate_zeros() for a in (x, y))
    x.to_libsvm(tmp_path / "b", y)
    theirs, labels = load_svmlight_file(str(tmp_path / "b"), multilabel=True)
    assert labels == [(0, 2), (), (1,), ()]
    np.testing.assert_array_equal(theirs.toarray(), x.toarray())


def test_files_as_people_save_them(tmp_path):
    x, y = read(tmp_path, "\ufeff# c\r\n\r\n +1\t3:1.5  1:2 3:1#c\r\n-1e0 \r\n2 qid:4 2:-.5")
    check(x, [[2, 0, 2.5], [0, 0, 0], [0, -0.5, 0]])
    check(y, [1.0, -1, 2])


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("a title", {}, "must start with a number"),
        ("1,2 1:1", {}, "multilabel=True"),
        ("1:1", {}, "must start with a number"),
        ("1.5 1:1", {"multilabel": True}, "an integer from 0"),
        ("1 1:2,5", {}, "'2,5' is not a number"),
        ("1 1:", {}, "missing"),
        ("1 12", {}, "index:value"),
        ("1 1.5:2", {}, "index:value"),
        ("1 1:2:3", {}, "'2:3' is not a number"),
        ("1 qid:x 1:2", {}, "index:value"),
        ("1 -1:2", {}, "out of range"),
        (f"1 {2**63 - 1}:2", {}, "out of range"),
        ("1 0:2", {"zero_based": False}, "from 1"),
        ("1 3:2", {"n_features": 2}, "n_features=2"),
        ("1 1:2", {"query_id": True}, "no qid"),
        ("1 1:300", {"dtype": "u1"}, "does not fit uint8"),
    ],
)
def test_bad_lines(tmp_path, line, options, message):
    good = "1 qid:1 1:1\n" * 40
    with spans_of(100), pytest.raises(ds.FormatError, match=f"a.svm, line 41: .*{message}"):
        read(tmp_path, f"{good}{line}\n{good}", **options)


def test_bad_labels_write_nothing(tmp_path):
    with pytest.raises(ValueError, match="one number a row"):
        ds.eye(3).to_libsvm(tmp_path / "a", [1, 2])
    with pytest.raises(TypeError, match="complex"):
        ds.eye(1, dtype=complex).to_libsvm(tmp_path / "a", [1])
    assert not list(tmp_path.iterdir())


_WORDS = ["1", "2:3", " 1:.5", " 4:1e1", " ", "\t", "\n", "\n-2 ", "#", ":", ",", "-", ".", "qid:"]


@given(st.lists(st.lists(st.sampled_from(_WORDS), max_size=8).map("".join), min_size=5, max_size=5))
def test_any_text_reads_as_scikit_learn_does_or_fails(tmp_path_factory, texts):
    for text in texts:
        folder = tmp_path_factory.mktemp("libsvm")
        try:
            with spans_of(7):
                x, y = read(folder, "1 1:1\n0 " + text, dtype=float)
        except ds.FormatError as error:
            assert "a.svm, line " in str(error)
            continue
        try:
            theirs, labels = load_svmlight_file(str(folder / "a.svm"))
        except ValueError as error:
            assert "sorted and unique" in str(error) or "int()" in str(error)
            continue
        check(x, theirs.toarray())
        check(y, labels)
