"""Each verdict follows from its numbers, and turns when its effect is taken away."""

import ast
import functools
import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import orderengine as oe
from orderengine import studies
from orderengine.inputs.sample_books import sample_books
from orderengine.studies import kit

QUICK = {
    "order": {"seeds": 6},
    "commutator": {"seeds": 3},
    "books": {"seeds": 3, "steps": 20},
    "curriculum": {"seeds": 8},
    "grokking": {"seeds": 4},
    "batch-size": {"seeds": 6, "batch_sizes": (1, 4, 128, 512)},
    "forgetting": {"seeds": 30},
    "regularity": {},
    "adding": {"seeds": 2, "longest": 4},
}
FOLDER = Path(studies.__file__).parent
FILES = [*FOLDER.glob("[a-z]*.py"), *FOLDER.glob("adding/*.py")]


def run(name, **options):
    return studies.run(name, **QUICK[name] | options)[name]


usual = functools.cache(run)


def answers(outcome):
    return {name: measure.answer for name, measure in outcome.figures.items() if measure.answer}


def blobs(count):
    x = np.random.default_rng(0).standard_normal((count, 5))
    labels = np.arange(count) % 2
    return oe.Dataset(x + 2 * labels[:, np.newaxis] - 1, labels)


def outcome_of(*measures):
    figures = {str(index): measure for index, measure in enumerate(measures)}
    return kit.Outcome(claim="", finding="", method="", limits="", figures=figures, panels=[], runs=0, diverged=0)


YES, NO, UNDECIDED = (kit.Measure("", values, above=1) for values in ([2, 2.1, 2.2], [0, 0.1, 0.2], [0, 1, 2]))


@pytest.mark.parametrize(
    ("measures", "verdict"),
    [
        ([YES, YES, kit.Measure("", [np.nan])], "holds"),
        ([YES, NO], "holds in part"),
        ([YES, NO, UNDECIDED], "holds in part"),
        ([NO, NO], "doesn't hold"),
        ([YES, UNDECIDED], "unclear"),
        ([NO, UNDECIDED], "unclear"),
        ([], "unclear"),
        ([NO, kit.Measure("", [0, 0.1, 0.2], below=1, control=True)], "doesn't hold"),
        ([YES, kit.Measure("", [2, 2.1, 2.2], below=1, control=True)], "unclear"),
        ([kit.Measure("", [2], above=1)], "unclear"),
        ([kit.Measure("", [2, 2.1, 2.2, np.nan], above=1)], "unclear"),
    ],
)
def test_the_rule(measures, verdict):
    assert outcome_of(*measures).verdict == verdict


def test_a_measure_counts_what_it_leaves_out():
    finite = [0.5, 0.7, 1.0]
    measure = kit.Measure("", [*finite, np.nan, np.inf])
    assert measure.interval == pytest.approx(stats.t.interval(0.95, 2, np.mean(finite), stats.sem(finite)))
    assert f"{measure:+}" == "+0.733 (2 of 5 seeds lost)"
    assert kit.Measure("", finite, within=(0, 1)).interval[1] == 1
    assert [kit.Measure("", [1, 1.001], expected=value).is_unexpected for value in (1.02, 1.1)] == [False, True]
    assert not kit.Measure("", finite, expected=1).is_unexpected


@pytest.mark.parametrize("name", studies.NAMES)
def test_the_usual_verdicts(name):
    outcome = usual(name, steps=150) if name == "books" else usual(name)
    if name == "books":  # the trained start needs more steps than a test can spend
        assert answers(outcome)["random_added"] == "yes"
    elif name == "adding":  # and so do its longest readings
        assert answers(outcome)["near"] == "yes"
        assert outcome.figures["correlation"].mean > 0.8
    else:
        assert outcome.verdict == ("holds in part" if name in ("curriculum", "regularity") else "holds")
    assert any(measure.control for measure in outcome.figures.values())


ON_TRANSFORMER = {
    "order": {"seeds": 2},
    "books": {"seeds": 2, "steps": 20},
    "grokking": {"seeds": 1},
    "batch-size": {"seeds": 2, "batch_sizes": (4, 16)},
}


