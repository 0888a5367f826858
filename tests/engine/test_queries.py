"""evaluate, predict and gradient against float64 PyTorch."""

import functools

import numpy as np
import pytest

import oracle
import orderengine as oe
from support import ACTIVATIONS, LOSSES, assert_same_bits, query_arrays, random_data, rows

NET = oe.MLP([5, 9, 4])


@functools.cache
def expected(net, examples, soft):
    weights, data = net.init(range(3)), random_data(net, examples, soft=soft)
    losses, accuracy = oracle.evaluate(net, weights, data)
    arrays = {
        "evaluated_loss": losses,
        "predictions": oracle.predict(net, weights, data.x),
        "gradient": oracle.gradient(net, weights, data),
    }
    return weights, data, arrays if accuracy is None else arrays | {"accuracy": accuracy}


def check(target, net, examples, soft=False):
    weights, data, wanted = expected(net, examples, soft)
    for dtype in target.dtypes:
        got = query_arrays(net, weights.astype(dtype), data, target)
        assert got.keys() == wanted.keys()
        assert got["predictions"].dtype == got["gradient"].dtype == dtype
        for name in wanted:
            oracle.assert_close(got[name], wanted[name], dtype)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_each_activation(target, activation):
    check(target, oe.MLP([5, 19, 7, 4], activation=activation), 50)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_each_loss(target, loss, soft):
    check(target, oe.MLP([5, 9, 4], loss=loss), 50, soft)


@pytest.mark.parametrize("examples", [1, 256, 257, 700])
def test_any_number_of_examples(target, examples):
    check(target, NET, examples)


def test_embeddings(embedding_target):
    check(embedding_target, oe.MLP([15, 9, 4], embedding=(7, 5)), 300)


@pytest.mark.parametrize("loss", ["cross_entropy", "binary_cross_entropy"])
@pytest.mark.parametrize("activation", ["tanh", "gelu_tanh", "sigmoid"])
def test_huge_logits_overflow_nothing(target, activation, loss):
    net = oe.MLP([5, 9, 4], activation=activation, loss=loss)
    weights, data = net.init([0]) * 1024, random_data(net)
    for dtype in target.dtypes:
        got = query_arrays(net, weights.astype(dtype), data, target)
        oracle.assert_close(got["evaluated_loss"], oracle.evaluate(net, weights, data)[0], dtype)
        assert np.isfinite(got["gradient"]).all()


@pytest.mark.parametrize("examples", [20, 600])
def test_gradient_is_what_a_full_batch_step_sees(target, examples):
    data, init = random_data(NET, examples), NET.init(range(2))
    order = oe.orders.sequential(examples)
    step = target.call(oe.train, NET, data, order, init=init, optimizer=oe.SGD(1), batch_size=examples)
    pair = step.weights, init - target.call(oe.gradient, NET, init, data)
    if target.backend == "triton":  # only its queries go in blocks
        oracle.assert_close(*pair, "float32")
    else:
        assert_same_bits(*pair)


def test_a_diverged_run_gets_nan_and_spoils_no_other(target):
    data, weights = random_data(NET), NET.init(range(3))
    healthy = query_arrays(NET, weights, data, target)
    weights[1] = np.nan
    got = query_arrays(NET, weights, data, target)
    assert all(np.isnan(array[1]).all() for array in got.values())
    assert_same_bits(rows(got, [0, 2]), rows(healthy, [0, 2]))


def test_one_vector_of_weights_keeps_the_runs_axis():
    data = random_data(NET)
    assert_same_bits(query_arrays(NET, NET.init(4), data), query_arrays(NET, NET.init([4]), data))


def test_predict_takes_bare_inputs():
    data = random_data(NET)
    assert_same_bits(oe.predict(NET, NET.init(0), data.x), oe.predict(NET, NET.init(0), data))


def test_dtype_overrides_that_of_the_weights():
    data, narrow = random_data(NET), NET.init(0)
    wide = narrow.astype(np.float64)
    assert_same_bits(oe.gradient(NET, narrow, data, dtype="float64"), oe.gradient(NET, wide, data))
    assert_same_bits(oe.gradient(NET, wide, data, dtype="float32"), oe.gradient(NET, narrow, data))
