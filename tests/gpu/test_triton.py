"""What only the triton back end does or refuses. The shared suite checks it against PyTorch."""

import collections
import importlib
import runpy
from dataclasses import replace

import numpy as np
import pytest
import torch

import oracle
import orderengine as oe
import recipe_oracle
from layered_problems import chosen_problems, gpt, layered_data, layered_problem
from recipe_problems import RECIPES, recipe_problem
from support import REFERENCE, ROOT, Target, all_outputs, assert_same_bits, random_problem, rows

pytestmark = pytest.mark.triton

TRITON = Target("triton")
NET = oe.MLP([6, 9, 4], activation="tanh")
PROBLEM = random_problem(NET, oe.Adam(0.01), steps=4, gaps=0.2)
both_kernels = pytest.mark.parametrize("place", [Target("triton", "", "fused"), Target("triton", "", "tiled")], ids=str)


def kernels(name):
    return importlib.import_module(f"orderengine.kernels.{name}")


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


@both_kernels
@pytest.mark.parametrize(
    ("net", "batch_size"),
    [
        (oe.MLP([257, 130, 3]), 5),
        (oe.MLP([1, 301, 1], activation="gelu_tanh", loss="mse"), 1),
        (oe.MLP([17, 65, 200], activation="sigmoid"), 67),
        (oe.MLP([140, 5, 70], activation="tanh", loss="binary_cross_entropy", embedding=(130, 70)), 35),
    ],
    ids=lambda value: str(getattr(value, "widths", value)),
)
def test_shapes_of_many_tiles_match_pytorch(place, net, batch_size):
    problem = random_problem(net, oe.SGD(0.1, 0.9, weight_decay=0.01), runs=1, batch_size=batch_size, steps=3, gaps=0.1)
    result = problem.train(place, held_out=problem.data)
    assert relative_error(result.deltas, oracle.History(problem).deltas) < 1e-3
    loss, accuracy = oracle.evaluate(net, result.weights, problem.data)
    assert result.held_out_loss[:, -1] == pytest.approx(loss, rel=1e-4)
    assert accuracy is None or result.held_out_accuracy[:, -1] == pytest.approx(accuracy)
    assert (result.backend, result.kernel) == ("triton", place.kernel)


LAYERED = dict(chosen_problems())
QUICK = {"skips", "swiglu", "flattened", "free context", "tied", "clip sgd", "all rmsprop", "all lion"}


def cases(names):
    return [pytest.param(name, marks=[] if name in QUICK else [pytest.mark.slow]) for name in names]


@pytest.mark.parametrize("case", cases(LAYERED))
def test_every_layer_is_near_float64(case):
    """The reference has the same masks, and is held to PyTorch."""
    problem = LAYERED[case].select([0])
    result, expected = (
        problem.train(place, held_out=problem.data, dtype=dtype)
        for place, dtype in ((TRITON, "float32"), (REFERENCE, "float64"))
    )
    assert relative_error(result.deltas, expected.deltas) < 1e-3
    assert result.loss == pytest.approx(expected.loss, rel=1e-4)
    assert result.held_out_loss == pytest.approx(expected.held_out_loss, rel=1e-4)
    assert result.state.steps_taken == expected.state.steps_taken
    for query, data in ((oe.predict, problem.data.x[:3]), (oe.gradient, problem.data[1:4])):
        actual, right = (place.call(query, problem.net, problem.init, data) for place in (TRITON, REFERENCE))
        assert actual.shape == right.shape
        assert relative_error(actual, right) < 1e-4


@pytest.mark.parametrize("name", cases(name for name in RECIPES if "muon" not in name))
def test_every_recipe_matches_pytorch(name):
    problem = recipe_problem("dense", name, steps=4)
    deltas, loss = recipe_oracle.train(problem)
    result = problem.train(TRITON)
    assert relative_error(result.deltas, deltas) < 1e-3
    assert result.loss == pytest.approx(loss, rel=1e-4)
    assert_same_bits(result.deltas[0] == 0, deltas[0] == 0)


def test_a_transformer_under_a_whole_recipe_matches_pytorch():
    problem = recipe_problem(gpt(context=35, dim=6, layers=1), "all adamw", runs=1, batch_size=2, steps=3, gaps=0)
    assert relative_error(problem.train(TRITON).deltas, next(recipe_oracle.train(problem))) < 1e-3


