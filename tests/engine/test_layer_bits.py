"""Same run, same bits, for networks of every layer."""

import functools
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given, settings

import orderengine as oe
from layer_oracle import spelled_out
from layered_problems import chosen_problems, gpt, layered_problem, layered_problems
from orderengine import nn
from support import (
    AUTO,
    REFERENCE,
    all_outputs,
    assert_same_bits,
    count_distinct,
    random_problem,
    result_arrays,
    rows,
)

CASES = dict(chosen_problems())
DROPPING = layered_problem(gpt(dropout=0.2, tied=True), oe.AdamW([0.01, 0.02, 0.03]), "some", runs=3, steps=6)


def with_hvp(problem, target, dtype):
    with target.environment():
        product = oe.hvp(
            problem.net, problem.init[0], problem.data, problem.init[-1], dtype=dtype, backend=target.backend
        )
    return all_outputs(problem, target, dtype) | {"hvp": product}


expected_of = functools.cache(with_hvp)


def test_target_equals_the_reference(layer_target):
    for dtype, (name, problem) in itertools.product(layer_target.dtypes, CASES.items()):
        expected = expected_of(problem, REFERENCE, dtype)
        assert np.isfinite(expected["weights"]).all()
        if layer_target != REFERENCE:
            assert_same_bits(with_hvp(problem, layer_target, dtype), expected, name)


@settings(max_examples=60)
@given(problem=layered_problems(widest=50))
def test_any_network_equals_the_reference(problem):
    assert_same_bits(with_hvp(problem, AUTO, "float32"), with_hvp(problem, REFERENCE, "float32"))


def test_one_run_uses_a_crew_and_keeps_its_bits():
    problem = layered_problem(gpt(40, 32, dim=64, heads=4, tied=True, dropout=0.1), runs=1, batch_size=10, steps=3)
    together = problem.train(threads=2)
    assert (together.kernel, together.threads) == ("crew", 2)
    assert_same_bits(together, problem.train(threads=1))
    assert_same_bits(problem.train(threads=3, kernel="crew"), together)


@pytest.mark.parametrize("embedding", [None, (7, 3)])
def test_a_network_that_spells_out_an_mlp_is_one(target, embedding):
    mlp = oe.MLP([6, 9, 5, 3], activation="tanh", embedding=embedding if target.embeddings else None)
    net, problem = oe.Network(spelled_out(mlp)), random_problem(mlp, runs=20)
    assert_same_bits(net.init([1, 2]), mlp.init([1, 2]))
    assert_same_bits(all_outputs(problem.but(net=net), target, "float32"), all_outputs(problem, target, "float32"))
    assert problem.but(net=net).train().kernel == problem.train().kernel


def test_mixed_activations_and_biases_run_in_lanes():
    for batch_size in (1, 5):
        problem = CASES["mixed activations"].but(batch_size=batch_size)
        assert_same_bits(problem.train(kernel="lanes"), problem.train(REFERENCE))


def test_alone_or_in_a_crowd_with_one_that_diverges():
    init = DROPPING.init.copy()
    init[0] *= 1e30
    crowd = DROPPING.but(init=init).train(threads=1)
    assert crowd.diverged_at.tolist() == [0, -1, -1]
    for run in (1, 2):
        assert_same_bits(DROPPING.select([run]).train(), rows(result_arrays(crowd), [run]))


def test_stopped_saved_and_resumed(tmp_path):
    DROPPING.train(steps=(0, 3)).state.save(tmp_path / "state")
    resumed = DROPPING.but(net=pickle.loads(pickle.dumps(DROPPING.net)), init=oe.State.load(tmp_path / "state"))
    assert_same_bits(resumed.train(steps=(3, None)).state, DROPPING.train().state)


