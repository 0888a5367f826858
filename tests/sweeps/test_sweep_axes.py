"""Networks, optimizers, data sets and given weights as axes, and paired settings, against `train` on single cells."""

import itertools
import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import orderengine as oe
from orderengine.sweeps import Keep, estimate, export, retrain
from support import FIXTURES, assert_same_bits
from sweep_support import DATA, HELD_OUT, NET, NETS, OPTIMIZERS, ORDERS, SETS, assert_same_results, named_arguments


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("named")
    oe.sweep(**named_arguments(), out=path)
    return path


def test_each_cell_is_what_train_gives(store):
    runs, given = oe.sweeps.load(store).load(), named_arguments()
    assert dict(runs.finished.sizes) == {"data": 2, "net": 2, "optimizer": 2, "lr_index": 2, "seed": 2, "order": 3}
    assert runs.lr.values.tolist() == [[0.01, 0.05], [0.001, 0.002]]
    assert np.array_equal(runs.beta1, [np.nan, 0.9], equal_nan=True)
    for (data, examples), (name, net), (kind, optimizer), rate, seed in itertools.product(
        SETS.items(), NETS.items(), OPTIMIZERS.items(), range(2), (5, 2)
    ):
        rule = type(optimizer)(optimizer.lr[rate])
        alone = oe.train(net, examples, given["orders"][data], init=net.init(seed), optimizer=rule, held_out=HELD_OUT)
        cell = runs.sel(data=data, net=name, optimizer=kind, lr_index=rate, seed=seed)
        deltas = cell[{"narrow": "deltas_narrow", "a/wide one": "deltas_a%2Fwide%20one"}[name]].values
        assert_same_bits(deltas, alone.deltas)
        assert_same_bits(cell.held_out_loss.values, alone.held_out_loss[:, -1])
        assert cell.rate.values.tolist() == [optimizer.lr[rate]] * 3


def test_what_has_a_length_of_p_is_kept_for_each_network(store):
    runs = oe.sweeps.load(store).load()
    assert runs.deltas_narrow.dims == ("data", "optimizer", "lr_index", "seed", "order", "parameter_narrow")
    np.testing.assert_allclose(runs.delta_mean_narrow, runs.deltas_narrow.astype(float).mean("order"), atol=1e-15)
    assert runs.best_score.values.tolist() == np.sort(runs.held_out_loss.values, axis=None)[:4].tolist()
    for end, place in itertools.product(("best", "worst"), range(4)):
        cell = {axis: runs[f"{end}_{axis}"].values[place] for axis in runs.finished.dims}
        assert runs.held_out_loss.sel(cell) == runs[f"{end}_score"][place]
        expected = runs.sel(cell).deltas_narrow.values * (1 if cell["net"] == "narrow" else np.nan)
        np.testing.assert_array_equal(runs[f"{end}_deltas_narrow"][place], expected)
        assert runs[f"{end}_lr"][place] == runs.sel(cell).lr


def test_a_cell_is_trained_again_by_its_names(store):
    cell = {"net": "narrow", "optimizer": "adam", "seed": 2, "order": 1}
    expected = oe.sweeps.load(store).sel(data="half", lr_index=1, **cell).deltas_narrow.values
    for rate in ({"lr": 0.002}, {"lr_index": 1}, {"lr": 0.002, "lr_index": 1}):
        assert_same_bits(retrain(store, SETS["half"], **cell, **rate).deltas[0], expected)
    with pytest.raises(ValueError, match=r"lr is 0.05, but must be one of the sweep's values: \[0.001, 0.002\]"):
        retrain(store, DATA, **cell, lr=0.05)
    with pytest.raises(ValueError, match=r"it is none of \['all', 'half'\]"):
        retrain(store, HELD_OUT, **cell, lr=0.002)
    with pytest.raises(ValueError, match="keeps no examples"):
        retrain(store, "all", **cell, lr=0.002)


def test_the_export_has_the_names(store, tmp_path):
    export(store, tmp_path / "runs.csv")
    table = pd.read_csv(tmp_path / "runs.csv")
    row = table.query("data == 'half' and net == 'a/wide one' and optimizer == 'adam' and lr == 0.002").iloc[-1]
    assert len(table) == 96
    assert row.held_out_loss == pytest.approx(oe.sweeps.load(store).held_out_loss.values.ravel()[-1], rel=1e-14)


def test_neither_shards_nor_workers_change_a_bit(store, client):
    assert_same_results(oe.sweep(**named_arguments(), shard_runs=2), store)
    assert_same_results(oe.sweep(**named_arguments(), client=client), store)
    assert estimate(**named_arguments()).runs == 96


def test_a_store_of_format_version_3_opens(store, tmp_path):
    zipfile.ZipFile(FIXTURES / "sweep-v3.zip").extractall(tmp_path)
    assert oe.sweeps.load(tmp_path).attrs["format_version"] == 3
    assert_same_results(tmp_path, store)
    (tmp_path / "finished/c/1/0/1/0/0/0").unlink()
    assert_same_results(oe.sweep(**named_arguments(), out=tmp_path), store)


