"""What must hold of the order of books, in float64."""

import functools

import numpy as np
import pytest

import orderengine as oe
from support import assert_same_bits, random_data

NET = oe.MLP([5, 8, 3], activation="tanh")
START = NET.init(0).astype(np.float64)
BOOKS = [random_data(NET, 20, seed=seed) for seed in range(3)]
LINEAR = oe.MLP([5, 3], loss="mse")


def joined(books):
    return oe.Dataset(np.concatenate([book.x for book in books]), np.concatenate([book.y for book in books]))


def delta(sequence, lr, momentum=0, net=NET, books=BOOKS, batch_size=20):
    order = oe.orders.blocks([20] * len(books), ["ABC".index(letter) for letter in sequence])
    settings = {"optimizer": oe.SGD(lr, momentum), "batch_size": batch_size, "dtype": "float64"}
    return oe.train(net, joined(books), order, init=net.init(0), **settings).deltas[0]


@pytest.mark.parametrize(
    ("quantity", "slope"),
    [
        (lambda lr: delta("AB", lr) - delta("BA", lr), 2),
        (lambda lr: delta("AB", lr) - delta("BA", lr) - lr**2 * oe.bracket(NET, START, *BOOKS[:2])[0], 3),
        (lambda lr: delta("AB", lr) - delta("A", lr) - delta("B", lr), 2),
        (lambda lr: delta("AB", lr, 0.9) - delta("BA", lr, 0.9), 1),
        (lambda lr: delta("ABBA", lr) - delta("BAAB", lr), 3),
    ],
)
def test_slopes(quantity, slope):
    rates = np.geomspace(1e-2, 1e-3, 5)
    norms = [np.linalg.norm(quantity(lr)) for lr in rates]
    assert np.polyfit(np.log(rates), np.log(norms), 1)[0] == pytest.approx(slope, abs=0.05)


@pytest.mark.parametrize(("momentum", "carry", "commutes"), [(0, True, True), (0.9, False, True), (0.9, True, False)])
def test_books_with_disjoint_features_commute_unless_momentum_is_carried(momentum, carry, commutes):
    masks = np.arange(5) < 2, np.arange(5) >= 2
    net = oe.MLP([5, 3], loss="mse", bias=False)
    books = [(book.x * mask, np.zeros((20, 3))) for book, mask in zip(BOOKS, masks, strict=False)]
    result = oe.commute(
        net, books, optimizer=oe.SGD(0.05, momentum), carry_optimizer=carry, batch_size=4, dtype="float64"
    )
    assert (result.delta_norm > 0.01).all()
    assert (result.commutator[1] == 0).all() == commutes


@pytest.mark.parametrize("order", ["ABC", "CAB"])
def test_the_second_order_merge_of_a_linear_model_is_the_sequential_run(order):
    read = functools.partial(delta, lr=0.3, net=LINEAR)
    alone, truth = [read(book) for book in "ABC"], read(order)
    needs = {"net": LINEAR, "weights": LINEAR.init(0), "books": BOOKS, "lr": 0.3}
    merged = oe.merge(alone, "second_order", order=["ABC".index(letter) for letter in order], **needs)
    assert np.abs(merged - truth).max() < 1e-10 < 1e-3 < np.abs(oe.merge(alone) - truth).max()


PARALLEL = {"init": NET.init([0, 1]), "batch_size": 5, "dtype": "float64"}
ORDERS = oe.orders.shuffled(60, epochs=2, seeds=[4, 5])


@pytest.mark.parametrize("optimizer", [oe.Adam(0.01, schedule=np.linspace(1, 0, 24)), oe.SGD(0.1, 0.9)])
def test_one_worker_is_one_reader(optimizer):
    share = functools.partial(
        oe.train_parallel, NET, joined(BOOKS), ORDERS, optimizer=optimizer, workers=1, merge_every=5
    )
    reader = oe.train(NET, joined(BOOKS), ORDERS, optimizer=optimizer, **PARALLEL)
    result = share(carry_optimizer=True, **PARALLEL)
    assert np.abs(result.weights - reader.weights).max() < 1e-10
    assert np.abs(result.excess).max() < 1e-10
    assert np.abs(share(carry_optimizer=False, **PARALLEL).weights - reader.weights).max() > 1e-3


@pytest.mark.parametrize(("outer", "same"), [(None, oe.SGD(0.1)), (oe.SGD(0.7, 0.9, True), oe.SGD(0.07, 0.9, True))])
def test_a_mean_after_every_step_is_a_large_batch(outer, same):
    settings = {"optimizer": oe.SGD(0.1), "carry_optimizer": False, "workers": 4, "merge_every": 1, "outer": outer}
    result = oe.train_parallel(NET, joined(BOOKS), ORDERS, **settings, **PARALLEL)
    large = oe.train(NET, joined(BOOKS), ORDERS, optimizer=same, **PARALLEL | {"batch_size": 20})
    assert np.abs(result.weights - large.weights).max() < 1e-10


