"""Stepping gives the bits of `train`, whatever is done to other runs in between."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import orderengine as oe
from support import AUTO, LOSSES, OPTIMIZERS, REFERENCE, Target, assert_same_bits, random_problem, run_python

NET = oe.MLP([5, 9, 3])
PROBLEM = random_problem(NET, oe.Adam(0.01), runs=19, batch_size=4, steps=6, gaps=0.3)


def ensemble_for(problem, target=AUTO, **keywords):
    inputs = {"init": problem.init, "optimizer": problem.optimizer, "batch_size": problem.batch_size}
    return target.call(oe.Ensemble, problem.net, **inputs | keywords)


def batches(problem):
    """The keywords of each step. The last batch is short, and what is masked is junk."""
    for first in range(0, problem.orders.shape[1], problem.batch_size):
        slots = problem.orders[:, first : first + problem.batch_size]
        x, y, mask = problem.data.x[slots].astype(float), problem.data.y[slots], slots >= 0
        x[~mask], y[~mask] = np.nan, -7
        yield {"x": x, "y": y, "mask": None if mask.all() else mask}


def take_steps(ensemble, problem, start=0, stop=None):
    return np.stack([ensemble.step(**batch) for batch in list(batches(problem))[start:stop]], axis=1)


def check_equals_train(problem, target):
    for dtype in target.dtypes:
        ensemble = ensemble_for(problem, target, dtype=dtype)
        expected = problem.train(REFERENCE, dtype=dtype, record_every=1)
        assert_same_bits(take_steps(ensemble, problem), expected.loss)
        assert_same_bits(ensemble.state, expected.state)
        assert_same_bits(ensemble.weights, expected.weights)
        assert_same_bits(ensemble.deltas, expected.deltas)
        assert ensemble.backend == target.backend


@pytest.mark.parametrize("name", OPTIMIZERS)
@pytest.mark.parametrize(("batch_size", "gaps"), [(1, 0), (1, 0.3), (5, 0), (5, 0.5)])
def test_stepping_equals_train(target, name, batch_size, gaps):
    optimizer = OPTIMIZERS[name](np.linspace(0.01, 0.1, 18), schedule=np.linspace(1, 0.5, 6))
    check_equals_train(random_problem(NET, optimizer, runs=18, batch_size=batch_size, gaps=gaps), target)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("soft", [False, True])
def test_each_loss(target, loss, soft):
    check_equals_train(random_problem(oe.MLP([4, 7, 3], activation="tanh", loss=loss), soft=soft, gaps=0.2), target)


def test_embeddings(embedding_target):
    check_equals_train(random_problem(oe.MLP([6, 7, 3], embedding=(11, 2)), oe.Adam(0.01), gaps=0.2), embedding_target)


def test_batches_of_several_blocks(target):
    check_equals_train(random_problem(NET, oe.SGD(0.1, 0.9), batch_size=300, steps=2, gaps=0.1), target)


def test_runs_that_diverge(target):
    problem = random_problem(oe.MLP([4, 9, 3], loss="mse"), oe.SGD([0.01, 1e3, 1e12, 1e38], 0.5), runs=4)
    check_equals_train(problem, target)
    ensemble = ensemble_for(problem, target)
    take_steps(ensemble, problem)
    assert np.isnan(ensemble.predict(problem.data.x)).all(axis=(1, 2)).tolist() == [False, True, True, True]
    ensemble.reset(3)
    assert ensemble.state.diverged_at[3] == -1


def test_many_threads_share_many_runs():
    problem = random_problem(NET, oe.Adam(0.01), runs=1500, batch_size=4, gaps=0.2)
    check_equals_train(problem, Target("cpu", threads=3))


def test_states_pass_between_train_and_an_ensemble(target):
    ensemble = ensemble_for(PROBLEM, target, init=PROBLEM.train(steps=(0, 2)).state)
    take_steps(ensemble, PROBLEM, 2, 4)
    assert_same_bits(PROBLEM.train(init=ensemble.state, steps=(4, None)).state, PROBLEM.train().state)


def test_predict(target):
    ensemble = ensemble_for(PROBLEM, target)
    take_steps(ensemble, PROBLEM)
    x = PROBLEM.data.x
    shared = oe.predict(NET, ensemble.weights, x)
    assert_same_bits(ensemble.predict(x), shared)
    picks = np.random.default_rng(0).integers(len(x), size=(19, 11))
    assert_same_bits(ensemble.predict(x[picks]), shared[np.arange(19)[:, None], picks])


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (oe.SGD(0.1), oe.SGD(np.linspace(0, 0.2, 19))),
        (oe.SGD(0.1), oe.SGD(0.1, momentum=0.9, weight_decay=0.1)),
        (oe.SGD(0.1, momentum=0.9), oe.SGD(0.1)),
        (oe.Adam(0.01), oe.AdamW(0.02)),
    ],
)
def test_rates_change_between_steps(target, before, after):
    problem = PROBLEM.but(orders=np.abs(PROBLEM.orders), optimizer=before)
    ensemble = ensemble_for(problem, target)
    take_steps(ensemble, problem, 0, 3)
    ensemble.optimizer = after
    take_steps(ensemble, problem, 3)
    expected = problem.train(init=problem.train(steps=(0, 3)).state, steps=(3, None), optimizer=after)
    assert_same_bits(ensemble.state, expected.state)


def test_runs_are_reset_overwritten_and_cloned(target):
    ensemble = ensemble_for(PROBLEM, target)
    take_steps(ensemble, PROBLEM, 0, 3)
    ensemble.reset(np.arange(19) == 1)
    ensemble.reset([])
    ensemble.overwrite([2, 17], NET.init(99))
    ensemble.overwrite(3, ensemble.state[5])
    ensemble.clone([0, 18, 4], [18, 0, 0])

    halfway = PROBLEM.train(steps=(0, 3)).state
    sources = np.arange(19)
    sources[[3, 0, 18, 4]] = 5, 18, 0, 0
    expected, origins = halfway[sources], PROBLEM.init[sources]
    origins[[2, 17]], origins[3] = NET.init(99), halfway.weights[5]
    fresh = [1, 2, 17]
    expected.weights[fresh] = origins[fresh]
    expected.first_moment[fresh] = expected.second_moment[fresh] = expected.steps_taken[fresh] = 0
    assert_same_bits(ensemble.state, expected)

    take_steps(ensemble, PROBLEM, 3)
    final = PROBLEM.train(init=expected, steps=(3, None))
    assert_same_bits(ensemble.state, final.state)
    assert_same_bits(ensemble.deltas, final.weights - origins)


def test_an_output_gradient_of_mse_equals_a_step_on_targets(target):
    net = oe.MLP([5, 9, 4], activation="tanh", loss="mse")
    problem = random_problem(net, oe.Adam(0.01), runs=3, batch_size=2, soft=True)
    problem = problem.but(orders=problem.orders[:, :10])
    ensemble = ensemble_for(problem, target)
    for step, batch in enumerate(batches(problem)):
        if step % 2:
            ensemble.step(**batch)
            continue
        gradient = (ensemble.predict(batch["x"]) - batch["y"].astype(np.float32)) / 4  # 2 / (examples x outputs)
        assert ensemble.step(batch["x"], output_gradient=gradient).tolist() == [0, 0, 0]
    assert_same_bits(ensemble.state, problem.train().state)


def test_one_example_a_run_needs_no_batch_axis_and_any_array_will_do():
    problem = random_problem(NET, runs=3, batch_size=1)
    ensemble = ensemble_for(problem)
    forms = [np.ndarray.tolist, np.asfortranarray, lambda array: array.astype(array.dtype.newbyteorder()), np.ma.array]
    for step, batch in enumerate(batches(problem)):
        form = forms[step % 4]
        ensemble.step(form(batch["x"][:, 0]), form(batch["y"][:, 0]), mask=[True] * 3)
    assert_same_bits(ensemble.state, problem.train().state)


X, Y = np.zeros((19, 4, 5)), np.zeros((19, 4), int)


def changed(array, value):
    array = array.astype(type(value))
    array[18, 2] = value
    return array


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda e: e.step(changed(X, np.nan), Y), r"x\[18, 2, 0\] is -?nan"),
        (lambda e: e.step(changed(X, 1e39), Y), r"x\[18, 2, 0\] is 1e\+39.*float32"),
        (lambda e: e.step(X, changed(Y, 3)), r"y\[18, 2\] is 3.*from 0 to 2"),
        (lambda e: e.step(X, changed(Y, 2**32)), r"y\[18, 2\] is 4294967296"),
        (lambda e: e.step(X, changed(Y, 0.5)), r"y\[18, 2\] is 0.5"),
        (lambda e: e.step(X, changed(X[..., :3], 1.5)), "probabilities"),
        (lambda e: e.step(X, output_gradient=changed(X[..., :3], np.inf)), r"output_gradient\[18, 2, 0\] is inf"),
        (lambda e: e.step(X, output_gradient=X), "5 values an example, but the network has 3 outputs"),
        (lambda e: e.step(X), "neither"),
        (lambda e: e.step(X, Y, output_gradient=X[..., :3]), "both"),
        (lambda e: e.step(X[:5], Y[:5]), r"x has shape \(5, 4, 5\), but must be \(19, "),
        (lambda e: e.step(X, Y.T), r"y has shape \(4, 19\), but must be \(19, 4"),
        (lambda e: e.step(X[..., :2], Y), "reads 5 features"),
        (lambda e: e.step(np.zeros((19, 5, 5)), np.zeros((19, 5))), "batch_size of 4"),
        (lambda e: e.step(X, Y, mask=np.ones((19, 3), bool)), r"mask has shape \(19, 3\)"),
        (lambda e: e.step(X, Y, mask=np.arange(19)), "must hold booleans"),
        (lambda e: e.predict(X[:5]), r"x has shape \(5, 4, 5\)"),
        (lambda e: e.reset(19), "runs must pick among 19"),
        (lambda e: e.clone([0, 1, 2], [3, 4]), "sources picks 2"),
        (lambda e: e.overwrite([0, 1, 2], NET.init([0, 1])), "init has 2 runs, but 3"),
        (lambda e: e.overwrite(0, np.zeros(3)), "the network needs"),
        (lambda e: setattr(e, "optimizer", oe.SGD()), "another family"),
        (lambda e: setattr(e, "optimizer", oe.Adam([0.1, 0.2])), "has 2 runs, but the ensemble has 19"),
    ],
)
def test_a_refused_call_changes_nothing(call, message):
    ensemble = ensemble_for(PROBLEM)
    with pytest.raises(ValueError, match=message):
        call(ensemble)
    take_steps(ensemble, PROBLEM)
    assert_same_bits(ensemble.state, PROBLEM.train().state)


@pytest.mark.parametrize("examples", [slice(0, 4), slice(0, 3), 0], ids=["as many as runs", "fewer", "one"])
@pytest.mark.parametrize("soft", [False, True])
def test_a_shared_batch_equals_train_on_one_order(examples, soft):
    problem = random_problem(NET, oe.Adam(0.01), runs=4, batch_size=4, soft=soft)
    ensemble = ensemble_for(problem)
    losses = ensemble.step(problem.data.x[examples], problem.data.y[examples], shared=True)
    expected = problem.but(orders=np.atleast_1d(np.arange(4)[examples])).train(REFERENCE)
    assert_same_bits(losses, expected.loss[:, 0])
    assert_same_bits(ensemble.state, expected.state)


def test_masks_and_gradients_stay_each_runs_own_with_a_shared_batch():
    rng, x = np.random.default_rng(0), PROBLEM.data.x[:4]
    own = {"output_gradient": rng.standard_normal((19, 4, 3)), "mask": rng.random((19, 4)) < 0.5}
    shared, broadcast = ensemble_for(PROBLEM), ensemble_for(PROBLEM)
    assert_same_bits(shared.step(x, shared=True, **own), broadcast.step(np.broadcast_to(x, (19, 4, 5)), **own))
    assert_same_bits(shared.state, broadcast.state)


@pytest.mark.parametrize(
    ("x", "y", "shared", "message"),
    [
        ((4, 5), (4,), False, "pass shared=True"),
        ((19, 4, 5), (19, 4), True, r"x has shape \(19, 4, 5\), but a shared batch"),
        ((4, 5), (19, 4), True, r"y has shape \(19, 4\)"),
    ],
)
def test_a_shared_batch_is_never_guessed(x, y, shared, message):
    with pytest.raises(ValueError, match=message):
        ensemble_for(PROBLEM).step(np.zeros(x), np.zeros(y), shared=shared)


@pytest.mark.parametrize("loss", ["cross_entropy", "mse"])
@pytest.mark.parametrize(("batch", "shared"), [((19, 4), False), ((19, 1), False), ((19,), False), ((4,), True)])
def test_labels_may_be_a_column(loss, batch, shared):
    net, rng = oe.MLP([5, 9, 3], loss=loss), np.random.default_rng(0)
    x, y = rng.standard_normal((*batch, 5)), rng.integers(0, 3, batch)
    column, vector = (ensemble_for(PROBLEM.but(net=net)) for _ in range(2))
    assert_same_bits(column.step(x, y[..., np.newaxis], shared=shared), vector.step(x, y, shared=shared))
    assert_same_bits(column.state, vector.state)


def test_a_schedule_that_runs_out(target):
    ensemble = ensemble_for(PROBLEM, target, optimizer=oe.SGD(0.1, schedule=[1, 1]))
    first = np.arange(19) == 0
    for mask in (first, None, ~first):
        ensemble.step(X, Y, mask=mask)
    with pytest.raises(ValueError, match="schedule has 2 steps, but run 0 needs 3"):
        ensemble.step(X, Y)
    assert ensemble.state.steps_taken.tolist() == [2] * 19


def test_making_one():
    assert len(oe.Ensemble(NET, init=NET.init(0), optimizer=oe.SGD(), runs=7)) == 7
    with pytest.raises(ValueError, match="runs is 7, but"):
        ensemble_for(PROBLEM, runs=7)
    with pytest.raises(MemoryError):
        oe.Ensemble(NET, init=NET.init(0), optimizer=oe.SGD(), runs=10**15)
    with pytest.raises(TypeError, match=r"\.state"):
        copy.deepcopy(ensemble_for(PROBLEM))


def test_threads_take_turns_at_one_ensemble():
    together, alone = ensemble_for(PROBLEM), ensemble_for(PROBLEM)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: together.step(X + 1, Y), range(400)))
    for _ in range(400):
        alone.step(X + 1, Y)
    assert_same_bits(together.state, alone.state)


def test_an_ensemble_with_threads_works_in_a_forked_child():
    script = """
        import os
        ensemble = oe.Ensemble(net, init=net.init(range(2000)), optimizer=oe.SGD(0.1), threads=3)
        batch = np.ones((2000, 8)), np.ones(2000, int)
        ensemble.step(*batch)
        child = os.fork()
        if child:
            os.wait()
        print(ensemble.step(*batch).sum(), flush=True)
        del ensemble
        os._exit(0)
    """
    child, parent = run_python(script).stdout.split()
    assert child == parent
