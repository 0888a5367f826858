"""Loss curves, held-out metrics, snapshots and divergence."""

import itertools

import numpy as np
import pytest

import oracle
import orderengine as oe
from support import LOSSES, Problem, assert_same_bits, random_data, random_problem

NET = oe.MLP([4, 6, 3], activation="tanh")
PROBLEM = random_problem(NET, oe.SGD(0.05, 0.9), runs=3, batch_size=2, steps=11, gaps=0.5)


@pytest.fixture(scope="module")
def history():
    return oracle.History(PROBLEM)


@pytest.mark.parametrize(
    ("keywords", "ends"),
    [
        ({}, [11]),
        ({"record_every": 1}, list(range(1, 12))),
        ({"record_every": 4}, [4, 8, 11]),
        ({"record_every": 11}, [11]),
        ({"record_every": 50}, [11]),
        ({"record_at": [1, 7]}, [1, 7, 11]),
        ({"record_at": [5, 11]}, [5, 11]),
        ({"record_at": []}, [11]),
    ],
    ids=str,
)
def test_loss_is_the_mean_over_each_intervals_examples(target, history, keywords, ends):
    assert (history.counts == 0).any()
    expected = np.stack([history.mean_loss(*interval) for interval in itertools.pairwise([0, *ends])], axis=1)
    for dtype in target.dtypes:
        result = PROBLEM.train(target, dtype=dtype, **keywords)
        assert result.steps.tolist() == ends
        oracle.assert_close(result.loss, expected, dtype)


@pytest.mark.parametrize(
    ("keywords", "steps"),
    [({"snapshot_every": 4}, [4, 8, 11]), ({"snapshot_at": [0, 1, 11]}, [0, 1, 11]), ({"snapshot_at": [3]}, [3])],
    ids=str,
)
def test_snapshots_are_the_weights_along_the_way(target, history, keywords, steps):
    for dtype in target.dtypes:
        result = PROBLEM.train(target, dtype=dtype, **keywords)
        assert result.snapshot_steps.tolist() == steps
        oracle.assert_close(result.snapshots, history.path[:, steps], dtype)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_held_out_metrics_are_taken_at_the_end_of_each_interval(target, loss, soft):
    net = oe.MLP([4, 6, 3], loss=loss)
    problem, held_out = random_problem(net), random_data(net, 70, seed=1, soft=soft)
    for dtype in target.dtypes:
        result = problem.train(target, dtype=dtype, held_out=held_out, record_every=4, snapshot_every=4)
        losses, accuracy = oracle.evaluate(net, result.snapshots.reshape(4, -1), held_out)
        oracle.assert_close(result.held_out_loss, losses.reshape(2, 2), dtype)
        if accuracy is None:
            assert result.held_out_accuracy is None
        else:
            np.testing.assert_allclose(result.held_out_accuracy, accuracy.reshape(2, 2), rtol=1e-12)


def test_recording_changes_no_bit_of_the_state(target):
    watched = PROBLEM.train(target, held_out=random_data(NET, 70), record_every=1, snapshot_every=2)
    assert_same_bits(watched.state, PROBLEM.train(target).state)


def test_what_was_not_asked_for_is_none():
    result = PROBLEM.train()
    assert result.held_out_loss is result.held_out_accuracy is result.snapshots is result.snapshot_steps is None


def test_a_part_of_an_order_is_recorded_at_the_whole_orders_steps():
    result = PROBLEM.train(steps=(3, 10), record_every=4, snapshot_every=3)
    assert result.steps.tolist() == [4, 8, 10]
    assert result.snapshot_steps.tolist() == [6, 9, 10]


def test_no_steps_give_no_records_and_no_change(target):
    result = PROBLEM.train(target, steps=(4, 4), record_every=1, snapshot_every=1, held_out=PROBLEM.data)
    assert_same_bits(result.weights, PROBLEM.init)
    assert not result.deltas.any()
    assert result.loss.shape == result.held_out_loss.shape == (3, 0)
    assert result.snapshots.shape == (3, 0, NET.n_params)


def runaway(order, lr):
    """One weight that starts at 1, with loss w^2: each step multiplies it by 1 - 2 lr."""
    return Problem(oe.MLP([1, 1], loss="mse", bias=False), oe.Dataset([[1]], [0]), order, [1], oe.SGD(lr))


def test_divergence_is_the_first_step_whose_loss_is_not_finite(target):
    # The losses are 1, 4e16, 1.6e33 and then beyond float32.
    problem = runaway([0] * 6, [1e8, 0.1])
    result = problem.train(target, record_every=1, snapshot_every=1, held_out=problem.data)
    assert result.diverged_at.tolist() == [3, -1]
    np.testing.assert_allclose(result.loss[0], [1, 4e16, 1.6e33, np.nan, np.nan, np.nan], rtol=1e-5)
    np.testing.assert_allclose(result.snapshots[0, :, 0], [-2e8, 4e16, -8e24, np.nan, np.nan, np.nan], rtol=1e-5)
    np.testing.assert_allclose(result.held_out_loss[0, :2], [4e16, 1.6e33], rtol=1e-5)
    assert np.isnan(result.held_out_loss[0, 3:]).all()
    np.testing.assert_allclose(result.weights[1], 0.8**6, rtol=1e-5)


def test_divergence_counts_non_empty_steps_over_the_states_whole_life(target):
    problem = runaway([0, -1, 0, -1, 0, 0, 0, 0], 1e8)
    first = problem.train(target, steps=(0, 4))
    second = problem.train(target, init=first.state, steps=(4, 7))
    third = problem.train(target, init=second.state, steps=(7, 8))
    assert [result.diverged_at[0] for result in (first, second, third)] == [-1, 3, 3]


def test_divergence_is_the_next_step_if_only_the_final_weights_are_not_finite(target):
    result = runaway([0], 3e38).train(target)
    assert result.diverged_at.tolist() == [1]
    assert result.loss.tolist() == [[1]]


def test_a_diverged_runs_weights_and_deltas_are_one_canonical_nan(target):
    problem = random_problem(oe.MLP([4, 6, 6, 3], activation="square"), oe.SGD(1e30), steps=12)
    for dtype in target.dtypes:
        result = problem.train(target, dtype=dtype)
        assert_same_bits(result.weights, np.full(problem.init.shape, np.nan, dtype))
        assert_same_bits(result.deltas, result.weights)


def test_weights_of_a_diverged_run_diverge_again_at_once(target):
    init = PROBLEM.init.copy()
    init[1] = np.nan
    assert PROBLEM.train(target, init=init).diverged_at.tolist() == [-1, 0, -1]