@pytest.mark.parametrize("shares", ["interleaved", "contiguous"])
def test_a_worker_with_nothing_to_read_has_no_say(shares):
    settings = {"optimizer": oe.SGD(0.1), "carry_optimizer": False, "merge_every": 1, "shares": shares}
    result = oe.train_parallel(NET, joined(BOOKS), ORDERS, workers=[24, 31], compare=False, **settings, **PARALLEL)
    assert_same_bits(*result.weights.values)


@pytest.mark.parametrize(("scale", "merge_every"), [([[1], [0]], 12), ([1, 0], 12), ([[1], [0]], 5)])
def test_a_worker_with_a_scale_of_zero_has_no_say(scale, merge_every):
    """There are as many runs as workers, and the scale must go to the workers."""
    settings = {"optimizer": oe.SGD(0.1), "carry_optimizer": False, "workers": 2, "shares": "contiguous"}
    rule = {"method": "sum", "scale": scale}
    result = oe.train_parallel(NET, joined(BOOKS), ORDERS, merge=rule, merge_every=merge_every, **settings, **PARALLEL)
    first_half = oe.train(NET, joined(BOOKS), ORDERS, optimizer=oe.SGD(0.1), steps=(0, 12), **PARALLEL)
    np.testing.assert_allclose(result.weights, first_half.weights, atol=1e-12)


def test_scales_follow_the_workers_that_are_left():
    settings = {"optimizer": oe.SGD(0.1), "carry_optimizer": False, "workers": 5, "merge_every": 1}
    each, one = (
        oe.train_parallel(NET, joined(BOOKS), ORDERS, merge={"scale": scale}, **settings, **PARALLEL).weights
        for scale in ([0.5] * 5, 0.5)
    )
    np.testing.assert_allclose(each, one, atol=1e-12)


def test_workers_with_the_second_order_merge_equal_one_reader_of_a_linear_model():
    settings = {"optimizer": oe.SGD(0.1), "carry_optimizer": False, "workers": 5, "merge_every": 1}
    inputs = {"init": LINEAR.init([0, 1]), "batch_size": 5, "dtype": "float64"}
    result = oe.train_parallel(LINEAR, joined(BOOKS), ORDERS, merge="second_order", **settings, **inputs)
    assert np.abs(result.excess).max() < 1e-10


def test_a_frontier_has_an_axis_for_each_sequence():
    share = functools.partial(
        oe.train_parallel, NET, joined(BOOKS), ORDERS, optimizer=oe.SGD(0.1), carry_optimizer=False, **PARALLEL
    )
    frontier = share(workers=[1, 2, 5], merge_every=[2, 100], shares="contiguous", merge="fisher")
    assert frontier.loss.dims == ("workers", "merge_every", "run")
    one = share(workers=2, merge_every=2, shares="contiguous", merge="fisher")
    assert_same_bits(one.weights.values, frontier.weights.sel(workers=2, merge_every=2).values)
    assert len(oe.analysis.plot_frontier(frontier).axes[0].lines) == 3

    halves = [
        oe.train(NET, joined(BOOKS), ORDERS, optimizer=oe.SGD(0.1), steps=part, **PARALLEL).deltas
        for part in ((0, 12), (12, 24))
    ]
    added = share(workers=2, merge_every=100, shares="contiguous", merge="sum")
    np.testing.assert_allclose(added.weights, PARALLEL["init"] + sum(halves), atol=1e-12)


@pytest.mark.parametrize("at", ["start", "path"])
def test_a_rate_for_each_run_goes_to_the_runs(at):
    """With as many runs as weights, the rates would fit the weights too."""
    net = oe.MLP([2, 1], loss="mse")
    books, rates = [random_data(net, 8, seed=seed) for seed in range(3)], [0.01, 0.02, 0.05]
    predict = functools.partial(oe.analysis.predict_order, batch_size=2, at=at)
    together = predict(net, net.init(range(3)), *books, lr=np.array(rates)).difference
    for run, lr in enumerate(rates):
        np.testing.assert_allclose(together[run], predict(net, net.init(run), *books, lr=lr).difference[0], rtol=1e-6)


@pytest.mark.parametrize(("at", "batch_size", "tolerance"), [("start", 20, 0.01), ("start", 2, 0.1), ("path", 2, 0.05)])
def test_the_predicted_effect_of_order(at, batch_size, tolerance):
    ab, ba = (delta(sequence, 0.002, batch_size=batch_size) for sequence in ("AB", "BA"))
    predicted = oe.analysis.predict_order(NET, START, *BOOKS, lr=0.002, batch_size=batch_size, at=at)
    assert np.linalg.norm(predicted.difference[0] - (ab - ba)) < tolerance * np.linalg.norm(ab - ba)
    losses = oe.evaluate(NET, START + np.array([ab, ba]), BOOKS[2]).loss
    assert predicted.loss_difference[0] == pytest.approx(losses[0] - losses[1], rel=3 * tolerance)
