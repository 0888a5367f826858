"""The overlap of books, against its formula in PyTorch and against the law behind it."""

import itertools

import numpy as np
import pytest
import torch

import orderengine as oe
from orderengine.analysis import overlap, overlaps
from support import assert_same_bits

NET = oe.Transformer(7, 4, dim=8, heads=2, layers=1)
TOKENS = np.random.default_rng(0).integers(7, size=(30, 5))
DATA = oe.Dataset(TOKENS[:, :-1], np.where(TOKENS[:, 1:] == 0, -1, TOKENS[:, 1:]))
START = NET.init(range(2))
DELTAS = 0.1 * NET.init(range(2, 8)).reshape(2, 3, -1)


def test_the_formula():
    for start, deltas, found in zip(START, DELTAS, overlap(NET, START, DELTAS, DATA), strict=True):
        z = [oe.to_torch(NET, start + delta)(torch.tensor(DATA.x).long())[DATA.y >= 0] for delta in (0, *deltas)]
        pairs = itertools.permutations(z[1:], 2)
        terms = sum(((one.softmax(1) - z[0].softmax(1)) * (other - z[0])).sum(1) for one, other in pairs)
        assert found == pytest.approx(terms.mean().item() / 2, rel=1e-4)


def test_where_logits_add_it_is_the_loss_that_the_books_do_not_explain():
    net, random = oe.MLP([5, 4]), np.random.default_rng(0)
    data = oe.Dataset(random.standard_normal((50, 5)), random.integers(4, size=50))
    start, deltas = random.standard_normal(24), 1e-3 * (random.standard_normal((3, 24)) + random.standard_normal(24))
    before, together, *alone = oe.evaluate(net, start + np.vstack([0 * start, deltas.sum(axis=0), deltas]), data).loss
    expected = (together - before) - sum(loss - before for loss in alone)
    assert overlap(net, start, deltas, data) == pytest.approx([expected], rel=0.01)


def test_a_run_has_the_same_bits_alone_and_in_pieces(monkeypatch):
    whole = overlap(NET, START, DELTAS, DATA)
    monkeypatch.setattr(overlaps, "_LOGITS_AT_ONCE", 100)
    assert_same_bits(overlap(NET, START[1], DELTAS[1], DATA, threads=1), whole[1:])


def test_one_book_has_none_and_a_diverged_one_is_nan():
    deltas = DELTAS.copy()
    deltas[0, 1] = np.nan
    assert np.isnan(overlap(NET, START, deltas, DATA)).tolist() == [True, False]
    assert overlap(NET, START, DELTAS[0, :1], DATA).tolist() == [0, 0]


def test_commute_gives_that_of_the_books_read_alone():
    books, recipe = [DATA[:12], DATA[12:]], {"optimizer": oe.SGD(0.3), "batch_size": 3}
    result = oe.commute(NET, books, seeds=range(2), carry_optimizer=False, **recipe)
    alone = [oe.orders.blocks([12, 18], [book], seeds=range(2)) for book in (0, 1)]
    deltas = np.stack([oe.train(NET, DATA, order, init=START, **recipe).deltas for order in alone], axis=1)
    assert result["overlap"].values == pytest.approx(overlap(NET, START, deltas, DATA))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((oe.MLP([2, 1], loss="mse"), START, DELTAS, DATA), "loss is 'mse'"),
        ((NET, START, DELTAS[0, 0], DATA), r"must be \(books, P\)"),
        ((NET, START, DELTAS[..., 1:], DATA), "deltas has shape"),
        ((NET, NET.init(range(3)), DELTAS, DATA), "deltas has 2 runs, but weights has 3"),
        ((NET, START, DELTAS, (DATA.x, -np.ones_like(DATA.y))), "every label of data is -1"),
    ],
)
def test_bad_input_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        overlap(*arguments)
