"""Whole runs against float64 PyTorch."""

import functools
import inspect

import numpy as np
import pytest
import torch
from hypothesis import given, settings

import orderengine as oe
from oracle import History, assert_close
from random_shapes import problems
from support import ACTIVATIONS, AUTO, LOSSES, OPTIMIZERS, assert_same_bits, random_problem

NET = oe.MLP([5, 7, 3], activation="tanh")
SCHEDULES = np.array([[1, 0.5, 0, 2, 0.25, 1], [0, 1, 1.5, 0.1, 3, 0.7]])


def with_empty_steps(problem):
    """Run 0 misses its first and third steps, run 1 its last, and run 2 all of them."""
    orders, batch = problem.orders.copy(), problem.batch_size
    orders[0, :batch] = orders[0, 2 * batch : 3 * batch] = orders[1, 5 * batch :] = orders[2] = -1
    return problem.but(orders=orders)


def with_vector_targets(problem):
    return problem.but(data=oe.Dataset(problem.data.x, problem.data.y[:, 0]))


def dense_cases():
    for loss in LOSSES:
        for activation in ACTIVATIONS:
            yield f"{activation}-{loss}", random_problem(oe.MLP([5, 9, 7, 3], activation=activation, loss=loss))
        yield f"soft_targets-{loss}", random_problem(oe.MLP([4, 6, 5], loss=loss), soft=True)
        yield f"no_hidden_layer-{loss}", random_problem(oe.MLP([6, 4], loss=loss))
    for loss in LOSSES[1:]:
        yield f"one_output-{loss}", with_vector_targets(random_problem(oe.MLP([3, 5, 1], loss=loss)))
    for name, make in OPTIMIZERS.items():
        yield name, random_problem(NET, make(0.03))
        yield f"{name}-shared_schedule", random_problem(NET, make(0.03, schedule=SCHEDULES[0]))
        yield f"{name}-own_schedules", random_problem(NET, make([0.03, 0.05], schedule=SCHEDULES), gaps=0.5)
        yield f"{name}-empty_steps", with_empty_steps(random_problem(NET, make(0.03, schedule=SCHEDULES[0]), runs=3))
    rates, decays, betas = [0.01, 0.05, 0.02], [0.3, 0, 0.1], ([0.9, 0, 0.5], [0.999, 0.9, 0])
    yield "own_numbers-sgd", random_problem(NET, oe.SGD(rates, [0, 0.9, 0.5], False, decays), runs=3)
    yield "own_numbers-nesterov", random_problem(NET, oe.SGD(rates, [0, 0.9, 0.5], True, decays), runs=3)
    yield "own_numbers-adam", random_problem(NET, oe.Adam(rates, betas, [1e-8, 1e-3, 0.1], decays), runs=3)
    yield "own_numbers-adamw", random_problem(NET, oe.AdamW(rates, betas, [1e-8, 1e-3, 0.1], decays), runs=3)
    yield "odd_widths", random_problem(oe.MLP([17, 1, 33, 67, 13], activation="tanh"))
    yield "deep", random_problem(oe.MLP([4, *[6] * 9, 3], activation="tanh"))
    yield "no_bias", random_problem(oe.MLP([5, 8, 3], bias=False), oe.SGD(0.05, 0.9))
    yield "long_run", random_problem(NET, oe.Adam(0.003), runs=1, batch_size=8, steps=200)
    for batch_size in (1, 256, 257, 600):
        yield f"batch_{batch_size}", random_problem(NET, oe.SGD(0.1, 0.9), batch_size=batch_size, steps=3)
    yield "batch_600-gaps", random_problem(NET, oe.Adam(0.03), batch_size=600, steps=3, gaps=0.5)
    plain = random_problem(NET, runs=3)
    yield "batch_beyond_the_order", plain.but(batch_size=10**12)
    yield "one_order_many_inits", plain.but(orders=plain.orders[0])
    yield "one_init_many_orders", plain.but(init=plain.init[0])
    yield "only_the_rate_varies", plain.but(init=plain.init[:1], orders=plain.orders[:1], optimizer=oe.SGD(rates))


def embedding_cases():
    # Three tokens must repeat within an example. Of two hundred, most go untouched.
    few = oe.MLP([20, 7, 3], activation="tanh", embedding=(3, 5))
    many = oe.MLP([6, 7, 3], activation="tanh", embedding=(200, 3))
    for name, make in OPTIMIZERS.items():
        yield f"repeated_tokens-{name}", random_problem(few, make(0.03), gaps=0.3)
        yield f"untouched_rows-{name}", random_problem(many, make(0.03))
    yield "no_hidden_layer", random_problem(oe.MLP([17, 4], embedding=(9, 17), bias=False))
    yield "batch_300", random_problem(few, oe.SGD(0.1, 0.9), batch_size=300, steps=3)
    yield "empty_steps", with_empty_steps(random_problem(many, oe.AdamW(0.03), runs=3))


DENSE = dict(dense_cases())
EMBEDDING = dict(embedding_cases())
history_of = functools.cache(History)


def check(problem, target, dtypes, history):
    for dtype in dtypes:
        result = problem.train(target, dtype=dtype)
        assert result.deltas.dtype == result.weights.dtype == dtype
        assert_close(result.deltas, history.deltas, dtype)
        assert_close(result.loss[:, 0], history.mean_loss(0, None), dtype)
        assert_same_bits(result.deltas, result.weights - problem.init)
        assert result.state.steps_taken.tolist() == np.count_nonzero(history.counts, axis=1).tolist()
        assert (result.diverged_at == -1).all()


@pytest.mark.parametrize("case", DENSE)
def test_runs_match_pytorch(case, target):
    check(DENSE[case], target, target.dtypes, history_of(DENSE[case]))


@pytest.mark.parametrize("case", EMBEDDING)
def test_runs_with_embeddings_match_pytorch(case, embedding_target):
    check(EMBEDDING[case], embedding_target, embedding_target.dtypes, history_of(EMBEDDING[case]))


@settings(max_examples=150)
@given(problems(widest=70, largest_batch=20, most_runs=2))
def test_runs_of_any_shape_match_pytorch(problem):
    check(problem, AUTO, ["float64"], History(problem))


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop", "Muon"])
def test_optimizer_defaults_are_pytorchs(name):
    ours, theirs = getattr(oe, name), inspect.signature(getattr(torch.optim, name)).parameters
    shared = [key for key, one in inspect.signature(ours).parameters.items() if one.kind != one.KEYWORD_ONLY]
    assert {key: getattr(ours(), key) for key in shared} == {key: theirs[key].default for key in shared}