@pytest.mark.parametrize(
    ("name", "figure", "least", "most"),
    [
        ("order", "distance", 0.5, 1.5),
        ("books", "random_added", 0.02, 2),
        pytest.param("grokking", "gain", 0.5, 1, marks=pytest.mark.slow),
        pytest.param("batch-size", "first_return", 0.5, 1.2, marks=pytest.mark.slow),
    ],
)
def test_a_study_on_a_transformer_has_its_dense_twin(name, figure, least, most, tmp_path):
    options, books = ON_TRANSFORMER[name], [tmp_path / "a.txt", tmp_path / "b.txt"]
    for path, book in zip(books, sample_books(), strict=True):
        path.write_text(book.ending[:6000])
    options = options | ({"books": books} if name in ("order", "books") else {})
    outcome = studies.run(name, net="transformer", **options)[name]
    assert least < outcome.figures[figure].mean < most
    assert outcome.figures.keys() == outcome.on_dense.figures.keys()
    assert ["transformer" in one.method for one in (outcome, outcome.on_dense)] == [True, False]
    assert [bool(re.search("net.'?transformer", one.command)) for one in (outcome, outcome.on_dense)] == [True, False]
    assert outcome.as_json()["on_dense"]["seeds"] == options["seeds"]


def test_without_learning_order_changes_nothing():
    outcome = run("order", lr=0.0, data=blobs(100))
    assert outcome.verdict == "doesn't hold"
    assert outcome.figures["distance"].mean == 0


def test_identical_books_commute():
    assert run("commutator", pair=[blobs(120)] * 2).verdict == "doesn't hold"


def test_the_laws_have_their_slopes():
    slopes = {name: measure.mean for name, measure in usual("commutator").figures.items() if name.endswith("_slope")}
    laws = {"momentum_slope": 1, "sum_slope": 2, "gap_slope": 2, "residual_slope": 3, "palindrome_slope": 3}
    assert slopes == pytest.approx(laws, abs=0.1)


def test_deltas_add_when_a_book_hardly_changes_its_reader():
    assert run("books", lr=1e-3).verdict == "doesn't hold"


def test_the_cost_of_adding_by_hand():
    text = kit.text_books(steps=20)
    data, sizes, start = kit.join(text.later), [640, 640], text.net.init(1)

    def delta(sequence):
        orders = oe.orders.blocks(sizes, sequence, seeds=[1])
        return oe.train(text.net, data, orders, init=start, optimizer=oe.SGD(0.1), batch_size=32).deltas

    def loss(change):
        return oe.evaluate(text.net, start + change, kit.join(text.held_out)).loss[0]

    expected = loss(delta([0]) + delta([1])) - (loss(delta([0, 1])) + loss(delta([1, 0]))) / 2
    assert run("books", seeds=2).figures["random_added"].values[1] == pytest.approx(expected, abs=1e-5)


def test_the_stretches_of_a_text_follow_each_other(tmp_path):
    path = tmp_path / "book.txt"
    path.write_text(sample_books()[0].ending[:3000].strip())
    text = kit.text_books([path, path], steps=10)
    earlier, later, held_out = text.earlier[0].y, text.later[0].y, text.held_out[0].y
    tokens = np.concatenate([earlier, later[:-8], held_out]).tolist()  # a gap of eight ends the later stretch
    pairs = set(zip(path.read_text()[-len(tokens) :], tokens, strict=True))
    assert len(earlier) == len(later) == 320
    assert len(pairs) == len({character for character, _ in pairs})


def test_an_easy_task_needs_no_curriculum():
    assert run("curriculum", seeds=2, signs=2).verdict == "doesn't hold"


def test_without_grokking_nothing_is_shown():
    outcome = run("grokking", seeds=2, lr=1e-4)
    assert outcome.verdict == "unclear"
    assert answers(outcome)["grokked"] == answers(outcome)["gain"] == "no"


def test_returns_do_not_diminish_below_the_critical_batch_size():
    assert run("batch-size", batch_sizes=(1, 4, 8)).verdict == "doesn't hold"


def test_identical_books_are_not_forgotten():
    assert run("forgetting", pair=[blobs(200)] * 2).verdict == "doesn't hold"


def test_equal_curvatures_do_not_resonate():
    assert run("regularity", curvatures=(1, 1)).verdict == "doesn't hold"