@pytest.mark.parametrize("value", [np.inf, -np.inf, np.nan])
def test_any_weight_that_is_not_finite_ends_the_run_at_once(layer_target, value):
    problem = layered_problem(gpt(layers=1), labels="some", runs=1)
    problem = problem.but(data=oe.Dataset(problem.data.x % 10, np.where(np.arange(5) < 3, problem.data.y, -1)))
    init = np.repeat(problem.init, len(problem.net.shapes), axis=0)
    for run, tensor in enumerate(problem.net.unflatten(init).values()):
        tensor[run].flat[-1] = value  # of a token that is never read, and of a position that is never reached
    assert not problem.but(init=init).train(layer_target).diverged_at.any()


@pytest.mark.parametrize("case", ["gpt each", "encoder some", "free context", "skips", "long context"])
@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_stepping_gives_the_bits_of_train(case, backend):
    problem = CASES[case]
    settings = {name: getattr(problem, name) for name in ("init", "optimizer", "batch_size", "dropout_seeds")}
    ensemble = oe.Ensemble(problem.net, backend=backend, **settings)
    for first in range(0, problem.orders.shape[1], problem.batch_size):
        examples = problem.orders[:, first : first + problem.batch_size]
        ensemble.step(problem.data.x[examples], problem.data.y[examples], mask=examples >= 0)
    result = problem.train()
    assert_same_bits(ensemble.state, result.state)
    assert_same_bits(ensemble.predict(problem.data.x), oe.predict(problem.net, result.weights, problem.data))


def test_a_lazy_order_drops_what_its_array_does():
    lazy = oe.orders.shuffled(24, epochs=2, seeds=range(3))
    assert_same_bits(DROPPING.but(orders=lazy).train(), DROPPING.but(orders=lazy.to_array(5)).train())


def test_masks_follow_the_seed_and_only_in_training():
    same = DROPPING.select([1]).but(dropout_seeds=[5, 6, 5])
    result = same.train(held_out=same.data)
    assert count_distinct(result.deltas) == 2
    assert_same_bits(result.deltas[0], result.deltas[2])
    plain = gpt(tied=True)
    assert_same_bits(result.held_out_loss[:, 0], oe.evaluate(plain, result.weights, same.data).loss)
    assert_same_bits(oe.predict(same.net, result.weights, same.data), oe.predict(plain, result.weights, same.data))


@pytest.mark.parametrize("later", [0.5, np.inf, np.nan])
def test_a_later_token_changes_no_earlier_output(layer_target, later):
    net, x = gpt(context=7), np.random.default_rng(0).integers(0, 10, (9, 7))
    weights, changed = net.init(0), x.copy()
    net.unflatten(weights)["0.embedding.weight"][10] = later
    changed[::2, 4] = 10
    before, after = (layer_target.call(oe.predict, net, weights, tokens)[0] for tokens in (x, changed))
    assert_same_bits(after[:, :4], before[:, :4])
    assert_same_bits(after[1::2], before[1::2])
    assert (after[::2, 4:] != before[::2, 4:]).all()


def test_a_key_that_is_not_seen_spoils_no_gradient(layer_target):
    net = oe.Network([nn.Embedding(2, 1), nn.Attention(1, 1, bias=False)], loss="mse")
    weights, data = np.float32([1, 1e25, 0, 0, 1, 1]), oe.Dataset([[0], [1]], np.float32([1e15, 1e25]))
    assert np.isfinite(layer_target.call(oe.gradient, net, weights, data)).all()


def test_constant_rows_and_huge_scores_stay_finite(layer_target):
    norms = oe.Network([nn.LayerNorm(20), nn.RMSNorm(20), nn.Linear(20, 2)])
    flat = oe.Dataset(np.repeat([[0.0], [3.7], [1e6]], 20, axis=1), [0, 1, 0])
    assert np.isfinite(layer_target.call(oe.gradient, norms, norms.init(0), flat)).all()
    problem = layered_problem(gpt())
    for name, tensor in problem.net.unflatten(problem.init).items():
        tensor[:, :24] *= 1e6 if name.endswith("in_proj.weight") else 1
    assert np.isfinite(layer_target.call(oe.gradient, problem.net, problem.init, problem.data)).all()
