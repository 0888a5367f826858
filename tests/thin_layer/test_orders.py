"""Each kind of lazy order against a plain statement of its meaning."""

import itertools

import numpy as np
import pytest
from hypothesis import given, strategies

from orderengine import orders
from support import run_python

SEEDS = [11, 12]
book_sizes = strategies.lists(strategies.integers(1, 12) | strategies.integers(250, 400), min_size=1, max_size=4)
batch_sizes = strategies.integers(1, 15)
epoch_counts = strategies.integers(1, 3)
optional_seeds = strategies.none() | strategies.integers(0, 2**64 - 1)


def padded(passes, batch_size):
    """The passes end to end, each filled up to a whole step."""
    return [slot for examples in passes for slot in [*examples, *[-1] * (-len(examples) % batch_size)]]


def one_pass(sizes, book, seed, epoch):
    """A book's examples as they lie, or as that book alone is shuffled in that epoch."""
    examples = list(range(sum(sizes[:book]), sum(sizes[: book + 1])))
    if seed is None:
        return examples
    shuffled = orders.blocks(sizes, [book], seeds=seed, first_epoch=epoch).to_array()[0].tolist()
    assert sorted(shuffled) == examples
    return shuffled


def assert_means(lazy, batch_size, expected):
    array = lazy.to_array(batch_size)
    assert array.dtype == np.int64
    assert array.tolist() == expected
    assert len(lazy) == lazy.runs == len(expected)
    assert lazy.n_steps(batch_size) * batch_size == len(expected[0])


def test_small_examples():
    assert_means(orders.sequential(3, epochs=2), 2, [[0, 1, 2, -1, 0, 1, 2, -1]])
    assert_means(orders.blocks([1, 3], [1, 0]), 2, [[1, 2, 3, -1, 0, -1]])
    assert_means(orders.alternating([5, 2], 2), 3, [[0, 1, 5, 6, 2, 3, 4, -1, -1]])


@given(strategies.integers(1, 40), epoch_counts, batch_sizes)
def test_sequential(n, epochs, batch_size):
    assert_means(orders.sequential(n, epochs=epochs), batch_size, [padded([range(n)] * epochs, batch_size)])


@given(strategies.integers(1, 600), epoch_counts, batch_sizes, strategies.integers(0, 5))
def test_shuffled(n, epochs, batch_size, first):
    expected = [padded([one_pass([n], 0, seed, first + k) for k in range(epochs)], batch_size) for seed in SEEDS]
    assert_means(orders.shuffled(n, epochs=epochs, seeds=SEEDS, first_epoch=first), batch_size, expected)


@given(strategies.integers(1, 600), epoch_counts, batch_sizes)
def test_shuffled_once(n, epochs, batch_size):
    expected = [padded([one_pass([n], 0, seed, 0)] * epochs, batch_size) for seed in SEEDS]
    assert_means(orders.shuffled_once(n, epochs=epochs, seeds=SEEDS), batch_size, expected)


@given(strategies.integers(1, 50), strategies.none() | strategies.integers(1, 90), epoch_counts, batch_sizes)
def test_with_replacement(n, length, epochs, batch_size):
    draws = orders.with_replacement(n, 90, epochs=epochs, seeds=SEEDS).to_array().reshape(2, epochs, 90)
    assert 0 <= draws.min() <= draws.max() < n
    expected = [padded(run[:, : length or n].tolist(), batch_size) for run in draws]
    assert_means(orders.with_replacement(n, length, epochs=epochs, seeds=SEEDS), batch_size, expected)


@given(book_sizes, epoch_counts, batch_sizes, optional_seeds, strategies.data())
def test_blocks(sizes, epochs, batch_size, seed, data):
    visits = strategies.lists(strategies.integers(0, len(sizes) - 1), min_size=4, max_size=4)
    sequences = data.draw(strategies.none() | strategies.lists(visits, min_size=1, max_size=3))
    expected = []
    for sequence in sequences or [range(len(sizes))]:
        next_epoch = [itertools.count(2) for _ in sizes]
        passes = [one_pass(sizes, book, seed, next(next_epoch[book])) for book in sequence for _ in range(epochs)]
        expected.append(padded(passes, batch_size))
    longest = max(map(len, expected))
    lazy = orders.blocks(sizes, sequences, epochs=epochs, seeds=seed, first_epoch=2)
    assert_means(lazy, batch_size, [padded([run], longest) for run in expected])


def interleaved(books, block_length):
    firsts = range(0, max(map(len, books)), block_length)
    return [example for first in firsts for book in books for example in book[first : first + block_length]]


@given(book_sizes, strategies.integers(1, 20) | strategies.just(10**15), epoch_counts, batch_sizes, optional_seeds)
def test_alternating(sizes, block_length, epochs, batch_size, seed):
    each_epoch = [[one_pass(sizes, book, seed, 1 + epoch) for book in range(len(sizes))] for epoch in range(epochs)]
    expected = padded([interleaved(books, block_length) for books in each_epoch], batch_size)
    assert_means(
        orders.alternating(sizes, block_length, epochs=epochs, seeds=seed, first_epoch=1), batch_size, [expected]
    )


def test_orders_longer_than_one_task_of_the_expansion():
    sizes = [30_000, 100, 9_001]
    books = [one_pass(sizes, book, 3, 0) for book in range(3)]
    assert_means(orders.alternating(sizes, 7, seeds=3), 5, [padded([interleaved(books, 7)], 5)])
    assert_means(orders.blocks(sizes, seeds=3), 7, [padded(books, 7)])


