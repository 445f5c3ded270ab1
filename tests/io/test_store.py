import json
import os
import shutil
import tempfile
from pathlib import Path

import dask
import numpy as np
import pytest
import scipy.sparse
import zarr
from hypothesis import given, strategies as st
from oracle import DTYPES, STYPES, check, chunkings, pairs, sample, sparse

import dsparse as ds
from dsparse.io import file_blocks
from dsparse.io.store import coding, manifest

VERSION_1 = Path(__file__).with_name("stores")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.zarr"


def shards(path, pattern="*"):
    return sorted(path.glob(f"generation-*/*/{pattern}/c.0"))


def counts(shape=(3000, 20000), per_row=400):
    rng = np.random.default_rng(0)
    matrix = scipy.sparse.random_array(shape, density=per_row / shape[1], format="csr", rng=rng)
    matrix.data = rng.geometric(0.4, matrix.nnz).astype(np.float32)
    return matrix


@given(pairs(dtypes=DTYPES), st.sampled_from([16, 1 << 25]), st.data())
def test_round_trip(pair, block_bytes, data):
    array, dense = pair
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(file_blocks, "BLOCK_BYTES", block_bytes)
        array.to_zarr(folder)
        with dask.config.set({"array.chunk-size": data.draw(st.sampled_from([24, 1 << 27]))}):
            back = ds.read_zarr(folder)
        check(back, dense, array.stype)
        blocks = dask.compute(*back.to_delayed())
        assert back._node.layout.counts == tuple(block.nnz for block in blocks)
        chunks = data.draw(chunkings(dense.shape[array.stype == "csc"]))
        other = ds.read_zarr(folder, chunks=chunks, dtype=complex)
        assert other._node.chunks == chunks
        check(other, dense.astype(complex), array.stype)


@pytest.mark.parametrize(
    "odd", [-0.0, 0.0, np.nan, np.inf, 0.1, 255, 256, -1, -129, 65536, 2.0**31, 2.0**53, 5e-324]
)
@pytest.mark.parametrize("usual", [1, 3])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c16"])
def test_values_keep_their_bits(odd, usual, dtype, monkeypatch):
    monkeypatch.setattr(coding, "RUN_ENTRIES", 64)
    values = np.full(1000, usual, dtype)
    with np.errstate(over="ignore"):
        values[-1] = odd
    assert coding.decode_values(coding.encode_values(values), dtype).tobytes() == values.tobytes()


