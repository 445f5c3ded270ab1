import numpy as np
import pytest
from oracle import STYPES, check, sample, sparse

import dsparse as ds

DENSE = sample((9, 5))


@pytest.mark.parametrize("stype", STYPES)
def test_a_store_overwrites_itself(s3, stype):
    url, options = f"{s3.url}/deep/a.zarr", {"storage_options": s3.options}
    sparse(DENSE, stype).to_zarr(url, **options)
    old = ds.read_zarr(url, **options)
    with pytest.raises(FileExistsError):
        old.to_zarr(url, **options)
    (old * 2).to_zarr(url, overwrite=True, **options)
    check(ds.read_zarr(url, **options), DENSE * 2, stype)
    assert len(s3.fs.ls(url, refresh=True)) == 2
    with pytest.raises(ds.FormatError, match="overwritten"):
        old.compute()
    s3.fs.rm_file(next(name for name in s3.fs.find(url) if name.endswith("c.0")))
    with pytest.raises(ds.FormatError, match=r"s3://.* is missing"):
        ds.read_zarr(url, **options).compute()


def test_resume(s3, tmp_path):
    url, options, marker = f"{s3.url}/a.zarr", {"storage_options": s3.options}, tmp_path / "ready"

    def fragile(block):
        if block.shape[0] == 6:
            marker.stat()
        return block

    job = sparse(DENSE).map_blocks(fragile)
    with pytest.raises(FileNotFoundError, match="ready"):
        job.to_zarr(url, **options)
    marker.touch()
    job.to_zarr(url, resume=True, **options)
    check(ds.read_zarr(url, **options), DENSE)


@pytest.mark.parametrize("name", ["a.zarr", "a.h5ad"])
def test_anndata(s3, name):
    url, options = f"{s3.url}/{name}", {"storage_options": s3.options}
    sparse(DENSE).to_anndata(url, var=list("abcde"), **options)
    if name == "a.zarr":
        with pytest.raises(FileExistsError, match="object store"):
            ds.eye(2).to_anndata(url, overwrite=True, **options)
    assert len(s3.fs.ls(s3.url, refresh=True)) == 1
    array, _, var = ds.read_anndata(f"{s3.url}/a.*", labels=True, chunks=4, **options)
    check(array, DENSE)
    assert list(var.index) == list("abcde")


def test_10x(s3, shared_data):
    for name in ("10x_v1.2_hg19_chr21", "10x_v3_filtered_feature_bc_matrix.h5"):
        local, url = shared_data / "singlecell" / name, f"{s3.url}/{name}"
        s3.fs.put(str(local), url, recursive=local.is_dir())
        array, obs, _ = ds.read_10x(url, labels=True, storage_options=s3.options)
        check(array, ds.read_10x(local).toarray())
        assert len(obs) == len(array)


def test_npz(s3):
    ds.save(f"{s3.url}/a.npz", [sparse(DENSE), DENSE], storage_options=s3.options)
    array, dense = ds.load(f"{s3.url}/a.npz", storage_options=s3.options)
    check(array, DENSE)
    np.testing.assert_array_equal(dense, DENSE)
    assert len(s3.fs.ls(s3.url, refresh=True)) == 1
