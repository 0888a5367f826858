"""Clipping, scales, schedules, objectives and the later optimizers: against PyTorch, and bit for bit."""

import functools
from dataclasses import replace

import numpy as np
import pytest
import torch

import oracle
import orderengine as oe
import recipe_oracle
from layered_problems import EXAMPLES, gpt, layered_problem
from orderengine import nn, schedules
from recipe_problems import NETWORKS, RECIPES, recipe_problem, takes
from support import REFERENCE, Target, assert_same_bits, of_run, result_arrays, rows

DENSE = NETWORKS["dense"]


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.parametrize("net", NETWORKS)
def test_whole_runs_match_pytorch(net, name):
    # A key's bias has no true gradient, and Lion would follow the sign of its rounding error.
    problem = recipe_problem(gpt(dim=18, layers=1, bias=False) if "lion" in name and net != "dense" else net, name)
    if "lion" in name and net != "dense":
        problem = problem.but(
            optimizer=problem.optimizer._but(lr_scale={"*0.*": [0, 0.5, 1]}, decay_scale={"*norm*": 0})
        )
    deltas, loss = recipe_oracle.train(problem)
    result = problem.train(dtype="float64")
    oracle.assert_close(result.deltas, deltas, "float64")
    oracle.assert_close(result.loss, loss, "float64")


@pytest.mark.parametrize(
    ("net", "name", "labels"),
    [
        (oe.MLP([5, 6, 3], loss="mse"), "example_weights", "each"),
        (oe.MLP([5, 6, 3], loss="binary_cross_entropy"), "example_weights", "each"),
        (oe.MLP([6, 6, 3], embedding=(9, 2)), "all muon", "targets"),
        (gpt(tied=True, layers=1), "all muon", "last"),
    ],
)
def test_other_losses_and_ends_match_pytorch(net, name, labels):
    problem = recipe_problem(net, name, labels=labels)
    oracle.assert_close(problem.train(dtype="float64").deltas, next(recipe_oracle.train(problem)), "float64")


def test_muon_is_near_pytorchs_own_in_bfloat16():
    problem = layered_problem(oe.MLP([20, 12, 16, 4]), oe.Muon(0.01), batch_size=60, gaps=0)
    theirs, _ = recipe_oracle.train(problem, muon=torch.optim.Muon)
    error = np.linalg.norm(problem.train(dtype="float64").deltas - theirs) / np.linalg.norm(theirs)
    assert 1e-5 < error < 0.05


@functools.cache
def same_bits_cases():
    cases = [recipe_problem("dense", name, runs=19) for name in RECIPES]
    cases += [recipe_problem("transformer", name) for name in RECIPES if name.startswith(("all", "frozen"))]
    cases += [recipe_problem("dense", "all adamw", batch_size=size, steps=3) for size in (1, 300)]
    cases.append(recipe_problem(oe.MLP([150, 140, 3], bias=False), "muon matched", runs=1, steps=3))
    cases.append(recipe_problem(gpt(37, dim=20, tied=True, dropout=0.1), "all muon", batch_size=60, steps=3))
    cases.append(recipe_problem(oe.MLP([5, 40, 19], loss="mse"), "example_weights"))
    return [(case, dtype, case.train(REFERENCE, dtype=dtype)) for case in cases for dtype in ("float32", "float64")]


def test_every_kernel_gives_the_bits_of_the_reference(recipe_target):
    for problem, dtype, expected in same_bits_cases():
        assert np.isfinite(expected.weights).all()
        if takes(recipe_target, problem) and dtype in recipe_target.dtypes:
            assert_same_bits(problem.train(recipe_target, dtype=dtype), expected, f"{problem.optimizer} {dtype}")


@pytest.mark.parametrize("name", RECIPES)
def test_a_run_has_its_bits_alone_and_when_resumed(name, tmp_path):
    problem = recipe_problem("dense", name, runs=19, gaps=0.5, batch_size=2, steps=9)
    together = problem.train()
    for run in (0, 1, 17):
        assert_same_bits(of_run(problem, run).train(), rows(result_arrays(together), [run]))
    problem.train(steps=(0, 4)).state.save(tmp_path / "state")
    assert_same_bits(problem.train(steps=(4, None), init=oe.State.load(tmp_path / "state")).state, together.state)


def test_recipes_that_ask_for_nothing_change_no_bit(recipe_target):
    idle = {"clip_norm": np.inf, "lr_scale": {"*": 1}, "decay_scale": {"*.bias": 1}, "schedule": schedules.constant()}
    for make in (oe.SGD, functools.partial(oe.SGD, momentum=0.9), oe.AdamW):
        problem = layered_problem(DENSE, make(0.01, weight_decay=0.1))
        dressed = problem.but(optimizer=make(0.01, weight_decay=0.1, **idle))
        got = dressed.train(recipe_target, example_weights=np.ones(EXAMPLES, bool), label_smoothing=[0, 0.5])
        assert_same_bits(rows(result_arrays(got), [0]), rows(result_arrays(problem.train(recipe_target)), [0]))


