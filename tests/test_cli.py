"""The commands that read files, in this process, and the program as a shell sees it."""

import gzip
import json
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import anndata
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from dask.callbacks import Callback
from dask.utils import key_split
from oracle import sample
from PIL import Image
from sklearn.datasets import load_svmlight_file

import dsparse as ds
from dsparse.cli import main
from dsparse.cli.describe import statistics


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs a command in an empty folder. It returns the output or, with ``fails``, the error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *args: None)

    def run(*args, fails=0):
        monkeypatch.setattr(sys, "argv", ["dsparse", *map(str, args)])
        with pytest.raises(SystemExit) as stop:
            main()
        out, err = capsys.readouterr()
        assert (stop.value.code or 0) == fails, err
        errors = [line for line in err.splitlines() if "tasks done" not in line]
        run.notes = errors
        if fails:
            assert out == "" and len(errors) == 1 and errors[0].startswith("dsparse: error: ")
        return errors[0] if fails else out

    return run


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


def test_help_imports_no_heavy_library():
    for command in ([], ["convert"]):
        args = [sys.executable, "-X", "importtime", "-m", "dsparse", *command, "--help"]
        done = subprocess.run(args, capture_output=True, text=True, check=True)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "click" in imported and not imported & {"dask", "numpy", "numba"}
        assert done.stdout.startswith("Usage: dsparse")


def assert_known(facts, known):
    assert list(facts) == ["shape", "dtype", "nnz", "sum", "min", "max", "norm", "trace"]
    assert (facts["shape"], facts["nnz"]) == (known["shape"], known["nnz"])
    figures = [facts["sum"], facts["norm"], facts["trace"]]
    assert figures == pytest.approx([known["sum"][0], known["frobenius"], known["trace"][0]])


@pytest.mark.parametrize(
    "name",
    [
        "mtx/bcsstk13.mtx",
        "mtx/matrix_coordinate_real_general.mtx.bz2",
        "edges/Email-Enron-100.txt",
        "libsvm/heart_scale",
        "libsvm/svmlight_classification.txt",
        "singlecell/10x_v1.2_hg19_chr21",
        "singlecell/10x_v3_filtered_feature_bc_matrix.h5",
        "singlecell/pbmc-small-x-csr.h5ad",
    ],
)
def test_stats_finds_the_format_and_gives_the_known_figures(cli, shared_data, name):
    known = json.loads((shared_data / "expected.json").read_text())[name]
    assert_known(strict_json(cli("stats", shared_data / name, "--json")), known)


def test_stats_on_two_workers(shared_data):
    path = shared_data / "mtx/bcsstk13.mtx"
    command = [sys.executable, "-m", "dsparse", "stats", path, "--json", "--workers", "2"]
    done = subprocess.run([*command, "--quiet"], capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stderr) == (0, "")
    known = json.loads((shared_data / "expected.json").read_text())["mtx/bcsstk13.mtx"]
    assert_known(strict_json(done.stdout), known)


@pytest.mark.parametrize("shape", [(12, 12), (12, 5)])
def test_stats_reads_each_block_once(tmp_path, shape):
    ds.asarray(sample(shape), chunks=3).to_zarr(tmp_path / "a.zarr")
    a, ran = ds.read_zarr(tmp_path / "a.zarr", chunks=3), Counter()
    with Callback(pretask=lambda key, *_: ran.update([key_split(key)])):
        statistics(a)
    assert sum(count for name, count in ran.items() if name.endswith("read_zarr")) == 4


