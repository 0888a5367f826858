"""Recipes and stages in `commute` and `train_parallel`, against plain loops of `train`."""

import copy
import functools
import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

import orderengine as oe
from orderengine.analysis import plot_stages
from support import assert_same_bits, random_data

NET = oe.MLP([3, 6, 3])
SIZES = [12, 8, 10]
DATA = random_data(NET, sum(SIZES))
BOOKS = [DATA[first:end] for first, end in itertools.pairwise(np.cumsum([0, *SIZES]))]
TAILS = [book[:5] for book in BOOKS]
WEIGHTS = np.arange(len(DATA)) % 4 / 2
SEEDS = [3, 8]
commute = functools.partial(oe.commute, NET, BOOKS, held_out=TAILS, seeds=SEEDS, batch_size=4, epochs=4)


def stages_of(reading, optimizer, carries, watched=False, **recipe):
    """The weights before the first book and after each."""
    path, init = [NET.init(SEEDS)], NET.init(SEEDS)
    for book in reading:
        orders = oe.orders.blocks(SIZES, [book], epochs=4, seeds=SEEDS)
        held_out = TAILS[book] if watched else None
        state = oe.train(
            NET, DATA, orders, init=init, optimizer=optimizer, batch_size=4, held_out=held_out, **recipe
        ).state
        init = replace(state, watch=None) if carries else state.weights
        path.append(state.weights)
    return path


def scores(weights, measure):
    return np.array([getattr(oe.evaluate(NET, weights, tail), measure) for tail in TAILS])


def test_every_book_is_scored_after_every_stage():
    optimizer = oe.SGD(0.3, 0.5)
    result, plain = (commute(optimizer=optimizer, carry_optimizer=True, stages=stages) for stages in (True, False))
    assert result[list(plain)].drop_vars("stage", errors="ignore").identical(plain)
    assert result.attrs["prefixes_trained"] == 15
    path, order = stages_of([2, 0, 1], optimizer, True), result.sel(order="C → A → B")
    for measure, suffix, sign in (("accuracy", "", 1), ("loss", "_loss", -1)):
        r = np.array([scores(weights, measure) for weights in path])
        assert_same_bits(order[f"stage_{measure}"].values, r)
        assert_same_bits(order[f"order_{measure}"].values, r[3])
        assert_same_bits(result[measure].sel(arm="before").values, r[0])
        np.testing.assert_allclose(result[f"alone_{measure}"].sel(other="C"), r[1], rtol=1e-6)
        np.testing.assert_allclose(
            order[f"backward_transfer{suffix}"], sign * (r[3, 2] - r[1, 2] + r[3, 0] - r[2, 0]) / 2
        )
        np.testing.assert_allclose(
            order[f"forward_transfer{suffix}"], sign * (r[1, 0] - r[0, 0] + r[2, 1] - r[0, 1]) / 2
        )

    (axes,) = plot_stages(result, "C → A → B").axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["nothing", "C", "A", "B"]
    np.testing.assert_allclose(axes.lines[1].get_ydata(), order.stage_accuracy.sel(book="A").mean("seed"))
    with pytest.raises(ValueError, match=r"needs commute\(stages=True\)"):
        plot_stages(plain)


def test_regression_has_transfer_in_the_loss_alone():
    net = oe.MLP([3, 1], loss="mse")
    books = [random_data(net, seed=seed) for seed in (0, 1)]
    result = oe.commute(net, books, optimizer=oe.SGD(), carry_optimizer=False, stages=True)
    assert "backward_transfer_loss" in result
    assert not {"accuracy", "stage_accuracy", "backward_transfer"} & set(result)
    assert plot_stages(result).axes[0].get_ylabel() == "loss on training data"


@pytest.mark.parametrize("carries", [False, True])
@pytest.mark.parametrize("stopping", [{}, {"patience": 1, "stop_at_loss": 0.6, "record_every": 2}])
def test_commute_reads_each_book_by_the_recipe(carries, stopping):
    schedule = oe.schedules.cosine(warmup=2, steps=32 if carries else None)
    optimizer = oe.AdamW(0.3, clip_norm=0.5, lr_scale={"layers.0.bias": 0}, schedule=schedule)
    by_book = dict(zip("CBA", np.split(WEIGHTS, [12, 20])[::-1], strict=True))
    result = commute(
        optimizer=optimizer, carry_optimizer=carries, label_smoothing=0.1, example_weights=by_book, **stopping
    )
    for label, reading in zip(result.order.values, [(0, 1, 2), (2, 1, 0), (0, 2, 1)], strict=False):
        path = stages_of(
            reading, optimizer, carries, bool(stopping), label_smoothing=0.1, example_weights=WEIGHTS, **stopping
        )
        assert_same_bits(result.order_loss.sel(order=label).values, scores(path[-1], "loss"))


ORDERS = oe.orders.shuffled(len(DATA), epochs=6, seeds=range(5))
parallel = functools.partial(oe.train_parallel, NET, DATA, ORDERS, init=NET.init(0), batch_size=5, carry_optimizer=True)


