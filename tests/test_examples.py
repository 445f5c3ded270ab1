import subprocess
import sys
from pathlib import Path

import anndata
import click_model
import graph
import numpy as np
import poisson
import pytest
import recommender
import references
import single_cell
import text_matching
from oracle import check

import dsparse as ds

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(script, *args):
    command = [sys.executable, EXAMPLES / script, *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_quickstart():
    output = run("quickstart.py", "--rows", 5000)
    assert "dashboard: http://127.0.0.1:" in output and "varies most" in output


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
def test_single_cell(tmp_path):
    path, options = (
        single_cell.make_data(tmp_path, 900, 600),
        {"min_genes": 18, "top_genes": 100, "components": 4},
    )
    single_cell.preprocess(path, tmp_path / "ours.h5ad", **options)
    ours, expected = (
        anndata.read_h5ad(tmp_path / "ours.h5ad"),
        references.single_cell(path, tmp_path / "theirs.h5ad", **options),
    )
    assert 100 < ours.n_obs < 900
    assert list(ours.obs_names) == list(expected.obs_names) and list(ours.var_names) == list(
        expected.var_names
    )
    np.testing.assert_allclose(ours.X.toarray(), expected.X.toarray(), rtol=1e-5)
    np.testing.assert_allclose(ours.obsm["X_pca"], expected.obsm["X_pca"], atol=5e-3)


def test_text_matching(tmp_path):
    path = text_matching.make_data(tmp_path, 300, 500)
    matches, (similarities, others) = (
        text_matching.neighbours(path).toarray(),
        references.text_matching(path),
    )
    expected = np.zeros_like(matches)
    np.put_along_axis(expected, others, similarities, axis=1)
    np.testing.assert_allclose(matches, expected, atol=1e-9)


def test_recommender(tmp_path):
    train, test, users, items = recommender.load(recommender.make_data(tmp_path, 400, 300))
    assert users[0] == "u0" and train.shape == test.shape == (len(users), len(items))
    check(recommender.recommend(train), references.recommender(train.toarray()), rtol=1e-9)


def test_graph(tmp_path):
    path = graph.make_data(tmp_path, 400)
    (links, names), (rank, triangles) = graph.load(path), references.graph(path)
    np.testing.assert_allclose(graph.pagerank(links), rank[names], rtol=1e-5)
    assert graph.triangles(links) == triangles > 0


def agrees_with_scikit_learn(path):
    weights = click_model.fit(*click_model.load(path), tolerance=1e-7)
    np.testing.assert_allclose(weights, references.click_model(path, 1e-7), atol=5e-3)


def test_click_model(tmp_path):
    agrees_with_scikit_learn(click_model.make_data(tmp_path, 2000, 300))


def test_click_model_on_a9a(shared_data):
    agrees_with_scikit_learn(shared_data / "libsvm" / "a9a")


def test_poisson(tmp_path):
    path = poisson.make_data(tmp_path, 7)
    check(poisson.solve(ds.read_mtx(path, chunks=100)), references.poisson(path), rtol=1e-7)


def test_an_example_takes_a_path_and_a_scheduler(tmp_path):
    path = graph.make_data(tmp_path, 400)
    with ds.local_cluster(1) as client:
        output = run("graph.py", path, "--scheduler", client.scheduler.address)
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] > 0
    assert f"{references.graph(path)[1]:,} triangles" in output