def test_optimizers_share_an_axis_where_their_values_agree():
    rules = {"sgd": oe.SGD([0.01, 0.02], momentum=[0, 0.5]), "lion": oe.Lion([0.01, 0.02])}
    runs = oe.sweep(NET, DATA, ORDERS[0], optimizer=rules)
    assert runs.delta_norm.dims == ("optimizer", "lr", "momentum")
    assert (runs.delta_norm.diff("momentum") == 0).all("lr").values.ravel().tolist() == [False, True]


def test_numbers_may_be_the_keys_and_metrics_may_be_lacking():
    data = oe.Dataset(DATA.x, DATA.y.astype(float))
    nets = {1: oe.MLP([3, 1], loss="mse"), 2: oe.MLP([3, 2])}
    runs = oe.sweep(nets, data, ORDERS, optimizer=oe.SGD(0.01), held_out=data, keep=Keep(curves=True))
    assert runs.net.values.tolist() == [1, 2]
    assert runs.held_out_accuracy_curve.isnull().all(["order", "record"]).values.tolist() == [True, False]


def test_paired_settings_are_the_diagonal():
    given = {"init_seeds": [5, 2, 9], "optimizer": oe.SGD([0.01, 0.02]), "batch_size": [1, 2]}
    whole = oe.sweep(NET, DATA, ORDERS[:3], **given)
    paired = oe.sweep(NET, DATA, ORDERS[:3], **given, paired=[("init_seeds", "orders"), ("lr", "batch_size")])
    assert paired.delta_norm.dims == ("lr", "seed")
    diagonal = whole.delta_norm.isel(**dict.fromkeys(("lr", "batch_size"), xr.Variable("a", [0, 1])))
    diagonal = diagonal.isel(**dict.fromkeys(("seed", "order"), xr.Variable("b", [0, 1, 2])))
    assert_same_bits(paired.delta_norm.values, diagonal.values)
    assert (paired.order.dims, paired.batch_size.values.tolist()) == (("seed",), [1, 2])


def test_given_weights_are_fine_tuned(tmp_path):
    weights = oe.train(NET, DATA, ORDERS[:2], init=NET.init(0), optimizer=oe.SGD(0.02)).weights
    runs = oe.sweep(NET, DATA, ORDERS, init=weights, optimizer=oe.SGD(0.01), keep=Keep(deltas=True), out=tmp_path)
    alone = oe.train(NET, DATA, ORDERS, init=weights[1], optimizer=oe.SGD(0.01))
    assert_same_bits(runs.deltas.sel(init=1).values, alone.deltas)
    assert_same_bits(retrain(tmp_path, DATA, init=1, order=4).weights[0], alone.weights[4])


def test_progress_follows_the_cost():
    heard, nets = [], {"tiny": oe.MLP([3, 2]), "large": oe.MLP([3, 200, 2])}
    oe.sweep(nets, DATA, ORDERS, optimizer=oe.SGD(0.01), progress=heard.append)
    assert heard == sorted(heard)
    assert any(0 < part < 0.02 for part in heard)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"net": {}}, "net is an empty dictionary"),
        ({"net": {"a": NET, 2: NET}}, "all names or all numbers"),
        ({"net": {"a": NET, "A": NET}}, "has a twice"),
        ({"net": {"a": NET, "b": oe.MLP([4, 2])}}, "with net 'b': "),
        ({"optimizer": {"a": oe.SGD([1, 2]), "b": oe.SGD([1, 2, 3])}}, "the optimizers have 2 and 3 values of lr"),
        ({"data": SETS, "orders": {"all": ORDERS}}, "needs those of data"),
        ({"held_out": {"all": DATA}}, "goes with a dictionary as data"),
        ({"paired": ("seed", "order")}, "1 of seed and 11 of order"),
        ({"paired": ("seed", "rate")}, "paired has 'rate'"),
        ({"paired": "seed"}, "two or more names"),
        ({"init": NET.init(0), "init_seeds": [1, 2]}, "would train alike"),
        ({"init": np.zeros(3)}, "init has 3 weights"),
        ({"net": NETS, "keep": Keep(mean_over="net")}, "but not batch_size or net"),
        ({"net": NETS, "keep": Keep(function=lambda run: run.deltas)}, "all must agree"),
        ({"grow": True}, "needs out="),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        oe.sweep(**{"net": NET, "data": DATA, "orders": ORDERS, "optimizer": oe.SGD(0.01)} | changes)


def test_one_data_set_under_two_names_needs_its_name(tmp_path):
    orders = {"short": ORDERS[0], "long": oe.orders.shuffled(20, epochs=5, seeds=0)}
    runs = oe.sweep(NET, dict.fromkeys(orders, DATA), orders, optimizer=oe.SGD(0.01), out=tmp_path)
    with pytest.raises(ValueError, match=r"each of \['short', 'long'\]"):
        retrain(tmp_path, DATA)
    assert retrain(tmp_path, {"long": DATA}).loss[0, -1] == runs.final_loss.sel(data="long")