def test_runs_stop_and_resume_where_the_references_do():
    net = oe.MLP([4, 3])
    problem = layered_problem(net, oe.SGD([0.01, 0.5, 3, 1], 0.5), runs=4, batch_size=2, steps=8)
    sets = {"near": layered_data(net)[:9], "far": layered_data(net, seed=1)}
    limits = {"patience": [9, 1, 1, 2], "stop_at_loss": [0, 0, 0, 9], "held_out": sets, "record_every": 1}
    first = problem.train(TRITON, steps=(0, 4), **limits)
    result, expected = problem.train(TRITON, init=first.state, steps=(4, None), **limits), problem.train(**limits)
    assert result.stopped_at.tolist() == expected.stopped_at.tolist()
    assert len(set(result.stopped_at)) >= 3
    assert relative_error(result.weights, expected.weights) < 1e-5
    np.testing.assert_allclose(np.hstack([first.held_out_loss, result.held_out_loss]), expected.held_out_loss, 1e-4)


@both_kernels
def test_a_run_does_not_depend_on_the_others(place, monkeypatch):
    problem = random_problem(NET, oe.SGD([0.1, 1e38, 0.2], momentum=[0, 0.9, 0.5]), runs=3, steps=3, gaps=0.2)
    crowd = all_outputs(problem, place, "float32")
    assert crowd["diverged_at"].tolist()[::2] == [-1, -1]
    assert_same_bits(all_outputs(problem.select([2]), place, "float32"), rows(crowd, [2]))
    assert_same_bits(problem.select([0]).train(place).weights, crowd["weights"][:1])
    monkeypatch.setattr(kernels("device").Device, "scratch_bytes", lambda _: 1)  # one run a chunk
    assert_same_bits(all_outputs(problem, place, "float32"), crowd)


@both_kernels
def test_a_lazy_order_a_resume_and_a_schedule(place):
    orders = oe.orders.blocks([4, 5], [[0, 1], [1, 0]], seeds=[3, 4])
    problem = PROBLEM.but(
        orders=orders, optimizer=oe.AdamW(0.01, schedule=np.linspace([1, 2], [0.2, 1], 6).T), batch_size=2
    )
    whole = problem.train(place)
    assert relative_error(whole.deltas, problem.train(REFERENCE).deltas) < 1e-4
    first = problem.but(orders=orders.to_array(2)).train(place, steps=(0, 2))
    assert_same_bits(problem.train(place, init=first.state, steps=(2, None)).state, whole.state)


def test_overlapping_windows_of_a_text():
    text = np.arange(40, dtype=np.uint8) % 7
    net, data = (
        oe.MLP([6, 7], embedding=(7, 2)),
        oe.Dataset(np.lib.stride_tricks.sliding_window_view(text[:-1], 3), text[3:]),
    )
    problem = PROBLEM.but(net=net, data=data, init=net.init(0))
    assert relative_error(problem.train(TRITON).deltas, problem.train(REFERENCE).deltas) < 1e-4


@pytest.mark.parametrize(("precision", "kept_bits"), [("ieee", 23), ("tf32", 10), ("bf16", 7)])
def test_each_precision_keeps_its_bits_of_a_factor(precision, kept_bits):
    net = oe.MLP([1, 1], loss="mse", bias=False)
    x = [[1 + 2.0**-kept_bits], [1 + 2.0 ** -(kept_bits + 2)]]
    assert oe.predict(net, [1], x, backend="triton", precision=precision).ravel().tolist() == [x[0][0], 1]


@pytest.mark.parametrize(("precision", "least", "most"), [("tf32", 1e-5, 1e-2), ("bf16", 1e-4, 5e-2)])
def test_the_fast_precisions_train_on_float32_weights(precision, least, most):
    problem = PROBLEM.but(optimizer=oe.SGD(1e-3))  # steps that bfloat16 weights would lose
    assert least < relative_error(problem.train(TRITON, precision=precision).deltas, problem.train().deltas) < most


def test_a_rule_of_ones_own():
    example = runpy.run_path(str(ROOT / "examples" / "lion.py"))
    problem = PROBLEM.but(orders=np.arange(30), batch_size=30, optimizer=oe.AdamW(0.01, (0.9, 0.99), weight_decay=0.5))
    result = problem.train(TRITON, update=example["lion"])
    gradient = oe.gradient(NET, problem.init, problem.data)
    np.testing.assert_allclose(result.deltas, -0.01 * (np.sign(gradient) + 0.5 * problem.init), atol=1e-7)
    np.testing.assert_allclose(result.state.first_moment, 0.01 * gradient, atol=1e-8)
    losses = example["main"]().loss
    assert losses[1, -1] < losses[1, 0] / 2


