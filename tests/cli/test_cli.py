"""The command line, as a user meets it."""

import itertools
import json
import os
import pty
import signal
import subprocess
import sys
import termios
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import orderengine as oe
from orderengine.cli import main, pictures
from orderengine.cli.commute import protocol as commute_protocol
from orderengine.inputs.books import read_book
from orderengine.inputs.characters import Excerpts
from orderengine.inputs.sample_books import sample_books

COMMAND = [sys.executable, "-m", "orderengine"]
QUICK = ["--seeds", "2", "--steps", "10"]


@pytest.fixture(autouse=True)
def _books(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, book in zip(["a.txt", "b.txt"], sample_books(), strict=True):
        Path(name).write_text(book.ending[:8000])


@pytest.fixture
def text_of(capsys):
    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def json_of(text_of):
    return lambda *arguments: json.loads(text_of(*arguments, "--json"), parse_constant=pytest.fail)


def row(table, label):
    return next(line for line in table.splitlines() if line.startswith(f"  {label}  "))[len(label) + 2 :].split()


def test_the_built_in_books_do_not_commute(json_of):
    result = json_of("commute", "--seeds", "3", "--steps", "300")
    loss, distance, verdict = result["loss"], result["distance"], result["verdict"]
    assert list(loss) == ["before", "AB", "BA", "mixed", "sum", "mean"]
    assert loss["before"] == pytest.approx(np.log(result["settings"]["widths"][-1]), abs=0.1)
    assert loss["mixed"] < min(loss["AB"], loss["BA"]) < loss["sum"] < loss["before"]
    assert 0 < 1000 * distance["rounding"] < distance["reshuffle"] < distance["order"]
    assert result["book_loss"]["A"]["BA"] < result["book_loss"]["A"]["AB"]
    assert result["book_loss"]["B"]["AB"] < result["book_loss"]["B"]["BA"]
    assert [verdict[name]["answer"] for name in ("order", "sum", "mixed")] == ["matters", "worse", "better"]
    assert verdict["text"].startswith("Order matters")
    for group in ("loss", "distance"):
        for name, mean in result[group].items():
            values = result["per_seed"][group][name]
            reach = 4.302653 * np.std(values, ddof=1) / 3**0.5
            assert mean == pytest.approx(np.mean(values))
            assert result["intervals"][group][name] == pytest.approx([max(0, mean - reach), mean + reach], rel=1e-5)


def test_a_book_commutes_with_itself(json_of):
    verdict = json_of("commute", "a.txt", "a.txt")["verdict"]
    assert verdict["order"]["answer"] == "negligible"
    assert verdict["order"]["mean"] == pytest.approx(1, abs=0.1)
    assert verdict["text"].startswith("These books commute")


def test_the_table_shows_the_numbers_of_the_json(text_of, json_of):
    arguments = ["commute", "a.txt", "b.txt", *QUICK]
    table, result = text_of(*arguments), json_of(*arguments)
    on_a, on_b = (result["book_loss"][book]["sum"] for book in "AB")
    low, high = result["intervals"]["loss"]["sum"]
    expected = f"{on_a:.3f} {on_b:.3f} {result['loss']['sum']:.3f} {low:.3f} to {high:.3f}"
    assert row(table, "deltas added") == expected.split()
    assert row(table, "rounding control")[0] == f"{result['distance']['rounding']:.2e}"
    assert "characters are held out, and the 312 before them are read once" in table


def test_a_transformer(text_of, json_of):
    arguments = ["commute", "a.txt", "b.txt", "--net", "transformer", "--seeds", "1", "--steps", "6"]
    result, dense = json_of(*arguments), json_of("commute", "a.txt", "b.txt", *QUICK)
    facts, settings = result["transformer"], result["settings"]
    assert (set(result) - set(dense), set(settings)) == ({"transformer"}, set(dense["settings"]))
    assert (settings["steps"], settings["trained_characters"], settings["widths"]) == (6, 6 * 8 * 16, None)
    assert settings["held_out_characters"] == dense["settings"]["held_out_characters"]
    assert result["loss"]["before"] == pytest.approx(np.log(facts["vocabulary"]), abs=0.4)
    assert result["loss"]["mixed"] < result["loss"]["before"] - 0.3
    net = oe.Transformer(**{name: facts[name] for name in facts.keys() - {"optimizer", "n_params"}})
    table = text_of(*arguments[:-1], "1", "--lr", "0.01")
    assert "1 step a book, AdamW at rate 0.01" in table
    assert table.startswith("Model: a transformer of 2 layers, dim 64, 4 heads and context 16\n")
    assert facts["n_params"] == net.n_params


@pytest.mark.parametrize(("net", "optimizer", "lr"), [("dense", "AdamW", 0.003), ("transformer", "SGD", 0.4)])
def test_the_other_optimizer_has_a_rate_of_its_own(json_of, net, optimizer, lr):
    arguments = ["commute", "a.txt", "b.txt", "--net", net, "--seeds", "1", "--steps", "4"]
    result = json_of(*arguments, "--optimizer", optimizer)
    assert (result["settings"]["optimizer"], result["settings"]["lr"]) == (optimizer, lr)
    assert result["loss"]["AB"] != json_of(*arguments, "--lr", str(lr))["loss"]["AB"]


def test_the_overlap_warns_where_adding_hurts(json_of):
    gentle, bold = (json_of("commute", "--seeds", "3", "--steps", steps)["verdict"] for steps in ("2", "200"))
    assert [verdict[name]["answer"] for verdict in (gentle, bold) for name in ("overlap", "sum")] == [
        *("low", "same"),
        *("high", "worse"),
    ]
    assert "The books' overlap is above 0.057" in bold["text"]


def test_the_dense_network_is_the_default_and_a_model_is_neither(text_of, capsys):
    assert text_of("commute", *QUICK, "--net", "dense") == text_of("commute", *QUICK)
    assert main(["commute", "--net", "transformer", "--model", "gpt2"]) == 2
    assert "--model: not allowed with argument --net" in capsys.readouterr().err


@pytest.mark.parametrize("length", [500, 1234])
def test_a_transformer_reads_each_character_once_and_is_scored_on_each_of_the_tail(length):
    Path("short.txt").write_text(Path("a.txt").read_text().replace(" ", "_").replace("\n", "|")[:length])
    books = [read_book(name, keep=10_000) for name in ("short.txt", "b.txt")]
    excerpts, held = Excerpts.of(books, 1000, 128), length // 10
    trained, letters = (length - held) // 128 * 128, np.array(["?", *excerpts.alphabet])
    for book, read, tail in zip(books, excerpts.sequences(16), excerpts.held_out_sequences(16, 8), strict=True):
        text = "".join(letter if letter in excerpts.alphabet else "?" for letter in book.ending[-trained - held :])
        assert "".join(letters[read.y].flat) == text[:trained]
        assert "".join(letters[read.x].flat) == "?" + text[: trained - 1]
        assert "".join(letters[tail.y[tail.y >= 0]]) == text[trained:]
        for place, (row, position) in enumerate(np.argwhere(tail.y >= 0), trained):
            assert position >= 7
            assert "".join(letters[tail.x[row, : position + 1]]) == text[place - position - 1 : place]


def test_more_than_two_books(text_of, json_of):
    Path("c.txt").write_text(Path("b.txt").read_text().upper())
    result = json_of("commute", "a.txt", "b.txt", "--seeds", "2", "c.txt")
    assert [book["name"] for book in result["books"].values()] == ["a.txt", "b.txt", "c.txt"]
    assert result["book_loss"]["C"]["AB"] < result["book_loss"]["C"]["BA"]
    assert result["book_loss"]["A"]["BA"] < result["book_loss"]["A"]["AB"]
    table = text_of("commute", "a.txt", "b.txt", "c.txt", *QUICK, "--plot", "three.svg")
    assert len(row(table, "the order given")) == 7
    assert "C: c.txt" in Path("three.svg").read_text("utf-8")


def test_a_seed_depends_on_neither_the_others_nor_the_threads(json_of):
    alone = json_of("commute", "--steps", "10", "--seeds", "1", "--threads", "1")
    crowd = json_of("commute", "--steps", "10", "--seeds", "3")
    for group in ("loss", "distance"):
        assert alone[group] == {name: values[0] for name, values in crowd["per_seed"][group].items()}


def test_one_seed_has_no_interval_and_no_verdict(json_of):
    result = json_of("commute", "--steps", "10", "--seeds", "1", "--plot", "one.png")
    assert set(result["intervals"]["loss"].values()) == {None}
    assert result["verdict"]["order"]["answer"] == "undecided"
    assert "One seed gives no interval" in result["verdict"]["text"]
    assert Path("one.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("rate", ["0.003", "0.01", "0.02"])
def test_the_labels_of_small_distances_do_not_collide(text_of, monkeypatch, rate):
    figures = []
    monkeypatch.setattr(pictures, "save", lambda draw, _: figures.append(draw()))
    text_of("commute", *QUICK, "--lr", rate, "--plot", "small.png")
    figures[0].draw_without_rendering()
    for axes in figures[0].axes:
        boxes = [label.get_window_extent() for label in axes.get_xticklabels()]
        assert min(right.x0 - left.x1 for left, right in itertools.pairwise(boxes)) > 5


def test_diverged_runs_are_shown(text_of, json_of):
    arguments = ["commute", *QUICK, "--lr", "1e38"]
    result = json_of(*arguments)
    assert (result["loss"]["AB"], result["per_seed"]["loss"]["AB"]) == (None, [None, None])
    assert (result["diverged"]["loss"]["before"], result["diverged"]["loss"]["AB"]) == (0, 2)
    assert result["verdict"]["order"]["answer"] == "undecided"
    assert row(text_of(*arguments, "--plot", "lost.svg"), "mixed") == ["-", "-", "-", "-", "2", "of", "2"]
    assert "2 diverged" in Path("lost.svg").read_text("utf-8")


def test_a_guessed_encoding_is_reported_and_changes_no_number(capsys, json_of):
    text = Path("a.txt").read_text().replace("e", "é")
    Path("plain.txt").write_text(text, "utf-8")
    Path("windows.txt").write_text(text, "cp1252", newline="\r\n")
    assert main(["commute", "windows.txt", "b.txt", *QUICK, "--json"]) == 0
    out, err = capsys.readouterr()
    assert err == "orderengine: guessed that 'windows.txt' is windows-1252; --encoding overrides this\n"
    assert json.loads(out)["per_seed"] == json_of("commute", "plain.txt", "b.txt", *QUICK)["per_seed"]
    named = json_of("commute", "windows.txt", "b.txt", *QUICK, "--encoding", "cp1252")["books"]["A"]
    assert (named["encoding"], named["encoding_guessed"]) == ("cp1252", False)


def test_file_names_stay_text(text_of):
    names = ["$x^$ \x1b[1m\n.txt", "书<b>.txt"]
    for source, name in zip(["a.txt", "b.txt"], names, strict=True):
        Path(source).rename(name)
    table = text_of("commute", *names, *QUICK, "--plot", "names.SVG")
    assert [line.split(",")[0] for line in table.splitlines()[:2]] == [r"A: $x^$ \x1b[1m\n.txt", "B: 书<b>.txt"]
    drawn = set(ElementTree.parse("names.SVG").getroot().itertext())
    assert {r"A: $x^$ \x1b[1m\n.txt", r"B: \u4e66<b>.txt", "Euclidean distance between final weights"} <= drawn


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "required"),
        (["comute"], "invalid choice"),
        (["commute", "a.txt", "missing\n.txt"], r"cannot read 'missing\n.txt': No such file"),
        (["commute", "empty.txt", "b.txt"], "'empty.txt' is empty"),
        (["commute", "a.txt", "binary.txt"], "'binary.txt' is binary"),
        (["commute", "a.txt", "short.txt"], "'short.txt' is too short"),
        (["commute", "a.txt", "folder.png"], "is a directory"),
        (["commute", "a.txt", ""], "empty file name"),
        (["commute", "a.txt"], "needs two"),
        (["commute", *["a.txt"] * 27], "at most 26"),
        (["info", "a.txt"], "unrecognized arguments: a.txt"),
        (["commute", "--fast"], "unrecognized arguments: --fast"),
        (["commute", "--seeds", "0"], "--seeds: got '0'"),
        (["commute", "--steps", "1.5"], "--steps: got '1.5'"),
        (["commute", "--threads", "-1"], "--threads: got '-1'"),
        (["commute", "--lr", "nan"], "--lr: got 'nan'"),
        (["commute", "--encoding", "base64"], "--encoding: got 'base64'"),
        (["commute", "--plot", "plot.docx"], "unknown format"),
        (["commute", "--plot", "nowhere/plot.png"], "cannot write the plot"),
        (["commute", "--plot", "folder.png"], "cannot write the plot"),
        (["commute", "a.txt", "empty.txt", "--plot", "new.png"], "is empty"),
    ],
)
def test_a_mistake_gives_one_line_before_any_training(capsys, monkeypatch, arguments, cause):
    monkeypatch.setattr(commute_protocol, "commute", lambda *_, **__: pytest.fail("training began"))
    Path("empty.txt").touch()
    Path("binary.txt").write_bytes(bytes(range(256)) * 10)
    Path("short.txt").write_text("The end.")
    Path("folder.png").mkdir()
    files = set(Path().iterdir())
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert set(Path().iterdir()) == files


