"""From a table with categories and gaps to answers for new rows, against scikit-learn's own pipeline."""

import io
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import datasets, dummy, impute, metrics, pipeline, preprocessing

import orderengine as oe
from orderengine.cli import main
from orderengine.cli.spec import read_spec

WINE = """init_seeds = 10
[data]
path = "wine.csv"
held_out = 0.25
scale = "standard"
categorical = ["cellar"]
missing = "median"
[net]
hidden = [16]
[orders]
epochs = 30
seeds = 5
[optimizer]
lr = 0.01
"""
PREPARED = 'scale = "standard"\ncategorical = true\nmissing = "mean"\n'
SCALERS = {
    "standard": preprocessing.StandardScaler,
    "minmax": preprocessing.MinMaxScaler,
    "robust": preprocessing.RobustScaler,
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        assert main(list(arguments)) == status
        return capsys.readouterr()

    return run


def wine():
    rng, found = np.random.default_rng(0), datasets.load_wine(as_frame=True)
    table = found.data.mask(rng.random(found.data.shape) < 0.01)
    table.insert(3, "cellar", rng.choice(["North", "South", "by the gate"], len(table)))
    table.loc[[4, 90], "cellar"] = None
    return table.assign(grape=np.array(["Barolo", "Grignolino", "Barbera"])[found.target])


def save(data=PREPARED, net="", top="init_seeds = 4"):
    Path("spec.toml").write_text(f'{top}\n[data]\npath = "t.csv"\n{data}\n[net]\nhidden = [4]\n{net}\n', "utf-8")


def encoded(trained, rows, scale="standard", missing="mean"):
    """Each column by itself, through scikit-learn."""
    columns = []
    for name in trained.columns[:-1]:
        steps = impute.SimpleImputer(strategy=missing), SCALERS[scale]()
        if name == "cellar":
            steps = impute.SimpleImputer(strategy="most_frequent"), preprocessing.OneHotEncoder(sparse_output=False)
        cells = [each[name].astype(object).str.lower() if name == "cellar" else each[name] for each in (trained, rows)]
        fitted, given = (each.where(each.notna(), np.nan).to_numpy()[:, np.newaxis] for each in cells)
        columns.append(pipeline.make_pipeline(*steps).fit(fitted).transform(given))
    return np.hstack(columns)


def test_wine_goes_from_a_short_spec_to_predictions(command):
    table = wine()
    new = table.sample(30, random_state=0)
    table.drop(new.index).to_csv("wine.csv", index=False)
    new.drop(columns="grape").iloc[:, ::-1].to_csv("new.csv", index=False)
    Path("wine.toml").write_text(WINE)
    (best,) = json.loads(command("sweep", "wine.toml", "--json").out)["findings"]["best"]
    answers = pd.read_csv(io.StringIO(command("predict", "wine.zarr", "new.csv").out))
    assert len(WINE.splitlines()) < 15
    assert best["scores"]["held_out_accuracy"]["mean"] >= 0.93
    assert answers.row.tolist() == list(range(2, 32))
    assert (answers.prediction == new.grape.to_numpy()).mean() >= 0.93


@pytest.mark.parametrize(("scale", "missing"), list(zip(SCALERS, ("mean", "median", "most_frequent"), strict=True)))
def test_only_the_training_rows_are_fitted(scale, missing):
    trained, held = wine()[::2], wine()[1::2].assign(alcohol=lambda rows: rows.alcohol * 100, cellar="South")
    held.iloc[0, :4] = np.nan
    trained.to_csv("t.csv", index=False)
    held.to_csv("held.csv", index=False)
    save(f'scale = "{scale}"\ncategorical = true\nmissing = "{missing}"\nheld_out = "held.csv"')
    found = read_spec(Path("spec.toml")).arguments
    for name, rows in (("data", trained), ("held_out", held)):
        np.testing.assert_allclose(found[name].x, encoded(trained, rows, scale, missing), rtol=1e-6, atol=1e-6)


def test_a_held_out_share_has_no_say_either():
    table = wine().assign(ash=np.arange(178.0))
    table.to_csv("t.csv", index=False)
    save("categorical = true\nmissing = 0\nheld_out = 0.3")
    held = read_spec(Path("spec.toml")).arguments["held_out"].x[:, 2].astype(int)
    save(PREPARED + "held_out = 0.3")
    before = read_spec(Path("spec.toml")).arguments["data"].x
    table.iloc[held, :3], table.iloc[held, 3] = 1e6, "attic"
    table.to_csv("t.csv", index=False)
    spec = read_spec(Path("spec.toml"))
    assert np.array_equal(spec.arguments["data"].x, before)
    assert "a held-out row has 'attic' as 'cellar', which no training row has" in spec.notes[0]


@pytest.fixture
def swept(command):
    wine()[::2].to_csv("t.csv", index=False)
    wine()[1::2].to_csv("held.csv", index=False)
    save(PREPARED + 'held_out = "held.csv"')
    return command("sweep", "spec.toml").out


def test_the_store_alone_predicts_what_the_library_does_on_an_encoded_table(swept, command):
    given = read_spec(Path("spec.toml")).arguments
    ranked = oe.sweeps.load("spec.zarr").held_out_loss.values.argsort()
    net = given["net"]
    weights = oe.train(net, given["data"], given["orders"], init=net.init(ranked), optimizer=oe.SGD()).weights
    shares = softmax(oe.predict(net, weights, encoded(wine()[::2], wine()[1::2])).astype(float), axis=2)
    Path("t.csv").unlink()
    Path("spec.toml").unlink()
    assert np.array_equal(oe.sweeps.retrain("spec.zarr", seed=ranked[0]).weights[0], weights[0])
    for best, voters in ((1, 4), (3, 3)):
        command("predict", "spec.zarr", "held.csv", "--best", str(best), "--out", "answers.parquet")
        answers, mean = pd.read_parquet("answers.parquet"), shares[:best].mean(axis=0)
        assert answers.prediction.tolist() == np.array(["Barbera", "Barolo", "Grignolino"])[mean.argmax(1)].tolist()
        np.testing.assert_allclose(answers.probability, mean.max(axis=1), rtol=1e-5)
        assert answers.disagreeing.tolist() == (shares[:voters].argmax(2) != mean.argmax(1)).mean(0).tolist()
    assert command("sweep", "spec.zarr").out.replace(str(Path.cwd()) + "/", "") == swept


def test_the_constant_guess_is_scikit_learns(swept, command):
    trained, held = wine()[::2].grape, wine()[1::2].grape
    guess = dummy.DummyClassifier().fit(trained, trained)
    expected = {
        "held_out_loss": metrics.log_loss(held, guess.predict_proba(held)),
        "held_out_accuracy": guess.score(held, held),
    }
    assert oe.sweeps.findings("spec.zarr").best[0].constant_guess == pytest.approx(expected)
    assert f"{expected['held_out_loss']:.3f}" in next(line for line in swept.splitlines() if "constant guess" in line)


def test_what_new_rows_lack_is_named(swept, command):
    one = wine()[:1]
    one.assign(cellar="Attic", ash=np.nan).to_csv("new.csv", index=False)
    assert (
        "'new.csv' has 'attic' as 'cellar', which no training row has" in command("predict", "spec.zarr", "new.csv").err
    )
    assert "filled 2 gaps, in ash, od280" in command("predict", "spec.zarr", "new.csv").err
    one.map(lambda _: "-").to_csv("new.csv", index=False)
    assert "row 2, has no value in any input" in command("predict", "spec.zarr", "new.csv", status=2).err
    one.drop(columns=["hue", "ash"]).to_csv("new.csv", index=False)
    assert "lacks the columns 'ash', 'hue'" in command("predict", "spec.zarr", "new.csv", status=2).err
    one.rename(columns={"proline": "prolin"}).to_csv("new.csv", index=False)
    assert "did you mean 'prolin'" in command("predict", "spec.zarr", "new.csv", status=2).err
    assert "holds no earlier answers" in command("predict", "spec.zarr", "held.csv", "--out", "t.csv", status=2).err


def test_damaged_examples_are_named_and_mended(swept, command):
    (chunk,) = Path("spec.zarr").glob("problem/source_*/data_x/c/0/0")
    chunk.write_bytes(chunk.read_bytes()[:-9])
    assert "has damaged examples" in command("predict", "spec.zarr", "held.csv", status=2).err
    shutil.rmtree(chunk.parents[3])
    assert "run its spec again" in command("predict", "spec.zarr", "held.csv", status=2).err
    command("sweep", "spec.toml")
    command("predict", "spec.zarr", "held.csv")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "has no value; fill it in, remove the row, or use data.ignore or data.missing"),
        ("missing = 0", "for categories, set data.categorical"),
        ('categorical = "grape"', "is in data.categorical, but is no input"),
    ],
)
def test_a_category_or_a_gap_names_its_key(data, message, command):
    wine().to_csv("t.csv", index=False)
    save(data)
    assert message in command("sweep", "spec.toml", status=2).err


