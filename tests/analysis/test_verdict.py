"""The intervals and the verdict behind `orderengine commute`."""

import numpy as np
import pytest

from orderengine.analysis.intervals import Estimate, estimate
from orderengine.analysis.verdict import Measurements, judge

JITTER = np.array([-0.001, 0, 0.001])


@pytest.mark.parametrize(
    ("values", "mean", "reach"), [([1, 3], 2, 12.7062), ([1, 2, 3, 4, 5], 3, 2.77645 * 0.5**0.5), ([4, 4], 4, 0)]
)
def test_intervals_match_tables_of_students_t(values, mean, reach):
    assert estimate(values) == Estimate(mean, pytest.approx((mean - reach, mean + reach), rel=1e-5), 0)


def test_an_interval_stops_at_what_is_possible():
    assert estimate([1, 3], lowest=0).interval == pytest.approx((0, 14.7062), rel=1e-5)


def test_diverged_seeds_are_counted_and_left_out():
    assert estimate([np.nan, 5, np.inf]) == Estimate(5, None, 2)
    assert estimate([np.nan]) == Estimate(None, None, 1)


def measurements(order=2.0, rounding=1e-5, overlap=0, **losses):
    losses = {"before": 4, "AB": 1.9, "BA": 2.1, "mixed": 2, "sum": 2, "mean": 2} | losses
    distance = {"order": order + JITTER, "rounding": np.full(3, rounding), "reshuffle": np.ones(3)}
    return Measurements(
        {arm: np.full((2, 3), loss) for arm, loss in losses.items()}, distance, np.ones(3), overlap + JITTER
    )


@pytest.mark.parametrize(
    ("changes", "answer"),
    [
        ({"order": 1.2}, "matters"),
        ({"order": 1.05}, "negligible"),
        ({"order": 1.1}, "undecided"),
        ({"order": 2, "rounding": 2}, "negligible"),
        ({"order": np.array([2, 2, np.nan])}, "undecided"),
        ({"order": 2, "mixed": 5}, "undecided"),
    ],
)
def test_the_order_verdict_follows_its_rule(changes, answer):
    assert judge(measurements(**changes)).order.answer == answer


@pytest.mark.parametrize(
    ("order", "forgotten", "answer", "is_overruled"),
    [
        (1.05, 0.3 + JITTER, "matters", True),
        (1.05, -0.3 + JITTER, "matters", True),
        (1.1, 0.3 + JITTER, "matters", True),
        (1.2, 0.3 + JITTER, "matters", False),
        (1.2, JITTER, "matters", False),
        (1.05, 0.01 + JITTER, "negligible", False),
        (1.05, 0.3 + 200 * JITTER, "undecided", True),
    ],
)
def test_books_that_score_worse_when_read_first_do_not_commute(order, forgotten, answer, is_overruled):
    last = np.full(3, 2.0)
    verdict = judge(measurements(order, AB=np.array([last + forgotten, last]), BA=np.array([last, last + forgotten])))
    assert (verdict.order.answer, verdict.rests_on_recency) == (answer, is_overruled)
    assert verdict.recency.effect.mean == pytest.approx(forgotten[1], abs=1e-12)


@pytest.mark.parametrize("arm", ["sum", "mean", "mixed"])
@pytest.mark.parametrize(
    ("loss", "answer"),
    [(2.03, "worse"), (1.97, "better"), (2.01, "same"), (2.02, "undecided"), (np.array([3, 3, np.nan]), "undecided")],
)
def test_the_loss_verdicts_follow_their_rule(arm, loss, answer):
    findings = judge(measurements(**{arm: loss + JITTER})).against_sequential
    expected = {"sum": "same", "mean": "same", "mixed": "same", arm: answer}
    assert {name: finding.answer for name, finding in findings.items()} == expected
