"""A small sweep that keeps everything, and comparisons of stores."""

import numpy as np
import pytest
import xarray as xr
from numpy.lib.stride_tricks import sliding_window_view

import orderengine as oe
from support import assert_same_bits

NET = oe.MLP([3, 5, 2], activation="square")
DATA = oe.Dataset((np.arange(60).reshape(20, 3) * 7 % 11 - 5) / 4, np.arange(20) % 2)
HELD_OUT = oe.Dataset((np.arange(21).reshape(7, 3) * 5 % 13 - 6) / 4, np.arange(7) % 2)
ORDERS = oe.orders.shuffled(20, epochs=2, seeds=range(11))
TRANSFORMER = oe.Transformer(5, 3, dim=4, heads=2, layers=1, hidden=4, dropout=0.2, tied=True)
SEQUENCES = oe.Dataset(*(sliding_window_view(text, 3) for text in (np.arange(12) * 3 % 5, np.arange(12) % 6 - 1)))
EVERYTHING = {"deltas": True, "projection": 4, "curves": True, "records": 3, "mean_over": "order", "extremes": 3}
NETS = {"narrow": NET, "a/wide one": oe.MLP([3, 9, 2])}
OPTIMIZERS = {"sgd": oe.SGD([0.01, 0.05]), "adam": oe.Adam([0.001, 0.002])}
SETS = {"all": DATA, "half": DATA[:10]}
CLUSTER = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}  # any free port


def largest_change(run):
    return {"largest": np.abs(run.deltas).max(), "ends": run.weights[[0, -1]]}


def arguments(**changes):
    """At the higher rate some runs diverge, and others don't."""
    return {
        "net": NET,
        "data": DATA,
        "orders": ORDERS,
        "init_seeds": [5, 2, 9],
        "optimizer": oe.SGD([0.05, 0.3]),
        "batch_size": [1, 3],
        "held_out": HELD_OUT,
        "keep": oe.sweeps.Keep(**EVERYTHING, function=largest_change),
    } | changes


def small_sweep(**changes):
    return oe.sweep(**arguments(**changes))


def transformer_arguments():
    """Those of tests/fixtures/sweep-v2.zip. The held-out data scores its last position."""
    return {
        "net": TRANSFORMER,
        "data": SEQUENCES,
        "orders": oe.orders.shuffled(len(SEQUENCES), seeds=range(3)),
        "init_seeds": [5, 2],
        "init_scheme": "gpt2",
        "optimizer": oe.AdamW(0.01),
        "batch_size": 2,
        "held_out": oe.Dataset(SEQUENCES.x, np.arange(len(SEQUENCES)) % 5),
        "keep": oe.sweeps.Keep(deltas=True, extremes=1, function=largest_change),
    }


def named_arguments():
    """Those of tests/fixtures/sweep-v3.zip."""
    keep = {"deltas": True, "curves": True, "records": 2, "mean_over": "order", "extremes": 4}
    return {
        "net": NETS,
        "data": SETS,
        "orders": {name: oe.orders.shuffled(len(data), seeds=range(3)) for name, data in SETS.items()},
        "init_seeds": [5, 2],
        "optimizer": OPTIMIZERS,
        "held_out": HELD_OUT,
        "keep": oe.sweeps.Keep(**keep, function=lambda run: {"rate": run.cell["lr"]}),
    }


def assert_same_results(actual, expected):
    actual, expected = (
        xr.open_zarr(one, chunks=None) if not isinstance(one, xr.Dataset) else one for one in (actual, expected)
    )
    assert {name: actual[name].dims for name in actual.variables} == {
        name: expected[name].dims for name in expected.variables
    }
    assert_same_bits(*({name: _comparable(one[name].values) for name in one.variables} for one in (actual, expected)))


def _comparable(values):
    is_text = np.asarray(values).dtype.kind in "OTU"
    return np.frombuffer(repr(np.asarray(values).tolist()).encode(), np.uint8) if is_text else np.atleast_1d(values)


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def files_of(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
