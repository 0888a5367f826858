"""Pickles from a release open whole. `python test_pickles.py FILE` stores `values()` anew."""

import dataclasses
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import orderengine as oe
from support import FIXTURES, assert_same_bits

TEXT = np.arange(23) * 5 % 7


def train(net, data, orders, optimizer, init=None):
    init = net.init([3, 4]) if init is None else init
    keep = {"held_out": data, "record_every": 2, "snapshot_every": 3}
    return oe.train(net, data, orders, init=init, optimizer=optimizer, batch_size=3, **keep)


def values():
    made = {
        "net": oe.MLP([3, 5, 2], activation="tanh", loss="mse", bias=False),
        "embedding net": oe.MLP([6, 7], embedding=(7, 2)),
        "data": oe.Dataset(np.arange(60).reshape(20, 3) / 32, np.arange(40).reshape(20, 2) / 64),
        "windows": oe.Dataset(sliding_window_view(TEXT[:-1], 3), TEXT[3:]),
        "shuffled": oe.orders.shuffled(20, epochs=2, seeds=[1, 2**63]),
        "every kind of order": oe.orders.concatenate(
            oe.orders.sequential(4),
            oe.orders.shuffled_once(5, seeds=[1, 2]),
            oe.orders.with_replacement(20, 4, seeds=[1, 2]),
            oe.orders.blocks([3, 8], [[0, 0], [1, 1], [1, 0]], seeds=7)[[0, 2]],
            oe.orders.alternating([4, 2], 2, seeds=[5, 6]),
            [[1, -1], [2, 3]],
        ),
        "sgd": oe.SGD([0.1, 0.2], momentum=0.9, nesterov=True, weight_decay=0.01),
        "adam": oe.Adam(0.01, betas=(0.8, [0.9, 0.99]), eps=1e-6, schedule=np.arange(1, 65) / 64),
        "adamw": oe.AdamW(),
    }
    result = train(made["net"], made["data"], made["shuffled"], made["adam"])
    return made | {
        "result": result,
        "state": result.state,
        "scores": oe.evaluate(made["net"], result.weights, made["data"]),
    }


@pytest.fixture(scope="module")
def stored():
    return pickle.loads((FIXTURES / "values-v1.pickle").read_bytes())


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
@pytest.mark.parametrize("names", [("net", "data", "shuffled"), ("embedding net", "windows", "every kind of order")])
def test_stored_inputs_train_as_new_ones_do(stored, names, optimizer):
    new = values()
    assert stored[names[0]] == new[names[0]]
    np.testing.assert_equal(stored[optimizer].__getstate__(), new[optimizer].__getstate__())
    assert [repr(stored[name]) for name in (*names, optimizer)] == [repr(new[name]) for name in (*names, optimizer)]
    assert_same_bits(*(train(*(source[name] for name in (*names, optimizer))) for source in (stored, new)))


def test_stored_results_are_whole(stored):
    new = values()
    assert_same_bits(stored["result"], new["result"])
    assert_same_bits(stored["scores"].loss, new["scores"].loss)
    assert stored["result"].timings.operations == new["result"].timings.operations
    for name in ("result", "state", "scores"):
        assert all(hasattr(stored[name], field.name) for field in dataclasses.fields(new[name]))


def test_a_stored_state_carries_on(stored):
    new = values()
    inputs = new["net"], new["data"], new["shuffled"], new["adam"]
    assert_same_bits(train(*inputs, stored["state"]), train(*inputs, new["state"]))


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(values()))
