"""A run's figures have the same bits alone and among others, in any layout, and past NumPy's buffer of 8,192."""

import functools
from fractions import Fraction

import numpy as np
import pytest

import orderengine as oe
from orderengine.analysis import sums
from orderengine.analysis.verdict import Measurements
from support import assert_same_bits, random_data

NET = oe.MLP([4, 1100, 3], activation="tanh")
BOOKS = [random_data(NET, 4, seed=seed) for seed in range(9)]
METHODS = ["sum", "mean", "ties", "dare", "adasum", "fisher", "second_order"]
each_type = pytest.mark.parametrize("dtype", ["float32", "float64"])


def arrays(result):
    return {name: variable.values for name, variable in result.data_vars.items()}


def shared(init, order):
    settings = {"optimizer": oe.SGD(0.01), "carry_optimizer": False, "workers": 2, "merge_every": 1}
    return oe.train_parallel(NET, BOOKS[0], order, init=init, merge="adasum", dtype=init.dtype, **settings)


CALLS = {
    "train_parallel": lambda a, b: arrays(shared(a, np.arange(4))),
    "score_merge": lambda a, b: arrays(oe.analysis.score_merge(NET, a, b / 8, a / 8, BOOKS[0])),
    "predict_order": lambda a, b: vars(oe.analysis.predict_order(NET, a, *BOOKS[:3], lr=0.01, batch_size=2)),
    "noise_scale": lambda a, b: {"scale": oe.analysis.noise_scale(NET, a, BOOKS[0])},
    "barrier": lambda a, b: arrays(oe.analysis.barrier(NET, a, b, BOOKS[0], points=3)),
}


@each_type
@pytest.mark.parametrize("name", CALLS)
def test_a_run_alone_and_among_others(name, dtype):
    first, second = NET.init(range(6)).astype(dtype).reshape(2, 3, -1) / 3
    together = CALLS[name](first, second)
    for run in ([0], [2]):
        assert_same_bits(CALLS[name](first[run], second[run]), {key: rows[run] for key, rows in together.items()})


@each_type
def test_a_seed_of_commute_alone_and_among_others(dtype):
    settings = {"optimizer": oe.SGD(0.01), "carry_optimizer": False, "batch_size": 4, "max_orders": 2}
    run = functools.partial(oe.commute, NET, BOOKS, merges=METHODS, dtype=dtype, **settings)
    alone, together = run(seeds=[5], threads=1).drop_dims("statistic"), run(seeds=[4, 5]).drop_dims("statistic")
    assert_same_bits(arrays(alone), arrays(together.sel(seed=[5])))
    assert_same_bits(Measurements.of(alone).loss, {arm: row[1:] for arm, row in Measurements.of(together).loss.items()})


@pytest.mark.parametrize("method", METHODS[:-1])
def test_a_merge_in_any_layout(method):
    deltas = np.random.default_rng(0).normal(size=(20, 9000))
    merged = [
        oe.merge(rows, method, **{"fisher": np.square(rows)} if method == "fisher" else {})
        for rows in (deltas, np.asfortranarray(deltas))
    ]
    assert_same_bits(*merged)


def test_populations_in_any_layout_and_any_blocks():
    values = np.random.default_rng(0).normal(size=(9, 10, 900))
    assert_same_bits(*(arrays(oe.analysis.split_variance(grid)) for grid in (values, np.asfortranarray(values))))
    weights = values.reshape(9, -1)
    distances = oe.analysis.pairwise_distances(weights)
    assert_same_bits(oe.analysis.pairwise_distances(np.asfortranarray(weights), memory=1), distances)


@pytest.mark.parametrize("terms", [1, 7, 8, 27, 8192, 8203])
def test_the_order_of_an_inner_product_is_fixed(terms):
    """Weights that the adasum merge has trained depend on it."""
    first, second = np.random.default_rng(terms).normal(size=(2, terms))
    products, expected = (first * second).tolist(), 0.0
    for block in (products[at : at + 8192] for at in range(0, terms, 8192)):
        whole, chains = len(block) // 8 * 8, [0.0, 0.0]
        turns = [group + place for group in range(0, whole, 8) for place in (6, 7, 4, 5, 2, 3, 0, 1)]
        for term in [*turns, *range(whole, len(block))]:
            chains[term % 2] += block[term]
        expected += chains[0] + chains[1]
    assert sums.dot(first, second) == sums.dot_table(first[np.newaxis], second[np.newaxis]).item() == expected


def test_an_exact_product_is_the_same_in_any_order_of_its_terms():
    random = np.random.default_rng(0)
    rows, others = random.normal(size=(2, 3, 500)) * [[1e-30], [1], [1e30]]
    turns = random.permutation(500)
    product = sums.exact_product(rows, others)
    assert_same_bits(sums.exact_product(rows[:, turns], others[:, turns]), product)
    exact = np.vectorize(Fraction)
    np.testing.assert_allclose(product, (exact(rows) @ exact(others).T).astype(float), rtol=1e-10)


def test_the_critical_batch_size_in_any_order_of_its_points():
    sizes, steps = np.array([[1, 4, 16, 64, 256], [5000, 1200, 420, 170, 131]])
    assert oe.analysis.critical_batch_size(sizes, steps) == oe.analysis.critical_batch_size(sizes[::-1], steps[::-1])
