import itertools

import numpy as np
import pytest

import oracle
import orderengine as oe
from support import ACTIVATIONS, LOSSES, REFERENCE, Target, assert_same_bits, random_data

NET = oe.MLP([5, 19, 3], activation="tanh")


def vectors_for(net, runs):
    return np.random.default_rng(1).normal(size=(runs, net.n_params))


@pytest.mark.parametrize(
    ("activation", "loss", "embedding"), list(itertools.product(ACTIVATIONS, LOSSES, (None, (7, 3))))
)
def test_hvp_matches_a_double_backward(activation, loss, embedding):
    for widths, bias, soft, examples in (([6, 33, 17, 4], True, False, 101), ([6, 2], False, True, 1)):
        net = oe.MLP(widths, activation=activation, loss=loss, bias=bias, embedding=embedding)
        weights, vectors, data = net.init([0, 1]), vectors_for(net, 2), random_data(net, examples, soft=soft)
        for dtype in ("float64", "float32"):
            oracle.assert_close(
                oe.hvp(net, weights, data, vectors, dtype=dtype), oracle.hvp(net, weights, data, vectors), dtype
            )


@pytest.mark.parametrize("isa", oe.info()["available_isas"])
@pytest.mark.parametrize("activation", ["relu", "gelu_tanh", "sigmoid"])
def test_same_bits_alone_and_after_a_run_that_diverged(isa, activation):
    net = oe.MLP([5, 19, 7, 3], activation=activation)
    weights, vectors, data = net.init(range(3)), vectors_for(net, 3), random_data(net, 60)
    weights[1, 4] = np.inf
    with Target("cpu", isa).environment():
        crowd = oe.hvp(net, weights, data, vectors, threads=1)
    assert_same_bits(crowd[1], np.full(net.n_params, np.nan, np.float32))
    assert_same_bits(crowd[2:], oe.hvp(net, weights[2], data, vectors[2], backend=REFERENCE.backend))


def test_one_row_serves_all_runs():
    data, weights, vectors = random_data(NET), NET.init(range(2)), vectors_for(NET, 2)
    assert_same_bits(oe.hvp(NET, weights[0], data, vectors), oe.hvp(NET, weights[[0, 0]], data, vectors))
    assert_same_bits(oe.hvp(NET, weights, data, vectors[0]), oe.hvp(NET, weights, data, vectors[[0, 0]]))
    with pytest.raises(ValueError, match="vectors has 3 runs, but weights has 2"):
        oe.hvp(NET, weights, data, vectors_for(NET, 3))
    with pytest.raises(ValueError, match="vectors has shape"):
        oe.hvp(NET, weights, data, np.zeros(4))
