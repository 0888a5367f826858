"""Networks, data sets, optimizers, orders and results as Python values."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn.utils import parameters_to_vector

import orderengine as oe
from support import OPTIMIZERS, assert_same_bits, random_problem

NET = oe.MLP([6, 5, 3], activation="tanh", embedding=(7, 2))


@pytest.mark.parametrize("net", [NET, oe.MLP([3, 2]), oe.MLP([4, 1, 9, 2], bias=False)], ids=str)
def test_weights_are_laid_out_as_parameters_to_vector(net):
    model = torch.nn.Module()
    if net.embedding:
        model.embedding = torch.nn.Embedding(*net.embedding)
    model.layers = torch.nn.ModuleList(torch.nn.Linear(*pair, net.bias) for pair in itertools.pairwise(net.widths))
    flat = parameters_to_vector(model.parameters())
    expected = {name: parameter.detach().numpy() for name, parameter in model.named_parameters()}
    assert net.n_params == len(flat)
    assert list(net.shapes.items()) == [(name, array.shape) for name, array in expected.items()]
    assert_same_bits(net.unflatten(flat), expected)


@pytest.mark.parametrize("layout", "CF")
def test_unflatten_gives_views_and_keeps_leading_axes(layout):
    weights = np.zeros((2, 4, NET.n_params), order=layout)
    views = NET.unflatten(weights)
    assert views["layers.0.weight"].shape == (2, 4, 5, 6)
    views["layers.0.weight"][1, 3, 2, 1] = 1
    assert np.argwhere(weights).tolist() == [[1, 3, 7 * 2 + 2 * 6 + 1]]


def test_unflatten_refuses_another_networks_weights():
    with pytest.raises(ValueError, match=r"weights has shape \(5,\).*67"):
        NET.unflatten(np.zeros(5))


def test_networks_compare_and_hash_by_value():
    assert len({oe.MLP([3, 2]), oe.MLP((3, 2)), oe.MLP([3, 2], bias=False)}) == 2


@pytest.mark.parametrize(("value", "name"), [(NET, "loss"), (oe.SGD(), "lr"), (oe.Dataset([[0]], [0]), "x")])
def test_descriptions_are_immutable(value, name):
    with pytest.raises(AttributeError):
        setattr(value, name, 1)
    with pytest.raises(AttributeError):
        delattr(value, name)


def test_their_arrays_are_read_only():
    data, optimizer = oe.Dataset([[0]], [0]), oe.SGD([0.1, 0.2], schedule=[1])
    assert not any(array.flags.writeable for array in (data.x, data.y, optimizer.lr, optimizer.schedule))


def pickled(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_copies_train_to_the_same_bits(name, duplicate):
    orders = oe.orders.blocks([4, 9], [1, 0], seeds=[1, 2]) + oe.orders.with_replacement(30, 5, seeds=3) + np.arange(2)
    problem = random_problem(NET, OPTIMIZERS[name]([0.1, 0.2], schedule=np.linspace(1, 0, 9))).but(orders=orders)
    result = problem.train(held_out=problem.data, snapshot_every=2)
    assert_same_bits(duplicate(problem).train(held_out=problem.data, snapshot_every=2), result)
    assert_same_bits(duplicate(result), result)


@pytest.mark.parametrize("stride", [1, 3])
def test_a_texts_windows_stay_small_when_pickled(stride):
    text = (np.arange(10_000) % 251).astype(np.uint8)
    data = oe.Dataset(sliding_window_view(text[:-1], 64)[::stride], text[64::stride])
    assert len(pickle.dumps(data)) < 3 * text.nbytes
    assert_same_bits(pickled(data).x, data.x)
    assert_same_bits(pickled(data).y, data.y)


@pytest.mark.parametrize("value", [NET, oe.SGD(0.1, 0.9, True), oe.AdamW(betas=(0.5, 0.6))], ids=str)
def test_a_repr_rebuilds_its_value(value):
    assert pickle.dumps(eval(repr(value), vars(oe).copy())) == pickle.dumps(value)


def test_reprs_are_short_summaries():
    orders = oe.orders.shuffled(30, epochs=2, seeds=range(500)) + oe.orders.alternating([9, 9], 4) + np.arange(3)
    problem = random_problem(NET, oe.Adam(np.full(500, 0.01)), runs=500).but(orders=orders)
    result = problem.train()
    for value, facts in [
        (problem.data, ["Dataset", "(30, 3)"]),
        (problem.optimizer, ["Adam", "0.01"]),
        (orders, ["500 runs", "30 examples shuffled", "2 books alternating every 4", "array of length 3"]),
        (result, ["Result", "500 runs", "67 float32", "0 diverged", result.backend]),
        (result.state, ["State", "500 runs", "adam", "27 steps"]),
    ]:
        assert len(repr(value)) < 200
        assert [fact for fact in facts if fact not in repr(value)] == []
