"""Derivatives through whole runs: against autograd, against differences of `train`, and bit for bit."""

import functools

import numpy as np
import pytest

import influence_oracle
import orderengine as oe
from influence_oracle import FIELDS
from layered_problems import EXAMPLES, chosen_problems, gpt, layered_data, layered_problem
from recipe_problems import NETWORKS, RECIPES, recipe_problem
from support import AUTO, CUDA, REFERENCE, Target, assert_same_bits, of_run, rows

DENSE = NETWORKS["dense"]
LAYERED = dict(chosen_problems())
CASES = {
    **{name: recipe_problem("dense", name) for name in RECIPES if "lion" not in name},
    **{f"transformer {name}": recipe_problem("transformer", name, steps=4) for name in ("all adamw", "all muon")},
    **{name: LAYERED[name] for name in ("skips", "swiglu", "activation first", "norm after", "no attention", "bigram")},
    **{name: LAYERED[name] for name in ("gpt last", "encoder some", "tied", "unread tokens", "two blocks")},
    "momentum in some runs": layered_problem(DENSE, oe.SGD(0.1, [0.9, 0])),
    "momentum with decay": layered_problem(DENSE, oe.SGD(0.1, 0.9, weight_decay=0.1)),
    "adam with dead units": layered_problem(oe.MLP([5, 30, 3]), oe.Adam(0.01, eps=1e-3), batch_size=1, steps=9),
    "embedding": layered_problem(oe.MLP([6, 7, 3], activation="gelu", embedding=(30, 2)), oe.AdamW(0.01, eps=1e-3)),
}


def sets_of(problem):
    labels = "some" if problem.data.y.ndim == 2 else "last"
    data = layered_data(problem.net, labels, problem.data.x.shape[1], seed=5)
    return {"target": [data, data[1:3]], "probes": [data[4:9], data[1:2]]}


def trace(problem, place=AUTO, **keywords):
    inputs = {name: getattr(problem, name) for name in ("init", "optimizer", "batch_size", "dropout_seeds")}
    arguments = inputs | problem.recipe | sets_of(problem) | {"backend": place.backend, "threads": place.threads}
    with place.environment():
        found = oe.influence(problem.net, problem.data, problem.orders, **arguments | keywords)
    return {name: getattr(found, name) for name in FIELDS}


@pytest.mark.parametrize("case", CASES)
def test_every_field_is_autograds(case):
    problem = CASES[case]
    got, expected = trace(problem, dtype="float64"), influence_oracle.influence(problem, *sets_of(problem).values())
    for name in FIELDS:
        assert got[name].shape == expected[name].shape
        for mine, theirs in zip(got[name], expected[name], strict=True):
            assert np.abs(mine - theirs).max() <= 1e-7 * np.abs(theirs).max() > 0, name


@pytest.mark.parametrize(
    "optimizer", [oe.SGD(0.1, 0.9, clip_norm=0.5), oe.AdamW(0.02, eps=1e-4), oe.Muon(0.02, adamw_eps=1e-4)]
)
def test_they_are_the_central_differences_of_train(optimizer):
    problem = layered_problem(gpt(layers=1, dropout=0.1), optimizer, steps=30, gaps=0).select([1])
    got, target, random = trace(problem, dtype="float64"), sets_of(problem)["target"][0], np.random.default_rng(0)
    for name, base in {"by_example": np.ones(EXAMPLES), "by_rate": np.ones(30), "by_init": problem.init[0]}.items():
        direction = random.standard_normal(len(base))
        ends = base + 1e-8 * np.outer([1, -1], direction)
        changed = {"by_example": {"example_weights": ends}, "by_init": {"init": ends}}
        result = problem.train(dtype="float64", **changed.get(name) or {"optimizer": optimizer._but(schedule=ends)})
        up, down = oe.evaluate(problem.net, result.weights, target).loss
        assert got[name][0, 0] @ direction == pytest.approx((up - down) / 2e-8, rel=1e-5)


@functools.cache
def reference_bits(case, dtype):
    return trace(CASES[case], REFERENCE, dtype=dtype)


@pytest.mark.cuda
@pytest.mark.parametrize("case", CASES)
def test_cuda_gives_the_bits_of_the_reference(case):
    assert_same_bits(trace(CASES[case], CUDA), reference_bits(case, "float32"))


@pytest.mark.cuda
def test_cuda_keeps_them_with_checkpoints_and_in_chunks_beside_a_run_that_diverges():
    problem = layered_problem(DENSE, oe.SGD([0.1, 1e38, 0.2], 0.9, weight_decay=0.1), runs=3, steps=60, batch_size=2)
    expected = trace(problem, REFERENCE)
    assert np.isnan(expected["value"]).all(axis=1).tolist() == [False, True, False]
    assert_same_bits(trace(problem, CUDA, memory="560 KiB"), expected)
    with pytest.raises(MemoryError, match=r"memory is 1.* KiB, but going back through one run needs"):
        trace(problem, CUDA, memory="1 KiB")


