"""A run's bits depend on its own inputs and on nothing else."""

import pickle

import numpy as np
import pytest

import orderengine as oe
from support import (
    AUTO,
    OPTIMIZERS,
    REFERENCE,
    all_outputs,
    assert_same_bits,
    random_problem,
    result_arrays,
    rows,
    state_arrays,
)

NET = oe.MLP([5, 18, 3])
EMBEDDED = oe.MLP([6, 18, 3], embedding=(12, 3))


def assert_alone_equals_crowd(problem, target, runs):
    for dtype in target.dtypes:
        crowd = all_outputs(problem, target, dtype)
        for run in runs:
            alone, together = all_outputs(problem.select([run]), target, dtype), rows(crowd, [run])
            if "first_moment" in together and "first_moment" not in alone:  # only its neighbours have momentum
                alone["first_moment"] = np.zeros_like(alone["weights"])
            assert_same_bits(alone, together, f"for run {run} in {dtype}")


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_run_alone_equals_that_run_in_a_crowd(target, name):
    problem = random_problem(NET, OPTIMIZERS[name](0.05), runs=19, gaps=0.5)
    assert_alone_equals_crowd(problem, target, [0, 7, 15, 18])


def test_a_runs_place_in_the_crowd_does_not_matter(target):
    problem = random_problem(NET, oe.Adam(np.linspace(0, 0.1, 19)), runs=19, gaps=0.3)
    places = np.random.default_rng(0).permutation(19)
    assert_same_bits(problem.select(places).train(target), rows(result_arrays(problem.train(target)), places))


def test_a_short_step_beside_one_of_over_256_examples(target):
    problem = random_problem(NET, oe.SGD(0.05, 0.9), runs=3, batch_size=300, steps=3)
    problem.orders[1, ::2] = problem.orders[2, 1:] = -1
    assert_alone_equals_crowd(problem, target, [1, 2])


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_run_beside_runs_that_diverge(target, name):
    net = oe.MLP([5, 9, 9, 3], activation="square")
    problem = random_problem(net, OPTIMIZERS[name]([1e150, 0.01, 1e150, 0.02]), runs=4)
    assert (problem.train(target).diverged_at >= 0).tolist() == [True, False, True, False]
    assert_alone_equals_crowd(problem, target, range(4))


NEIGHBOURS = {
    "momentum": oe.SGD(0.05, momentum=[0, 0.9, 0]),
    "nesterov": oe.SGD(0.05, momentum=[0, 0.9, 0.5], nesterov=True),
    "decay": oe.SGD(0.05, weight_decay=[0, 0.1, 0]),
    "momentum_and_decay": oe.SGD(0.05, momentum=[0, 0.9, 0], weight_decay=[0, 0, 0.1]),
    "adam": oe.Adam([0.05, 0, 0.1], betas=([0.9, 0, 0.5], [0.999, 0.9, 0]), weight_decay=[0, 0.1, 0]),
    "adamw": oe.AdamW(0.05, eps=[1e-8, 1e-3, 1], weight_decay=[0, 0.1, 0]),
    "schedules": oe.SGD(0.05, schedule=np.arange(18).reshape(3, 6) % 4),
}


def with_telling_weights(problem):
    """Negative zeros and subnormals, which a neighbour's update rule could turn into plain zeros."""
    init = problem.init.copy()
    init[:, ::3], init[:, 1::7] = -0.0, 1e-42
    return problem.but(init=init)


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_a_run_beside_other_hyperparameters(target, name):
    problem = random_problem(NET, NEIGHBOURS[name], runs=3, gaps=0.3)
    assert_alone_equals_crowd(with_telling_weights(problem), target, range(3))


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_embeddings_beside_other_hyperparameters(embedding_target, name):
    problem = random_problem(EMBEDDED, NEIGHBOURS[name], runs=3, gaps=0.3)
    assert_alone_equals_crowd(with_telling_weights(problem), embedding_target, range(3))


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_empty_step_changes_no_bit(target, name):
    problem = with_telling_weights(random_problem(NET, OPTIMIZERS[name](0.05), batch_size=1))
    spaced = np.full((2, 12), -1)
    spaced[0, ::2], spaced[1, 1::2] = problem.orders
    assert_same_bits(problem.but(orders=spaced).train(target), problem.train(target))


@pytest.mark.parametrize(
    ("widths", "runs", "batch_size", "steps"), [([4, 8, 2], 150, 2, 100), ([100, 200, 100, 5], 2, 32, 6)], ids=str
)
def test_the_thread_count_does_not_matter(widths, runs, batch_size, steps):
    problem = random_problem(oe.MLP(widths), oe.Adam(0.01), runs=runs, batch_size=batch_size, steps=steps)
    expected = problem.train(REFERENCE, threads=1)
    for target in (AUTO, REFERENCE):
        results = [problem.train(target, threads=threads) for threads in (1, 2, 3, 8)]
        assert [result.threads for result in results[:2]] == [1, 2]
        for result in results:
            assert_same_bits(result, expected)


