"""The parts that a study is made of."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import orderengine as oe
from orderengine import studies
from orderengine.studies import kit
from support import assert_same_bits

ACCURACY = np.array([[0.7, 1, 1], [0, 0, 0.3], [0.5, 0.51, 0.52]])
X = np.random.default_rng(0).standard_normal((240, 3)) * [1, 3, 0.1]
Y = (X[:, 0] > 0).astype(int)
FRAME = pd.DataFrame(X, columns=list("uvw"))


def outcome(panels, **figures):
    return kit.Outcome(claim="", finding="", method="", limits="", figures=figures, panels=panels, runs=0, diverged=0)


def panels(values, x=(1, 2, 3), grid=None, **options):
    return [
        kit.Rows("Rows", "x", "y", ["a", "b", "c"], {"": values}, **options),
        kit.Curves("Curves", "x", "y", x, {"line": values}, **options),
        kit.Grid("Grid", "x", "y", ["a", "b", "c"], ["row"], "colour", [values] if grid is None else grid),
    ]


def test_whiskers_and_bands_stop_at_what_is_possible():
    rows, curves, _ = (part.axes[0] for part in outcome(panels(ACCURACY, within=(0, 1))).plot().subfigs)
    free = np.transpose(stats.t.interval(0.95, 2, ACCURACY.mean(axis=1), stats.sem(ACCURACY, axis=1)))
    assert free.min() < 0 < 1 < free.max()
    np.testing.assert_allclose(np.array(rows.collections[0].get_segments())[..., 0], free.clip(0, 1), atol=1e-12)
    band = curves.collections[0].get_paths()[0].vertices[:, 1]
    np.testing.assert_allclose(np.unique(band), np.unique(free.clip(0, 1)))


@pytest.mark.parametrize(
    ("seeds", "notes"),
    [
        (
            3,
            [
                "Means of 3 seeds; whiskers are 95% t intervals",
                "Means of 3 seeds; bands are 95% t intervals",
                "Means of 3 seeds",
            ],
        ),
        (1, ["One seed, so no intervals", "One seed, so no intervals", "One seed"]),
    ],
)
def test_a_panel_says_how_many_seeds_and_what_a_whisker_is(seeds, notes):
    assert [part.axes[0].get_title() for part in outcome(panels(ACCURACY[:, :seeds])).plot().subfigs] == notes


def test_tensors_give_the_report_that_arrays_give(tmp_path):
    def report(name, held):
        parts = panels(held(ACCURACY), held([1.0, 2.0, 3.0]), held([ACCURACY]))
        studies.write_report({"mine": outcome(parts, one=kit.Measure("", held(ACCURACY[0])))}, tmp_path / name)
        return (tmp_path / name / "mine.json").read_text()

    saved = report("tensors", lambda values: torch.tensor(np.array(values), requires_grad=True))
    assert saved == report("arrays", np.array)
    assert json.loads(saved)["panels"][0]["series"] == {"": ACCURACY.tolist()}


def test_none_is_a_lost_seed(tmp_path):
    measure = kit.Measure("", json.loads("[1, null, 3]"))
    assert (measure.mean, measure.lost) == (2, 1)
    page = studies.write_report({"mine": outcome([], one=measure)}, tmp_path)
    assert "1 of 3 seeds lost" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "make",
    [
        lambda: kit.Rows("Title", "x", "y", ["a"], {"": ACCURACY}),
        lambda: kit.Curves("Title", "x", "y", [1, 2, 3], {"line": ACCURACY[0]}),
        lambda: kit.Grid("Title", "x", "y", ["a"], ["a", "b", "c"], "colour", [ACCURACY]),
    ],
)
def test_values_must_fit_their_labels(make):
    with pytest.raises(ValueError, match=r"'Title' has shape .*, seeds\)"):
        make()


def test_columns_keep_their_names_and_are_matched():
    kept, _ = kit.hold_out((FRAME, Y), 100)
    _, rest = kit.hold_out(oe.Dataset(FRAME[list("wuv")], Y), 100)
    expected = kit.hold_out(oe.Dataset(X, Y), 100)
    assert_same_bits(kit.match([kept, rest])[1].x, expected[1].x)
    assert_same_bits(kit.join([kept, rest]).x, np.vstack([part.x for part in expected]))


@pytest.mark.parametrize("name", ["forgetting", "commutator"])
def test_a_study_matches_its_pair(name):
    pairs = [(X[:120], Y[:120]), (X[120:], Y[120:])], [(FRAME[:120], Y[:120]), (FRAME[120:][list("wuv")], Y[120:])]
    plain, named = (studies.run(name, seeds=2, pair=pair)[name].as_json() for pair in pairs)
    assert named == plain


def test_labels_may_be_a_column():
    assert kit.classifier((X, Y[:, np.newaxis]), [4]).widths == kit.classifier(oe.Dataset(X, Y), [4]).widths
    assert kit.join([(X, Y), (X, Y[:, np.newaxis])]).y.tolist() == [*Y, *Y]