@pytest.mark.parametrize(
    ("dense", "expected"),
    [
        ([[1 + 2j, 0], [0, -3j]], {"sum": [1, -1], "min": [0, -3], "max": [1, 2]}),
        ([[np.inf, 0], [-np.inf, 1]], {"sum": "nan", "min": "-inf", "norm": "inf"}),
        ([[complex(np.inf, 1)]], {"sum": ["inf", 1]}),
        (np.zeros((3, 0)), {"nnz": 0, "sum": 0, "min": None, "max": None, "norm": 0, "trace": 0}),
        (np.array([[2**64 - 1, 0]], np.uint64), {"max": 2**64 - 1, "min": 0}),
        ([[True, False]], {"sum": 1, "min": False, "max": True, "dtype": "bool"}),
    ],
)
def test_stats_is_valid_json_for_every_value(cli, dense, expected):
    sp.save_npz("a.npz", sp.csr_array(np.array(dense)))
    facts = strict_json(cli("stats", "a.npz", "--json"))
    assert {name: facts[name] for name in expected} == expected
    assert len(cli("stats", "a.npz").splitlines()) == 8


def test_info_of_a_store_computes_nothing(cli, request):
    ds.asarray(np.eye(6, 4, dtype=np.float32)).to_zarr("a.zarr")
    request.getfixturevalue("no_compute")
    assert "shape           6 x 4" in cli("info", "a.zarr").splitlines()
    facts = strict_json(cli("info", "a.zarr", "--json"))
    assert facts == {
        "format": "zarr",
        "stype": "csr",
        "shape": [6, 4],
        "dtype": "float32",
        "blocks": 1,
        "nnz": 4,
        "bytes": 4 * 8 + 7 * 4,
    }


def test_readers_options_are_flags(cli, tmp_path):
    (tmp_path / "a.csv").write_text("when,user,item,score\n9,0,1,2.5\n9,2,0,4\n8,2,0,1\n")
    flags = ["--columns", "user,item,score", "--shape", "5,3", "--duplicates", "max"]
    facts = strict_json(cli("stats", "a.csv", *flags, "--json"))
    assert (facts["shape"], facts["sum"]) == ([5, 3], 6.5)
    facts = strict_json(cli("stats", "a.csv", "--columns", "2,1", "--json"))
    assert (facts["shape"], facts["sum"]) == ([2, 3], 3)


def test_content_decides_where_the_name_says_nothing(cli, tmp_path):
    text = b"%%MatrixMarket matrix coordinate real general\n2 3 1\n1 2 5\n"
    (tmp_path / "a.txt").write_bytes(text)
    (tmp_path / "b.gz").write_bytes(gzip.compress(b"1 1:2 3:4\n0 2:1\n"))
    anndata.AnnData(sp.csr_matrix(np.eye(2, 3))).write_h5ad("c.h5ad")
    shutil.move("c.h5ad", "c.h5")
    for name, expected in [("a.txt", "mtx"), ("b.gz", "libsvm"), ("c.h5", "anndata")]:
        facts = strict_json(cli("info", name, "--json"))
        assert (facts["format"], facts["shape"]) == (expected, [2, 3])


def test_convert_through_every_format(cli):
    dense = sample((9, 7))
    scipy.io.mmwrite("a.mtx", sp.coo_array(dense))
    chain = ["a.mtx", "b.zarr", "c.h5ad", "d.parquet", "e.npz", "f.mtx.gz"]
    for source, target in pairwise(chain):
        assert cli("convert", source, target) == ""
    cli("convert", chain[-1], "g.zarr", "--to", "anndata")
    cli("convert", "g.zarr", "h.zarr", "--transpose", "--dtype", "float32")
    np.testing.assert_array_equal(anndata.read_zarr("g.zarr").X.toarray(), dense)
    result = ds.read_zarr("h.zarr")
    assert (result.stype, result.dtype) == ("csr", np.float32)
    np.testing.assert_array_equal(result.toarray(), dense.T)