@pytest.mark.parametrize("block_length", [pytest.param(1, marks=pytest.mark.slow), 4])
def test_many_books_of_very_different_sizes_alternate(block_length):
    sizes = [*np.random.default_rng(0).integers(1, 30, 1100), 20_000, *[2] * 600]
    books = np.split(orders.blocks(sizes, seeds=3).to_array()[0], np.cumsum(sizes)[:-1])
    expected = padded([interleaved([book.tolist() for book in books], block_length)], 5)
    assert_means(orders.alternating(sizes, block_length, seeds=3), 5, [expected])


def test_many_visits_and_many_parts():
    sizes, sequences = [3, 50, 8], np.random.default_rng(0).integers(0, 3, (3, 1300))
    expected = [padded([one_pass(sizes, book, None, 0) for book in sequence], 4) for sequence in sequences]
    expected = [padded([run], max(map(len, expected))) for run in expected]
    assert_means(orders.blocks(sizes, sequences), 4, expected)
    assert_means(orders.blocks(sizes, sequences)[[2, 0]], 4, expected[::-2])
    lengths = [0, 0, *range(200), 0]
    assert_means(orders.concatenate(*map(np.arange, lengths)), 4, [padded(map(range, lengths), 4)])


def test_millions_of_visits_or_books_take_seconds_of_cpu_time():
    """Each would take hours if its cost grew with the square."""
    run_python("""
        import resource
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
        many = np.arange(2_000_000) % 2
        assert oe.orders.blocks([5, 5], many)[0].to_array()[0, -1] == 9
        assert oe.orders.alternating([2] * 300_000).to_array()[0, -2] == 599_997
    """)


@given(batch_sizes)
def test_concatenation_pads_to_a_whole_step_and_broadcasts(batch_size):
    first, second, third = orders.shuffled(7, seeds=SEEDS), [3, -1, 3], np.array([[1, 2], [4, 0]])
    expected = [padded([one_pass([7], 0, SEEDS[run], 0), second, third[run]], batch_size) for run in range(2)]
    assert_means(orders.concatenate(first, second, third), batch_size, expected)
    assert_means(orders.concatenate([first, second, third]), batch_size, expected)
    assert_means(first + second + third, batch_size, expected)


def test_an_array_or_a_list_may_come_first_in_a_sum():
    for first in ([2, 2], np.array([2, 2])):
        assert_means(first + orders.sequential(2), 1, [[2, 2, 0, 1]])


def test_a_concatenation_keeps_its_own_copy_of_an_array():
    array = np.array([0, 1, 2])
    lazy = orders.concatenate(array)
    array[:] = 9
    assert_means(lazy, 1, [[0, 1, 2]])


@pytest.mark.parametrize("sizes", [[20, 30], [300, 400]])
def test_a_books_shuffle_does_not_depend_on_its_place(sizes):
    forward, backward = (orders.blocks(sizes, sequence, seeds=SEEDS).to_array() for sequence in ([0, 1], [1, 0]))
    assert (np.roll(backward, sizes[0], axis=1) == forward).all()
    assert (forward[:, : sizes[0]] == orders.shuffled(sizes[0], seeds=SEEDS).to_array()).all()


@pytest.mark.parametrize("n", [20, 300])
def test_books_of_one_size_get_different_shuffles(n):
    first, second = orders.blocks([n, n], seeds=0).to_array().reshape(2, n)
    assert (first != second - n).any()


@pytest.mark.parametrize("selection", [1, -1, [2, 0, 2], slice(1, None), np.array([True, False, True])], ids=str)
def test_selecting_runs_selects_rows(selection):
    lazy = orders.concatenate(
        orders.shuffled(5, seeds=range(3)),
        orders.blocks([2, 3], [[0, 1], [1, 0], [0, 1]], seeds=9),
        orders.alternating([2, 3]),
        orders.sequential(4),
        np.arange(6).reshape(3, 2),
    )
    assert_means(lazy[selection], 2, np.atleast_2d(lazy.to_array(2)[selection]).tolist())


@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_selecting_the_shorter_runs_keeps_their_step_numbers(batch_size):
    lazy = orders.blocks([2, 7], [[0, 0], [1, 1], [0, 1]], seeds=4) + orders.sequential(3)
    rows = lazy.to_array(batch_size)
    assert_means(lazy[[0, 2]], batch_size, rows[[0, 2]].tolist())
    assert_means(lazy[[0, 2]][0], batch_size, rows[[0]].tolist())


@pytest.mark.parametrize("lazy", [orders.sequential(3), orders.alternating([1, 2]), orders.concatenate([0, 1, 2])])
def test_one_order_can_be_repeated(lazy):
    assert_means(lazy[[0, 0]], 1, [[0, 1, 2]] * 2)


@pytest.mark.parametrize(
    "seeds",
    [range(9, 0, -4), (9, 5, 1), np.array([9, 5, 1], ">u2"), np.arange(10)[::-4], [np.int8(9), 5, 1]],
    ids=str,
)
def test_seeds_may_be_any_sequence_of_integers(seeds):
    assert_means(orders.shuffled(9, seeds=seeds), 1, [one_pass([9], 0, seed, 0) for seed in (9, 5, 1)])


def test_a_range_of_the_largest_seeds():
    seeds = range(2**64 - 3, 2**64)
    assert_means(orders.shuffled(9, seeds=seeds), 1, [one_pass([9], 0, seed, 0) for seed in seeds])


def test_a_million_long_orders_need_no_array():
    lazy = orders.shuffled(10**9, epochs=1000, seeds=range(10**6))
    assert (lazy.runs, lazy.n_steps(7)) == (10**6, 1000 * (10**9 // 7 + 1))
