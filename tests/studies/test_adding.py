"""The map of adding: its books, its arms, its candidates, and the choice among them."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import orderengine as oe
from orderengine.inputs.sample_books import sample_books
from orderengine.studies import kit
from orderengine.studies.adding import readings
from orderengine.studies.adding.choice import Choice, best_limit
from orderengine.studies.adding.predictors import Foresight

LIBRARY = kit.library(longest=4)
NET, START = LIBRARY.net, LIBRARY.net.init(range(2))


@pytest.mark.parametrize("has_background", [False, True])
def test_no_text_is_used_twice(tmp_path, has_background):
    """Each text counts upwards through its own letters, so a token tells where it stands."""
    size, paths = 2800, [tmp_path / name for name in "abc"]
    stretches = np.searchsorted([size - 128 - 512 * left for left in (4, 3, 2, 1, 0)], np.arange(size), side="right")
    for text, path in enumerate(paths):
        path.write_text("".join(chr(65 + 8 * text + stretch) for stretch in stretches))
    library = kit.library(paths[:2], longest=4, background=paths[2] if has_background else None)
    books = [np.unique(book).tolist() for book in np.split(library.books.y, 8)]
    first = 1 if has_background else 2  # tokens rise with their letters, and only letters that are read have one
    assert books == [[first + (4 if has_background else 5) * (k % 2) + k // 2] for k in range(8)]
    assert not np.isin(library.background.y, library.books.y).any()
    assert (library.tuning.y == 0).all()
    assert library.tuning.y.size == library.held_out.y.size == 128


def test_a_short_text_gives_shorter_books_or_is_refused(tmp_path):
    path = tmp_path / "short.txt"
    path.write_text(sample_books()[0].ending[:3500])
    assert kit.library([path, path], longest=100).steps == 5
    path.write_text("x" * 2000)
    with pytest.raises(ValueError, match=r"short.txt' is too short for the study 'adding': it has 2000 of the 2688"):
        kit.library([path, path], longest=4)


def test_the_arms_by_hand():
    found = readings.read(LIBRARY, START, oe.AdamW(0.003), steps=2)
    slots = oe.orders.blocks([32] * 8, seeds=1).to_array().reshape(8, 32)[:4, :16]

    def delta(order):
        order = np.ravel(order)
        return oe.train(NET, LIBRARY.books, order, init=START[1], optimizer=oe.AdamW(0.003), batch_size=8).deltas

    def loss(change, data=LIBRARY.held_out):
        return oe.evaluate(NET, START[1] + change, data).loss.item()

    total = sum(map(delta, slots))
    scale = min((2 ** (-k / 2) for k in range(9)), key=lambda scale: loss(scale * total, LIBRARY.tuning))
    expected = {
        "before": loss(0),
        "in_turn": (loss(delta(slots)) + loss(delta(slots[::-1]))) / 2,
        "mixed": loss(delta(slots.ravel()[oe.orders.shuffled(64, seeds=1).to_array()])),
        "sum": loss(total),
        "mean": loss(total / 4),
        "best": loss(scale * total),
        "best_scale": scale,
    }
    assert {name: found[name][1, 1] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_the_candidates_by_hand():
    samples = [LIBRARY.tuning[:4], LIBRARY.tuning[4:], LIBRARY.tuning[:4]]
    times, data = (0.05, 0.03, 0.02), LIBRARY.held_out
    deltas = np.stack([-time * oe.gradient(NET, START, book) for time, book in zip(times, samples, strict=True)], 1)
    found = Foresight(NET, START, deltas, data, samples).of_first(3)
    pairs, total = [(0, 1), (0, 2), (1, 2)], np.linalg.norm(deltas.sum(axis=1), axis=1)
    bracket = sum(times[i] * times[j] * oe.bracket(NET, START, samples[i], samples[j]) for i, j in pairs)
    units = deltas / np.linalg.norm(deltas, axis=2, keepdims=True)
    before, *alone = (oe.evaluate(NET, START + delta, data).loss for delta in (0, *deltas.swapaxes(0, 1)))
    expected = {
        "bracket": np.linalg.norm(bracket, axis=1) / total,
        "length": total / np.linalg.norm(START, axis=1),
        "cosine": 2 * np.mean([(units[:, i] * units[:, j]).sum(axis=1) for i, j in pairs], axis=0),
        "gain": 2 * (before - np.mean(alone, axis=0)),
        "shift": sum(oe.analysis.overlap(NET, START, deltas[:, [i, i]], data) for i in range(3)),
        "overlap": oe.analysis.overlap(NET, START, deltas, data),
    }
    for name, values in expected.items():
        assert found[name] == pytest.approx(values, rel=1e-3), name


def test_the_choice_sees_only_the_first_half():
    cost = np.random.default_rng(0).normal(0.03, 0.05, (2, 40, 3))
    noise = np.random.default_rng(1).standard_normal(cost.shape)
    predictors = {"late": np.stack([noise[0], cost[1]]), "early": np.stack([10 * cost[0], noise[1]])}
    choice = Choice.of(predictors, cost)
    assert (choice.name, choice.limit) == ("early", 10 * cost[0][cost[0] <= 0.02].max())
    expected = [stats.spearmanr(noise[1, :, seed], cost[1, :, seed].clip(0)).statistic for seed in range(3)]
    assert choice.correlations["early"][1] == pytest.approx(expected)
    assert choice.right == pytest.approx(np.mean((noise[1] > choice.limit) == (cost[1] > 0.02), axis=0))
    cost[1, 5, 2] = np.nan
    assert np.isnan(Choice.of(predictors, cost).right).tolist() == [False, False, True]


def test_the_limit_makes_the_fewest_mistakes():
    assert best_limit(np.arange(7.0), np.array([0, 1, 0, 0, 1, 1, 1], bool)) == 3


def test_the_table_labels_each_setting(tmp_path):
    outcome = oe.studies.run("adding", seeds=1, longest=4, out=tmp_path)["adding"]
    rows = {words: {figure.label: figure.mean for figure in row} for words, row in outcome.tables[0].rows()}
    found = readings.read(LIBRARY, START[:1], oe.AdamW(0.003), steps=4)
    assert rows["AdamW", "nothing", "full", "4", "8"]["Mean - mixed"] == (found["mean"] - found["mixed"])[2, 0]
    assert Path(tmp_path, "report.html").read_text("utf-8").count("<td>AdamW</td>") == 54
    assert outcome.command == "orderengine study adding --seeds 1 --longest 4"
