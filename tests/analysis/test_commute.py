"""`commute` against runs trained one by one."""

import functools
import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib import rc_context

import orderengine as oe
from orderengine.analysis import commutation, training
from orderengine.analysis.intervals import bootstrap
from support import random_data

NET = oe.MLP([4, 6, 3], activation="tanh")
SIZES = [22, 9, 14]
BOOKS = [random_data(NET, size, seed=size) for size in SIZES]
TAILS = [random_data(NET, 11, seed=seed) for seed in range(3)]
DATA = oe.Dataset(np.concatenate([book.x for book in BOOKS]), np.concatenate([book.y for book in BOOKS]))
OPTIMIZER = oe.SGD(0.3, momentum=0.5)
commute = functools.partial(oe.commute, NET, optimizer=OPTIMIZER, carry_optimizer=True, seeds=[3, 8], batch_size=4)
norm = np.linalg.norm


@pytest.mark.parametrize("carry", [True, False])
def test_every_measure_equals_that_of_runs_trained_by_themselves(carry):
    fractions = []
    result = commute(BOOKS, held_out=TAILS, carry_optimizer=carry, progress=fractions.append)
    assert np.all(np.diff(fractions) > -1e-12)
    assert fractions[-2] == pytest.approx(1)
    result, start = result.sel(seed=8), NET.init(8)

    def train(order, init, steps=None):
        return oe.train(NET, DATA, order, init=init, optimizer=OPTIMIZER, batch_size=4, steps=steps).weights[0]

    def read(sequence, seed=8, weights=start):
        for part in [sequence] if carry else [[book] for book in sequence]:
            weights = train(oe.orders.blocks(SIZES, part, seeds=seed), weights)
        return weights

    def losses(weights):
        return np.array([oe.evaluate(NET, weights, tail).loss[0] for tail in TAILS])

    def answers(weights):
        return np.concatenate([oe.predict(NET, weights, tail)[0].argmax(axis=1) for tail in TAILS])

    def angle(first, second):
        return first @ second / norm(first) / norm(second)

    given, other, alone = read([0, 1, 2]), read([1, 2, 0]), [read([book]) - start for book in range(3)]
    mixed = start
    for steps in [None] if carry else [(0, 6), (6, 9), (9, 12)]:
        mixed = train(oe.orders.shuffled(45, seeds=8), mixed, steps)
    models = [
        start,
        given,
        read([2, 1, 0]),
        mixed,
        start + sum(alone),
        start + sum(alone) / 3,
    ]
    controls = read([0, 1, 2], weights=np.nextafter(start, np.float32(np.inf))), read([0, 1, 2], seed=8 + 2**63)
    forth, back = read([0, 2]) - start, read([2, 0]) - start
    of_other = result.sel(order="B → C → A")
    expected = [
        (result.loss, [losses(model) for model in models]),
        (result.alone_loss, [losses(start + delta) for delta in alone]),
        (result.control_distance, [norm(control - given) for control in controls]),
        (result.additivity_gap, norm(given - models[4])),
        (result.merge_distance, [norm(given - model) for model in models[4:]]),
        (result.book_cosine.sel(book="A", other="B"), angle(*alone[:2])),
        (result.pair_commutator.sel(book="A", other="C"), 2 * norm(forth - back) / (norm(forth) + norm(back))),
        (of_other.order_loss, losses(other)),
        (of_other.forgetting, [0, losses(other)[1] - losses(read([1]))[1], losses(other)[2] - losses(read([1, 2]))[2]]),
        (of_other.delta_norm, norm(other - start)),
        (of_other.commutator, norm(other - given)),
        (of_other.relative_commutator, norm(other - given) / norm(given - start)),
        (of_other.layer_commutator, [norm((other - given)[:30]), norm((other - given)[30:])]),
        (of_other.cosine, angle(other - start, given - start)),
        (of_other.disagreement, np.mean(answers(other) != answers(given))),
    ]
    for measure, value in expected:
        np.testing.assert_allclose(measure, value, rtol=1e-4, err_msg=measure.name)