def test_a_weight_of_zero_leaves_the_others_steps_as_they_were():
    problem = layered_problem(DENSE, oe.SGD(0.1), gaps=0).but(orders=np.arange(8)[np.newaxis], batch_size=4)
    weighted = problem.train(example_weights=np.arange(EXAMPLES) % 4 < 2)
    halved = problem.but(orders=np.array([[0, 1, 4, 5]]), batch_size=2, optimizer=oe.SGD(0.05)).train()
    assert_same_bits(weighted.weights, halved.weights)


@pytest.mark.parametrize("make", [oe.SGD, oe.Adam, oe.RMSprop, oe.Lion, functools.partial(oe.Muon, weight_decay=0)])
def test_a_step_whose_weights_are_all_zero_counts_and_has_no_gradient_to_clip(make):
    problem = layered_problem(DENSE, make(0.1, clip_norm=1), gaps=0)
    result = problem.train(example_weights=np.zeros(EXAMPLES))
    assert not result.deltas.any()
    assert not result.loss.any()
    assert result.state.steps_taken.tolist() == [3, 4]


def test_frozen_tensors_keep_their_weights_and_moments(recipe_target):
    problem = layered_problem(DENSE, oe.AdamW(0.01), runs=3)
    state = problem.train().state
    freezing = oe.AdamW(0.01, clip_norm=0.1, lr_scale={"layers.1.*": [0, 1, 0], "layers.0.weight": 0})
    result = problem.but(optimizer=freezing).train(recipe_target, init=state)
    for changes in (result.deltas, result.state.first_moment - state.first_moment):
        moved = {name: tensor.reshape(3, -1).any(axis=1).tolist() for name, tensor in DENSE.unflatten(changes).items()}
        assert moved["layers.0.weight"] == [False] * 3
        assert moved["layers.1.weight"] == moved["layers.1.bias"] == [False, True, False]
        assert moved["layers.0.bias"] == moved["layers.2.weight"] == [True] * 3


@pytest.mark.parametrize("net", NETWORKS.values())
def test_a_network_that_is_frozen_whole_only_measures(net):
    problem = layered_problem(net, oe.AdamW(0.1, clip_norm=1, lr_scale={"*": 0}))
    result = problem.train()
    assert not result.deltas.any()
    assert_same_bits(result.loss, problem.but(optimizer=oe.SGD(0)).train().loss)


def test_a_tensor_that_thaws_forgets_the_gradient_of_its_frozen_runs():
    net = oe.Network([nn.Linear(4, 5), nn.LayerNorm(5), nn.Linear(5, 3)])
    problem = layered_problem(net, oe.SGD(0.1, lr_scale={"1.*": [0, 1], "2.*.bias": [0, 1]}))
    after_a_frozen_run = problem.train(Target("cpu", threads=1))
    assert_same_bits(of_run(problem, 1).train(), rows(result_arrays(after_a_frozen_run), [1]))


def test_held_out_losses_are_neither_smoothed_nor_weighted():
    problem = recipe_problem("dense", "all sgd")
    result = problem.train(held_out=problem.data)
    assert_same_bits(result.held_out_loss[:, -1], oe.evaluate(DENSE, result.weights, problem.data).loss)


SHAPES = [
    schedules.constant(warmup=3),
    schedules.linear(warmup=2, end=0.1),
    schedules.cosine(warmup=2, end=0.1),
    schedules.cosine(steps=4),
    schedules.step(gamma=0.5, warmup=1),
    schedules.step(2),
]


@pytest.mark.parametrize("schedule", SHAPES, ids=repr)
def test_a_schedule_has_its_formula(schedule):
    expected = [recipe_oracle.factor_at(schedule, step, 1000) for step in range(1000)]
    np.testing.assert_allclose(schedule.to_array(1000), expected, rtol=1e-12, atol=3e-16)


def test_step_is_pytorchs_step_lr():
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1)
    scheduler, rates = torch.optim.lr_scheduler.StepLR(optimizer, 3), []
    for _ in range(10):
        rates += scheduler.get_last_lr()
        optimizer.step()
        scheduler.step()
    np.testing.assert_allclose(schedules.step(3).to_array(10), rates, rtol=1e-14)


def test_a_schedule_trains_as_its_array_does(target):
    problem = layered_problem(oe.MLP([3, 4, 2]), gaps=0, steps=7, batch_size=1)  # whose first run has an empty step
    for schedule in SHAPES[2:5]:
        arrays = [np.resize(schedule.to_array(steps), 7) for steps in (6, 7)]
        shaped, spelled = (
            problem.but(optimizer=oe.SGD(0.1, schedule=each)).train(target) for each in (schedule, arrays)
        )
        assert_same_bits(shaped, spelled)