def test_wild_scales_get_a_note_unless_they_are_declined():
    wine().drop(columns="cellar").dropna().to_csv("t.csv", index=False)
    save("")
    (note,) = read_spec(Path("spec.toml")).notes
    assert "'proline' is about" in note
    assert "data.scale" in note
    save("scale = false")
    assert read_spec(Path("spec.toml")).notes == []


def test_numbers_are_predicted_with_a_spread(command):
    Path("t.csv").write_text("".join(f"{k % 3},{k / 9},{k / 9 + k % 3}\n" for k in range(30)))
    Path("new.csv").write_text("2.0,1\n")
    save("categorical = 1", 'loss = "mse"\n[orders]\nepochs = 500')
    command("sweep", "spec.toml")
    (answer,) = json.loads(command("predict", "spec.zarr", "new.csv", "--best", "4", "--json").out)["answers"]
    assert answer["prediction"] == pytest.approx(3, abs=0.2)
    assert 0 < answer["spread"] < 0.2


def test_arrays_are_scaled_filled_and_predicted(command):
    x = np.array([[1.0, 100], [2, np.nan], [3, 300], [4, 500]])
    np.savez("t.npz", x=x, y=[5, 5, 7, 7])
    np.save("new.npy", x[[3, 0]])
    Path("spec.toml").write_text(
        '[data]\npath = "t.npz"\nscale = true\nmissing = "mean"\n[net]\nhidden = []\nloss = "binary_cross_entropy"\n'
        "[orders]\nepochs = 2000"
    )
    command("sweep", "spec.toml")
    assert oe.sweeps.predict("spec.zarr", "new.npy").prediction.tolist() == ["7", "5"]


