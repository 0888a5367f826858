"""Networks of every layer against PyTorch's own modules in float64."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from scipy import stats

import oracle
import orderengine as oe
from layer_oracle import dropout_mask
from layered_problems import chosen_problems, gpt, layered_problem, layered_problems
from oracle import History, assert_close
from orderengine import nn

CASES = dict(chosen_problems())


def check_training(problem, dtypes):
    history = History(problem)
    for dtype in dtypes:
        result = problem.train(dtype=dtype)
        assert_close(result.deltas, history.deltas, dtype)
        assert_close(result.loss[:, 0], history.mean_loss(0, None), dtype)
        assert result.state.steps_taken.tolist() == np.count_nonzero(history.counts, axis=1).tolist()


def check_queries(problem):
    net, weights, data = problem.net, problem.init.astype(np.float64), problem.data
    vectors = np.random.default_rng(1).normal(size=weights.shape)
    scores, (loss, accuracy) = oe.evaluate(net, weights, data), oracle.evaluate(net, weights, data)
    assert_close(scores.loss, loss, "float64")
    np.testing.assert_equal(scores.accuracy, accuracy)
    assert_close(oe.predict(net, weights, data), oracle.predict(net, weights, data.x), "float64")
    assert_close(oe.gradient(net, weights, data), oracle.gradient(net, weights, data), "float64")
    assert_close(oe.hvp(net, weights, data, vectors), oracle.hvp(net, weights, data, vectors), "float64")


@pytest.mark.parametrize("case", CASES)
def test_runs_and_queries_match(case):
    check_training(CASES[case], ["float64", "float32"])
    check_queries(CASES[case])


@settings(max_examples=60)
@given(layered_problems())
def test_any_network_matches(problem):
    check_training(problem, ["float64"])
    check_queries(problem)


def test_the_default_adam_matches_but_for_the_keys_bias():
    """That has no true gradient, so both sides move it by rounding alone."""
    problem = layered_problem(gpt(), oe.AdamW(0.01), steps=12)
    ours, theirs = problem.train(dtype="float64").deltas, History(problem).deltas
    for deltas in (ours, theirs):
        for name, tensor in problem.net.unflatten(deltas).items():
            if name.endswith("in_proj.bias"):
                tensor[:, 12:24] = 0
    assert_close(ours, theirs, "float64")


def test_a_callers_gradient_at_each_position():
    net, rng = gpt(), np.random.default_rng(0)
    init, x, gradient = net.init(0).astype(np.float64), rng.integers(0, 11, (3, 5)), rng.normal(size=(3, 5, 11))
    ensemble = oe.Ensemble(net, init=init, optimizer=oe.SGD(1), batch_size=3, dtype="float64")
    ensemble.step(x[None], output_gradient=gradient[None])
    model = oracle.Model(net, init)
    expected = torch.autograd.grad(model(x), list(model.parameters()), torch.tensor(gradient))
    assert_close(-ensemble.deltas, torch.cat([part.flatten() for part in expected]).numpy()[None], "float64")


def test_masks_are_independent_along_every_axis():
    """The engine's masks equal these, or no run with dropout would match."""
    mask = functools.partial(dropout_mask, 0.3)
    base = mask(0, 0, 0, 0, 200_001) > 0
    others = [mask(*np.eye(4, dtype=int)[axis].tolist(), 200_001) > 0 for axis in range(4)]
    assert stats.binomtest(int(base.sum()), len(base), 0.7).pvalue > 1e-4
    for other in [*others, *(np.roll(base, shift) for shift in (1, 2, 16, 64, 4096))]:
        assert stats.chi2_contingency(stats.contingency.crosstab(base, other).count).pvalue > 1e-4


@pytest.mark.parametrize("scheme", ["pytorch", "he", "xavier", "gpt2"])
def test_starting_weights_have_pytorchs_distributions(scheme):
    net = gpt(50, 40, dim=48, layers=3)
    torch.manual_seed(0)
    model, ours = oracle.Model(net), net.unflatten(net.init(0, scheme))
    for (name, values), theirs in zip(ours.items(), model.parameters(), strict=True):
        is_table, ends_skip = "embedding" in name or "positions" in name, "out_proj" in name or ".3.linear" in name
        if scheme == "gpt2" and theirs.ndim == 2:
            torch.nn.init.normal_(theirs, std=0.02 / 6**0.5 if ends_skip else 0.02)
        elif scheme != "pytorch" and theirs.ndim == 2 and not is_table:
            (torch.nn.init.kaiming_normal_ if scheme == "he" else torch.nn.init.xavier_uniform_)(theirs)
        elif scheme != "pytorch" and name.endswith("bias"):
            torch.nn.init.zeros_(theirs)
        assert values.shape == theirs.shape
        assert stats.ks_2samp(values.ravel(), theirs.detach().numpy().ravel()).pvalue > 1e-4, name
    drawn = [values.ravel()[:40].tobytes() for values in ours.values() if values.ndim == 2]
    assert len(set(drawn)) == len(drawn)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exact_gelu_far_down_its_tail(dtype):
    z = np.linspace(-10, 10, 2001).astype(dtype)
    net = oe.Network([nn.Linear(1, 1, bias=False), nn.Activation("gelu")], loss="mse")
    ours = oe.predict(net, np.ones(1, dtype), z[:, None])[0, :, 0]
    exact = z * stats.norm.cdf(z.astype(np.float64))
    np.testing.assert_allclose(ours, exact, rtol=1e-6 if dtype == "float32" else 1e-13)
