"""Every number of a recipe is an axis, and `retrain` repeats it."""

import numpy as np
import pandas as pd
import pytest

import orderengine as oe
from orderengine.sweeps import Keep, estimate, export, retrain
from support import assert_same_bits, random_data

NET = oe.MLP([3, 6, 3])
DATA = random_data(NET, 24)
HELD_OUT = DATA[:7]
ORDERS = oe.orders.subsets(24, keep=0.7, seeds=[1, 2], epochs=3)
WEIGHTS = np.arange(48).reshape(2, 24) % 5 / 2
OPTIMIZERS = {
    "clip_norm": (lambda value: oe.AdamW(0.05, clip_norm=value), [0.1, np.inf]),
    "lr_scale_1": (lambda value: oe.SGD(0.1, lr_scale={"*": 2, "*.bias": value}, decay_scale={"*": 0}), [0, 0.5]),
    "schedule_warmup": (lambda value: oe.SGD(0.1, schedule=oe.schedules.cosine(warmup=value, end=0.1)), [0, 5]),
    "alpha": (lambda value: oe.RMSprop(alpha=value, centered=True), [0.5, 0.9]),
    "ns_coefficient1": (
        lambda value: oe.Muon(0.02, ns_coefficients=(value, -1.5, 0.5), adjust_lr_fn="match_rms_adamw", nesterov=False),
        [1.5, 2],
    ),
}


def train(order, optimizer, **keywords):
    return oe.train(NET, DATA, ORDERS[order], init=NET.init(0), optimizer=optimizer, batch_size=4, **keywords)


@pytest.mark.parametrize("axis", OPTIMIZERS)
def test_each_number_of_an_optimizer_is_an_axis(axis, tmp_path):
    make, values = OPTIMIZERS[axis]
    runs = oe.sweep(NET, DATA, ORDERS, optimizer=make(values), batch_size=4, keep=Keep(deltas=True), out=tmp_path)
    assert runs.deltas.dims == (axis, "order", "parameter")
    assert runs.attrs["format_version"] == 2
    for value in values:
        expected = train(1, make(value)).deltas
        assert_same_bits(runs.deltas.sel({axis: value, "order": [1]}).values, expected)
        assert_same_bits(retrain(tmp_path, DATA, order=1, **{axis: value}).deltas, expected)


def test_stopping_and_the_objective_are_axes_whatever_the_shards(tmp_path):
    axes = {
        "label_smoothing": [0, 0.2],
        "patience": [1, 3],
        "stop_at_loss": [0.95, -np.inf],
        "example_weights": WEIGHTS,
    }
    keep = Keep(deltas=True, records=9, curves=True, extremes=1)
    arguments = {"optimizer": oe.SGD(1.5), "batch_size": 4, "held_out": HELD_OUT, "keep": keep, **axes}
    runs = oe.sweep(NET, DATA, ORDERS, **arguments, out=tmp_path / "store", shard_runs=3)
    assert runs.load().equals(oe.sweep(NET, DATA, ORDERS, **arguments))
    assert estimate(NET, DATA, ORDERS, **arguments).runs == 32
    assert len(np.unique(runs.stopped_at)) > 2

    cell = {"label_smoothing": 0.2, "patience": 1, "stop_at_loss": -np.inf, "example_weights": 1}
    expected = train(0, oe.SGD(1.5), held_out=HELD_OUT, record_every=2, **cell | {"example_weights": WEIGHTS[1]})
    assert runs.stopped_at.sel(cell | {"order": 0}) == expected.stopped_at[0] > 0
    assert_same_bits(runs.deltas.sel(cell | {"order": [0]}).values, expected.deltas)
    assert_same_bits(retrain(tmp_path / "store", DATA, held_out=HELD_OUT, order=0, **cell).state, expected.state)
    best = {axis: runs[f"best_{axis}"].item() for axis in runs.stopped_at.dims}
    assert_same_bits(runs.best_deltas.values[0], runs.deltas.sel(best).values)
    for other in (None, DATA):
        with pytest.raises(ValueError, match="need the sweep's own held_out"):
            retrain(tmp_path / "store", DATA, held_out=other, order=0, **cell)

    export(runs, tmp_path / "runs.csv")
    table = pd.read_csv(tmp_path / "runs.csv")
    assert len(table) == 32
    assert {*axes, "stopped_at"} <= set(table)


def test_another_recipe_is_another_sweep(tmp_path):
    oe.sweep(NET, DATA, ORDERS, optimizer=oe.SGD(lr_scale={"*.bias": 0}), out=tmp_path)
    with pytest.raises(ValueError, match=r"holds another sweep: choices.lr_scale is \[\"\*.bias\"\] there"):
        oe.sweep(NET, DATA, ORDERS, optimizer=oe.SGD(lr_scale={"*.weight": 0}), out=tmp_path)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"patience": [1, 2, 3]}, "needs held_out"),
        ({"label_smoothing": [0, 0.1, 2]}, r"label_smoothing\[2\] is 2"),
        ({"example_weights": [np.ones(24), np.ones(24), -np.ones(24)]}, r"example_weights\[2, 0\] is -1"),
    ],
)
def test_a_bad_value_anywhere_on_an_axis_is_refused_before_the_store_is_made(keywords, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        oe.sweep(NET, DATA, ORDERS, optimizer=oe.SGD(), out=tmp_path / "store", **keywords)
    assert not (tmp_path / "store").exists()