@pytest.fixture
def books_read(monkeypatch):
    """Counts the examples that `commute` trains on, in books of 8."""
    counts = []

    def train(*arguments, **keywords):
        result = oe.train(*arguments, **keywords)
        counts.append(result.timings.operations / (4 * 24 + 6 * 18) / 8)
        return result

    monkeypatch.setattr(training, "train", train)
    return counts


def test_five_books_in_every_order_cost_their_325_prefixes(books_read):
    result = commute([random_data(NET, 8, seed=seed) for seed in range(5)], seeds=[0])
    assert len(set(result.order.values)) == 120
    assert sum(books_read) == 325 + 3 * 5  # and two controls, and the mixed run


def test_too_many_orders_give_a_seeded_sample():
    books = [random_data(NET, 8, seed=seed) for seed in range(6)]
    first, again, other = (commute(books, max_orders=7, sample_seed=seed).order.values.tolist() for seed in (0, 0, 1))
    assert first == again != other
    assert len(set(first)) == 7
    assert first[:2] == other[:2] == [" → ".join("ABCDEF"), " → ".join("FEDCBA")]


@pytest.mark.parametrize("carry", [True, False])
def test_pairs_beside_a_sample_are_those_of_all_orders_and_are_read_once(books_read, monkeypatch, carry):
    books = [random_data(NET, 8, seed=seed) for seed in range(4)]
    whole = commute(books, carry_optimizer=carry)
    books_read.clear()
    monkeypatch.setattr(commutation, "_MOST_PAIR_RUNS", 16)
    sample = commute(books, carry_optimizer=carry, max_orders=2)
    assert sample.pair_commutator.identical(whole.pair_commutator)
    assert sample.forgetting.identical(whole.forgetting[:2])
    assert sample.prefixes_trained == 4 + 12 + 2 + 2 == sum(books_read) / 2 - 3 * 4


def test_memory_holds_neither_all_resamples_nor_all_pairs(monkeypatch):
    net = oe.MLP([4, 60, 3])
    books = [random_data(net, 2, seed=seed) for seed in range(40)]
    run = functools.partial(oe.commute, net, optimizer=OPTIMIZER, carry_optimizer=True, seeds=[0, 1], max_orders=2)
    run(books[:2])
    monkeypatch.setattr(commutation, "_BYTES_AT_ONCE", 1 << 21)
    tracemalloc.start()
    run(books)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * 39 * 2 * net.init(0).nbytes < 40 * 40 * 2000 * 8


def test_a_scale_for_each_book_is_not_taken_for_one_for_each_seed():
    result = commute(BOOKS[:2], merges={"first": {"scale": [[1], [0]]}})
    np.testing.assert_array_equal(result.loss.sel(arm="first"), result.alone_loss.sel(other="A"))


@pytest.mark.parametrize(
    ("count", "words"), [(12, "a sample of 9 of the 479,001,600 orders"), (20, "a sample of 9 of the 2.4e+18 orders")]
)
def test_a_summary_says_that_its_orders_are_a_sample(count, words):
    result = commute([random_data(NET, 4, seed=seed) for seed in range(count)], max_orders=9, pairs=False)
    text, best = oe.analysis.summary(result), result.order_loss.mean(["book", "seed"]).idxmin().item()
    assert words in text
    assert f"The best of the sample: {best}" in text
    assert "best:" not in text


def test_a_summary_of_all_orders_names_the_best():
    result = commute(dict(zip(["a → b", "a", "b"], BOOKS, strict=True)))
    text = oe.analysis.summary(result)
    assert ": 6 orders," in text
    assert f"best: {result.order_loss.mean(['book', 'seed']).idxmin().item()}" in text
    assert "sample" not in text


def test_a_schedule_of_one_book_will_do_when_the_optimizer_is_reset():
    scheduled = commute(BOOKS, carry_optimizer=False, optimizer=oe.SGD(0.6, 0.5, schedule=np.full(6, 0.5)))
    assert scheduled.equals(commute(BOOKS, carry_optimizer=False))


def test_memory_limits_change_nothing(monkeypatch):
    merges = ["fisher", "second_order", "ties", "dare", "adasum"]
    whole = commute(BOOKS, merges=merges)
    assert np.isfinite(whole.loss).all()
    monkeypatch.setattr(commutation, "_BYTES_AT_ONCE", 1)
    assert commute(BOOKS, merges=merges).identical(whole)