def test_resonance_is_where_floquet_theory_puts_it():
    grid, decided = usual("regularity").panels[1], 0
    for momentum, row in zip(map(float, grid.rows), grid.values, strict=True):
        for block, blows_up in enumerate(row[:-1], 1):
            a, b = (np.array([[1 + momentum - 0.05 * h, -momentum], [1, 0]]) for h in (1.8, 0.2))
            period = np.linalg.matrix_power(b, block) @ np.linalg.matrix_power(a, block)
            growth = np.log(np.abs(np.linalg.eigvals(period)).max()) / (2 * block)
            if abs(growth) > 1e-3:
                assert (blows_up == (growth > 0)).all(), (momentum, block)
                decided += 1
    assert decided > 230


@pytest.mark.parametrize("lr", [0.0, 1e38])
@pytest.mark.parametrize("name", studies.NAMES)
def test_runs_that_stand_still_or_diverge_prove_nothing(name, lr):
    small = {
        "order": {"data": blobs(100)},
        "books": {"steps": 5},
        "batch-size": {"data": oe.Dataset(np.ones((4, 2)), [0, 1, 0, 1]), "batch_sizes": (32, 64)},
        "commutator": {"lr": lr and 1e300},
    }.get(name, {})
    outcome = run(name, **{"seeds": 2, "lr": lr} | small)
    assert outcome.verdict in (["unclear"] if lr else ["unclear", "doesn't hold"])
    assert json.loads(json.dumps(outcome.as_json(), allow_nan=False))["runs"] >= outcome.diverged
    assert (outcome.diverged > 0) == (lr > 0)
    assert not lr or any(measure.lost for measure in outcome.figures.values())
    assert all(measure.expected is None for measure in outcome.figures.values())
    assert len(outcome.plot().subfigs) == len(outcome.panels)


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_a_study_uses_only_the_public_interface(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert node.level <= (file.parent != FOLDER)
            assert node.module == "orderengine.studies" or "orderengine" not in (node.module or "")
        if isinstance(node, ast.Attribute):
            module = {"oe": oe, "oe.orders": oe.orders, "oe.analysis": oe.analysis, "kit": kit}.get(
                ast.unparse(node.value)
            )
            assert not re.match("_[^_]", node.attr) or ast.unparse(node.value) == "self"
            assert module is None or node.attr in ["analysis", *module.__all__]


def test_a_copy_of_a_study_runs_elsewhere(tmp_path):
    copy = tmp_path / "mine.py"
    copy.write_bytes((FOLDER / "forgetting.py").read_bytes())
    assert runpy.run_path(str(copy))["study"](seeds=30).finding == usual("forgetting").finding


def test_other_options_are_repeated_by_a_python_call():
    pair = [blobs(200)] * 2
    outcome = run("forgetting", pair=pair, lr=0.01)
    again = eval(outcome.command, {"orderengine": oe, "pair": pair})["forgetting"]
    assert again.as_json() == outcome.as_json()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("batch_size", {}, "must be 'all' or one of .*'batch-size'"),
        ("order", {"seeds": 0}, "seeds is 0"),
        ("order", {"seeds": [1, 2]}, "seeds must be an integer"),
        ("order", {"books": ["a", "b"]}, "no option 'books'; it has data, lr, seeds"),
        ("order", {"data": np.zeros((9, 2))}, "data must be an orderengine.Dataset"),
        ("order", {"data": oe.Dataset(np.ones((3, 1)), [0, 1.5, 2])}, "class labels"),
        ("order", {"data": blobs(4)}, "4 examples, too few"),
        ("forgetting", {"pair": [blobs(200)]}, "pair must be two Datasets"),
        ("forgetting", {"pair": [blobs(200), blobs(100)]}, "100 examples, too few"),
        ("books", {"books": "ab"}, "two text files"),
        ("batch-size", {"batch_sizes": (4, 2)}, "rising"),
        ("curriculum", {"signs": 31}, "from 1 to 30"),
        ("curriculum", {"net": "transformer"}, "'curriculum' has no transformer"),
        ("all", {"net": "gpt"}, "must be 'dense' or 'transformer'"),
        ("order", {"net": "transformer", "data": blobs(100)}, "no option 'data'"),
        ("adding", {"longest": 3}, "longest is 3"),
        ("adding", {"background": ["a"]}, "background must be a text file's path"),
    ],
)
def test_bad_input_is_named(name, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        studies.run(name, **options)
