"""`check_influence`, against SciPy and retraining by hand, and the pictures of influence."""

import numpy as np
import pytest
from scipy import stats

import orderengine as oe

NET = oe.MLP([4, 8, 3], activation="tanh")
RANDOM = np.random.default_rng(0)
LABELS = RANDOM.integers(3, size=230)
EVERYTHING = oe.Dataset(np.eye(3, 4)[LABELS] + RANDOM.standard_normal((230, 4)), LABELS)
DATA, TARGETS = EVERYTHING[:200], {"a $x$": EVERYTHING[200:210], "b": EVERYTHING[210:]}


def job(runs, lr=0.05, epochs=2):
    orders = oe.orders.shuffled(200, epochs=epochs, seeds=range(runs))
    return (NET, DATA, orders), {"init": NET.init(range(runs)), "optimizer": oe.SGD(lr), "batch_size": 10}


@pytest.mark.parametrize("runs", [1, 3])
def test_a_calm_run_is_predicted_and_the_figures_are_scipys(runs):
    arguments, training = job(runs)
    check = oe.analysis.check_influence(*arguments, target=TARGETS, dropped=[0.01, 0.3], n_subsets=12, **training)
    kept = oe.orders.subsets(200, keep=140, seeds=range(12)).membership()[5]
    before, after = (oe.train(*arguments, example_weights=each, **training).weights for each in (None, kept))
    change = oe.evaluate(NET, after, TARGETS["b"]).loss - oe.evaluate(NET, before, TARGETS["b"]).loss
    assert check["retrained"].sel(dropped=0.3, target="b", subset=5).values.tolist() == change.tolist()
    pairs = list(zip(*(check[name].values[1].reshape(-1, 12) for name in ("predicted", "retrained")), strict=True))
    mean = check.sel(statistic="mean")
    assert mean["correlation"][1] == pytest.approx(np.mean([stats.spearmanr(*pair).statistic for pair in pairs]))
    assert mean["slope"][1] == pytest.approx(np.mean([stats.linregress(*pair).slope for pair in pairs]))
    assert mean["correlation"][0] > 0.98
    assert mean["slope"][0] == pytest.approx(1, abs=0.05)
    assert check["slope"].sel(statistic="low")[1] < mean["slope"][1] < check["slope"].sel(statistic="high")[1]


def test_a_chaotic_run_is_found_out():
    arguments, training = job(2, lr=3, epochs=10)
    check = oe.analysis.check_influence(*arguments, target=TARGETS, dropped=0.05, dtype="float64", **training)
    assert check["correlation"].sel(statistic="high").item() < 0.6


def test_a_diverged_run_is_counted_and_left_out():
    arguments, training = job(2)
    training["optimizer"] = oe.SGD([0.05, 1e30], weight_decay=[0, 1])
    check = oe.analysis.check_influence(*arguments, target=TARGETS, dropped=0.01, n_subsets=8, **training)
    assert check["diverged"].item() == 1
    assert check["correlation"].sel(statistic="mean").item() > 0.95


def test_the_consensus_is_the_median_of_the_finite_runs():
    arguments, training = job(4)
    training["optimizer"] = oe.SGD([0.05, 1e30, 0.05, 0.05], weight_decay=[0, 1, 0, 0])
    found = oe.influence(*arguments, target=TARGETS, **training)
    assert found.consensus.tolist() == np.sort(found.by_example[[0, 2, 3]], axis=0)[1].tolist()
    training["optimizer"] = oe.SGD(1e30, weight_decay=1)
    assert np.isnan(oe.influence(*arguments, target=TARGETS, **training).consensus).all()


def test_targets_without_names_are_numbered_and_probes_are_refused():
    arguments, training = job(1)
    check = oe.analysis.check_influence(*arguments, target=list(TARGETS.values()), n_subsets=5, **training)
    assert check["target"].values.tolist() == [0, 1]
    with pytest.raises(TypeError, match="takes no probes"):
        oe.analysis.check_influence(*arguments, target=TARGETS, probes=DATA, **training)


@pytest.mark.parametrize("dropped", [0, 0.001, 1, []])
def test_a_share_must_drop_something_and_not_all(dropped):
    arguments, training = job(1)
    with pytest.raises(ValueError, match="from 1 to 199 examples"):
        oe.analysis.check_influence(*arguments, target=TARGETS, dropped=dropped, **training)


def test_the_pictures_show_the_derivatives(tmp_path):
    arguments, training = job(2)
    found = oe.influence(*arguments, target=TARGETS, probes={"$\\bad{": DATA[:9], "other": DATA[9:20]}, **training)
    probes, over_time = oe.analysis.plot_probes(found, "b"), oe.analysis.plot_influence(found)
    assert np.allclose(probes.axes[0].collections[0].get_array().reshape(2, 40), found.by_probe[:, 1].mean(axis=0))
    last_step = found.by_slot[:, 0, -10:]
    assert over_time.axes[0].lines[0].get_ydata()[-1] == pytest.approx(-last_step[last_step < 0].mean())
    for figure in (probes, over_time):
        figure.savefig(tmp_path / "picture.png")
    with pytest.raises(ValueError, match="target is 'c'"):
        oe.analysis.plot_influence(found, "c")
    with pytest.raises(ValueError, match="has no probes"):
        oe.analysis.plot_probes(oe.influence(*arguments, target=TARGETS, **training))
