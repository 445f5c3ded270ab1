import gzip
import json

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from oracle import check, sample

import dsparse as ds

CELLS = abs(sample((5, 3), np.int64, 0.8))
BARCODES = [f"AC{i}-1" for i in range(5)]


@pytest.mark.parametrize("name", ["10x_v1.2_hg19_chr21", "10x_v3_filtered_feature_bc_matrix.h5"])
def test_public_files(shared_data, name):
    expected = json.loads((shared_data / "expected.json").read_text())[f"singlecell/{name}"]
    array, obs, var = ds.read_10x(shared_data / "singlecell" / name, labels=True, chunks=100)
    assert array.stype == "csr" and list(array.shape) == [len(obs), len(var)] == expected["shape"]
    np.testing.assert_allclose(
        [float(x) for x in (array.count_nonzero(), array.sum(), array.norm(), array.trace())],
        [expected["nnz"], expected["sum"][0], expected["frobenius"], expected["trace"][0]],
    )
    assert obs.index[0].endswith("-1") and "APP" in var.index and "gene_ids" in var


def write_folder(folder, prefix=""):
    folder.mkdir(exist_ok=True)
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, scipy.sparse.csc_array(CELLS.T))
    features = "\ufeffE1\tNA\tGene Expression\r\nE2\t007\tGene Expression\r\nE3\tCD3\tAntibody\r\n"
    (folder / f"{prefix}features.tsv.gz").write_bytes(gzip.compress(features.encode()))
    (folder / f"{prefix}barcodes.tsv").write_text("\n".join(BARCODES))


@pytest.mark.parametrize("prefix", ["", "GSM1_"])
def test_a_folder(tmp_path, prefix):
    write_folder(tmp_path, prefix)
    array, obs, var = ds.read_10x(tmp_path, labels=True)
    check(array, CELLS, "csr")
    assert list(obs.index) == BARCODES and list(var.index) == ["NA", "007", "CD3"]
    assert var.iloc[0].to_dict() == {"gene_ids": "E1", "feature_types": "Gene Expression"}
    check(ds.read_10x(tmp_path, dtype="f4", chunks=2), CELLS.astype("f4"))
    (tmp_path / f"{prefix}barcodes.tsv").write_text("only\n")
    with pytest.raises(ds.FormatError, match="1 barcodes"):
        ds.read_10x(tmp_path, labels=True)


def test_features_as_a_spreadsheet_saves_them(tmp_path):
    write_folder(tmp_path)

    def names(text):
        (tmp_path / "features.tsv.gz").write_bytes(gzip.compress(text.encode()))
        return list(ds.read_10x(tmp_path, labels=True)[2].index)

    assert names('E1\t"a"\n\nE2\tb\nE3\tc\n\t\n\t\n') == names("a\nb\nc") == ["a", "b", "c"]
    for separator in ",; ":
        with pytest.raises(ds.FormatError, match="separated by tabs"):
            names("E1\ta\nE2\tb\nE3\tc\n".replace("\t", separator))
    with pytest.raises(ds.FormatError, match=r"4 features.*no title or header"):
        names("id\tname\nE1\ta\nE2\tb\nE3\tc\n")


def test_a_damaged_table(tmp_path):
    write_folder(tmp_path)
    sound = (path := tmp_path / "features.tsv.gz").read_bytes()
    for damaged in sound[:-9], sound[:10] + b"\xff" + sound[11:]:
        path.write_bytes(damaged)
        with pytest.raises(ds.FormatError, match=path.name):
            ds.read_10x(tmp_path, labels=True)


def test_a_folder_for_each_genome(tmp_path):
    with pytest.raises(ds.FormatError, match="not a 10x folder"):
        ds.read_10x(tmp_path)
    write_folder(tmp_path / "hg19")
    check(ds.read_10x(tmp_path), CELLS)
    write_folder(tmp_path / "mm10")
    check(ds.read_10x(tmp_path, "mm10"), CELLS)
    with pytest.raises(ValueError, match=r"hg19.*mm10"):
        ds.read_10x(tmp_path)


def write_group(path, name, cells, **texts):
    matrix = scipy.sparse.csc_array(cells.T)
    with h5py.File(path, "a") as root:
        for part in ("data", "indices", "indptr", "shape"):
            root[f"{name}/{part}"] = getattr(matrix, part)
        for part, values in {"barcodes": BARCODES, **texts}.items():
            root[f"{name}/{part}"] = np.array(list(values), "S")


def test_hdf5_with_a_group_for_each_genome(tmp_path):
    for scale, genome in enumerate(["hg19", "mm10"], 1):
        write_group(path := tmp_path / "a.h5", genome, CELLS * scale, genes="123", gene_names="abc")
    array, _, var = ds.read_10x(path, "mm10", labels=True)
    check(array, CELLS * 2)
    assert var.gene_ids.to_dict() == {"a": "1", "b": "2", "c": "3"}
    with pytest.raises(ValueError, match=r"hg19.*mm10"):
        ds.read_10x(path)


def test_hdf5_with_genomes_in_one_matrix(tmp_path):
    features = {"features/name": "abc", "features/genome": ["hg19", "mm10", "hg19"]}
    write_group(path := tmp_path / "a.h5", "matrix", CELLS, **features)
    check(ds.read_10x(path), CELLS)
    array, _, var = ds.read_10x(path, "hg19", labels=True)
    check(array, CELLS[:, ::2])
    assert list(var.index) == ["a", "c"]
    with pytest.raises(ValueError, match="'rn6'"):
        ds.read_10x(path, "rn6")


def test_other_files_are_refused(tmp_path):
    ds.eye(2).to_anndata(tmp_path / "a.h5ad")
    (tmp_path / "a.h5").write_text("not HDF5")
    for name in ("a.h5ad", "a.h5"):
        with pytest.raises(ds.FormatError, match=name):
            ds.read_10x(tmp_path / name)
