"""Each rule against a small example worked from its definition."""

import numpy as np
import pytest

import oracle
import orderengine as oe
from support import random_data


@pytest.mark.parametrize(
    ("deltas", "method", "options", "expected"),
    [
        ([[1, 2], [3, -6]], "sum", {}, [4, -4]),
        ([[1, 2], [3, -6]], "mean", {}, [2, -2]),
        ([[1, 2], [3, -6]], "sum", {"scale": 0.25}, [1, -1]),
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
    np.testing.assert_allclose(merged[1, 2], oe.merge(deltas[1, 2], method), rtol=1e-6)
    assert np.isnan(merged[0, 1]).all()


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "message"),
    [
        (([1, 2],), {}, ValueError, r"must be \(..., books, P\)"),
        (([[1]], "ties"), {"density": 0}, ValueError, "density is 0"),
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
