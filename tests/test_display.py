import io
import xml.etree.ElementTree as ElementTree
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, strategies as st
from oracle import STYPES, pairs, sample, sparse, tiny_tiles
from PIL import Image

import dsparse as ds
from dsparse.display.summary import block_bytes


def binned(dense, cell):
    counts = np.zeros([-(-n // step) for n, step in zip(dense.shape, cell)], np.int64)
    rows, columns = np.nonzero(dense)
    np.add.at(counts, (rows // cell[0], columns // cell[1]), 1)
    return counts


def test_spy_of_no_cells_has_the_size_asked_for():
    assert ds.zeros((0, 0)).spy(size=8).to_image().size == (8, 8)


@given(pairs(), st.integers(1, 9), st.sampled_from([1, 3, 1000]))
def test_spy_counts_the_non_zeros_in_each_pixel(pair, size, tile):
    a, dense = pair
    with patch("dsparse.display.spy.TILE_ENTRIES", tile):
        image = a.spy(size=size)
    assert max(image.counts.shape) <= size
    np.testing.assert_array_equal(image.counts, binned(dense, image.cell))
    assert max(image.to_image().size) == size


@pytest.mark.parametrize("stype", STYPES)
def test_spy_of_a_fused_chain_in_tiles(stype):
    dense = sample((41, 30))
    with tiny_tiles():
        image = (sparse(dense, stype) * 2 > 1).spy(size=7)
    np.testing.assert_array_equal(image.counts, binned(dense * 2 > 1, image.cell))


def test_a_full_array_has_density_one_up_to_its_edges():
    assert (ds.asarray(np.ones((11, 7))).spy(size=3).density == 1).all()


def test_one_entry_of_a_vast_array_shows(tmp_path):
    width = 2**63 - 1
    a = ds.csr_array(([7.0], ([1], [width - 1])), shape=(2, width))
    image = a.spy(tmp_path / "a.png", size=64)
    assert image.counts.sum() == image.counts[1, -1] == 1
    pixels = np.asarray(Image.open(tmp_path / "a.png"))
    assert pixels.shape == (16, 64, 3)
    assert (pixels[-1, -1] < 255).all() and (pixels[:8] == 255).all()


@pytest.mark.parametrize("column", [0, 57, 99])
def test_a_picture_keeps_the_proportions_and_a_lone_entry(column):
    a = ds.csr_array(([1.0], ([0], [column])), shape=(200, 100))
    pixels = np.asarray(a.spy(size=20).to_image().convert("L"))
    assert pixels.shape == (20, 10) and np.argwhere(pixels < 255).tolist() == [[0, column // 10]]


def test_spy_of_a_tall_row_sparse_array():
    a = ds.row_sparse_array((np.eye(2), [0, 2**62 - 1]), shape=(2**62, 2))
    np.testing.assert_array_equal(a.spy(size=2).counts, np.eye(2))


def test_denser_pixels_are_darker_and_the_faintest_is_not_white():
    dense = np.zeros((400, 400))
    dense[:200, :200], dense[399, 399] = 1, 1
    png = ds.asarray(dense).spy(size=2)._repr_png_()
    (full, empty), (_, faint) = np.asarray(Image.open(io.BytesIO(png)).convert("L"))
    assert full < faint < 220 and empty == 255


def test_spy_refuses_what_it_cannot_draw():
    with pytest.raises(ValueError, match="two dimensions"):
        ds.zeros((2, 2, 2), stype="row_sparse").spy()
    with pytest.raises(ValueError, match="size must be"):
        ds.eye(3).spy(size=10**6)


def strips(a):
    return ElementTree.fromstring(a._repr_html_()).findall(".//rect")


@pytest.mark.parametrize(("stype", "side"), [("csr", "height"), ("csc", "width")])
def test_the_notebook_draws_each_block_to_scale(no_compute, stype, side):
    a = ds.asarray(np.triu(np.ones((8, 8))), stype=stype, chunks=(2, 0, 6))
    assert [float(strip.get(side)) for strip in strips(a)] == [40, 0, 120]
    assert "36 (56.25%)" in a._repr_html_()


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (2**62, 4, 5)])
def test_the_notebook_view_of_odd_shapes(no_compute, shape):
    a = ds.zeros(shape, stype="row_sparse")
    assert str(shape) in a._repr_html_() and strips(a)


def test_the_notebook_view_stays_small_and_computes_nothing(no_compute):
    a = np.log1p(ds.random((100_000, 50), 0.1, seed=0, chunks=10))
    page = a._repr_html_()
    facts = {name.text: value.text for name, value in ElementTree.fromstring(page).iter("tr")}
    assert (facts["Blocks"], facts["Rows in a block"]) == ("10,000", "10")
    assert len(page) < 10_000 and "log1p" in facts["Task name"]


@pytest.mark.parametrize("stype", STYPES)
def test_reported_bytes_are_those_of_the_buffers(stype):
    a = sparse(sample((20, 9), np.float32), stype)
    blocks = [block.compute() for block in a.to_delayed()]
    names = ("data", "indices", "indptr")
    held = sum(getattr(b, name).nbytes for b in blocks for name in names if hasattr(b, name))
    assert block_bytes(a._node.layout, int(a.nnz)) == held
