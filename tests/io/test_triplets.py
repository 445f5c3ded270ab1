import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies as st
from oracle import check, sample
from text_files import assert_expected, expected_files, spans_of

import dsparse as ds


def read(folder, text, **options):
    (folder / "a.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return ds.read_triplets(folder / "a.csv", **options)


@pytest.mark.parametrize("parts", [1, 7])
def test_public_files(shared_data, parts):
    for path, expected in expected_files(shared_data, "edges/"):
        with spans_of(path.stat().st_size // parts + 1):
            assert_expected(ds.read_triplets(path), expected)


@given(
    st.sampled_from([",", ";", "\t", " ", "   ", ", ", " \t"]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", " \n", "\n# c\n"]),
    st.sampled_from(["", "\ufeff", "% a, b; c\n\n"]),
    st.sampled_from(["{}", '"{}"']),
    st.booleans(),
    st.booleans(),
    st.sampled_from([9, 60, 9999]),
    st.sampled_from(["i8", "f8"]),
)
def test_dialects(tmp_path_factory, sep, end, start, quote, header, shuffled, size, dtype):
    dense = sample((8, 5), dtype, seed=3)
    dense[-1, -1] = 2
    rows = [(i, j, dense[i, j]) for i, j in np.argwhere(dense)][:: -1 if shuffled else 1]
    rows = [("from", "to", "weight")] * header + rows
    text = start + end.join(sep.join(map(quote.format, row)) for row in rows)
    with spans_of(size):
        check(read(tmp_path_factory.mktemp("csv"), text), dense)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0 1\n1 0\n1 0\n", {}, [[0, 1.0], [2, 0]]),
        ("0,1,\n1,0,\n,,\n", {}, [[0, 1.0], [1, 0]]),
        ("0\t1 2\n1 0\t3\n", {}, [[0, 2], [3, 0]]),
        ("row id\tcol id\n0\t1\n", {}, [[0, 1.0]]),
        ("0,1,2,x\n0,1,5,\n", {"duplicates": "max"}, [[0, 5]]),
        (
            "0,1,2\n",
            {"shape": (2, 2), "dtype": "f4", "chunks": 1},
            np.array([[0, 2], [0, 0]], "f4"),
        ),
        ("0,1,2\n0,0,3\n", {"header": True}, [[3]]),
        ("0,1,2\n0,0,3\n", {"header": 0}, [[3]]),
        ("0,0,18446744073709551615\n", {}, np.array([[2**64 - 1]], "u8")),
        ("0.0,1.0e0,nan\n", {}, [[0, np.nan]]),
        ("0;1;2,5\n", {"decimal": ","}, [[0, 2.5]]),
        (',v,"a, b",c\n9,2,0,1\n', {"columns": ["a, b", "c", "v"]}, [[0, 2]]),
        ("0,0;1,0;2\n", {"decimal": ","}, [[0, 2]]),
        ("#Nodes 2, # N/A\n0,1,2,#N/A\n", {}, [[0, 2]]),
        ("col,row\n0,1\n", {"columns": [0, 1]}, [[0, 1.0]]),
        ("x,1,0\n", {"columns": [2, 1]}, [[0, 1.0]]),
        ("row,col\n", {"shape": (1, 1)}, [[0.0]]),
        ("# nothing\n", {}, np.zeros((0, 0))),
    ],
)
def test_options_and_unusual_files(tmp_path, text, options, expected):
    check(read(tmp_path, text, **options), expected)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Ratings\nrow,col\n0,1\n0,2\n", {}, "line 1: .*a title"),
        ("Ratings,,\nrow,col,v\n0,1,2\n", {}, "line 1: .*a title"),
        ("0;1;2\n0;1;2,5\n", {}, "line 2: '2,5' is not a number.*decimal=','"),
        ("0 1 2,5\n", {}, "line 1: '2,5' is not a number"),
        ("0;1;1.234\n", {"decimal": ","}, "line 1: '1.234' is not a number"),
        ("0,1,2\n0,1,2,5\n", {}, "line 2: .*more than"),
        ("0,1,2,5\n0,1,2\n", {}, "line 2: .*fewer than"),
        ("0,1,2\n0,1,\n", {}, "line 2: a value is missing"),
        ("0\t1\t2\t3\n0\t1\t\t3\n1\t1\t1\t1\n", {}, "line 2: "),
        ("0,1,NA\n", {}, "line 1: 'NA' is not a number"),
        ("0,1,2\n0,x,2\n", {}, "line 2: the column 'x' .*labels=True"),
        ("a,b,1\nc,d,2\n", {}, "line .: the row .*labels=True"),
        ("a,b,1\n0,1,2\n", {}, "line 1: the row .*labels=True"),
        ("v,r,c\n1.5,0,1\n", {}, "line 2: the row '1.5' .*columns="),
        ("0,1\n1,\n", {}, "line 2: an id is missing"),
        ("r,c\n0,1\n#N/A,2\n", {}, "line 3: '#N/A' is not a number"),
        ("#DIV/0!,2\n0,1\n", {}, "line 1: '#DIV/0!' is not a number"),
        ("0;1;2\n1.000;1;2,5\n", {"decimal": ","}, "line 2: the row '1.000'"),
        ('0,1,"1,200.5"\n', {}, "line 1: '1,200.5' is not a number: .*no commas$"),
        ("0,1,\u22122\n", {}, "line 1: '\u22122' is not a number"),
        ("sep=,\nr,c\n0,1\n", {}, "line 1: .*'sep=,'"),
        ("0,1\n0.5,1\n", {}, "line 2: the row '0.5'"),
        ("0,1\n-1,1\n", {}, "line 2: the row -1 is not from 0"),
        (f"0,1\n{2**60},1\n", {}, "line 2: .*labels=True"),
        ("0,1\n0,2\n", {"shape": (2, 2)}, "line 2: the column 2 is not from 0 to 1"),
        ('0,1\n0,"2\n', {}, "line 2: a quote"),
        (",row,col\n0,1,2\n", {}, "columns="),
        ("col,row\n0,1\n", {}, "columns="),
        ("Value,Row,Column\n5,0,1\n", {}, "columns="),
        ("%%MatrixMarket matrix coordinate real general\n2 2 1\n1 1 1\n", {}, "read_mtx"),
        ("0,1\n".encode("utf-16"), {}, "UTF-16"),
        ("a,b\nb,é\n".encode("latin-1"), {"labels": True}, "line 2: .*UTF-8"),
        ("#x,b,1\nb,c,2\n", {"labels": True}, "line 1: .*an entry or a comment"),
        ("#from to\n# a b\na b#\n%x a\n", {"labels": True}, "line 4: .*an entry or a comment"),
        ("from to\nto be\n", {"labels": True}, "line 1: .*header=True or header=False"),
        ("a,b\nb,\n", {"labels": True}, "line 2: an id is missing"),
        ("ann,bob\ncat,dan\n", {"labels": True}, "line 1: .*header=True or header=False"),
        ("a,b\nb,c\n", {"labels": (["a", "b"], ["b"])}, "line 2: 'c' is not among the column"),
        ("7,1\n07,1\n", {"labels": ([7], [1])}, "line 2: '07' is not among the row"),
    ],
)
def test_bad_files(tmp_path, text, options, message):
    with pytest.raises(ds.FormatError, match=f"a.csv.*{message}"):
        read(tmp_path, text, **options).compute()