@pytest.mark.parametrize("command", ["commute", "info"])
def test_a_bad_instruction_set_gives_one_line(command):
    absent = next(isa for isa in ("neon", "avx2") if isa not in oe.info()["available_isas"])
    for isa in ("mmx", absent):
        environment = os.environ | {"ORDERENGINE_ISA": isa}
        done = subprocess.run([*COMMAND, command], env=environment, capture_output=True, text=True, check=False)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
        assert isa in done.stderr


def test_info_and_version(text_of, json_of):
    assert json_of("info") == oe.info()
    assert f"instruction set  {oe.info()['isa']} " in text_of("info")
    assert text_of("--version") == f"orderengine {oe.__version__}\n"


def test_an_ascii_terminal_gets_escapes():
    Path("a.txt").rename("é.txt")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    arguments = [*COMMAND, "commute", "é.txt", "b.txt", *QUICK]
    done = subprocess.run(arguments, env=environment, capture_output=True, check=True)
    assert done.stdout.startswith(rb"A: \xe9.txt")
    assert done.stderr == b""


@pytest.mark.parametrize("argument", ["info", "--help"])
def test_a_closed_pipe_is_quiet(monkeypatch, argument):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        done = subprocess.run([*COMMAND, argument], stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_terminal_shows_progress_and_ctrl_c_is_quiet():
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with subprocess.Popen(
        [*COMMAND, "commute", "--seeds", "100", "--threads", "1"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509 (background jobs ignore it)
    ) as process:
        os.close(terminal)
        shown = b""
        while b"left" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate()
    os.close(screen)
    assert b"training" in shown
    assert (process.returncode, out) == (130, b"")


def test_importing_loads_nothing_heavy():
    script = (
        "import sys, orderengine; assert 'orderengine.analysis' not in sys.modules;"
        "import orderengine.cli; assert not {'matplotlib', 'scipy', 'torch', 'tqdm', 'xarray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
