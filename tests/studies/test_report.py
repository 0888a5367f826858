"""The `study` command, the folder that it writes, and the page in a real browser."""

import base64
import contextlib
import html
import io
import json
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import matplotlib
import numpy as np
import pytest

import orderengine as oe
from orderengine import studies
from orderengine.cli import main
from orderengine.inputs.sample_books import sample_books
from orderengine.studies import kit

BOOKS = ["<script>", "$x^$"]
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage"""
CSS = "css selector"
QUICK = ["study", "forgetting", "--seeds", "2"]


def strict(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))


def json_of(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as stdout:
        assert main([*arguments, "--json"]) == 0
    return strict(stdout.getvalue())


def write_books(names, encoding="utf-8"):
    for name, book in zip(names, sample_books(), strict=True):
        Path(name).write_text(f"café café {book.ending[:1500]}", encoding)


def outcome(figures=None, panels=(), **fields):
    words = {"claim": "Claim.", "finding": "Found.", "method": "", "limits": "", "runs": 3, "diverged": 0}
    return kit.Outcome(figures=figures or {}, panels=panels, **words | fields)


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """The folder in which all studies ran, and their JSON."""
    folder = tmp_path_factory.mktemp("all")
    with contextlib.chdir(folder), matplotlib.rc_context({"text.usetex": True}):
        write_books(BOOKS)
        return folder, json_of("study", "all", "--seeds", "2", "--books", *BOOKS)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from selenium import webdriver  # noqa: PLC0415

    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert all([chromium, driver]), "these tests need chromium and chromedriver on PATH"
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in [*FLAGS.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}", *as_root]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome


@pytest.fixture
def page(browser, everything):
    shutil.copy(everything[0] / "study-all/report.html", "alone.html")
    browser.get(Path("alone.html").resolve().as_uri())
    return browser


@pytest.fixture
def refusal(capsys, monkeypatch):
    def refused(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(oe, "train", lambda *_, **__: pytest.fail("training began"))
        before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
        assert main(arguments) == 2
        assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before
        stdout, stderr = capsys.readouterr()
        assert not stdout
        (line,) = [line for line in stderr.splitlines() if not line.startswith("study 1 of")]
        return line

    return refused


def texts(page, selector):
    return [element.text for element in page.find_elements(CSS, selector)]


def test_the_json_and_the_data_beside_the_page(everything):
    folder, results = everything
    assert tuple(results) == studies.NAMES
    for name, result in results.items():
        saved = strict((folder / f"study-all/{name}.json").read_text())
        assert result.items() <= saved.items()
        assert result["verdict"] in ("holds", "holds in part", "doesn't hold", "unclear")
        for key, figure in result["figures"].items():
            assert len(saved["per_seed"][key]) == 2
            assert figure["lost"] or figure["mean"] == pytest.approx(np.mean(saved["per_seed"][key]))
        assert all(panel["x_label"] and panel["y_label"] for panel in saved["panels"])
        assert (folder / f"study-all/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_every_picture_says_what_it_shows_and_knows_what_an_accuracy_can_be(everything):
    folder, results = everything
    panels = [panel for name in results for panel in strict((folder / f"study-all/{name}.json").read_text())["panels"]]
    shares = [panel for panel in panels if "accuracy" in panel["x_label"] + panel["y_label"]]
    assert len(shares) == 5
    assert all(panel["within"] == [0, 1] for panel in shares)
    images = re.findall('base64,([^"]*)', (folder / "study-all/report.html").read_text(encoding="utf-8"))
    assert len(images) == len(panels)
    assert all(b"Means of 2 seeds" in base64.b64decode(image) for image in images)


@pytest.mark.system
def test_the_answer_comes_first_and_the_limits_last(page, everything):
    sections = [section.get_attribute("id") for section in page.find_elements(CSS, "section")]
    assert sections == ["answer", *(f"study-{name}" for name in studies.NAMES), "limits"]
    assert texts(page, "#answer .verdict") == [result["verdict"] for result in everything[1].values()]
    for name, result in everything[1].items():
        assert texts(page, f"#study-{name} h2") == [result["claim"]]
        assert texts(page, f"#study-{name} p .verdict") == [result["verdict"]]
        assert texts(page, f"#study-{name} code") == [result["command"]]
        assert texts(page, f"#study-{name} img")
    page.find_element("partial link text", "not too regularly").click()
    assert (
        abs(page.execute_script("return document.querySelector('#study-regularity').getBoundingClientRect().top")) < 2
    )


@pytest.mark.system
def test_the_page_needs_nothing_else(page):
    links = """return [...document.querySelectorAll('[src], [href]')]
        .map(element => element.getAttribute('src') ?? element.getAttribute('href'))"""
    assert all(link.startswith(("data:", "#")) for link in page.execute_script(links))
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert page.get_log("browser") == []


@pytest.mark.parametrize("width", [1280, 340])
@pytest.mark.system
def test_the_page_fits_the_screen(page, width):
    metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    page.execute_script("document.querySelectorAll('details').forEach(details => details.open = true)")
    assert page.execute_script("return innerWidth") == width
    assert page.execute_script("const root = document.documentElement; return root.scrollWidth - root.clientWidth") == 0
    images = page.execute_script("return [...document.images].map(image => [image.naturalWidth, image.width])")
    assert all(natural > 0 and shown > 280 for natural, shown in images)


@pytest.mark.system
def test_the_names_of_books_stay_text(page):
    assert not page.find_elements(CSS, "script")
    assert "The books are <script> and $x^$." in texts(page, "#answer")[0]
    assert shlex.split(texts(page, "#study-books code")[0])[-2:] == BOOKS
    for image in page.find_elements(CSS, "#study-books img"):
        svg = base64.b64decode(image.get_attribute("src").partition(",")[2]).decode()
        assert "<script" not in svg
        assert "A: &lt;script&gt;" in svg
        assert "B: $x^$" in svg


def test_the_command_repeats_the_study(everything, tmp_path):
    folder, results = everything
    with contextlib.chdir(folder):
        again = json_of(*shlex.split(results["books"]["command"])[1:], "--out", str(tmp_path))
    assert again == {"books": results["books"]}


def test_a_shell_gets_awkward_names_back():
    names = ["-it's 書.txt", os.fsdecode(b"line\nbreak \xff.txt")]
    write_books(names, "windows-1252")
    result = studies.run("books", books=names, seeds=1, out="out")["books"]
    shell = ["bash", "-c", f"printf '%s\\0' {result.command}"]
    words = subprocess.run(shell, capture_output=True, check=True).stdout.split(b"\0")
    assert list(map(os.fsdecode, words[-3:-1])) == [f"./{names[0]}", names[1]]
    assert result.verdict == "unclear"
    assert "is windows-1252" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("random", "trained", "opening"),
    [
        (1, 1, "Because each book changes its reader."),
        (1, -1, "Sometimes it can. Adding was worse than reading in turn from random weights, but not from a model"),
        (-1, 1, "Sometimes it can. Adding was worse than reading in turn from a model trained on both, but not"),
        (-1, -1, "Here it could"),
        (1, np.nan, "These runs don't settle"),
    ],
)
@pytest.mark.system
def test_the_short_answer_follows_the_verdicts(browser, random, trained, opening):
    costs = {"random_added": random, "trained_added": trained}
    figures = {name: kit.Measure(name, [cost] * 3, above=0) for name, cost in costs.items()}
    rows = kit.Rows("Title", "x", "y", ["row"], {"": [[trained] * 3]})
    outcomes = {"books": outcome(figures, [rows]), "other": outcome({"x": kit.Measure("x", [1, 1], above=0)}, [rows])}
    browser.get(studies.write_report(outcomes, "out").resolve().as_uri())
    lead, _, tally, _ = texts(browser, "#answer p")
    assert lead.startswith(opening)
    assert (tally == "Of the 2 claims tested, 2 hold.") == (random == trained == 1)


@pytest.mark.system
def test_the_page_shows_what_went_wrong(browser):
    figures = {
        "failed": kit.Measure("Gain", [0, 0, 0], above=1),
        "odd": kit.Measure("Accuracy", [0.8, 0.8, 0.8], expected=0.5),
        "lost": kit.Measure("Loss", [1, 3, np.nan]),
    }
    values = [[1, 3, np.nan]]
    panels = [
        kit.Rows("Title", "x", "y", ["row"], {"": values}),
        kit.Curves("Title", "x", "y", [1], {"line": values}),
        kit.Grid("Title", "x", "y", ["column"], ["row"], "colour", [values]),
    ]
    browser.get(studies.write_report({"mine": outcome(figures, panels, diverged=1)}, "out").resolve().as_uri())
    assert texts(browser, ".against p") == [
        "Against the claim. Gain: 0.000, where the check needs it above 1.",
        "Not as expected. Accuracy: 0.800, where an earlier trial with few seeds gave 0.5.",
    ]
    assert texts(browser, ".lost") == ["1 of 3 seeds lost"]
    assert "of which 1 diverged" in texts(browser, ".study")[0]
    for image in browser.find_elements(CSS, "img"):
        assert b"1 lost" in base64.b64decode(image.get_attribute("src").partition(",")[2])
    assert strict(Path("out/mine.json").read_text())["per_seed"]["lost"] == [1, 3, None]


def test_a_second_report_replaces_the_first_and_nothing_else(capsys):
    Path("notes.txt").write_text("mine")
    for seeds in ("2", "3"):
        assert main(["study", "forgetting", "--seeds", seeds, "--out", "."]) == 0
        assert f"--seeds {seeds}" in Path("report.html").read_text(encoding="utf-8")
    assert capsys.readouterr().out.endswith("Report: report.html\n")
    assert Path("notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["report.html", "forgetting.json", "forgetting.png"])
def test_a_users_file_is_never_replaced(refusal, name):
    Path(name).write_text("mine")
    assert f"'{name}' is in the way" in refusal(*QUICK, "--out", ".")


def test_an_edited_report_is_a_users_file(refusal):
    assert main(QUICK) == 0
    with Path("study-forgetting/report.html").open("a") as file:
        file.write("my remark")
    assert "is in the way" in refusal(*QUICK)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["order", "--out", "file"], "'file' is not a folder"),
        (["order", "--out", "file/under"], "cannot write the report into 'file/under'"),
        (["order", "--out", f"new/{'x' * 300}"], "cannot write the report"),
        (["order", "--out", ""], "empty name"),
        (["orders"], "invalid choice"),
        (["order", "--seeds", "0"], "from 1 to 1000"),
        (["order", "--books", "file", "file"], "reads no text"),
        (["books", "--books", "file"], "expected 2 arguments"),
        (["books", "--books", "file", "file"], "'file' is too short"),
        (["books", "--encoding", "utf-8"], "no --books"),
        (["all", "--books", "file", "absent"], "cannot read 'absent'"),
    ],
)
def test_mistakes_are_refused_before_training(refusal, arguments, message):
    Path("file").write_text("mine")
    assert message in refusal("study", *arguments)


def test_a_name_cannot_lead_out_of_the_folder():
    with pytest.raises(ValueError, match="letters, digits"):
        studies.write_report({"../mine": outcome()}, "out")


def test_a_study_needs_no_picture():
    studies.write_report({"mine": outcome()}, "out")
    assert sorted(path.name for path in Path("out").glob("[!.]*")) == ["mine.json", "report.html"]


def test_the_report_says_where_a_transformer_differs():
    holds, fails = (outcome({"": kit.Measure("", [2, 2.1, 2.2], above=limit)}) for limit in (1, 3))
    twins = {"same": replace(holds, on_dense=holds), "other": replace(fails, on_dense=holds)}
    page = html.unescape(studies.write_report(twins, "both").read_text("utf-8"))
    assert "The claim 'other' doesn't hold on the transformer, but holds on the dense network." in page
    assert "The claim 'same'" not in page
    assert "No verdict differs" in studies.write_report({"same": twins["same"]}, "one").read_text("utf-8")


def test_books_too_short_for_the_map_leave_it_the_built_in_ones(everything):
    result = everything[1]["adding"]
    assert re.search("' is too short .* so it read the built-in books", *result["notes"])
    assert result["command"] == "orderengine study adding --seeds 2"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("curriculum --net transformer", "'curriculum' has no transformer"),
        ("books --b nothing.txt b.txt", "cannot read 'nothing.txt'"),
        ("books --longest 8", "only the study 'adding'"),
        ("--net transformer --background a.txt", "only the study 'adding'"),
        ("adding --longest 3", "from 4 to"),
        ("adding --background nothing.txt", "cannot read 'nothing.txt'"),
    ],
)
def test_flags_that_do_not_apply(refusal, words, cause):
    assert cause in refusal("study", *words.split())


def test_a_table_and_points_check_their_shapes_and_stay_text():
    with pytest.raises(ValueError, match=r"'a' in 'T' has shape \(3, 2\), but must be \(2, seeds\)"):
        kit.Table("T", {"key": ["x", "y"]}, {"a": np.ones((3, 2))})
    with pytest.raises(ValueError, match="2 for coordinates"):
        kit.Points("P", "x", "y", {"a": np.ones((3, 4, 2))})
    table = kit.Table("<T>", {"<k>": ["<x>"]}, {"<a>": [[1, np.nan, 3]]})
    page = studies.write_report({"mine": outcome(tables=[table])}, "mine").read_text("utf-8")
    assert all(f"&lt;{word}&gt;" in page for word in "Tkxa")
    assert "1 of 3 seeds lost" in page
