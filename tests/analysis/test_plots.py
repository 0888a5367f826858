"""Pictures of many books stay legible and honest."""

import functools
import itertools

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

import orderengine as oe
from support import random_data

NET = oe.MLP([4, 3])


@functools.cache
def commuted(count, name=None):
    books = [random_data(NET, 4, seed=seed) for seed in range(count)]
    named = {name.format(index): book for index, book in enumerate(books)} if name else books
    return oe.commute(NET, named, optimizer=oe.SGD(0.3), carry_optimizer=False, seeds=range(3), max_orders=30)


def assert_legible(figure):
    renderer, axes = FigureCanvasAgg(figure).get_renderer(), figure.axes[0]
    figure.draw_without_rendering()
    labels = [label.get_window_extent(renderer) for label in axes.get_yticklabels()]
    for box in [*labels, *(text.get_window_extent(renderer) for text in [axes.title, *figure.texts])]:
        assert all(figure.bbox.contains(*corner) for corner in box.corners())
    assert not any(one.overlaps(other) for one, other in itertools.pairwise(labels))
    assert axes.get_position().width > 0.5


@pytest.mark.parametrize("books", [(12,), (12, "The wonderful chapter {}.txt"), (40,)])
def test_labels_fit(books):
    assert_legible(oe.analysis.plot_orders(commuted(*books)))
    assert_legible(oe.analysis.plot_heat_map(commuted(*books)))


def test_the_key_gives_the_best_order_back():
    result = commuted(12, "The wonderful chapter {}.txt")
    figure = oe.analysis.plot_orders(result)
    note, _, *lines = figure.get_supxlabel().replace("\N{NO-BREAK SPACE}", " ").splitlines()
    key = dict(entry.split(": ") for line in lines for entry in line.split("   "))
    best = " → ".join(key[letter] for letter in figure.axes[0].get_yticklabels()[0].get_text().split())
    assert best == result.order_loss.mean(["book", "seed"]).idxmin().item()
    assert note == "Means of 3 seeds; whiskers are 95% bootstrap intervals."


def test_the_orders_between_the_best_and_the_worst_are_drawn():
    result = commuted(12)
    axes = oe.analysis.plot_orders(result).axes[0]
    points = np.vstack([axes.collections[1].get_offsets()[:24], axes.lines[0].get_xydata()])
    from_the_top = points[points[:, 1].argsort(), 0]
    np.testing.assert_allclose(from_the_top, np.sort(result.order_loss.mean(["book", "seed"])))
    assert axes.get_yticklabels()[12].get_text() == "6 orders between"
    assert axes.get_title().startswith("A sample of 30 of the 479,001,600 orders")


def test_a_large_heat_map_marks_diverged_seeds():
    result = commuted(12).copy(deep=True)
    result.alone_loss.loc[{"other": "C", "book": "A", "seed": 1}] = np.nan
    (crosses,) = oe.analysis.plot_heat_map(result, "alone_loss").axes[0].lines
    assert (crosses.get_xydata().tolist(), crosses.get_label()) == ([[2, 0]], "up to 1 diverged")
