"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

import orderengine as oe
from orderengine.cli import main
from support import ROOT

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "example"}
    for example in examples(page):
        exec(compile(example, str(page), "exec"), names)
    assert "oe" in names


def test_the_example_spec_runs(tmp_path):
    spec = re.search(r"```toml\n(.*?)```", (ROOT / "docs" / "sweep-command.md").read_text(encoding="utf-8"), re.DOTALL)
    (tmp_path / "spec.toml").write_text(spec[1])
    (tmp_path / "flowers.csv").write_text("length,species\n" + "1.5,iris\n0.5,rose\n" * 5)
    assert main(["sweep", str(tmp_path / "spec.toml")]) == 0
    assert oe.sweeps.status(tmp_path / "spec.zarr").axes == {"lr": 2, "seed": 100, "order": 100}


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text(encoding="utf-8")):
        linked = page.parent / name if name else page
        assert linked.exists()
        assert not anchor or anchor in anchors(linked)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_files_that_are_named_exist(page):
    folders = "benchmarks|csrc|examples|python|scripts|tests|triton_backend|.ci"
    named = re.findall(rf"`((?:{folders})/[\w./-]+)`", page.read_text(encoding="utf-8"))
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_readme_lists_the_pages_in_the_order_of_the_manual():
    listed = re.findall(r"^\|[^[]*\[.*?\]\(docs/(.*?)\)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert listed == re.findall(r"- (.*\.md)", (ROOT / "mkdocs.yml").read_text("utf-8"))
    assert sorted(listed) == [page.name for page in MANUAL]
