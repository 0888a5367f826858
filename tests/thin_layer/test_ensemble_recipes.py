"""An ensemble under each recipe gives the bits of `train`, and its recipe may change between steps."""

import numpy as np
import pytest

import orderengine as oe
from layered_problems import layered_data, layered_problem
from recipe_problems import NETWORKS, RECIPES, recipe_problem, takes
from support import AUTO, assert_same_bits

NET = NETWORKS["dense"]


def with_steps(problem):
    schedule = problem.optimizer.schedule
    return problem.but(optimizer=problem.optimizer._but(schedule=schedule and schedule.spanning(6)))


def ensemble_of(problem, target=AUTO, **keywords):
    inputs = {"init": problem.init, "optimizer": problem.optimizer, "batch_size": problem.batch_size}
    smoothing = problem.recipe.get("label_smoothing", 0)
    return target.call(oe.Ensemble, problem.net, **inputs | keywords, label_smoothing=smoothing)


def take_steps(ensemble, problem, steps):
    for step in steps:
        slots = problem.orders[:, step * problem.batch_size :][:, : problem.batch_size]
        weights = problem.recipe.get("example_weights")
        weights = None if weights is None else np.take_along_axis(weights, slots, 1)
        ensemble.step(problem.data.x[slots], problem.data.y[slots], mask=slots >= 0, example_weights=weights)


@pytest.mark.parametrize("net", NETWORKS)
def test_stepping_gives_the_bits_of_train(recipe_target, net):
    for name in RECIPES if net == "dense" else ["all adamw", "all muon"]:
        if takes(recipe_target, problem := with_steps(recipe_problem(net, name))):
            take_steps(ensemble := ensemble_of(problem, recipe_target), problem, range(7))
            assert_same_bits(ensemble.state, problem.train().state, name)


def test_the_recipe_may_change_between_steps(recipe_target):
    problem = layered_problem(NET, oe.Adam(0.01), steps=12, runs=3)
    changes = [
        oe.AdamW(0.01),
        oe.AdamW(0.01, clip_norm=0.1),
        oe.AdamW(0.01, clip_norm=[0.2, 1, 0.01], lr_scale={"*.bias": 0, "layers.0.*": [0, 1, 0]}),
        oe.AdamW(0.02, clip_norm=0.1, lr_scale={"*.bias": 1, "layers.0.*": [2, 0, 1]}),
        oe.AdamW(0.01, schedule=oe.schedules.cosine(steps=12)),
        oe.Adam(0.01),
    ]
    ensemble, state = ensemble_of(problem, recipe_target), problem.init
    for first, optimizer in zip(range(0, 12, 2), changes, strict=True):
        ensemble.optimizer, ensemble.label_smoothing = optimizer, first % 4 / 10
        take_steps(ensemble, problem, [first, first + 1])
        keywords = {"optimizer": optimizer, "label_smoothing": first % 4 / 10}
        state = problem.train(init=state, steps=(first, first + 2), **keywords).state
        assert_same_bits(ensemble.state, state, repr(optimizer))


STOPPING = layered_problem(NET, oe.SGD(np.geomspace(0.01, 1, 18), 0.5), runs=18, steps=20, gaps=0)
STOPPING.orders[0] = STOPPING.orders[1]
HELD_OUT = layered_data(NET)[:9]
LIMITS = {"patience": np.resize([1, 2, 9], 18), "stop_at_loss": np.resize([0.7, -np.inf], 18)}


def stopped_ensemble():
    ensemble = ensemble_of(STOPPING, **LIMITS)
    for first in range(0, 20, 2):
        if first == 10:
            ensemble = ensemble_of(STOPPING, init=ensemble.state, **LIMITS)
        take_steps(ensemble, STOPPING, [first, first + 1])
        ensemble.record(HELD_OUT)
    return ensemble


def test_record_stops_runs_as_train_does():
    ensemble, expected = stopped_ensemble(), STOPPING.train(held_out=HELD_OUT, record_every=2, **LIMITS)
    assert len(set(expected.stopped_at)) > 3
    assert_same_bits(ensemble.state, expected.state)
    assert_same_bits(ensemble.stopped_at, expected.stopped_at)


def test_a_watch_follows_its_run():
    ensemble = stopped_ensemble()
    before = ensemble.state
    first, second, third = np.flatnonzero(ensemble.stopped_at >= 0)[:3]
    going = int(np.argmin(ensemble.stopped_at))
    ensemble.clone(going, first)
    ensemble.reset(second)
    ensemble.overwrite(third, STOPPING.init[0])
    assert_same_bits(ensemble.state[going], before[first])
    assert ensemble.stopped_at[[second, third]].tolist() == [-1, -1]
    losses = ensemble.step(HELD_OUT.x[:2], HELD_OUT.y[:2], shared=True)
    assert np.isnan(losses[[first, going, second, third]]).tolist() == [True, True, False, False]


def test_bad_recipes_are_refused_and_change_nothing():
    ensemble = ensemble_of(problem := layered_problem(NET))
    x, y = problem.data.x[:2], problem.data.y[:2]
    for call, cause in [
        (lambda: ensemble.step(x, y, example_weights=[1, -1]), r"example_weights\[1, 0\] is -1, but must be finite"),
        (lambda: ensemble.step(x, y, example_weights=[1, 1, 1]), "example_weights has shape"),
        (lambda: setattr(ensemble, "optimizer", oe.SGD(lr_scale={"x": 0})), "matches no tensor"),
        (lambda: setattr(ensemble, "optimizer", oe.RMSprop()), "another family"),
        (lambda: ensemble.record(HELD_OUT), "needs patience or stop_at_loss"),
        (lambda: ensemble_of(problem, patience=1).record([1, 2, 3]), "3 losses, but the ensemble has 2 runs"),
        (lambda: ensemble_of(problem, patience=[1, 2, 3]).record([1, 2]), "patience or stop_at_loss has 3 runs"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert not ensemble.deltas.any()
