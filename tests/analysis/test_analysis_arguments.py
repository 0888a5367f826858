"""What one function takes, all take; columns are matched by name; and no wrong shape broadcasts."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch

import orderengine as oe
from orderengine import analysis
from support import assert_same_bits, random_data

NET = oe.MLP([3, 4, 2], activation="tanh")
BOOKS = [random_data(NET, 12, seed=seed) for seed in range(3)]
DATA = BOOKS[0]
WEIGHTS = NET.init(range(3)).astype(np.float64)
TRAINING = {"optimizer": oe.SGD(0.1), "carry_optimizer": False, "batch_size": 2}


def parallel(data, held_out=None, init=WEIGHTS, workers=2):
    settings = {"init": init, "workers": workers, "merge_every": 2, "held_out": held_out}
    return oe.train_parallel(NET, data, np.arange(12), **settings, **TRAINING).loss.values


def second_order(held, books=BOOKS):
    needs = {"weights": held(WEIGHTS[0]), "lr": held([0.1, 0.2, 0.3]), "steps": held([1.0, 2.0, 1.0])}
    return oe.merge(held(WEIGHTS), "second_order", net=NET, books=books, **needs)


WITH_ARRAYS = {
    "scale": lambda held: oe.merge(held(WEIGHTS), scale=held([[0.5], [2.0], [1.0]])),
    "one scale": lambda held: oe.merge(WEIGHTS, "ties", scale=held(0.5), density=held(0.5)),
    "fisher merge": lambda held: oe.merge(WEIGHTS, "fisher", fisher=held(WEIGHTS**2)),
    "second_order": second_order,
    "score_merge": lambda held: analysis.score_merge(NET, *map(held, WEIGHTS), DATA).loss_gap.values,
    "predict_order": lambda held: (
        analysis.predict_order(NET, held(WEIGHTS), *BOOKS, lr=held(0.1), batch_size=2, at="path").difference
    ),
    "commute": lambda held: oe.commute(NET, BOOKS, init=held(WEIGHTS), seeds=range(3), **TRAINING).loss.values,
    "train_parallel": lambda held: parallel(DATA, init=held(WEIGHTS)),
    "noise_scale": lambda held: analysis.noise_scale(NET, held(WEIGHTS), DATA),
    "barrier": lambda held: analysis.barrier(NET, held(WEIGHTS), held(WEIGHTS[0]), DATA, aligned=True).loss.values,
    "pairwise_distances": lambda held: analysis.pairwise_distances(held(WEIGHTS)),
    "split_variance": lambda held: analysis.split_variance(held(WEIGHTS)).variance.values,
    "critical_batch_size": lambda held: np.array(analysis.critical_batch_size(held([1.0, 4.0]), held([9.0, 3.0]))),
    "plot_trajectories": lambda held: analysis.plot_trajectories(held([WEIGHTS] * 2)).axes[0].lines[0].get_xydata(),
}


@pytest.mark.parametrize("name", WITH_ARRAYS)
def test_tensors_that_track_gradients(name):
    assert_same_bits(
        WITH_ARRAYS[name](lambda values: torch.tensor(np.array(values), requires_grad=True)),
        WITH_ARRAYS[name](np.array),
    )


def as_sparse(values):
    return scipy.sparse.csr_matrix(values) if np.ndim(values) == 2 else values


def as_list_of_tensors(values):
    return [torch.tensor(row, requires_grad=True) for row in np.array(values)] if np.ndim(values) else values


@pytest.mark.parametrize("held", [as_sparse, as_list_of_tensors])
def test_sparse_matrices_and_lists_of_tensors(held):
    for call in WITH_ARRAYS.values():
        assert_same_bits(call(held), call(lambda values: np.array(values) if np.ndim(values) else values))
    for call in WITH_BOOKS.values():
        assert_same_bits(call(*((held(book.x), book.y) for book in BOOKS)), call(*BOOKS))


WITH_BOOKS = {
    "books": lambda a, b, c: oe.commute(NET, [a, b, c], seeds=0, **TRAINING).loss.values,
    "held_out": lambda a, b, c: oe.commute(NET, [a, a], held_out=[b, c], seeds=0, **TRAINING).loss.values,
    "bracket": lambda a, b, c: oe.bracket(NET, WEIGHTS, a, b),
    "target": lambda a, b, c: analysis.predict_order(NET, WEIGHTS, a, b, c, lr=0.1, batch_size=2).loss_difference,
    "train_parallel": lambda a, b, c: parallel(a, b),
    "second_order": lambda a, b, c: second_order(np.array, [a, b, c]),
}


def framed(book, columns):
    return pd.DataFrame(book.x, columns=list("uvw"))[list(columns)], book.y


@pytest.mark.parametrize("name", WITH_BOOKS)
def test_columns_are_matched_by_name(name):
    books = [framed(book, columns) for book, columns in zip(BOOKS, ["uvw", "wuv", "vwu"], strict=True)]
    assert_same_bits(WITH_BOOKS[name](*books), WITH_BOOKS[name](*BOOKS))
    with pytest.raises(ValueError, match=r"lacks the columns \['w'\]"):
        WITH_BOOKS[name](books[0], (books[1][0].rename(columns={"w": "z"}), books[1][1]), books[2])


@pytest.mark.parametrize("column", range(2))
def test_labels_may_be_a_column_in_some_books(column):
    books = [(book.x, book.y[:, np.newaxis] if place % 2 == column else book.y) for place, book in enumerate(BOOKS)]
    for call in WITH_BOOKS.values():
        assert_same_bits(call(*books), call(*BOOKS))


def test_a_book_without_names_does_not_keep_the_others_apart():
    run = WITH_BOOKS["books"]
    assert_same_bits(run(DATA, framed(BOOKS[1], "uvw"), framed(BOOKS[2], "wvu")), run(*BOOKS))


@pytest.mark.parametrize(
    "call",
    [
        lambda data: analysis.fisher(NET, WEIGHTS, data),
        lambda data: analysis.noise_scale(NET, WEIGHTS, data),
        lambda data: analysis.barrier(NET, *WEIGHTS[:2], data).loss.values,
        lambda data: analysis.score_merge(NET, *WEIGHTS, data).loss.values,
    ],
)
def test_a_pair_will_do_for_a_data_set(call):
    assert_same_bits(call((DATA.x, DATA.y)), call(DATA))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: analysis.score_merge(NET, WEIGHTS, np.ones((3, 1)), WEIGHTS, DATA), r"merged has shape \(3, 1\)"),
        (lambda: analysis.score_merge(NET, WEIGHTS, WEIGHTS, WEIGHTS[:2], DATA), "sequential has 2 runs, but weights"),
        (lambda: analysis.barrier(NET, WEIGHTS, [0.0], DATA), r"second has shape \(1, 1\)"),
        (lambda: analysis.align(NET, WEIGHTS, [0.0]), r"to has shape \(1, 1\)"),
        (lambda: analysis.predict_order(NET, WEIGHTS, *BOOKS, lr=[1, 2], batch_size=2), "one for each of 3 runs"),
        (lambda: oe.merge(WEIGHTS, "second_order", net=NET, weights=0, books=BOOKS, lr=1), r"weights has shape \(\)"),
    ],
)
def test_shapes_that_would_broadcast_wrongly(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_one_merge_is_scored_from_several_starts():
    scores = analysis.score_merge(NET, WEIGHTS, WEIGHTS[0], WEIGHTS[1], DATA)
    assert_same_bits(scores.loss.values, oe.evaluate(NET, WEIGHTS + WEIGHTS[0], DATA).loss)