def test_pytorchs_default_type_and_a_reversed_row_change_nothing():
    problem = PROBLEM.but(orders=[0, 1, 2], init=NET.init([0]))
    expected = problem.train(TRITON, snapshot_every=1)
    torch.set_default_dtype(torch.float64)
    try:
        assert_same_bits(problem.train(TRITON, snapshot_every=1, init=problem.init[::-1]), expected)
    finally:
        torch.set_default_dtype(torch.float32)


def test_progress_is_reported_and_can_cancel():
    def stop(fraction):
        raise KeyboardInterrupt(fraction)

    with pytest.raises(KeyboardInterrupt):
        PROBLEM.but(orders=oe.orders.shuffled(30, epochs=10**12, seeds=0)).train(TRITON, progress=stop)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: PROBLEM.train(TRITON, dtype="float64"), ValueError, "float64.*triton"),
        (lambda: PROBLEM.train(TRITON, precision="fp8"), ValueError, "precision is 'fp8'"),
        (lambda: PROBLEM.train(TRITON, kernel="warp"), ValueError, "kernel is 'warp'.*'fused'"),
        (lambda: PROBLEM.train(TRITON, update=len), TypeError, "triton.jit"),
        (lambda: PROBLEM.but(orders=[30]).train(TRITON), ValueError, r"orders\[0, 0\] is 30"),
        (lambda: oe.evaluate(NET, np.zeros(3, "f4"), PROBLEM.data, backend="triton"), ValueError, "weights has shape"),
        (
            lambda: oe.Ensemble(NET, init=NET.init(0), optimizer=oe.SGD(), backend="triton"),
            oe.BackendUnavailable,
            "serves only",
        ),
        (lambda: PROBLEM.train(precision="tf32"), ValueError, "use backend 'triton'"),
        (lambda: PROBLEM.train(update=len), ValueError, "only 'triton'"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(call, kind, message):
    with pytest.raises(kind, match=message):
        call()


class Races:
    """Watches the interpreter's loads and stores for those that real threads would need a barrier between.

    A tile's own load, update and store of a weight is no race, but a second read of that weight is.
    """

    def __init__(self, monkeypatch):
        builder = importlib.import_module("triton.runtime.interpreter").InterpreterBuilder
        self.found = set()
        self._reads, self._writes, self._moving = collections.Counter(), set(), False
        for name, watch in [
            ("create_masked_load", self._load),
            ("create_masked_store", self._store),
            ("create_barrier", self._clear),
            ("set_grid_idx", self._clear),
        ]:
            monkeypatch.setattr(builder, name, self._watched(getattr(builder, name), watch))
        move = kernels("stages.moves").move

        def moving(*arguments):
            self._moving = True
            move(*arguments)
            self._moving = False

        monkeypatch.setattr(kernels("stages.moves"), "move", moving)

    @staticmethod
    def _watched(method, watch):
        return lambda builder, *arguments, **more: (watch(*arguments), method(builder, *arguments, **more))[1]

    def _clear(self, *_):
        self._reads.clear()
        self._writes.clear()

    def _load(self, pointers, mask, *_):
        addresses = set(pointers.data[mask.data].tolist())
        if addresses & self._writes:
            self.found.add("a read after a write")
        self._reads.update(addresses)

    def _store(self, pointers, _values, mask, *_):
        addresses = set(pointers.data[mask.data].tolist())
        if any(self._reads[address] > self._moving for address in addresses):
            self.found.add("a write after a read")
        self._writes |= addresses


def races_in(monkeypatch, kernel, without_barrier_after=None):
    make_plan = kernels("plan").make_plan

    def changed_plan(*arguments, **keywords):
        plan = make_plan(*arguments, **keywords)
        stages = list(plan.stages)
        if without_barrier_after is not None:
            stages[without_barrier_after] = replace(stages[without_barrier_after], needs_barrier=False)
        return replace(plan, stages=tuple(stages))

    with monkeypatch.context() as patch:
        patch.setattr(kernels("training"), "make_plan", changed_plan)
        races = Races(patch)
        net = oe.MLP([4, 70, 3], activation="tanh", embedding=(5, 2))
        random_problem(net, oe.Adam(0.01), runs=1, steps=2).train(Target("triton", "", kernel))
    return races.found


def test_the_barriers_are_enough_and_each_is_needed(monkeypatch):
    if not kernels("functions").IS_INTERPRETED:
        pytest.skip("only the interpreter can be watched")
    assert races_in(monkeypatch, "fused") == races_in(monkeypatch, "tiled") == set()
    for stage in (0, 1, 2, 3, 4, 5, -1):  # the gather, two forward passes, the loss, two backward passes and the step
        assert races_in(monkeypatch, "fused", without_barrier_after=stage), stage