def test_diverged_runs_are_counted_and_left_out(capsys):
    init = NET.init(range(3))
    init[1] *= np.float32(np.inf)
    result = commute(BOOKS, seeds=range(3), init=init, verbose=True)
    assert result.diverged.values.tolist() == [[False, True, False]] * 6
    of_reverse = result.commutator_summary[1]
    assert of_reverse.sel(statistic="mean") == pytest.approx(result.commutator[1, ::2].mean())
    assert of_reverse.sel(statistic="diverged") == 1
    text = capsys.readouterr().out
    assert "6 runs diverged" in text
    assert next(line for line in text.splitlines() if "mixed" in line).endswith("1 of 3")
    assert "1 diverged" in oe.analysis.plot_heat_map(result).axes[0].texts[1].get_text()
    assert "1 diverged" in oe.analysis.plot_orders(result).axes[0].get_yticklabels()[0].get_text()


def test_bootstrap_intervals_have_the_normal_width_and_need_two_seeds():
    values = np.random.default_rng(0).normal(5, 2, 400)
    mean, low, high, lost = bootstrap(values)
    assert (mean - low, high - mean, lost) == pytest.approx((1.96 * values.std() / 20,) * 2 + (0,), rel=0.1)
    np.testing.assert_array_equal(bootstrap(np.array([3, np.nan])), [3, np.nan, np.nan, 1])


def test_bootstrap_intervals_are_percentiles_of_resampled_means():
    values = np.random.default_rng(1).normal(size=(11, 7))
    values[5], values[8, 2] = values[1], np.nan
    for row, found in zip(values, bootstrap(values), strict=True):
        finite = row[np.isfinite(row)]
        draws = np.random.default_rng(0).multinomial(len(finite), [1 / len(finite)] * len(finite), 2000)
        assert found[1:3] == pytest.approx(np.percentile(draws @ finite / len(finite), [2.5, 97.5]), abs=1e-14)


def test_names_stay_text_and_match_held_out_data(tmp_path):
    names = ["$x^$", "<b>\n"]
    result = commute(dict(zip(names, BOOKS, strict=False)), held_out={names[1]: TAILS[1], names[0]: TAILS[0]})
    np.testing.assert_array_equal(result.loss, commute(BOOKS[:2], held_out=TAILS[:2]).loss)
    assert r"$x^$ → <b>\n" in oe.analysis.summary(result)
    for plot, label in ((oe.analysis.plot_heat_map, "$x^$"), (oe.analysis.plot_orders, r"$x^$ → <b>\n")):
        with rc_context({"svg.fonttype": "none"}):
            plot(result).savefig(tmp_path / "plot.svg")
        assert label in set(ElementTree.parse(tmp_path / "plot.svg").getroot().itertext())


@pytest.mark.parametrize(
    ("books", "keywords", "kind", "message"),
    [
        (BOOKS[:1], {}, ValueError, "at least 2 books"),
        (BOOKS[0], {}, TypeError, "list or dict"),
        ([BOOKS[0], (np.ones((3, 5)), [0, 1, 2])], {}, ValueError, r"books\['B'\] has x \(5,\)"),
        ([BOOKS[0], (np.ones((0, 4)), [])], {}, ValueError, r"books\['B'\]: x has no examples"),
        (BOOKS, {"held_out": TAILS[:2]}, ValueError, "needs one for each"),
        (BOOKS, {"held_out": [(np.ones((3, 5)), [0, 1, 2])] * 3}, ValueError, "held_out.*reads 4 features"),
        (BOOKS, {"merges": {"a": {"method": "fisher", "scale": [1, 2]}}}, ValueError, "one for each of 3 books"),
        (BOOKS, {"merges": ["median"]}, ValueError, "method is 'median'"),
        (BOOKS, {"optimizer": oe.SGD([0.1, 0.2])}, ValueError, "lr differs from run to run"),
        (BOOKS, {"init": np.zeros(3)}, ValueError, "init has shape"),
    ],
)
def test_mistakes_are_refused_before_training(books_read, books, keywords, kind, message):
    with pytest.raises(kind, match=message):
        commute(books, **keywords)
    assert not books_read
