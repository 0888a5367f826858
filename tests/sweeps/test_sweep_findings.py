"""What a sweep found, against the textbook's two-way table."""

import numpy as np
import pytest
from scipy import stats

import orderengine as oe
from orderengine.sweeps import Keep, findings
from sweep_support import DATA, HELD_OUT, NET, NETS, ORDERS, named_arguments, small_sweep


def planted(out, table, **changes):
    """A sweep whose ranking variable is `table[lr, seed, order]`."""
    keep = Keep(
        function=lambda run: table[round(run.cell["lr"] * 1000) - 1, run.cell["seed"], run.cell["order"]],
        extremes=1,
        rank_by="value",
    )
    rates, seeds, orders = table.shape
    given = {"init_seeds": range(seeds), "optimizer": oe.SGD(np.arange(1, rates + 1) / 1000), "keep": keep} | changes
    oe.sweep(NET, DATA, oe.orders.shuffled(2, seeds=range(orders)), out=out, **given)
    return findings(out, best=rates)


def test_the_shares_and_intervals_of_a_planted_table(tmp_path):
    rng = np.random.default_rng(0)
    effects = np.array([3, 0, 1])[:, None, None], 2 * rng.normal(size=(8, 1)), rng.normal(size=6)
    table = 1e6 + sum(effects) + 0.5 * rng.normal(size=(3, 8, 6))
    found = planted(tmp_path, table, shard_runs=5)
    assert [each.values for each in found.best] == [{"lr": 0.002}, {"lr": 0.003}, {"lr": 0.001}]
    shares = {
        name: table.mean(rest).var() / table.var()
        for name, rest in (("lr", (1, 2)), ("seed", (0, 2)), ("order", (0, 1)))
    }
    assert found.variance == pytest.approx(shares | {"together": 1 - sum(shares.values())})

    best = table[1]
    rest = best - best.mean(0) - best.mean(1, keepdims=True) + best.mean()
    squares, freedoms = (
        np.array([6 * best.mean(1).var(ddof=1), 8 * best.mean(0).var(ddof=1), -np.sum(rest**2) / 35]),
        [7, 5, 35],
    )
    freedom = round(squares.sum() ** 2 / np.sum(squares**2 / freedoms))
    expected = stats.t.interval(0.95, freedom, best.mean(), np.sqrt(squares.sum() / 48))
    assert found.best[0].scores["value"].interval == pytest.approx(expected, abs=1e-6)
    assert found.variance_at_best["together"] == pytest.approx(rest.var() / best.var())


def test_the_intervals_cover_the_truth_though_runs_share_seeds(tmp_path):
    rng = np.random.default_rng(1)
    table = rng.normal(size=(120, 6, 1)) + rng.normal(size=(120, 1, 8)) + rng.normal(size=(120, 6, 8))
    intervals = np.array([each.scores["value"].interval for each in planted(tmp_path, table).best])
    assert 0.9 <= np.mean((intervals[:, 0] < 0) & (intervals[:, 1] > 0)) < 1


def test_one_random_axis_gives_students_interval(tmp_path):
    table = np.random.default_rng(2).normal(size=(1, 7, 1))
    (only,) = planted(tmp_path, table).best
    assert only.scores["value"].interval == pytest.approx(stats.ttest_1samp(table.ravel(), 0).confidence_interval())


def test_diverged_runs_are_counted_and_left_out(tmp_path):
    runs = small_sweep(out=tmp_path, keep=None)
    found = findings(tmp_path)
    assert any(each.diverged for each in found.best)
    for each in found.best:
        own = runs.sel(each.values)
        assert each.diverged == (own.diverged_at >= 0).sum()
        assert each.scores["held_out_loss"].mean == pytest.approx(own.held_out_loss.where(np.isfinite).mean())


def test_settings_are_named_as_they_were_given(tmp_path):
    runs = oe.sweep(**named_arguments(), out=tmp_path)
    best = findings(tmp_path).best[0]
    assert {"data", "net", "optimizer", "lr"} <= set(best.values)
    assert best.scores["held_out_loss"].mean == pytest.approx(runs.held_out_loss.mean(["seed", "order"]).min())


def test_a_python_sweep_predicts_with_its_best_runs(tmp_path):
    given = {"optimizer": oe.SGD(0.02), "held_out": HELD_OUT, "keep": Keep(extremes=5)}
    runs = oe.sweep(NETS, DATA, ORDERS, **given, out=tmp_path)
    shares = []
    for name, order in zip(runs.best_net.values, runs.best_order.values, strict=True):
        weights = oe.train(NETS[name], DATA, ORDERS[order], init=NETS[name].init(0), optimizer=oe.SGD(0.02)).weights
        odds = np.exp(oe.predict(NETS[name], weights, HELD_OUT)[0].astype(float))
        shares.append(odds / odds.sum(axis=1, keepdims=True))
    answers, mean = oe.sweeps.predict(tmp_path, HELD_OUT.x, best=5, data=DATA), np.mean(shares, axis=0)
    assert answers.prediction.tolist() == mean.argmax(axis=1).tolist()
    np.testing.assert_allclose(answers.probability, mean.max(axis=1), rtol=1e-12)
    np.testing.assert_array_equal(answers.disagreeing, (np.argmax(shares, axis=2) != mean.argmax(axis=1)).mean(axis=0))
    with pytest.raises(ValueError, match=r"best is 23, but .* has 22 runs"):
        oe.sweeps.predict(tmp_path, HELD_OUT.x, best=23, data=DATA)


def test_runs_that_an_axis_only_repeats_count_once(tmp_path):
    rules = {"sgd": oe.SGD(0.02), "adam": oe.Adam(1e-5, betas=([0.5, 0.6, 0.7], 0.999))}
    runs = oe.sweep(NET, DATA, ORDERS[0], optimizer=rules, keep=Keep(extremes=4), out=tmp_path)
    found, expected = findings(tmp_path), ["adam", "adam", "adam", "sgd"]
    assert found.settings == 4
    assert sorted(each.values["optimizer"] for each in found.best) == sorted(runs.best_optimizer.values) == expected


def test_different_losses_are_not_compared_in_silence(tmp_path):
    oe.sweep({"a": NET, "b": oe.MLP([3, 2], loss="mse")}, DATA, ORDERS[:2], optimizer=oe.SGD(0.01), out=tmp_path)
    with pytest.warns(UserWarning, match="different losses"):
        findings(tmp_path)
    with pytest.raises(ValueError, match="cross_entropy and mse"):
        oe.sweeps.predict(tmp_path, DATA, data=DATA)


def test_an_interval_stays_within_its_variables_range(tmp_path):
    seeds = np.unique(oe.evaluate(NET, NET.init(range(20)), HELD_OUT).accuracy, return_index=True)[1][[0, -1]]
    oe.sweep(NET, DATA, ORDERS[0], init_seeds=seeds, optimizer=oe.SGD(0), held_out=HELD_OUT, out=tmp_path)
    assert findings(tmp_path).best[0].scores["held_out_accuracy"].interval == (0, 1)
