"""What `orderengine sweep` makes of a table's columns, and what it says of them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from orderengine.cli import main
from orderengine.cli.spec import read_spec

MSE, BINARY = 'loss = "mse"', 'loss = "binary_cross_entropy"'


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(table=None, data="", net="", path="t.csv"):
    if table is not None:
        Path(path).write_text(table, "utf-8")
    Path("spec.toml").write_text(f'[data]\npath = "{path}"\n{data}\n[net]\nhidden = [2]\n{net}\n', "utf-8")


def with_targets(targets):
    return "a,y\n" + "".join(f"{row},{target}\n" for row, target in enumerate(targets))


def read(name="data"):
    data = read_spec(Path("spec.toml")).arguments[name]
    return data.x.tolist(), data.y.tolist()


@pytest.fixture
def facts(capsys):
    def run(*arguments):
        assert main(["sweep", *(arguments or ["spec.toml", "--dry-run"]), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def refusal(capsys):
    def run():
        assert main(["sweep", "spec.toml", "--dry-run"]) == 2
        return capsys.readouterr().err

    return run


def test_the_header_that_numpy_writes():
    table = np.random.default_rng(0).normal(size=(5, 3))
    np.savetxt("t.csv", table, header="cost u v")
    save(data='target = "cost"', net=MSE)
    assert read() == (table[:, 1:].tolist(), table[:, 0].tolist())


@pytest.mark.parametrize("form", ["{}%", "${}", "{} kg", "{} €", "USD {}", "<{}", "~{}"])
def test_amounts_are_never_the_classes_of_a_regression(form, refusal):
    save(with_targets(form.format(31 + row % 30) for row in range(90)), net=MSE)
    assert f"row 2, column 2 ('y') is '{form.format(31)}', which is no number" in refusal()


@pytest.mark.parametrize("word", ["<10", "none"])
@pytest.mark.parametrize("every", [2, 4, 50])
def test_words_among_the_numbers_of_a_regression(word, every, refusal):
    save(with_targets(word if row % every == 1 else 10 + row % 30 for row in range(90)), net=MSE)
    assert f"row 3, column 2 ('y') is '{word}', which is no number" in refusal()


@pytest.mark.parametrize("loss", ["", MSE, BINARY])
@pytest.mark.parametrize("labels", [("ash", "oak"), ("type 1", "type 2"), ("+", "-"), ("EU", "NA")], ids="".join)
def test_plain_words_are_classes_under_any_loss(labels, loss):
    save(with_targets(labels * 3), net=loss)
    assert read()[1] == [0, 1] * 3


def test_amounts_as_classes_are_reported():
    save(with_targets(f"{row}%" for row in range(30)))
    assert "took the 30 values of the target as classes" in read_spec(Path("spec.toml")).notes[0]


@pytest.mark.parametrize("labels", [("ash", "oak", "NA"), ("F", "M", "NA"), ("NO", "YES", "NA"), ("no", "yes", "-")])
def test_a_mark_among_other_labels_is_a_gap_unless_the_spec_says_so(labels, refusal):
    save(with_targets(labels * 2))
    assert "row 4, column 2 ('y') has no value" in refusal()
    save(data="missing_values = []")
    assert len(set(read()[1])) == 3


def test_the_spec_may_name_other_gaps(refusal):
    save("a,y\n1,0\n-999,1\n", "missing_values = [-999]")
    assert "row 3, column 1 ('a') has no value" in refusal()


@pytest.mark.parametrize(("no", "yes"), [("-1", "+1"), ("0", "1"), ("1", "2")])
def test_two_whole_numbers_are_the_classes_of_a_binary_loss(no, yes, facts):
    save(with_targets([yes, no, no, yes]), net=BINARY)
    assert read()[1] == [1, 0, 0, 1]
    assert facts()["classes"] == [no, yes.lstrip("+")]


def test_other_targets_of_a_binary_loss(refusal):
    save(with_targets([0.25, 1, 0]), net=BINARY)
    assert read()[1] == [0.25, 1, 0]
    save("a,p,q\n5,-1,1\n6,1,1\n", 'target = ["p", "q"]', BINARY)
    assert read()[1] == [[0, 1], [1, 1]]
    save(with_targets([-1, 0, 1]), net=BINARY)
    assert "the values -1, 0, 1, but binary_cross_entropy needs two labels" in refusal()


@pytest.mark.parametrize("comment", ["#owl,7,7,7", "# second day, new probe"])
def test_a_comment_among_the_rows(comment, facts):
    save(f"y,a,b,c\ncat,1,2,3\n{comment}\ndog,4,5,6\n", 'target = "y"')
    assert read() == ([[1, 2, 3], [4, 5, 6]], [0, 1])
    assert [(part["reason"], part["rows"]) for part in facts()["data"]["left_out"]] == [("a comment", [3])]


def test_the_row_names_that_r_writes():
    save('"a" "b" "y"\n"1" 0.5 7 "oak"\n"2" 1.5 8 "ash"\n"3" 2.5 9 "oak"\n')
    assert read() == ([[0.5, 7], [1.5, 8], [2.5, 9]], [1, 0, 1])


def test_a_held_out_file_is_scored_on_the_same_column():
    Path("held.csv").write_text("y,a,b\n30,10,20\n")
    save("a,b,y\n1,2,3\n4,5,6\n", 'features = ["a"]\nheld_out = "held.csv"', MSE)
    assert read("held_out") == ([[10]], [30])


def test_doubts_are_noted():
    Path("held.csv").write_text("a,y\n3,elm\n")
    save("a,y,remark\n1,oak,\n2,ash,\n", 'held_out = "held.csv"')
    empty, unseen = read_spec(Path("spec.toml")).notes
    assert "'remark', is empty, so the target is 'y'" in empty
    assert "only held-out examples have the label 'elm'" in unseen


def test_what_was_understood_is_told(facts, capsys):
    Path("held.csv").write_text("y,b,a,site\noak,1,2,north\n")
    table = "Trees\n,id,a,b,y\n0,x,1,2,oak\n# wet\n1,z,3,4,ash\n# dry\n"
    save(table, 'ignore = "id"\nheld_out = "held.csv"')
    assert main(["sweep", "spec.toml"]) == 0
    assert capsys.readouterr().out.splitlines()[:10] == [
        "rows      2 to train on, and 1 held out",
        "inputs    2: a, b",
        "target    y",
        "classes   2: ash, oak",
        "left out  row 1 of 't.csv': a title",
        "left out  rows 4, 6 of 't.csv': a comment",
        "left out  column 1 of 't.csv': row names",
        "left out  column 2 ('id') of 't.csv': in data.ignore",
        "left out  column 4 ('site') of 'held.csv': not in the training file",
        "store     spec.zarr",
    ]
    data = facts()["data"]
    assert data.pop("left_out")[3] == {
        "file": "t.csv",
        "reason": "in data.ignore",
        "rows": [],
        "column": 2,
        "name": "id",
    }
    assert data == {"rows": 2, "held_out_rows": 1, "inputs": ["a", "b"], "target": ["y"]}


def test_arrays_are_told_of_too(facts):
    np.savez("t.npz", X=np.eye(4), y=[0, 1, 0, 1], weights=np.ones(4))
    save(path="t.npz")
    data = facts()["data"]
    assert (data["inputs"], data["target"], [part["name"] for part in data["left_out"]]) == (["X"], ["y"], ["weights"])


def test_a_status_gives_the_classes_or_says_why_not(facts):
    save(with_targets(["oak", "ash"]))
    facts("spec.toml")
    assert facts("spec.toml", "--status")["classes"] == facts("spec.zarr", "--status")["classes"] == ["ash", "oak"]
    Path("t.csv").unlink()
    assert facts("spec.toml", "--status")["classes"] == ["ash", "oak"]
    shutil.rmtree(next(Path("spec.zarr").glob("problem/source_*")))  # as in a store that Python made
    status = facts("spec.zarr", "--status")
    assert (status["complete"], status["classes"]) == (True, None)
    assert "running its spec adds them" in status["notes"][0]
