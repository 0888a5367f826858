"""Several held-out sets, each example's loss, and parts of a data set."""

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import oracle
import orderengine as oe
import recipe_oracle
from layered_problems import gpt, layered_data, layered_problem
from support import LOSSES, REFERENCE, assert_same_bits, random_data, random_problem


def test_a_dictionary_of_held_out_sets_adds_an_axis(target):
    problem = random_problem(oe.MLP([3, 5, 4], loss="mse"), runs=3)
    sets = {"old": random_data(problem.net, 50, seed=1), 7: random_data(problem.net, 3, soft=True), "own": problem.data}
    result = problem.train(target, held_out=sets, record_every=2)
    apart = [problem.train(held_out=data, record_every=2) for data in sets.values()]
    assert result.held_out_names == ("old", 7, "own")
    assert_same_bits(result.held_out_loss, np.stack([each.held_out_loss for each in apart], axis=2))
    accuracies = apart[0].held_out_accuracy, np.full((3, 3), np.nan), apart[2].held_out_accuracy
    assert_same_bits(result.held_out_accuracy, np.stack(accuracies, axis=2))


def test_the_first_set_is_the_one_that_stops_a_run():
    problem = random_problem(oe.MLP([3, 5, 4]), oe.SGD(0.5), runs=9, steps=30)
    sets = {"new": random_data(problem.net, seed=1), "own": problem.data}
    first, both = (problem.train(held_out=each, record_every=2, patience=2) for each in (sets["new"], sets))
    assert_same_bits(both.state, first.state)


def test_bad_held_out_sets_are_refused():
    problem = random_problem(oe.MLP([3, 4]))
    with pytest.raises(ValueError, match="empty dictionary"):
        problem.train(held_out={})
    with pytest.raises(TypeError, match=r"held_out\['b'\] must be an orderengine.Dataset"):
        problem.train(held_out={"a": problem.data, "b": 3})
    with pytest.raises(ValueError, match=r"held_out\[1\].x has shape \(30, 2\)"):
        problem.train(held_out={"a": problem.data, "b": random_data(oe.MLP([2, 4]))})


@pytest.mark.parametrize("net", [*(oe.MLP([3, 5, 4], loss=loss) for loss in LOSSES), gpt(context=17)], ids=str)
def test_each_examples_loss_is_pytorchs(recipe_target, net):
    dtype = recipe_target.dtypes[-1]
    weights, data = layered_problem(net).init.astype(dtype), layered_data(net, "some")[np.arange(60) % 24]
    if not recipe_target.takes(net):
        return
    got = recipe_target.call(oe.evaluate, net, weights, data, each=True).loss
    losses, terms = recipe_oracle.example_losses(oracle.Model(net, weights[1].astype(float)), data.x, data.y)
    oracle.assert_close(got[1:], losses.detach().numpy()[np.newaxis] / np.where(terms, terms, np.nan), dtype)
    assert_same_bits(got, REFERENCE.call(oe.evaluate, net, weights, data, each=True).loss)


def test_every_loss_of_a_spoiled_run_is_nan():
    net = oe.MLP([4, 3], embedding=(50, 2))
    weights = net.init([0, 1])
    weights[0, 99] = np.inf  # in a row of the table that no example reads
    losses = oe.evaluate(net, weights, oe.Dataset([[0, 1], [2, 3]], [0, 1]), each=True).loss
    assert np.isnan(losses).tolist() == [[True, True], [False, False]]


@pytest.mark.parametrize("selection", [slice(1, None, 2), slice(None, None, -1), [3, 0, 3], np.arange(5) > 2, -1])
def test_a_data_set_can_be_indexed(selection):
    frame = pd.DataFrame({"a": np.arange(5.0), "b": np.arange(5.0) ** 2})
    part, rows = oe.Dataset(frame, np.arange(5))[selection], np.atleast_1d(np.arange(5)[selection])
    assert part.x.tolist() == frame.to_numpy()[rows].tolist()
    assert part.y.tolist() == rows.tolist()
    assert list(part.columns) == ["a", "b"]


def test_a_slice_of_windows_stays_as_small_as_its_text():
    windows = sliding_window_view(np.arange(1000), 50)
    assert oe.Dataset(windows[:-1], windows[1:])[100:900].x.strides == (8, 8)


def test_a_data_set_is_no_sequence():
    data = oe.Dataset([[1], [2]], [0, 1])
    for call, error, cause in [
        (lambda: data[2], IndexError, "out of bounds"),
        (lambda: data[:0], ValueError, "no examples"),
        (lambda: data[0, 0], TypeError, "one integer, slice, list or mask"),
        (lambda: list(data), TypeError, "not iterable"),
        (lambda: np.asarray(data), TypeError, "pass its .x or .y"),
    ]:
        with pytest.raises(error, match=cause):
            call()
