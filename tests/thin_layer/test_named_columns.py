"""Data sets that meet are matched by the names of their columns."""

import copy
import pickle

import numpy as np
import pandas as pd
import pyarrow
import pytest

import orderengine as oe
from orderengine._data import joined, matched
from support import assert_same_bits

X = pd.DataFrame(np.random.default_rng(0).standard_normal((12, 3)), columns=["a", "b", "c"])
Y = pd.DataFrame(np.random.default_rng(1).standard_normal((12, 2)), columns=["u", "v"])
DATA = oe.Dataset(X, Y)
TURNED = oe.Dataset(X[["b", "c", "a"]], Y[["v", "u"]])


def labelled(*labels):
    """Each column holds its own position."""
    return oe.Dataset(pd.DataFrame([range(len(labels))], columns=list(labels)), [0])


def held_out_loss(held_out):
    net = oe.MLP([3, 4, 2], loss="mse")
    return oe.train(net, DATA, range(12), init=net.init(0), optimizer=oe.SGD(0.1), held_out=held_out).held_out_loss


def test_a_data_set_knows_its_columns():
    assert DATA.columns == oe.Dataset(pyarrow.table(X), Y).columns == ("a", "b", "c")
    assert oe.Dataset(X.to_numpy(), Y).columns is None
    assert labelled("columns", "column_names").columns == ("columns", "column_names")


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda data: pickle.loads(pickle.dumps(data))])
def test_held_out_columns_are_matched_by_name(duplicate):
    assert_same_bits(held_out_loss(duplicate(TURNED)), held_out_loss(oe.Dataset(X.to_numpy(), Y.to_numpy())))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X.rename(columns={"b": "B"}), Y, r"held_out.x lacks the columns \['b'\] and has the extra columns \['B'\]"),
        (X.assign(id=1), Y, r"held_out.x has the extra columns \['id'\]"),
        (X, Y.rename(columns={"u": "w"}), r"held_out.y lacks the columns \['u'\]"),
    ],
)
def test_other_columns_are_refused(x, y, message):
    with pytest.raises(ValueError, match=message):
        held_out_loss(oe.Dataset(x, y))


def test_what_has_no_names_goes_by_position():
    for one, other in [
        (TURNED, oe.Dataset(X.to_numpy(), Y.to_numpy())),
        (labelled(0, 1, 2), labelled("c", "b", "a")),
        (labelled(0, 1, 2), labelled(1, 2, 3)),
        (oe.Dataset(X, Y[["u"]]), oe.Dataset(X, Y[["v"]])),
    ]:
        assert matched(one, other, "one") is one
        assert matched(other, one, "other") is other


def test_rows_go_by_position_and_an_index_in_another_order_is_pointed_out():
    shuffled = X.sample(frac=1, random_state=0)
    with pytest.warns(UserWarning, match="same index in different orders"):
        assert oe.Dataset(shuffled, Y).y.tolist() == DATA.y.tolist()
    assert oe.Dataset(shuffled, Y.loc[shuffled.index]).y.tolist() == DATA.y[shuffled.index].tolist()
    assert len(oe.Dataset(X[6:], Y[6:].reset_index(drop=True))) == 6


@pytest.mark.parametrize(
    "index",
    [
        pd.period_range("2020-01", periods=2, freq="M"),
        pd.date_range("2020-01", periods=2, tz="UTC"),
        pd.interval_range(0, 2),
        pd.MultiIndex.from_arrays([["b", "a"]]),
        pd.CategoricalIndex([1, 2]),
    ],
    ids=lambda index: type(index).__name__,
)
def test_indexes_of_any_two_types_go_together(index):
    for of_x, of_y in [(index, ["a", "b"]), (["a", "b"], index)]:
        assert oe.Dataset(pd.DataFrame({"v": [1.0, 2.0]}, of_x), pd.Series([1, 0], of_y)).y.tolist() == [1, 0]
    with pytest.warns(UserWarning, match="different orders"):
        oe.Dataset(pd.DataFrame({"v": [1.0, 2.0]}, index), pd.Series([1, 0], index[::-1]))


def test_default_labels_still_show_that_columns_have_moved():
    found = matched(labelled(2, 0, 1), labelled(0, 1, 2), "moved")
    assert (found.x.tolist(), found.columns) == ([[1, 2, 0]], (0, 1, 2))


def test_a_repeated_name_is_taken_only_where_nothing_has_moved():
    twice = labelled("a", "a", "b")
    assert matched(twice, labelled("a", "a", "b"), "twice") is twice
    for other in (labelled("a", "b", "a"), labelled("a", "b")):
        with pytest.raises(ValueError, match=r"twice.x.*\['a'\] name several"):
            matched(twice, other, "twice")


def test_joined_data_sets_follow_the_first_names():
    whole = joined([oe.Dataset(pd.DataFrame(X.to_numpy()), Y.to_numpy()), DATA, TURNED])
    assert whole.columns == ("a", "b", "c")
    np.testing.assert_array_equal(whole.x, pd.concat([X] * 3))
    np.testing.assert_array_equal(whole.y, pd.concat([Y] * 3))
    np.testing.assert_array_equal(matched(TURNED, whole, "turned").y, Y)


def test_labels_join_whether_or_not_they_are_a_column():
    assert joined([oe.Dataset([[0]], [1]), oe.Dataset([[0], [0]], [[2], [3]])]).y.tolist() == [1, 2, 3]
