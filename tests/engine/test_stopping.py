"""Early stopping, held against the records and snapshots of runs that never stop."""

from dataclasses import replace

import numpy as np
import pytest

import orderengine as oe
from layered_problems import gpt, layered_data, layered_problem
from support import AUTO, CUDA, REFERENCE, Target, assert_same_bits, of_run, result_arrays, rows

RUNS, STEPS = 70, 41
NET = oe.MLP([4, 6, 3])
HELD_OUT = layered_data(NET)[:9]
PROBLEM = layered_problem(NET, oe.SGD(np.geomspace(0.003, 3, RUNS), 0.5), runs=RUNS, batch_size=2, steps=STEPS)
LIMITS = {"patience": np.resize([1, 2, 4, np.inf, 3], RUNS), "stop_at_loss": np.resize([-np.inf, 1.1, 1.02], RUNS)}


def train(target=AUTO, problem=PROBLEM, **keywords):
    return problem.train(target, **{"held_out": HELD_OUT, "record_every": 3, "snapshot_every": 1} | keywords)


def stop_of(losses, steps, patience, low_enough):
    """The step at which a run stops, and the step whose weights it keeps."""
    for record, loss in enumerate(losses):
        best = int(np.argmin(losses[: record + 1]))
        if loss <= low_enough or record - best >= patience:
            return steps[record], steps[record if loss <= low_enough else best]
    return -1, STEPS


@pytest.mark.parametrize("records", [{}, {"record_every": None, "record_at": [1, 2, 4, 8, 13, 21, 34]}])
def test_a_run_keeps_the_weights_of_its_record_in_the_full_run(recipe_target, records):
    full, result = train(REFERENCE, **records), train(recipe_target, **LIMITS, **records)
    judged = zip(full.held_out_loss[:, :-1], *LIMITS.values(), strict=True)  # the last record only closes the run
    stops, kept = np.transpose([stop_of(losses, full.steps, *limits) for losses, *limits in judged])
    assert len(set(stops)) > 5
    assert (stops < 0).any()
    assert (kept < stops).any()
    assert (kept == stops).any()
    assert result.stopped_at.tolist() == stops.tolist()
    assert_same_bits(result.weights, full.snapshots[np.arange(RUNS), kept - 1])
    assert_same_bits(result.deltas, result.weights - PROBLEM.init)
    ends = np.where(stops < 0, STEPS, stops)[:, np.newaxis]
    for name in ("loss", "held_out_loss", "held_out_accuracy"):
        assert_same_bits(getattr(result, name), np.where(full.steps <= ends, getattr(full, name), np.nan), name)
    is_later = (full.snapshot_steps >= ends)[..., np.newaxis]
    assert_same_bits(result.snapshots, np.where(is_later, result.weights[:, np.newaxis], full.snapshots))


def test_neighbours_and_threads_change_nothing():
    problem = PROBLEM.but(recipe=LIMITS, optimizer=oe.Adam(PROBLEM.optimizer.lr, clip_norm=1))
    together = train(Target("cpu", kernel="lanes", threads=3), problem)
    assert_same_bits(train(REFERENCE, problem), together)
    for run in (0, 16, 33, 69):
        assert_same_bits(train(problem=of_run(problem, run)), rows(result_arrays(together), [run]))


@pytest.mark.cuda
def test_cuda_stops_and_resumes_under_a_recipe():
    problem = PROBLEM.but(recipe=LIMITS, optimizer=oe.Adam(PROBLEM.optimizer.lr, clip_norm=1))
    first, expected = (train(place, problem, steps=(0, 10)) for place in (CUDA, REFERENCE))
    assert_same_bits(first, expected)
    assert_same_bits(*(train(place, problem, init=first.state, steps=(10, 25)) for place in (CUDA, REFERENCE)))


@pytest.mark.parametrize("cut", [0, 9, 10, 40])
def test_a_resumed_run_stops_where_the_whole_one_does(cut, tmp_path):
    train(steps=(0, cut), **LIMITS).state.save(tmp_path / "state")
    assert_same_bits(
        train(steps=(cut, None), init=oe.State.load(tmp_path / "state"), **LIMITS).state, train(**LIMITS).state
    )


def test_a_stopped_run_stays_so_until_its_watch_is_dropped():
    state = train(**LIMITS).state
    stopped = state[state.watch.stopped_at >= 0]
    again = PROBLEM.but(orders=PROBLEM.orders[1], optimizer=oe.SGD(0.01, 0.5), dropout_seeds=None)
    assert_same_bits(again.train(init=stopped).state, stopped)
    assert again.train(init=replace(stopped, watch=None)).deltas.any(axis=1).all()


def test_a_run_that_goes_on_or_diverges_has_its_best_weights_in_its_watch():
    problem = PROBLEM.select([0, 1]).but(optimizer=oe.SGD(0.05, schedule=[[1] * STEPS, [1] * 7 + [1e38] * (STEPS - 7)]))
    result = train(problem=problem, patience=np.inf)
    watch = result.state.watch
    assert (result.diverged_at >= 0).tolist() == [False, True]
    assert result.stopped_at.tolist() == [-1, -1]
    assert_same_bits(watch.best_loss, np.nanmin(result.held_out_loss[:, :-1], axis=1))
    assert_same_bits(watch.best_weights, result.snapshots[[0, 1], watch.best_at - 1])


def test_without_held_out_data_the_training_loss_is_judged():
    full, result = train(held_out=None), train(held_out=None, stop_at_loss=0.9)
    stops = [stop_of(losses, full.steps, np.inf, 0.9)[0] for losses in np.nan_to_num(full.loss[:, :-1], nan=np.inf)]
    assert result.stopped_at.tolist() == stops
    assert len(set(stops)) > 5


def test_a_transformer_with_dropout_stops_alike():
    problem = layered_problem(gpt(dropout=0.1, layers=1), oe.AdamW([0.01, 0.3]), steps=STEPS)
    held_out = layered_data(problem.net, seed=1)
    full, result = (train(problem=problem, held_out=held_out, **limits) for limits in ({}, {"patience": 2}))
    kept = [stop_of(losses[:-1], full.steps, 2, -np.inf)[1] for losses in full.held_out_loss]
    assert max(kept) < STEPS
    assert_same_bits(result.weights, full.snapshots[[0, 1], np.subtract(kept, 1)])


def test_a_stopped_run_does_no_more_work():
    problem, every_run = PROBLEM.but(orders=np.zeros((RUNS, 600), int), optimizer=oe.SGD(0.01)), np.full(RUNS, np.inf)
    done = []
    stopped = train(problem=problem, stop_at_loss=every_run, record_every=30, progress=done.append)
    assert stopped.timings.operations * 10 == train(problem=problem).timings.operations
    assert done[-1] == 1


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"patience": 2, "held_out": None}, "patience .* needs held_out"),
        ({"patience": 2, "held_out": None, "record_every": None}, "patience .* needs held_out"),
        ({"stop_at_loss": 1, "record_every": None}, "stop_at_loss .* needs record_every or record_at"),
        ({"patience": 0}, "patience is 0, but must be a whole number of records above 0"),
        ({"patience": 1.5}, "patience is 1.5"),
        ({"stop_at_loss": np.nan}, "stop_at_loss is nan"),
    ],
)
def test_bad_limits_are_refused_by_name(keywords, cause):
    with pytest.raises(ValueError, match=cause):
        train(**keywords)