def test_names_stay_text_in_every_output(command):
    labels, name = ["=SUM(A1)", "<b>$x^$\u202e"], "$\\frac$<i>"
    pd.DataFrame({"@in": [-1, 1] * 4, "=y": labels * 4}).to_csv("t.csv", index=False)
    save("", f"[net.'{name}']\n[net.'=1+1']\n[orders]\nepochs = 999")
    shown = command("sweep", "spec.toml", "--plot", "found.svg", "--export", "runs.csv").out
    answers = command("predict", "spec.zarr", "t.csv").out
    assert "\u202e" not in shown + answers
    assert pd.read_csv(io.StringIO(answers)).prediction[:2].tolist() == ["'=SUM(A1)", "<b>$x^$\\u202e"]
    assert set(pd.read_csv("runs.csv").net) == {name, "'=1+1"}
    assert f"net {name}" in "".join(ElementTree.parse("found.svg").getroot().itertext())


def test_a_frame_or_an_array_is_prepared_as_a_file_is(swept):
    rows = wine()[1::2]
    with pytest.warns(UserWarning, match="filled"):
        answers = [oe.sweeps.predict("spec.zarr", each) for each in ("held.csv", rows.iloc[:, ::-1], rows.to_numpy())]
    assert answers[0].to_numpy().tolist() == answers[1].to_numpy().tolist() == answers[2].to_numpy().tolist()


def test_a_thousand_is_another_category_than_one():
    Path("t.csv").write_text('c,y\n1,a\n"1,000",b\n1.0,a\n')
    save('categorical = "c"')
    assert read_spec(Path("spec.toml")).arguments["data"].x.tolist() == [[1, 0], [0, 1], [1, 0]]


@pytest.mark.parametrize(
    ("table", "data", "new"),
    [
        ("Survey,2024,v1\nx,x,x\na,b,y\n0,1,-1\n9,1,1\n", "header = 3", "Survey,2024,v1\nx,x,x\na,b,y\n0,1,-1\n"),
        ("Survey,2024,v1\nx,x,x\na,b,y\n0,1,-1\n9,1,1\n", "header = 3", "b,a\n1,0\n"),
        ("a;b;y\n700,5;1;-1\n900,25;1;1\n", "", "a;b\n700,125;1\n"),
        ("a;y\n700,5;-1\n900,25;1\n", "", "a\n700,5\n"),
        ("c,y\nDark red,-1\nLight blue,1\n", "categorical = true", "c\nDark red\n"),
    ],
)
def test_a_few_new_rows_are_read_as_the_training_file_was(table, data, new, command):
    Path("t.csv").write_text(table)
    Path("new.csv").write_text(new)
    save(f"{data}\nscale = true", "[orders]\nepochs = 200\n[optimizer]\nlr = 0.1")
    command("sweep", "spec.toml")
    assert pd.read_csv(io.StringIO(command("predict", "spec.zarr", "new.csv").out)).prediction.tolist() == [-1]
