"""Orders that leave examples out."""

import pickle

import numpy as np
import pytest
from scipy import stats

import orderengine as oe
from orderengine.orders import folds, leave_out, shuffled, subsets
from support import assert_same_bits, random_problem


def cases(n, **order):
    return [
        subsets(n, keep=0.6, seeds=[4, 5, 6], **order),
        subsets(n, keep=[1, n // 2, n], seeds=9, **order),
        leave_out(n, [-1, 0, n - 1], **order),
        leave_out(n, [[5, 1, 5], [], range(n - 1)], **order),
        folds(n, 3, **order),
    ]


@pytest.mark.parametrize("n", [7, 300, 5000])
@pytest.mark.parametrize("order_seeds", [0, [1, 2, 3]])
def test_every_other_example_stays_in_its_slot(n, order_seeds):
    whole = np.broadcast_to(shuffled(n, epochs=2, seeds=order_seeds).to_array(4), (3, 2 * (n + -n % 4)))
    for orders in cases(n, epochs=2, order_seeds=order_seeds):
        is_member = np.take_along_axis(orders.membership(), whole, 1)
        assert_same_bits(orders.to_array(4), np.where(is_member, whole, -1))
        assert_same_bits(pickle.loads(pickle.dumps(orders[[2, 0]])).to_array(4), orders.to_array(4)[[2, 0]])


def test_each_run_has_the_members_that_were_asked_for():
    share, counts, single, groups, dealt = (orders.membership() for orders in cases(301))
    assert share.sum(axis=1).tolist() == [181] * 3
    assert counts.sum(axis=1).tolist() == [1, 150, 301]
    assert (counts[0] <= counts[1]).all()
    assert [np.flatnonzero(~row).tolist() for row in single] == [[], [0], [300]]
    assert [np.flatnonzero(~row).tolist() for row in groups] == [[1, 5], [], list(range(300))]
    assert (~dealt).sum(axis=0).tolist() == [1] * 301
    assert (~dealt).sum(axis=1).tolist() == [101, 100, 100]
    assert np.argmin(folds(7, 3, seed=None).membership(), axis=0).tolist() == [0, 0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("n", [20, 400])
def test_subsets_are_uniform_and_apart_from_the_order(n):
    runs = 4000
    members = subsets(n, keep=0.5, seeds=range(runs)).membership()
    assert stats.chi2.sf(np.square(2 * members.sum(axis=0) - runs).sum() / runs, n - 1) > 1e-3
    both = (members[:, :-1] & members[:, 1:]).mean()
    assert both == pytest.approx((n / 2 - 1) / (n - 1) / 2, abs=0.005)
    assert 0.2 < (subsets(n, keep=0.5, seeds=0, order_seeds=0).to_array()[0, : n // 2] >= 0).mean() < 0.8


def test_they_train_as_their_arrays_do(target):
    problem = random_problem(oe.MLP([3, 4, 2]), oe.SGD(0.1, schedule=oe.schedules.linear()), runs=3, batch_size=2)
    for orders in cases(29, epochs=2):
        assert_same_bits(problem.but(orders=orders).train(target), problem.but(orders=orders.to_array(2)).train())


def test_many_runs_need_no_array():
    for orders in (subsets(60_000, keep=0.5, seeds=range(10_000)), leave_out(60_000, np.arange(10_000))):
        assert len(pickle.dumps(orders)) < 100_000
        assert orders[-1].membership().sum() in (30_000, 59_999)


def test_any_orders_have_a_membership():
    orders = oe.orders.blocks([2, 1, 2], [[0], [2]]) + np.array([[-1], [2]])
    assert orders.membership(6).astype(int).tolist() == [[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 1, 0]]
    drawn = oe.orders.with_replacement(50, 10, epochs=3, seeds=1)
    assert np.flatnonzero(drawn.membership()).tolist() == sorted(set(drawn.to_array()[0].tolist()))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: subsets(9, keep=10, seeds=0), "keep is 10, but must be from 1 to 9"),
        (lambda: subsets(9, keep=5.0, seeds=0), "keep is 5.0"),
        (lambda: subsets(9, keep=0.01, seeds=0), "keep is 0.01"),
        (lambda: subsets(9, keep=np.nan, seeds=0), "keep is nan"),
        (lambda: leave_out(9, [9]), "examples has 9, but each must be a number from 0 to 8"),
        (lambda: leave_out(9, [1.5]), "examples has 1.5"),
        (lambda: leave_out(9, []), "at least one run"),
        (lambda: leave_out(3, [True, False, True]), "boolean mask"),
        (lambda: folds(9, 1), "k is 1"),
        (lambda: folds(9, 10), "k is 10, but must be at most 9"),
        (lambda: folds(9, 3).membership(8), "n is 8, but must be at least 9"),
    ],
)
def test_bad_arguments_are_refused(make, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        make()
