"""What all the text and Parquet readers and writers have in common."""

import bz2
import gzip
import pickle
import re
import tracemalloc
import warnings

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client
from oracle import check, sample, sparse
from text_files import spans_of

import dsparse as ds
from dsparse.io.text import spans

DENSE = sample((40, 9), density=0.6)
FORMATS = {
    "a.mtx": (lambda a, path, **kw: a.to_mtx(path, **kw), ds.read_mtx),
    "a.svm.gz": (
        lambda a, path, **kw: a.to_libsvm(path, np.ones(len(a)), **kw),
        lambda path, **kw: ds.read_libsvm(path, **kw)[0],
    ),
    "a.parquet": (lambda a, path, **kw: a.to_parquet(path, **kw), ds.read_triplets),
}
each_format = pytest.mark.parametrize("name", FORMATS)


def fail(block):
    raise RuntimeError("a block failed")


@each_format
def test_overwriting(tmp_path, name):
    (write, read), path = FORMATS[name], tmp_path / name
    write(sparse(DENSE), path)
    old = read(path)
    with pytest.raises(FileExistsError):
        write(old, path)
    with pytest.raises(RuntimeError, match="a block failed"):
        write(old.map_blocks(fail, dtype=float), path, overwrite=True)
    check(old, DENSE)
    write(-old, path, overwrite=True)
    check(read(path), -DENSE)
    with pytest.raises((ds.FormatError, FileNotFoundError)):
        old.compute()
    assert [p.name for p in tmp_path.iterdir()] == [name]


@each_format
def test_object_store(s3, name):
    (write, read), url = FORMATS[name], f"{s3.url}/{name}"
    write(sparse(DENSE), url, storage_options=s3.options)
    with spans_of(1000):
        a = read(url, storage_options=s3.options)
    check(a, DENSE)
    assert "dummy" not in repr([a, *a.__dask_graph__()])


def test_on_a_cluster(tmp_path):
    users = pd.Index([f"user-{k:030}" for k in range(300_000)])
    (tmp_path / "a.csv").write_text(f"{users[7]},x,1\n{users[3]},y,2\n")
    with (
        Client(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("error", "Sending large graph")
        for name, (write, read) in FORMATS.items():
            for dense in (DENSE, -DENSE):
                write(sparse(dense, "csc"), tmp_path / name, overwrite=True)
                with spans_of(700):
                    a = read(tmp_path / name)
                np.testing.assert_array_equal(a.compute().toarray(), dense)
        a, _, _ = ds.read_triplets(tmp_path / "a.csv", labels=True)
        assert a.compute().toarray().tolist() == [[0, 2], [1, 0]]
        a, _, _ = ds.read_triplets(tmp_path / "a.csv", labels=(users, ["x", "y"]))
        assert [ids.tolist() for ids in a.compute().nonzero()] == [[3, 7], [1, 0]]


@each_format
def test_arrays_pickle_and_have_stable_names(tmp_path, name):
    write, read = FORMATS[name]
    write(sparse(DENSE), tmp_path / name)
    a = read(tmp_path / name)
    assert a.__dask_keys__() == read(tmp_path / name).__dask_keys__()
    check(pickle.loads(pickle.dumps(a)), DENSE)


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress])
def test_a_cut_off_or_damaged_archive(tmp_path, pack):
    packed = pack(b"1 1:1\n" * 5000)
    for damaged in packed[:-5], packed[:20], packed[:25] + b"\xff\xff" + packed[27:]:
        (tmp_path / "a").write_bytes(damaged)
        with pytest.raises(ds.FormatError, match="cut off or damaged"):
            ds.read_libsvm(tmp_path / "a")


def test_one_gzip_file_streams_in_bounded_memory(tmp_path):
    line = b"1 " + b" ".join(b"%d:0.5" % k for k in range(1, 100)) + b"\n"
    (tmp_path / "small.gz").write_bytes(gzip.compress(line * 1000))
    (tmp_path / "a.gz").write_bytes(gzip.compress(line * 1000) * 50)
    ds.read_libsvm(tmp_path / "small.gz")[0].sum().compute(scheduler="sync")
    tracemalloc.start()
    try:
        with spans_of(1 << 19), dask.config.set(scheduler="sync"):
            total = ds.read_libsvm(tmp_path / "a.gz")[0].sum().compute()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert total == 50_000 * 99 / 2
    assert peak < 50_000 * len(line) / 3


@each_format
def test_scaling_by_a_statistic_reads_twice_instead_of_holding(tmp_path, name):
    write, read = FORMATS[name]
    write(sparse(DENSE), tmp_path / name)
    with spans_of(700):
        a = read(tmp_path / name)
    for axis, readings in ((1, 1), (0, 2)):
        scaled = a * a.sum(axis=axis, keepdims=True)
        layers = scaled.__dask_graph__().layers
        assert sum(bool(re.match(r"csr_read_[a-z]+-", layer)) for layer in layers) == readings
        check(scaled, DENSE * DENSE.sum(axis=axis, keepdims=True))


@each_format
def test_a_row_slice_reads_only_its_parts(tmp_path, name):
    write, read = FORMATS[name]
    write(sparse(DENSE), tmp_path / name)
    with spans_of(700):
        a = read(tmp_path / name)
    (first,) = dask.optimize(a[:1].sum(axis=1))
    readings = sum(bool(re.match(r"csr_read_[a-z]+-", key[0])) for key in first.dask)
    assert readings == 1 < a.npartitions


def test_a_name_never_promises_a_packing_that_is_not_done(tmp_path):
    with pytest.raises(ValueError, match=r"\.xz.*\.gz"):
        ds.eye(2).to_mtx(tmp_path / "a.mtx.xz")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("before", [0, 20_000])
def test_an_endless_line_is_refused(tmp_path, monkeypatch, before):
    monkeypatch.setattr(spans, "MAX_LINE_BYTES", 1 << 17)
    (tmp_path / "a").write_text("1 1:1\n" * before + "1" + " " * 1_000_000)
    with spans_of(300_000), pytest.raises(ds.FormatError, match=f"line {before + 1}: .*longer"):
        ds.read_libsvm(tmp_path / "a")


def test_lines_longer_than_a_span(tmp_path):
    (tmp_path / "a").write_text("#" * 200_000 + "\n1 2:3" + " " * 200_000 + "4:5\n")
    with spans_of(30_000):
        check(ds.read_libsvm(tmp_path / "a")[0], [[0, 3, 0, 5]])