def assert_resumes_at_any_step(problem, target):
    for dtype in target.dtypes:
        whole = problem.train(target, dtype=dtype, record_every=1)
        for step in range(len(whole.steps) + 1):
            first = problem.train(target, dtype=dtype, record_every=1, steps=(0, step))
            second = problem.train(target, dtype=dtype, record_every=1, steps=(step, None), init=first.state)
            assert_same_bits(second.state, whole.state, f"after a stop at {step}")
            assert_same_bits(np.hstack([first.loss, second.loss]), whole.loss)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_run_stopped_and_resumed_at_any_step(target, name):
    optimizer = OPTIMIZERS[name](0.05, schedule=np.linspace(1, 0.1, 6))
    assert_resumes_at_any_step(random_problem(NET, optimizer, runs=3, batch_size=2, gaps=0.5), target)


def test_embeddings_stopped_and_resumed_at_any_step(embedding_target):
    assert_resumes_at_any_step(random_problem(EMBEDDED, oe.AdamW(0.05)), embedding_target)


def test_a_state_resumes_on_another_back_end_after_pickling(fast_target):
    problem = random_problem(NET, oe.Adam(0.05))
    state = pickle.loads(pickle.dumps(problem.train(REFERENCE, steps=(0, 2)).state))
    assert_same_bits(problem.train(fast_target, init=state, steps=(2, 6)).state, problem.train(REFERENCE).state)


def test_resumed_deltas_start_from_this_calls_weights():
    problem = random_problem(NET)
    first = problem.train(steps=(0, 2))
    second = problem.train(steps=(2, 6), init=first.state)
    assert_same_bits(second.deltas, second.weights - first.weights)


@pytest.mark.parametrize("selection", [[2, 0, 2, 2], 1, -1, slice(None, None, -1), [True, False, True]], ids=str)
def test_a_state_selects_and_repeats_runs(selection):
    problem = random_problem(NET, oe.Adam(0.05), runs=3, batch_size=1, gaps=0.4)
    runs = np.atleast_1d(np.arange(3)[selection])
    state = problem.train(steps=(0, 3)).state[selection]
    resumed = problem.select(runs).train(init=state, steps=(3, 6))
    assert_same_bits(resumed.state, rows(state_arrays(problem.train().state), runs))


def test_one_state_broadcasts_over_many_orders(target):
    problem = random_problem(NET, oe.Adam(0.05), runs=3)
    state = problem.train(target).state
    assert_same_bits(problem.train(target, init=state[1]), problem.train(target, init=state[[1, 1, 1]]))


SEEDS = [3, 2**64 - 1, 0]
LAZY = {
    "sequential": oe.orders.sequential(29, epochs=2),
    "shuffled": oe.orders.shuffled(30, epochs=2, seeds=SEEDS),
    "shuffled_once": oe.orders.shuffled_once(30, epochs=2, seeds=SEEDS),
    "with_replacement": oe.orders.with_replacement(30, 17, epochs=2, seeds=SEEDS),
    "blocks": oe.orders.blocks([5, 17, 8], [[0, 1, 0], [2, 2, 1], [1, 1, 1]], epochs=2, seeds=SEEDS),
    "alternating": oe.orders.alternating([5, 17, 8], 3, epochs=2, seeds=SEEDS),
    "concatenate": oe.orders.concatenate(oe.orders.shuffled(9, seeds=SEEDS), [4, -1, 4], oe.orders.sequential(7)),
}


@pytest.mark.parametrize("kind", LAZY)
def test_a_lazy_order_equals_its_array(target, kind):
    for batch_size in (1, 4, 300):
        lazy = random_problem(NET, oe.Adam(0.05), runs=3).but(orders=LAZY[kind], batch_size=batch_size)
        explicit = lazy.but(orders=LAZY[kind].to_array(batch_size))
        for steps in (None, (LAZY[kind].n_steps(batch_size) // 2, None)):
            keywords = {"steps": steps, "record_every": 2}
            assert_same_bits(lazy.train(target, **keywords), explicit.train(target, **keywords))


@pytest.mark.parametrize("batch_size", [1, 7, 300])
def test_a_long_lazy_order_equals_its_array(target, batch_size):
    # Books beyond 256 examples take the Feistel network, and the order is expanded in several windows.
    net, sizes = oe.MLP([1, 2]), [700, 30, 257]
    data = oe.Dataset(np.linspace(-1, 1, 987)[:, None], np.arange(987) % 2)
    orders = oe.orders.alternating(sizes, 5, seeds=SEEDS) + oe.orders.blocks(sizes, seeds=SEEDS)
    orders += oe.orders.with_replacement(987, seeds=SEEDS)
    lazy = random_problem(net, runs=3).but(data=data, orders=orders, batch_size=batch_size)
    assert_same_bits(lazy.train(target), lazy.but(orders=orders.to_array(batch_size)).train(target))
