import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from oracle import DTYPES, check, pairs, sample, sparse
from text_files import spans_of

import dsparse as ds


@given(pairs(dtypes=DTYPES))
def test_round_trip(tmp_path_factory, pair):
    (a, dense), path = pair, tmp_path_factory.mktemp("parquet") / "a"
    a.to_parquet(path)
    check(ds.read_triplets(path), dense, "csr", rtol=1e-300)


def test_pandas_and_dask_read_it(tmp_path):
    dense = sample((30, 5))
    sparse(dense, blocking="each").to_parquet(tmp_path / "a")
    for frame in pd.read_parquet(tmp_path / "a"), dd.read_parquet(tmp_path / "a").compute():
        assert list(frame) == ["row", "col", "value"]
        np.testing.assert_array_equal(frame[["row", "col"]], np.argwhere(dense))
        np.testing.assert_array_equal(frame["value"], dense[dense != 0])
    check(ds.read_triplets(tmp_path / "a", columns=["col", "row", "value"]), dense.T)


def test_wide_columns(tmp_path):
    ds.csr_array(([7], [3_000_000_000], [0, 1]), (1, 3_000_000_001)).to_parquet(tmp_path / "a")
    back = ds.read_triplets(tmp_path / "a").compute()
    assert (back.shape, back.indices.item()) == ((1, 3_000_000_001), 3_000_000_000)


def test_what_pandas_writes(tmp_path):
    path = tmp_path / "a.pq"
    frame = pd.DataFrame({"i": np.uint8([1, 0, 1]), "j": [0, 1, 0], "v": [1, np.nan, 2]}, [5, 9, 2])
    frame.to_parquet(path, row_group_size=1)
    with spans_of(50):
        check(ds.read_triplets(path), [[0, np.nan], [3, 0]])
    frame.set_index(["i", "j"]).to_parquet(path)
    check(ds.read_triplets(path, duplicates="max"), [[0, np.nan], [2, 0]])
    frame[["i", "j"]].to_parquet(path)
    check(ds.read_triplets(path), [[0, 1.0], [2, 0]])


def test_categories_are_never_coded_per_file(tmp_path):
    for name, users in enumerate(["qp", "rs"]):
        frame = pd.DataFrame({"user": pd.Categorical(list(users)), "item": [10**15, 3]})
        frame.to_parquet(tmp_path / f"{name}.parquet")
    (tmp_path / "_SUCCESS").touch()
    with pytest.raises(TypeError, match="labels=True"):
        ds.read_triplets(tmp_path)
    a, users, items = ds.read_triplets(tmp_path, labels=True)
    assert (list(users), list(items)) == (list("pqrs"), [3, 10**15])
    check(a, [[1.0, 0], [0, 1], [0, 1], [1, 0]])


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"j": pd.array([0, None])}, {}, "'j' is missing"),
        ({"j": [0, -1]}, {}, "the column -1"),
        ({"v": pd.array([1, None])}, {}, "'v' is missing"),
        ({"v": [1, 300]}, {"dtype": "i1"}, "300 does not fit int8"),
    ],
)
def test_bad_records(tmp_path, columns, options, message):
    frame = pd.DataFrame({"i": [0, 1], "j": [0, 1], "v": [1, 2]} | columns)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=1)
    with spans_of(50), pytest.raises(ds.FormatError, match=f"a.parquet, record 2: {message}"):
        ds.read_triplets(tmp_path / "a.parquet", **options).compute()


def test_a_damaged_or_missing_file_is_never_zeros(tmp_path):
    ds.random((90, 90), 0.2, seed=0, chunks=30).to_parquet(tmp_path / "a")
    part = tmp_path / "a/part.1.parquet"
    sound = part.read_bytes()
    middle = len(sound) // 2
    for damaged in sound[:middle], sound[:middle] + b"\xff" * 4 + sound[middle + 4 :]:
        part.write_bytes(damaged)
        with pytest.raises(ds.FormatError, match=r"part\.1\.parquet"):
            ds.read_triplets(tmp_path / "a").compute()
    part.unlink()
    with pytest.raises(ds.FormatError, match="3 expected, 2 found"):
        ds.read_triplets(tmp_path / "a")
