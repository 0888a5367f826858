"""Each rule against a small example worked from its definition."""

import numpy as np
import pytest

import oracle
import orderengine as oe
from support import assert_same_bits, random_data


@pytest.mark.parametrize(
    ("deltas", "method", "options", "expected"),
    [
        ([[1, 2], [3, -6]], "sum", {}, [4, -4]),
        ([[1, 2], [3, -6]], "mean", {}, [2, -2]),
        ([[1, 2], [3, -6]], "sum", {"scale": 0.25}, [1, -1]),
        ([[1, 2, 4], [3, -6, 8]], "sum", {"scale": [[0.25], [0.5]]}, [1.75, -2.5, 5]),
        ([[1, 2, 4], [3, -6, 8]], "sum", {"scale": [0.25, 0.5]}, [1.75, -2.5, 5]),
        ([[1, 2], [3, -6]], "mean", {"scale": [[1], [3]]}, [5, -8]),
        ([[1, 2, 4], [3, -6, 8]], "sum", {"scale": [1, 0, 2]}, [4, 0, 24]),
        ([[1, 2, 4], [3, -6, 8]], "sum", {"scale": [[1, 0, 2]]}, [4, 0, 24]),
        ([[1, 2], [3, -6]], "sum", {"scale": [[1, 0], [0, 1]]}, [1, -6]),
        ([[4, 1], [-3, 1]], "ties", {"density": 1, "scale": [[1], [2]]}, [-6, 1.5]),
        # Trimmed: [4, 0, -3, 0], [2, 0, 5, 0] and [-7, 6, 0, 0]. The elected signs: -, +, + and none.
        ([[4, 1, -3, 0.5], [2, -1, 5, 1], [-7, 6, 1, 2]], "ties", {"density": 0.5}, [-7, 6, 5, 0]),
        ([[4, 1], [2, -1], [-1, 0]], "ties", {"density": 1}, [3, 0]),
        ([[1, 2, 4], [5, 0, 8]], "fisher", {"fisher": [[3, 1, 0], [1, 0, 0]]}, [2, 2, 6]),
        ([[2, 0], [0, 3]], "adasum", {}, [2, 3]),
        ([[2, 2], [2, 2]], "adasum", {}, [2, 2]),
        ([[1, 0], [1, 1]], "adasum", {}, [1.25, 0.75]),  # (1 - 1/2) a + (1 - 1/4) b
        ([[1, 0], [1, 0], [1, 1], [0, 0]], "adasum", {}, [1.25, 0.75]),
    ],
)
def test_worked_examples(deltas, method, options, expected):
    assert oe.merge(deltas, method, **options).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("books", [1, 3])
def test_ties_keeps_its_density_of_equal_entries_from_all_over_the_network(books):
    signs = np.sign(np.random.default_rng(0).normal(size=(books, 1000)))
    merged = oe.merge(signs, "ties", density=0.2)
    kept = np.flatnonzero(merged)
    assert len(kept) == 200
    assert merged[kept].tolist() == np.sign(signs.sum(axis=0))[kept].tolist()
    assert np.bincount(kept // 250).min() > 30


def test_ties_draws_lots_only_among_the_smallest_that_it_keeps():
    deltas = np.array([[[1, -1, 5, 1, 0.5, -1, -7, 1]], [[0, 0, 0, 3, 0, 0, 0, 0]]])
    crowded, sparse = oe.merge(deltas, "ties", density=0.5)
    assert sorted(np.abs(crowded)) == [0, 0, 0, 0, 1, 1, 5, 7]
    assert sparse.tolist() == deltas[1, 0].tolist()


@pytest.mark.parametrize(
    ("runs", "scale", "expected"),
    [
        (3, [[1], [10]], [21, 21, 21]),
        (3, [[1], [2], [3]], [3, 6, 9]),
        (2, [[[1], [10]]], [21, 21]),
        (2, [[[1]], [[10]]], [3, 30]),
    ],
)
def test_a_scale_finds_its_axis_among_runs(runs, scale, expected):
    deltas = np.ones((runs, 2, 5)) * [[1], [2]]
    assert oe.merge(deltas, scale=scale).tolist() == [[value] * 5 for value in expected]


def test_a_rate_for_each_book_may_be_a_column():
    net = oe.MLP([3, 2], loss="mse")
    books, start = [random_data(net, seed=seed) for seed in range(2)], net.init(0).astype(np.float64)
    first, second = (-lr * oe.gradient(net, start, book) for lr, book in zip((0.1, 0.3), books, strict=True))
    in_turn = first - 0.3 * oe.gradient(net, start + first, books[1])
    merged = oe.merge([first[0], second[0]], "second_order", net=net, weights=[start], books=books, lr=[[0.1], [0.3]])
    np.testing.assert_allclose(merged, in_turn[0], atol=1e-12)


def test_dare_drops_independently_and_rescales():
    merged = oe.merge(np.ones((2, 100_000)) * [[1], [10]], "dare", drop=0.75)
    values, counts = np.unique(merged, return_counts=True)
    assert values.tolist() == [0, 4, 40, 44]
    assert counts / 100_000 == pytest.approx([9 / 16, 3 / 16, 3 / 16, 1 / 16], abs=0.005)


@pytest.mark.parametrize("method", ["sum", "mean", "ties", "dare", "adasum"])
def test_leading_axes_are_independent_and_a_diverged_book_shows(method):
    deltas = np.random.default_rng(0).normal(size=(2, 3, 5, 40)).astype(np.float32)
    deltas[0, 1, 2, 3] = np.nan
    merged = oe.merge(deltas, method)
    assert (merged.shape, merged.dtype) == ((2, 3, 40), np.float32)
    assert_same_bits(merged[1, 2], oe.merge(deltas[1, 2], method))
    assert np.isnan(merged[0, 1]).all()


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "message"),
    [
        (([1, 2],), {}, ValueError, r"must be \(..., books, P\)"),
        (([[1]], "ties"), {"density": 0}, ValueError, "density is 0"),
        (([[1, 2]], "ties"), {"density": [0.5, 1]}, ValueError, "density has shape .* one number"),
        ((np.ones((2, 5)),), {"scale": np.ones((3, 1))}, ValueError, "one for each of 2 books"),
        ((np.ones((2, 2)),), {"scale": [1, 2]}, ValueError, r"another axis too.*\(2, 1\)"),
        ((np.ones((2, 2, 5)),), {"scale": [[1], [2]]}, ValueError, r"another axis too.*\(1, 2, 1\)"),
        (([[1]], "dare"), {"drop": 1}, ValueError, "drop is 1"),
        (([[1]], "fisher"), {}, TypeError, "'fisher' merge: missing"),
        (([[1]], "sum"), {"drop": 1}, TypeError, "unexpected keyword"),
    ],
)
def test_mistakes(arguments, options, kind, message):
    with pytest.raises(kind, match=message):
        oe.merge(*arguments, **options)


def test_a_merge_is_scored_in_weights_and_in_loss():
    net = oe.MLP([3, 2])
    data, (start, ours, truth) = random_data(net), net.init(range(3))
    scores = oe.analysis.score_merge(net, start, ours, truth, data)
    losses, _ = oracle.evaluate(net, [start + ours, start + truth], data)
    assert scores.relative_distance.item() == pytest.approx(np.linalg.norm(ours - truth) / np.linalg.norm(truth))
    assert scores.loss_gap.item() == pytest.approx(losses[0] - losses[1], abs=1e-6)