def test_convert_keeps_labels_or_says_that_it_did_not(cli, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,n\nbo,x,1\nal,y,2\nal,z,3\n")
    cli("convert", "a.csv", "a.h5ad", "--labels", "separate")
    cli("convert", "a.h5ad", "t.h5ad", "--transpose")
    result = anndata.read_h5ad("t.h5ad")
    assert (list(result.obs_names), list(result.var_names)) == (["x", "y", "z"], ["al", "bo"])
    assert result["z", "al"].X.toarray() == 3
    cli("convert", "a.h5ad", "a.mtx")
    assert "leaves out the row and column names" in cli.notes[0]

    (tmp_path / "a.svm").write_text("1 qid:4 1:2 3:4\n-1 qid:5 2:1\n")
    cli("convert", "a.svm", "b.libsvm")
    x, y, queries = load_svmlight_file("b.libsvm", query_id=True)
    assert queries.tolist() == [4, 5]
    assert (x.toarray().tolist(), y.tolist()) == ([[2, 0, 4], [0, 1, 0]], [1, -1])


def test_convert_replaces_only_when_told(cli):
    for name, value in [("one.npz", 1), ("two.npz", 2)]:
        sp.save_npz(name, sp.csr_array([[value]]))
    cli("convert", "one.npz", "a.zarr", "--resume")
    assert "--overwrite" in cli("convert", "two.npz", "a.zarr", fails=1)
    assert ds.read_zarr("a.zarr").toarray() == 1
    cli("convert", "two.npz", "a.zarr", "--overwrite")
    assert ds.read_zarr("a.zarr").toarray() == 2


def test_spy_writes_a_png(cli):
    sp.save_npz("a.npz", sp.eye_array(300, format="csr"))
    cli("spy", "a.npz", "a.png", "--size", "100")
    np.testing.assert_array_equal(np.asarray(Image.open("a.png").convert("L")) < 255, np.eye(100))


@pytest.mark.parametrize(
    ("args", "status", "cause"),
    [
        ("stats missing.mtx", 1, "missing.mtx: No such file"),
        ("stats cut.mtx", 1, "cut.mtx"),
        ("stats noise.bin", 1, "--format"),
        ("stats names.txt", 1, "pass --labels separate for other ids, or --columns if"),
        ("stats . --format mtx", 1, "folder"),
        ("stats a.mtx --dtype floot", 1, "floot"),
        ("stats a.mtx --element X", 2, "--element does not apply"),
        ("stats a.mtx --shape 3x4", 2, "--shape"),
        ("stats a.mtx --storage-options {", 2, "JSON"),
        ("stats a.mtx --workers 0", 2, "--workers"),
        ("stats a.mtx --gpus first", 2, "--gpus"),
        ("stats a.mtx --workers 1 --scheduler-file s.json", 2, "only one of"),
        ("stats a.mtx --memory-limit 1GB", 2, "needs --workers"),
        ("stats a.mtx --workers 1 --memory-limit lots", 2, "--memory-limit"),
        ("stats a.mtx --workers 1 --memory-limit 4", 2, "4 bytes cannot hold a worker"),
        ("stats a.mtx --workers 1 --memory-limit -3GB", 2, "cannot hold a worker"),
        ("stats a.mtx --wait-workers 2", 2, "needs --scheduler"),
        ("stats a.mtx --scheduler-file s.json --wait-timeout 0.2", 1, "no scheduler has written"),
        ("convert a.mtx out.xyz", 2, "--to"),
        ("convert a.mtx out.mtx --resume", 2, "--resume"),
        ("convert a.mtx out.libsvm", 1, "a label for each row"),
        ("convert cut.mtx out.zarr", 1, "cut.mtx"),
        ("spy a.mtx cut.mtx", 2, ".png"),
        ("spy a.mtx a.png --size 0", 2, "--size"),
        ("spy a.mtx nowhere/a.png", 2, "nowhere"),
        ("run missing.py", 2, "missing.py"),
        ("credentials a.mtx", 1, "exists"),
        ("frobnicate", 2, "No such command"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(cli, tmp_path, args, status, cause):
    header = b"%%MatrixMarket matrix coordinate real general\n"
    files = {"a.mtx": header + b"2 2 1\n1 1 5\n", "cut.mtx": header + b"2 2 3\n1 1 5\n"}
    files |= {"noise.bin": bytes(range(256)), "names.txt": b"1 2\n3 x\n"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    assert cause in cli(*args.split(), fails=status)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files