@pytest.mark.parametrize("isa", oe.info()["available_isas"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_instruction_set_gives_the_bits_of_the_reference(isa, dtype):
    for case, problem in CASES.items():
        assert_same_bits(trace(problem, Target("cpu", isa), dtype=dtype), reference_bits(case, dtype), case)


@pytest.mark.parametrize("case", ["momentum in some runs", "clip sgd", "all rmsprop", "encoder some"])
def test_neither_crowd_nor_threads_nor_other_sets_change_a_bit(case):
    problem, expected = CASES[case], reference_bits(case, "float32")
    assert_same_bits(trace(problem, Target("cpu", threads=7)), expected)
    for run in (0, 1):
        assert_same_bits(trace(of_run(problem, run)), rows(expected, [run]))
    alone = trace(problem, target=sets_of(problem)["target"][1], probes=())
    assert_same_bits(alone["by_slot"], expected["by_slot"][:, 1:])
    weights = problem.train().weights
    assert_same_bits(alone["value"][:, 0], oe.evaluate(problem.net, weights, sets_of(problem)["target"][1]).loss)


@pytest.mark.parametrize("optimizer", [oe.SGD(0.01, 0.9), oe.AdamW(0.001, schedule=oe.schedules.cosine())])
def test_memory_changes_no_bit(optimizer):
    layers = [oe.nn.Linear(60, 200), oe.nn.Activation("tanh"), oe.nn.Dropout(0.1), oe.nn.Linear(200, 3)]
    problem = layered_problem(oe.Network(layers), optimizer, steps=701, batch_size=2)
    expected = trace(problem, probes=())
    with pytest.raises(MemoryError, match=r"memory is 976.6 KiB, but going back through one run needs") as refusal:
        trace(problem, memory="1 MB")
    least = float(str(refusal.value).split()[-2])
    for mebibytes in (least * 1.05, least * 1.2, least * 1.6, least * 3):
        assert_same_bits(trace(problem, probes=(), memory=f"{mebibytes} MiB"), expected)


def test_slots_lie_as_the_orders_array_does_and_sum_to_their_examples():
    orders = oe.orders.blocks([7, 9], [[0, 1], [1, 0]], epochs=2, seeds=3)
    for batch_size in (4, 20):
        problem, slots = layered_problem(DENSE).but(orders=orders, batch_size=batch_size), orders.to_array(batch_size)
        got = trace(problem)
        assert_same_bits(trace(problem.but(orders=slots)), got)
        assert ((got["by_slot"][:, 0] != 0) == (slots >= 0)).all()
        np.testing.assert_allclose(
            np.bincount(slots[1] + 1, got["by_slot"][1, 0], EXAMPLES + 1)[1:], got["by_example"][1, 0]
        )


def test_a_run_may_be_traced_from_a_state():
    problem = CASES["all adamw"]
    whole, later = trace(problem), trace(problem, init=problem.train(steps=(0, 3)).state, steps=(3, None))
    assert_same_bits(later["by_slot"], whole["by_slot"][..., 15:])
    assert_same_bits(later["by_probe"], whole["by_probe"][..., 3:])
    untrained = trace(problem, steps=(0, 0))
    assert_same_bits(untrained["by_init"][:, 0], oe.gradient(DENSE, problem.init, sets_of(problem)["target"][0]))


@pytest.mark.parametrize("memory", [None, "900 KiB"])
def test_a_diverged_run_is_nan_and_leaves_its_neighbours_alone(memory):
    problem = layered_problem(oe.MLP([5, 30, 3]), oe.SGD([0.1, 1e30, 0.1], 0.5), runs=3, steps=400)
    got = trace(problem, memory=memory, threads=1)
    assert all(np.isnan(array[1]).all() for array in got.values())
    assert_same_bits(trace(problem.select([0, 2])), rows(got, [0, 2]))


def test_progress_rises_to_the_end_and_can_cancel():
    problem = layered_problem(oe.MLP([100, 100, 3]), steps=3000)
    heard = []
    trace(problem, progress=heard.append, probes=())
    assert heard == sorted(heard)
    assert 0 < heard[-2] < heard[-1] == 1
    with pytest.raises(ZeroDivisionError):
        trace(problem, progress=lambda fraction: 1 / (fraction == 0))


@pytest.mark.parametrize(
    ("keywords", "error", "cause"),
    [
        ({"optimizer": oe.Lion()}, ValueError, "can't differentiate lion"),
        ({"patience": 2}, ValueError, "can't differentiate an early stop, so it takes no patience"),
        ({"stop_at_loss": 1}, ValueError, "takes no stop_at_loss"),
        ({"target": []}, ValueError, "target is empty"),
        ({"target": np.ones((2, 5))}, TypeError, "target must be a Dataset, or a list"),
        ({"probes": {"a": 3}}, TypeError, r"probes\['a'\] must be an orderengine.Dataset"),
        ({"probes": [oe.Dataset([[1]], [0])]}, ValueError, r"probes\[0\].x has shape \(1, 1\)"),
        ({"memory": "lots"}, ValueError, "memory is 'lots'"),
        ({"backend": "triton"}, ValueError, "triton back end doesn't run influence"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(keywords, error, cause):
    with pytest.raises(error, match=cause):
        trace(layered_problem(DENSE), **keywords)


def test_an_answer_too_big_for_memory_is_refused_with_its_size():
    problem = layered_problem(DENSE).but(orders=oe.orders.sequential(EXAMPLES, epochs=10**12))
    with pytest.raises(MemoryError, match=r"the influences would take .* [TP]iB"):
        trace(problem)