def test_one_worker_trains_by_the_recipe_and_stops_as_train_does():
    optimizer = oe.SGD(2, 0.5, clip_norm=0.5, schedule=oe.schedules.linear(steps=36))
    recipe = {"label_smoothing": 0.1, "example_weights": np.outer(np.arange(1, 6), WEIGHTS), "held_out": TAILS[0]}
    recipe |= {"patience": 2, "stop_at_loss": 0.75, "record_every": 2, "dtype": "float64"}
    result = parallel(optimizer=optimizer, workers=1, merge_every=2, **recipe)
    expected = oe.train(NET, DATA, ORDERS, init=NET.init(0), optimizer=optimizer, batch_size=5, **recipe)
    assert len(set(expected.stopped_at)) > 2
    assert result.stopped_at.values.tolist() == expected.stopped_at.tolist()
    np.testing.assert_allclose(result.weights, expected.weights, rtol=1e-9)
    np.testing.assert_allclose(result.excess, 0, atol=1e-9)


def test_workers_leave_a_frozen_tensor_as_it_was_even_under_outer_decay():
    optimizer = oe.Muon(0.02, lr_scale={"layers.1.*": 0, "*.bias": 1})
    result = parallel(optimizer=optimizer, workers=3, merge_every=2, outer=oe.SGD(0.7, weight_decay=0.1))
    moved = {name: change.any() for name, change in NET.unflatten(result.weights.values - NET.init(0)).items()}
    assert [name for name in moved if not moved[name]] == ["layers.1.weight"]


@pytest.mark.parametrize("averages", [False, True])
def test_a_shared_start_moments_and_an_outer_schedule_against_pytorch(averages):
    result = parallel(
        optimizer=oe.Adam(0.05, schedule=oe.schedules.linear(steps=16)),
        workers=3,
        shared_steps=6,
        merge_every=4,
        average_moments=averages,
        outer=oe.SGD(1.2, 0.5, nesterov=True, schedule=oe.schedules.linear(end=0.25)),
        dtype="float64",
        compare=False,
    )
    steps, model = ORDERS[2].to_array(5).reshape(-1, 5), oe.to_torch(NET, NET.init(0).astype(float))

    def read(module, optimizer, batches, done):
        for step, batch in enumerate(batches, done):
            optimizer.param_groups[0]["lr"] = 0.05 * (1 - step / 16)
            x, y = torch.tensor(DATA.x[batch]).double(), torch.tensor(DATA.y[batch])
            torch.nn.functional.cross_entropy(module(x), y).backward()
            optimizer.step()
            optimizer.zero_grad()

    inner, outer = torch.optim.Adam(model.parameters()), torch.optim.SGD(model.parameters(), 1, 0.5, nesterov=True)
    read(model, inner, steps[:6], 0)
    workers = [copy.deepcopy((model, inner)) for _ in range(3)]
    for first, end, factor in [(0, 4, 1), (4, 8, 0.75), (8, 10, 0.5)]:
        for number, (module, optimizer) in enumerate(workers):
            module.load_state_dict(model.state_dict())
            read(module, optimizer, steps[6 + number :: 3][first:end], 6 + first)
        for shared, *own in zip(model.parameters(), *(module.parameters() for module, _ in workers), strict=True):
            shared.grad = (shared - sum(own) / 3).detach()
            for name in ("exp_avg", "exp_avg_sq") * averages:
                moments = [optimizer.state[tensor][name] for (_, optimizer), tensor in zip(workers, own, strict=True)]
                mean = sum(moments) / 3
                for moment in moments:
                    moment.copy_(mean)
        outer.param_groups[0]["lr"] = 1.2 * factor
        outer.step()
    np.testing.assert_allclose(result.weights[2], oe.from_torch(model)[1], rtol=1e-8)


def test_sharing_every_step_is_one_reader():
    result = parallel(optimizer=oe.Adam(0.05), workers=4, merge_every=2, shared_steps=36, outer=oe.SGD(0.5))
    assert not result.excess.values.any()


COSINE = oe.SGD(schedule=oe.schedules.cosine())
SHARING = {"workers": 2, "merge_every": 2}


@pytest.mark.parametrize(
    ("function", "keywords", "cause"),
    [
        (commute, {"optimizer": COSINE}, "one book or all; give it its steps, which for all are 32"),
        (commute, {"optimizer": oe.SGD(clip_norm=[1, 2])}, "clip_norm differs from run to run"),
        (commute, {"patience": 2}, "needs record_every"),
        (commute, {"patience": 2, "record_every": 1, "held_out": None}, "needs held_out"),
        (commute, {"example_weights": WEIGHTS}, "a vector for each of 3 books"),
        (commute, {"example_weights": [WEIGHTS] * 3}, r"example_weights\['A'\] has shape \(30,\), but the book has 12"),
        (parallel, SHARING | {"optimizer": COSINE}, "give it its steps"),
        (parallel, SHARING | {"patience": 2, "record_every": 1}, "needs held_out"),
        (parallel, SHARING | {"shared_steps": 37}, "shared_steps is 37"),
        (parallel, SHARING | {"average_moments": True, "carry_optimizer": False}, "needs carry_optimizer"),
        (parallel, SHARING | {"outer": oe.SGD(schedule=[1, 1])}, "2 factors, but there are 9 merges"),
        (parallel, SHARING | {"record_every": 1}, "needs patience or stop_at_loss"),
        (parallel, SHARING | {"outer": oe.SGD(clip_norm=1)}, "without clipping or scales"),
    ],
)
def test_what_could_mean_two_things_is_refused(function, keywords, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        function(**{"optimizer": oe.SGD(), "carry_optimizer": True} | keywords)
