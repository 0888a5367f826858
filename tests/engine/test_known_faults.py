"""Faults that users of other tools for training many networks have met."""

import numpy as np

import oracle
import orderengine as oe
from support import assert_same_bits, count_distinct, random_problem, run_python

NET = oe.MLP([4, 8, 3], activation="tanh")


def test_the_result_does_not_change_with_the_number_of_members():
    # With the choice of kernel left to the engine, which does depend on the number.
    problem = random_problem(NET, oe.Adam(0.05), runs=200)
    first = problem.select([0]).train().weights[0]
    for members in (2, 3, 16, 17, 200):
        assert_same_bits(problem.select(np.arange(members)).train().weights[0], first)


def test_the_same_seed_gives_the_same_weights_in_another_process():
    script = "print(oe.MLP([4, 8, 3], activation='tanh').init(7).tobytes().hex())"
    NET.init(range(5))
    assert run_python(script).stdout.strip() == NET.init(7).tobytes().hex()


def test_each_members_learning_rate_is_honoured(target):
    rates = np.arange(20) / 16
    problem = random_problem(NET, oe.SGD(rates), runs=1, steps=1)
    batch = oe.Dataset(problem.data.x[problem.orders[0]], problem.data.y[problem.orders[0]])
    expected = -rates[:, None] * oracle.gradient(NET, problem.init, batch)
    oracle.assert_close(problem.train(target).deltas, expected, "float32")


def test_a_list_of_seeds_gives_different_members():
    seeds = [0, 1, 2, 3, 2**32, 2**32 + 1, 2**63, 2**64 - 1]
    assert count_distinct(NET.init(seeds)) == len(seeds)
    for make in (oe.orders.shuffled, oe.orders.shuffled_once, oe.orders.with_replacement):
        problem = random_problem(NET, runs=1).but(orders=make(30, seeds=seeds))
        assert count_distinct(problem.train().weights) == len(seeds)


def test_only_the_member_with_examples_is_updated(target):
    problem = random_problem(NET, oe.AdamW(0.05), runs=19)
    for member in range(19):
        orders = np.where(np.arange(19)[:, None] == member, problem.orders, -1)
        moved = problem.but(orders=orders).train(target).deltas.any(axis=1)
        assert np.flatnonzero(moved).tolist() == [member]


def test_one_seeds_second_epoch_is_not_the_next_seeds_first():
    for make in (oe.orders.shuffled, oe.orders.with_replacement):
        for n in (20, 300):
            assert count_distinct(make(n, epochs=8, seeds=range(8)).to_array().reshape(64, n)) == 64


def test_a_resumed_run_sees_the_same_order(target):
    problem = random_problem(NET, batch_size=4).but(orders=oe.orders.shuffled(30, epochs=3, seeds=[5, 6]))
    halfway = problem.train(target, steps=(0, 11))
    rest = problem.but(orders=problem.orders.to_array(4)[:, 44:], init=halfway.weights)
    assert_same_bits(problem.train(target, init=halfway.state, steps=(11, None)).deltas, rest.train(target).deltas)


def test_a_resumed_run_does_not_reset_adam(target):
    problem = random_problem(NET, oe.Adam(0.05))
    halfway, whole = problem.train(target, steps=(0, 3)), problem.train(target)
    assert_same_bits(problem.train(target, init=halfway.state, steps=(3, 6)).weights, whole.weights)
    assert not np.allclose(problem.train(target, init=halfway.weights, steps=(3, 6)).weights, whole.weights, atol=1e-3)


def test_a_short_last_batch_is_not_weighted_as_a_full_one(target):
    problem = random_problem(NET, batch_size=8).but(orders=np.arange(9))
    first = problem.but(orders=np.arange(8)).train(target)
    last = problem.but(orders=[8], batch_size=1, init=first.state).train(target)
    whole = problem.train(target)
    assert_same_bits(whole.weights, last.weights)
    np.testing.assert_allclose(whole.loss, (8 * first.loss + last.loss) / 9, rtol=1e-12)


def test_a_forked_child_does_not_hang():
    script = """
        import os, signal

        def both():
            results = train(50, runs=32, threads=2), train(1, runs=1, threads=2, kernel="crew")
            assert [result.threads for result in results] == [2, 2]
            return [result.weights.tobytes() for result in results]

        before = both()
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(0 if both() == before else 1)
        print(os.waitpid(child, 0)[1], both() == before)
    """
    assert run_python(script).stdout.split() == ["0", "True"]
