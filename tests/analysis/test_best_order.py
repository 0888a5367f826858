"""The search for an order, against training every order in one call."""

import itertools

import numpy as np
import pytest

import orderengine as oe
from orderengine.analysis import ordering

NET = oe.Network([oe.nn.Linear(4, 8), oe.nn.Activation("tanh"), oe.nn.Dropout(0.1), oe.nn.Linear(8, 3)])
SIZE, SEEDS = 12, [3, 4]
SETTINGS = {"optimizer": oe.SGD(0.1, 0.5), "carry_optimizer": True, "batch_size": 4, "seeds": SEEDS}


def problem(count):
    random = np.random.default_rng(count)
    y = np.concatenate([random.choice(3, SIZE, p=shares) for shares in random.dirichlet([0.5] * 3, count)])
    y = np.concatenate([y, np.arange(60) % 3])
    data = oe.Dataset(np.eye(3, 4)[y] + 0.5 * random.standard_normal((len(y), 4)), y)
    return {str(book): data[book * SIZE : (book + 1) * SIZE] for book in range(count)}, data[:-60], data[-60:]


def true_losses(count, readings, seeds):
    """(readings, seeds)"""
    _, data, target = problem(count)
    keys = np.tile(seeds, len(readings))
    orders = oe.orders.blocks([SIZE] * count, np.repeat(readings, len(seeds), axis=0), seeds=keys)
    result = oe.train(
        NET, data, orders, init=NET.init(keys), optimizer=SETTINGS["optimizer"], batch_size=4, dropout_seeds=keys
    )
    return oe.evaluate(NET, result.weights, target).loss.reshape(-1, len(seeds))


def search(count, budget, **keywords):
    books, _, target = problem(count)
    return oe.analysis.best_order(NET, books, **{"target": target, "budget": budget} | SETTINGS | keywords)


def readings_of(found):
    return [tuple(map(int, label.split(" → "))) for label in found["tried"].values]


@pytest.mark.parametrize("worst", [False, True])
def test_it_lands_among_the_best_hundredth_at_a_twentieth_of_the_cost(worst):
    sign, every = -1 if worst else 1, list(itertools.permutations(range(7)))
    losses = dict(zip(every, sign * true_losses(7, every, SEEDS).mean(axis=1), strict=True))
    found = search(7, 685, worst=worst)
    order = tuple(map(int, found["order"].values))
    assert sum(loss < losses[order] for loss in losses.values()) < 50
    assert sign * found["search_loss"] == losses[order]
    assert (sign * found["tried_loss"]).values.tolist() == [losses[reading] for reading in readings_of(found)]
    low, high = found["gain_summary"].sel(statistic=["low", "high"]).values
    assert high < 0 if worst else low > 0


@pytest.mark.parametrize(("count", "budget"), [(2, 2), (2, 9), (4, 1000), (6, 7), (6, 61), (12, 150)])
def test_it_pays_once_for_each_prefix_and_keeps_its_budget(count, budget):
    found = search(count, budget)
    prefixes = {reading[: length + 1] for reading in readings_of(found) for length in range(count)}
    assert len(prefixes) == found.attrs["spent"] <= budget
    assert len(prefixes) > budget - count or len(found["tried"]) == np.prod(range(1, count + 1))


def test_fresh_seeds_read_the_order_found_the_one_given_and_their_own():
    found = search(5, 40, fresh_seeds=[8, 9])
    own = oe.orders.shuffled(5, seeds=[8, 9]).to_array(1)
    expected = true_losses(5, [found["order"].values.astype(int), range(5), *own], [8, 9])
    assert found["loss"].values.tolist() == [*expected[:2].tolist(), expected[2:].diagonal().tolist()]


def test_an_optimizer_that_restarts_reads_as_in_commute():
    books, _, target = problem(3)
    settings = SETTINGS | {"carry_optimizer": False}
    every = oe.analysis.commute(NET, books, held_out=[target] * 3, **settings | {"seeds": [*SEEDS, 8]})
    losses = every["order_loss"].isel(book=0)
    found = search(3, 99, fresh_seeds=[8], **settings)
    assert found["search_loss"] == losses.sel(seed=SEEDS).mean("seed").min()
    assert found["loss"].sel(arm="found").item() == losses.sel(order=" → ".join(found["order"].values), seed=8)


def test_with_little_room_for_prefixes_the_losses_are_still_right(monkeypatch):
    monkeypatch.setattr(ordering, "_BYTES_KEPT", 0)
    found = search(6, 200)
    assert found.attrs["spent"] <= 200
    assert found["tried_loss"].values.tolist() == true_losses(6, readings_of(found), SEEDS).mean(axis=1).tolist()


def test_threads_change_nothing_and_progress_rises_to_the_end():
    seen = []
    assert search(6, 80, threads=1, progress=seen.append).identical(search(6, 80, backend="reference"))
    assert seen == sorted(seen)
    assert seen[0] < 0.1 < seen[-1] == 1


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"budget": 3}, "one order of 4 books costs 4 readings"),
        ({"fresh_seeds": range(9)}, "the seed 3 is among both"),
        ({"init": NET.init(SEEDS)}, "must be one row"),
        ({"target": (np.zeros((2, 5)), [0, 1])}, "target"),
        ({"optimizer": oe.SGD([0.1, 0.2])}, "lr differs from run to run"),
        ({"optimizer": oe.SGD(0.1, schedule=oe.schedules.cosine())}, "which for all are 12"),
        ({"optimizer": oe.SGD(1e30, weight_decay=1)}, "diverged on all"),
    ],
)
def test_bad_arguments_are_refused_by_name(keywords, cause):
    with pytest.raises(ValueError, match=cause):
        search(4, **{"budget": 20} | keywords)