@pytest.mark.parametrize("dtype", ["i2", "u2", "i4", "u4", "i8", "u8"])
def test_extreme_integers(dtype):
    limits = np.iinfo(dtype)
    for values in ([limits.min, 2], [limits.max, 2], [limits.max // 256 + 1, 0]):
        shard = coding.encode_values(np.array(values, dtype))
        assert coding.decode_values(shard, dtype).tolist() == values


@pytest.mark.parametrize("width", [1, 256, 257, 65537, 3_000_000_001, 2**63 - 1])
def test_wide_indices(path, width):
    ds.csr_array(([7, 8, 9], [width - 1, 0, width - 1], [0, 1, 2, 3]), (3, width)).to_zarr(path)
    assert ds.read_zarr(path).compute().indices.tolist() == [width - 1, 0, width - 1]


def test_a_tall_row_sparse_array_of_three_dimensions(path):
    rows = sample((3, 2, 4), np.float16, density=1)
    ds.row_sparse_array((rows, [0, 2**40, 2**62]), (2**63 - 1, 2, 4)).to_zarr(path)
    back = ds.read_zarr(path).compute()
    assert back.indices.tolist() == [0, 2**40, 2**62] and back.dtype == np.float16
    np.testing.assert_array_equal(back.data, rows)


def test_counts_take_under_two_bytes_and_a_pattern_no_values(path):
    matrix = counts()
    ds.asarray(matrix).to_zarr(path)
    assert sum(f.stat().st_size for f in path.rglob("*") if f.is_file()) < 1.7 * matrix.nnz
    assert (ds.read_zarr(path).compute() != matrix).nnz == 0
    ds.asarray(matrix).pattern().to_zarr(path, overwrite=True)
    assert not shards(path, "*-values-*") and ds.read_zarr(path).sum().compute() == matrix.nnz


def test_zarr_python_reads_it_as_documented(path):
    matrix = counts((700, 1000))
    ds.asarray(matrix, chunks=-1).to_zarr(path)
    root = zarr.open_group(path, mode="r")
    (block,) = root.attrs["dsparse"]["blocks"]
    task = root[root.attrs["dsparse"]["generation"]]["0"]
    stored = {name.split("-")[1]: array[:] for name, array in task.arrays()}
    np.testing.assert_array_equal(stored["values"], matrix.data)
    np.testing.assert_array_equal(stored["lengths"], np.diff(matrix.indptr))
    run = block["buffers"]["indices"]["run"]
    runs = np.split(stored["indices"], range(run, matrix.nnz, run))
    assert len(runs) > 1
    np.testing.assert_array_equal(np.concatenate([r.cumsum() % 1024 for r in runs]), matrix.indices)


@pytest.mark.parametrize("stype", STYPES)
def test_version_1_always_opens(stype):
    expected = np.array([[0, 1, 0, 1], [0, 0, 0, 0], [300, 0, 2, 0], [0, 0.1, 0, -4]])
    check(ds.read_zarr(VERSION_1 / f"v1-{stype}.zarr"), expected, stype)


def test_opening_computes_nothing(path, request):
    sparse(sample((9, 5))).to_zarr(path)
    request.getfixturevalue("no_compute")
    assert ds.read_zarr(path).chunks == ((3, 0, 6), (5,))


def test_a_slice_opens_only_its_blocks(path):
    dense = sample((9, 5), density=1)
    ds.asarray(dense, chunks=3).to_zarr(path)
    for task in "02":
        shutil.rmtree(next(path.glob(f"generation-*/{task}")))
    check(ds.read_zarr(path)[3:5] * 2, dense[3:5] * 2)
    check(ds.read_zarr(path, chunks=2)[4:6], dense[4:6])


@pytest.mark.parametrize("stype", STYPES)
def test_every_missing_or_damaged_shard_raises(path, stype):
    sparse(sample((9, 9)), stype).to_zarr(path)
    for shard in shards(path):
        content = shard.read_bytes()
        for damaged in (None, b"", content[:-1], content[:20] + b"\xfe" + content[21:]):
            shard.unlink() if damaged is None else shard.write_bytes(damaged)
            with pytest.raises(ds.FormatError, match=shard.parent.name):
                ds.read_zarr(path).compute()
        shard.write_bytes(content)


def test_any_damage_to_the_root_raises_or_is_harmless(path):
    dense = sample((5, 4))
    sparse(dense).to_zarr(path)
    content = (path / "zarr.json").read_bytes()
    for at in range(0, len(content), 3):
        for damaged in (content[:at], content[:at] + b"7" + content[at + 1 :]):
            (path / "zarr.json").write_bytes(damaged)
            try:
                np.testing.assert_array_equal(ds.read_zarr(path).toarray(), dense)
            except ds.FormatError as error:
                assert str(path) in str(error)
    sparse(dense).to_zarr(path, overwrite=True)
    check(ds.read_zarr(path), dense)


def rewrite_root(path, change):
    body = manifest.unsealed(json.loads((path / "zarr.json").read_text())["attributes"]["dsparse"])
    change(body)
    (path / "zarr.json").write_bytes(manifest.group_document(dsparse=manifest.sealed(**body)))


def claim_huge(body):
    body["shape"][1] = body["blocks"][0]["count"] = 10**15


def claim_tall(body):
    body["shape"][0] = body["blocks"][0]["rows"] = 10**15


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda body: body.update(version=2), "version 2"),
        (lambda body: body.update(generation="../other"), "bad generation"),
        (lambda body: body.update(dtype="object"), "dtype object"),
        (lambda body: body.update(shape=[10, 7]), "miss the shape"),
        (lambda body: body.update(shape=[9, 6]), "out of range"),
        (lambda body: body["blocks"][0].update(count=-1), "bad counts"),
        (lambda body: body["blocks"][0]["buffers"].pop("indices"), "no indices"),
        (lambda body: body["blocks"][0]["buffers"]["values"].update(run=128), "wrong size"),
        (claim_huge, "cannot"),
        (claim_tall, "cannot hold"),
    ],
)
def test_a_false_root_is_refused(path, change, message):
    sparse(sample((9, 7)), blocking="one").to_zarr(path)
    rewrite_root(path, change)
    with pytest.raises(ds.FormatError, match=message):
        ds.read_zarr(path, chunks=-1).compute()


