"""Cross-entropy over a single output is always 0, so nothing could be learned from it."""

import numpy as np
import pytest

import orderengine as oe

NET = oe.MLP([4, 8, 1])
WEIGHTS = NET.init(0)
X = np.arange(24).reshape(6, 4) / 24
CALLS = {
    "train": lambda data: oe.train(NET, data, range(6), init=WEIGHTS, optimizer=oe.SGD()),
    "evaluate": lambda data: oe.evaluate(NET, WEIGHTS, data),
    "gradient": lambda data: oe.gradient(NET, WEIGHTS, data),
    "hvp": lambda data: oe.hvp(NET, WEIGHTS, data, WEIGHTS),
    "step": lambda data: oe.Ensemble(NET, init=WEIGHTS, optimizer=oe.SGD(), runs=6).step(data.x, data.y),
    "sweep": lambda data: oe.sweep(NET, data, oe.orders.sequential(6), init_seeds=[0], optimizer=oe.SGD()),
}


@pytest.mark.parametrize("y", [np.arange(6).reshape(6, 1) % 2, np.arange(6) % 2, np.zeros(6, int)])
@pytest.mark.parametrize("call", CALLS)
def test_it_is_refused_and_the_right_loss_named(call, y):
    with pytest.raises(ValueError, match=r"one output.*'binary_cross_entropy'"):
        CALLS[call](oe.Dataset(X, y))


def test_such_a_network_still_predicts_and_follows_the_callers_gradient():
    ensemble = oe.Ensemble(NET, init=WEIGHTS, optimizer=oe.SGD(0.1), batch_size=6)
    ensemble.step(X[None], output_gradient=np.ones((1, 6, 1)))
    assert ensemble.predict(X).sum() < oe.predict(NET, WEIGHTS, X).sum()