def test_a_schedule_without_steps_is_refused_where_it_could_mean_two_things():
    problem = layered_problem(DENSE, oe.SGD(0.1, schedule=schedules.cosine()), gaps=0)
    state = problem.train().state
    with pytest.raises(
        ValueError, match=r"run 0 has taken 3 steps, where the order has 0 .* Give the schedule its steps"
    ):
        problem.train(init=state)
    with pytest.raises(ValueError, match="run 0 has taken 0 steps, where the order has 1"):
        problem.train(steps=(1, None))
    with pytest.raises(ValueError, match="give the schedule its steps"):
        oe.Ensemble(DENSE, init=state, optimizer=problem.optimizer)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: oe.SGD(clip_norm=-1), "clip_norm is -1, but must be above 0"),
        (lambda: oe.SGD(clip_norm=[1, np.nan]), r"clip_norm\[1\] is nan"),
        (lambda: oe.Adam(lr_scale={"*": -1}), r"lr_scale\['\*'\] is -1, but must be finite and not negative"),
        (lambda: oe.Adam(decay_scale={"*": [0, np.nan]}), r"decay_scale\['\*'\]\[1\] is nan"),
        (lambda: oe.Adam([1, 2], lr_scale={"*": [1, 2, -3]}), r"lr_scale\['\*'\]\[2\] is -3"),
        (lambda: oe.Adam(lr_scale=0), "lr_scale must be a dictionary"),
        (lambda: oe.Adam(lr_scale={0: 1}), "each key of lr_scale must be a pattern"),
        (lambda: oe.RMSprop(alpha=1.5), "alpha is 1.5, but must be from 0 to 1"),
        (lambda: oe.Muon(ns_steps=100), "ns_steps is 100"),
        (lambda: oe.Muon(ns_coefficients=(1, 2)), "ns_coefficients must be the three numbers"),
        (lambda: oe.SGD(schedule=schedules.cosine), r"such as orderengine.schedules.cosine\(\)"),
        (lambda: schedules.cosine(warmup=0.1), "warmup is 0.1, but must be a whole number"),
        (lambda: schedules.linear(end=-1), "end is -1"),
        (lambda: schedules.linear(warmup=[1, 2], end=[0, 1, 2]).to_array(3), "end has 3 runs, but .*warmup has 2"),
        (lambda: schedules.step(0), "step_size is 0"),
    ],
)
def test_a_bad_optimizer_is_refused_by_name(make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        make()


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"optimizer": oe.SGD(lr_scale={"bias": 0})}, r"lr_scale\['bias'\] matches no tensor .* 'layers.0.bias'"),
        ({"optimizer": oe.SGD(decay_scale={"*": 1, "layers.3.*": 0})}, r"decay_scale\['layers.3.\*'\] matches no"),
        ({"optimizer": oe.SGD(clip_norm=[1, 2, 3])}, "clip_norm has 3 runs, but orders has 2"),
        ({"optimizer": oe.Muon(), "kernel": "lanes"}, "can't orthogonalise"),
        ({"label_smoothing": 1.5}, "label_smoothing is 1.5, but must be from 0 to 1"),
        ({"example_weights": np.arange(EXAMPLES) - 1}, r"example_weights\[0, 0\] is -1"),
        ({"example_weights": np.full(EXAMPLES, np.nan)}, r"example_weights\[0, 0\] is nan"),
        ({"example_weights": np.full(EXAMPLES, 1e39)}, "the largest float32"),
        ({"example_weights": [1, 2]}, "must have a row of 24 factors"),
        ({"example_weights": np.ones((3, EXAMPLES))}, "example_weights has 3 runs"),
    ],
)
def test_a_bad_recipe_is_refused_by_name(keywords, cause):
    with pytest.raises(ValueError, match=cause):
        layered_problem(DENSE).train(**keywords)


@pytest.mark.triton
def test_triton_refuses_by_name_what_it_does_not_run():
    with pytest.raises(ValueError, match="triton back end doesn't run Muon"):
        recipe_problem("dense", "muon").train(backend="triton")


def test_what_does_not_fit_the_network_is_refused():
    with pytest.raises(ValueError, match="needs the loss 'cross_entropy', but the network's is 'mse'"):
        layered_problem(oe.MLP([3, 2], loss="mse")).train(label_smoothing=0.1)
    with pytest.raises(ValueError, match="the network has none before its output layer"):
        layered_problem(oe.MLP([3, 2]), oe.Muon()).train()


def test_moments_go_only_to_their_own_rule():
    problem = layered_problem(DENSE, oe.RMSprop(centered=True))
    state = problem.train().state
    with pytest.raises(ValueError, match="state of the rmsprop family, but optimizer is Adam"):
        problem.train(init=state, optimizer=oe.Adam())
    with pytest.raises(ValueError, match="the adam family has no third_moment"):
        problem.train(init=replace(state, family="adam"), optimizer=oe.Adam())