def test_what_is_no_store_is_named_and_kept(path, tmp_path):
    with pytest.raises(FileNotFoundError):
        ds.read_zarr(path)
    zarr.open_group(path, mode="w").create_group("obs")
    (tmp_path / "file").write_text("mine")
    for target in (path, tmp_path / "file", tmp_path):
        with pytest.raises(ds.FormatError, match="not a dsparse store"):
            ds.read_zarr(target)
        with pytest.raises(FileExistsError, match="not a dsparse store"):
            ds.eye(2).to_zarr(target, overwrite=True)
    assert sorted(os.listdir(path)) == ["obs", "zarr.json"]


def test_a_store_may_overwrite_its_source(path):
    dense = sample((9, 5))
    sparse(dense).to_zarr(path)
    old = ds.read_zarr(path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        old.to_zarr(path)
    (old * old.sum(axis=0)).to_zarr(path, overwrite=True)
    check(ds.read_zarr(path), dense * dense.sum(axis=0))
    assert len(os.listdir(path)) == 2
    with pytest.raises(ds.FormatError, match="overwritten"):
        old.compute()


def test_a_delayed_write_touches_nothing_until_computed(path):
    dense = sample((9, 5))
    first, second = (sparse(dense * k).to_zarr(path, compute=False) for k in (1, 2))
    assert not path.exists()
    for _ in range(2):
        first.compute()
    with pytest.raises(FileExistsError):
        second.compute()
    check(ds.read_zarr(path), dense)


SEEN, FAILING = [], set()


def watched(block):
    SEEN.append(first := int(block.data[0]) if block.nnz else 0)
    if first in FAILING:
        raise OSError("the disk is full")
    return block


@pytest.fixture
def job():
    """Six blocks, whose computing is recorded. The fourth fails until ``FAILING`` is cleared."""
    FAILING.add(4)
    array = ds.asarray(np.arange(1.0, 7)[:, None], chunks=1).map_blocks(
        watched, dtype=float, ncols=1
    )
    with dask.config.set(scheduler="synchronous"):
        SEEN.clear()
        yield array


@pytest.mark.parametrize("replacing", [False, True])
def test_resume_writes_only_what_is_lacking(path, job, replacing):
    if replacing:
        ds.eye(2).to_zarr(path)
    with pytest.raises(OSError, match="disk is full"):
        job.to_zarr(path, overwrite=replacing)
    if replacing:
        check(ds.read_zarr(path), np.eye(2))
    else:
        with pytest.raises(ds.FormatError, match="did not finish"):
            ds.read_zarr(path)
    with pytest.raises(ValueError, match="changed"):
        (job * 2).to_zarr(path, resume=True, overwrite=True)
    done = sorted(set(SEEN) - FAILING)
    assert len(done) > 1
    draft = max(path.glob("generation-*"), key=lambda folder: len(os.listdir(folder)))
    next(draft.glob(f"{done.pop() - 1}/*/c.0")).write_bytes(b"torn")
    FAILING.clear()
    SEEN.clear()
    for _ in range(2):
        job.to_zarr(path, resume=True)
    assert sorted(SEEN + done) == [1, 2, 3, 4, 5, 6] and len(os.listdir(path)) == 2
    check(ds.read_zarr(path), np.arange(1.0, 7)[:, None])
    with pytest.raises(FileExistsError, match="not written by this job"):
        (job * 2).to_zarr(path, resume=True)


def test_an_interrupted_write_is_no_obstacle(path, job):
    with pytest.raises(OSError, match="disk is full"):
        job.to_zarr(path)
    ds.eye(2).to_zarr(path)
    check(ds.read_zarr(path), np.eye(2))
    assert len(os.listdir(path)) == 2
