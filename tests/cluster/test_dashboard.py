import os
import shutil
import urllib.request

import numpy as np
import pytest
from dask.utils import format_bytes
from distributed import get_task_stream, wait
from playwright.sync_api import expect, sync_playwright

import dsparse as ds


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("there is no chromium on the PATH")
    offline = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=offline)
        expect.set_options(timeout=30_000)
        yield browser.new_page(viewport={"width": 1100, "height": 700})
        browser.close()


def held_bytes(client, a):
    return sum(client.nbytes(a.__dask_keys__(), summary=False).values())


def test_the_page_follows_the_live_arrays(client, page, tmp_path):
    page.goto(client.dashboard_link)
    page.get_by_role("link", name="dsparse").click()
    expect(page.get_by_text("No sparse array is on the workers")).to_be_visible()

    a = np.log1p(ds.random((20_000, 500), 0.05, seed=0, chunks=2_500)).persist()
    first, second = sorted(client.nthreads())
    rows = ds.row_sparse_array((np.ones((3, 4, 2), np.float32), [0, 5, 9]), shape=(10**9, 4, 2))
    rows = client.persist(rows * 2, workers=[second])
    wait([a, rows])

    large = page.locator("section", has_text="csr_log1p")
    expect(large.locator(".blocks")).to_have_text("8 of 8")
    expect(large.locator(".shape")).to_have_text("20,000 \N{MULTIPLICATION SIGN} 500")
    expect(large.locator(".entries")).to_have_text(f"{int(a.nnz):,}")
    expect(large.locator(".bytes")).to_have_text(format_bytes(held_bytes(client, a)))
    holdings = client.has_what()
    for worker in (first, second):
        blocks = len(set(holdings[worker]) & set(a.__dask_keys__()))
        expect(large.locator("tr", has_text=worker).locator("td").nth(1)).to_have_text(str(blocks))

    small = page.locator("section", has_text="row_sparse, float32, cpu")
    expect(small.locator(".entries")).to_have_text("24")
    expect(small.locator(".imbalance")).to_have_text("2.00")
    page.screenshot(path=os.environ.get("DSPARSE_SCREENSHOT", tmp_path / "page.png"))

    del a
    expect(large).to_have_count(0)


def test_the_page_shows_spilled_blocks_and_names_as_text(client):
    def spill(dask_worker):
        while dask_worker.data.fast:
            dask_worker.data.evict()

    (block,) = client.scatter({("<b>name</b>-0", 0): ds.eye(77).compute()}).values()
    lazy = client.submit(lambda x: x, block, key=("<i>name</i>-1", 0))
    wait(lazy)
    client.run(spill)
    text = urllib.request.urlopen(client.dashboard_link.replace("status", "dsparse")).read()
    assert b"&lt;i&gt;name" in text and b"<i>name" not in text and b'"entries">77<' in text
    assert not any(client.run(lambda dask_worker: len(dask_worker.data.fast)).values())


@pytest.mark.parametrize("stype", ["csr", "csc", "row_sparse"])
def test_workers_know_the_true_size_of_blocks(client, stype):
    a = ds.random((4_000, 500), 0.1, stype=stype, seed=0, chunks=250).persist()
    wait(a)
    whole = a.compute()
    true = sum(getattr(whole, x).nbytes for x in ("data", "indices", "indptr") if hasattr(whole, x))
    assert true <= held_bytes(client, a) <= 1.02 * true


def test_tasks_are_named_for_the_operations(client):
    a = ds.random((100, 20), 0.3, seed=0, chunks=50)
    with get_task_stream() as stream:
        np.log1p(a * 2).norm().compute()
    names = {task["key"][0].rpartition("-")[0] for task in stream.data}
    assert {"csr_random", "csr_multiply_log1p_norm"} <= names