def test_line_numbers_from_parallel_ranges(tmp_path):
    with spans_of(99), pytest.raises(ds.FormatError, match="line 302: '1x'"):
        read(tmp_path, "r,c,v\r\n" + "0,1,2\r\n" * 300 + "0,1,1x\r\n" + "0,1,2\r\n" * 99)


def test_repeats_in_different_files(tmp_path):
    (tmp_path / "1.csv").write_text("r,c,v\n0,1,2\n")
    (tmp_path / "2.csv.gz").write_bytes(gzip.compress(b"0 1 5\n1 0 1\n"))
    a = ds.read_triplets(tmp_path / "*.csv*")
    check(a, [[0, 7], [1, 0]])
    assert a.nnz == 2
    with pytest.raises(ds.FormatError, match="repeated"):
        ds.read_triplets(tmp_path / "*.csv*", duplicates="error").compute()


@pytest.mark.parametrize("size", [4, 999])
@pytest.mark.parametrize("header", ["", "Source,Target\n"])
def test_a_graph_shares_its_labels(tmp_path, header, size):
    with spans_of(size):
        a, rows, cols = read(tmp_path, header + "a,b\nb,c\nc,d\n", labels="shared")
    assert list(rows) == list(cols) == list("abcd")
    check(a, np.eye(4, k=1))


@pytest.mark.parametrize("size", [12, 999])
def test_labels(tmp_path, size):
    text = 'who,what,n\n"Zoë ""Z"", Jr",10,1\nNew York,-9,2\nNA,10,3\n'
    with spans_of(size):
        a, rows, cols = read(tmp_path, text, labels=True)
        assert isinstance(rows, pd.Index) and list(rows) == ["NA", "New York", 'Zoë "Z", Jr']
        assert list(cols) == [-9, 10]
        check(a, [[0, 3], [2, 0], [0, 1]])
        a, _, given_cols = ds.read_triplets(tmp_path / "a.csv", labels=(rows, [10, 5, -9]))
        assert list(given_cols) == [10, 5, -9]
        check(a, [[3, 0, 0], [0, 0, 2], [1, 0, 0]])
        assert list(read(tmp_path, "7 1\n7 1\n007 1\n", labels=True)[1]) == ["007", "7"]


_WORDS = [*'012,,; \t\n\r"#.-a', "\n1,2,3\n", "\xe9"]


@given(
    st.lists(st.lists(st.sampled_from(_WORDS), max_size=12).map("".join), min_size=3, max_size=3),
    st.booleans(),
)
def test_any_text_gives_one_result_however_it_is_cut(tmp_path_factory, texts, labels):
    for text in texts:
        results = []
        for size in (5, 999):
            try:
                with spans_of(size):
                    found = read(tmp_path_factory.mktemp("csv"), text, labels=labels)
                a = found[0] if labels else found
                results.append(a.to_triplets().compute().to_numpy().tolist())
            except ds.FormatError as error:
                assert "a.csv" in str(error)
                results.append(None)
        assert results[0] == results[1]
