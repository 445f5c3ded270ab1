import re
import runpy
from pathlib import Path

import pytest

import dsparse as ds

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("deploy/*.md")])


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda p: p.name)
def test_snippets_run_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for snippet in snippets(page):
        exec(compile(snippet, str(page), "exec"), names)
    assert "ds" in names


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", prose):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_the_reference_is_current():
    writer = runpy.run_path(str(ROOT / "docs" / "write_reference.py"))
    assert writer["PAGE"].read_text() == writer["page"](), "run python docs/write_reference.py"


def test_every_public_operation_is_benchmarked():
    benchmarks = ROOT / "benchmarks"
    text = "".join((benchmarks / name).read_text() for name in ("operations.py", "peers/ours.py"))
    owners = (ds, ds.CSRArray, ds.linalg, ds.grad)
    public = {name for x in owners for name in getattr(x, "__all__", dir(x)) if name[0].islower()}
    assert public - set(re.findall(r"\w+", text)) <= {
        *("device", "ndim", "npartitions"),  # attributes
        *("explain", "spy", "visualize"),  # for people to read
        "to_device",  # it needs a GPU
    }
