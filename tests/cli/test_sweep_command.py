"""`orderengine sweep`, with specs and data as people save them."""

import io
import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import orderengine as oe
from orderengine.cli import main
from orderengine.cli.arguments import UsageError
from orderengine.cli.spec import read_spec
from orderengine.inputs.errors import InputError
from orderengine.inputs.origin import ReadData
from sweep_support import assert_same_results

X = np.array([[1.5, -2, 1000.25], [0.25, 3, 2000], [7, 0.5, 3], [2, 4, -1234.5], [1, 1, 1], [0, 9.75, 6]])
LABELS = ["oak", "érable", "oak", "ash", "érable", "ash"]
Y = [1, 2, 1, 0, 2, 0]
TABLE = pd.DataFrame(X, columns=["a", "b", "c"]).assign(tree=LABELS)
CSV = TABLE.to_csv(index=False)
SPEC = """
init_seeds = 3
batch_size = [1, 2]

[data]
path = "trees.csv"

[net]
hidden = [4]
activation = "tanh"

[orders]
epochs = 2
seeds = { start = 5, stop = 9 }

[optimizer]
kind = "adam"
lr = [0.01, 0.1]
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("trees.csv", CSV)
    write("spec.toml", SPEC)


def write(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def with_data(options, path="trees.csv"):
    write("spec.toml", SPEC.replace('path = "trees.csv"', f"path = {path!r}\n{options}"))


def read(name="spec.toml"):
    return read_spec(Path(name)).arguments


@pytest.fixture
def command(capsys):
    def run(*arguments):
        assert main(["sweep", *arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture
def refusal(capsys):
    def run(*arguments):
        assert main(["sweep", *(arguments or ["spec.toml"])]) == 2
        printed = capsys.readouterr()
        assert (printed.out, printed.err.count("\n") - printed.err.count("data.scale")) == ("", 1)
        return printed.err

    return run


def test_the_command_gives_what_the_call_gives(command, capsys):
    facts = command("spec.toml", "--export", "runs.parquet")
    orders = oe.orders.shuffled(6, epochs=2, seeds=range(5, 9))
    settings = {"init_seeds": range(3), "optimizer": oe.Adam([0.01, 0.1]), "batch_size": [1, 2]}
    expected = oe.sweep(oe.MLP([3, 4, 3], activation="tanh"), oe.Dataset(X, Y), orders, **settings)
    assert_same_results(facts["out"], expected)
    assert (facts["finished_runs"], facts["complete"], facts["classes"]) == (48, True, ["ash", "oak", "érable"])
    assert pd.read_parquet("runs.parquet")["delta_norm"].tolist() == expected.delta_norm.values.ravel().tolist()
    assert command("spec.zarr") == command("spec.toml", "--status") == facts
    assert main(["sweep", "spec.zarr"]) == 0
    assert "48 = 2 batch_size x 2 lr x 3 seed x 4 order" in capsys.readouterr().out


def test_a_spec_names_the_examples_to_keep(command):
    with_data("held_out = 0.34")
    keep = '[keep]\npredictions = "held_out"\nexample_losses = "training"'
    write("spec.toml", Path("spec.toml").read_text(encoding="utf-8") + keep)
    sizes = oe.sweeps.load(command("spec.toml")["out"]).sizes
    assert (sizes["predicted_example"], sizes["output"], sizes["scored_example"]) == (2, 3, 4)


def test_a_dry_run_writes_nothing(command):
    facts = command("spec.toml", "--dry-run")
    assert (facts["runs"], facts["disk_bytes"]) == (48, 48 * 25 + 6 * 4 * 8)  # and the examples
    assert min(facts["seconds"], facts["memory_bytes"]) > 0
    assert sorted(path.name for path in Path().iterdir()) == ["spec.toml", "trees.csv"]


def test_an_unfinished_sweep_is_exported_only_on_request(command, refusal):
    command("spec.toml")
    Path("spec.zarr/finished/c/1/0/0/0").unlink()
    assert "unfinished" in refusal("spec.zarr", "--export", "runs.csv")
    assert command("spec.zarr", "--status", "--export", "runs.csv")["finished_runs"] == 24
    assert pd.read_csv("runs.csv")["finished"].sum() == 24


@pytest.mark.parametrize("name", ["runs.csv", "runs.parquet"])
def test_an_export_replaces_only_an_earlier_one(name, command, refusal):
    assert command("spec.toml", "--export", name) == command("spec.toml", "--export", name)
    write(name, CSV)
    assert "no earlier export" in refusal("spec.zarr", "--export", name)
    assert Path(name).read_text(encoding="utf-8") == CSV


def test_an_export_names_a_damaged_chunk(command, refusal):
    command("spec.toml")
    write("spec.zarr/final_loss/c/1/0/0/0", "rot")
    assert "damaged chunks: final_loss/c/1/0/0/0;" in refusal("spec.zarr", "--export", "runs.csv")


def test_whole_numbers_that_look_like_amounts_are_reported():
    write("trees.csv", TABLE.assign(tree=[120, 95, 310, 42, 77, 250]).to_csv(index=False))
    note, _scales = read_spec(Path("spec.toml")).notes
    assert "took the 6 values of the target as classes" in note


def test_every_sequence_of_books_gets_every_seed():
    spec = SPEC.replace('"trees.csv"', '["trees.csv", "trees.csv"]')
    write("spec.toml", spec.replace("epochs = 2", "kind = 'blocks'\nsequence = [[0, 1], [1, 0]]"))
    expected = [oe.orders.blocks([6, 6], books, seeds=range(5, 9)).to_array() for books in ([0, 1], [1, 0])]
    np.testing.assert_array_equal(read()["orders"].to_array(), np.concatenate(expected))


def test_paths_are_relative_to_the_spec(command):
    Path("my specs/data").mkdir(parents=True)
    Path("trees.csv").rename("my specs/data/trees.csv")
    write("my specs/one.toml", SPEC.replace('"trees.csv"', r"'data\trees.csv'"))
    assert Path(command("my specs/one.toml")["out"]) == Path("my specs/one.zarr")


SAVED_TABLES = {
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": TABLE.to_csv(index=False, sep="\t").encode("utf-16"),
    "windows": CSV.replace("\n", "\r\n").encode("cp1252"),
    "cr": CSV.replace("\n", "\r"),
    "decomposed": CSV.replace("é", "e\u0301", 1),
    "semicolons": TABLE.to_csv(index=False, sep=";"),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "thousands": TABLE.to_csv(index=False, float_format="{:,.2f}".format),
    "spaces": TABLE.to_string(index=False),
    "pipes": TABLE.to_csv(index=False, sep="|"),
    "sep line": "sep=;\n" + TABLE.to_csv(index=False, sep=";"),
    "title": "Trees, by site\nExported:,2020-01-01\n\n" + CSV,
    "padded title": "Trees,,,\n,,,\n" + CSV,
    "empty rows": CSV.replace("\n", "\n\n,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CSV.splitlines()),
    "index": TABLE.to_csv(),
    "no header": TABLE.to_csv(index=False, header=False),
    "no header, decimal commas": TABLE.to_csv(index=False, header=False, sep=";", decimal=","),
    "joined": TABLE[:3].to_csv(index=False) + TABLE[3:].to_csv(index=False),
    "full-width letters": CSV.replace("oak", "\uff4f\uff41\uff4b", 1),
    "case and spaces": CSV.replace("oak", " Oak ", 1).replace("-2", "\u22122"),
    "full-width digits": CSV.replace("9.75", "\uff19\uff0e\uff17\uff15"),
    "code fence": f"```csv\n{CSV}```\n",
    "header in a comment": "# Trees\n# " + CSV,
    "pandas' row names": TABLE.to_string(),
    "index saved twice": pd.read_csv(io.StringIO(TABLE.to_csv())).to_csv(),
    "utf-16 without a mark": CSV.encode("utf-16-be"),
    "numbered labels": TABLE.assign(tree=[10.0 * label - 10 for label in Y]).to_csv(index=False),
}


@pytest.mark.parametrize("form", SAVED_TABLES)
def test_a_table_reads_alike_however_it_was_saved(form):
    write("trees.csv", SAVED_TABLES[form])
    data = read()["data"]
    assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), Y)


@pytest.mark.parametrize(
    ("content", "complaint", "setting", "first_row"),
    [
        (
            "a;b;y\n2;1,500;0\n3;4;1\n",
            "row 2, column 2 ('b') is '1,500', which could be 1500 or 1.5",
            'decimal = ","',
            [2, 1.5],
        ),
        (
            "a;b;y\n2;1.500;0\n3;4;1\n",
            "row 2, column 2 ('b') is '1.500', which could be 1.5 or 1500",
            'decimal = ","',
            [2, 1500],
        ),
        ("0,1,2\n5,6,0\n7,8,1\n", "row 1, from column 1 on, could be a header", "header = 1", [5, 6]),
        ("a,2020,y\n5,6,0\n7,8,1\n", "row 1, from column 1 on, could be a header", "header = true", [5, 6]),
        ("id,a,y\nx1,6,0\nx2,8,1\n", "row 2, column 1 ('id') is 'x1', which is no number", 'ignore = "ID"', [6]),
        ("a,b,y\n5,6,0\n\n7,NA,1\n", "row 4, column 2 ('b') has no value", "features = [1]", [5]),
    ],
)
def test_the_spec_settles_what_a_table_leaves_open(content, complaint, setting, first_row, refusal):
    write("trees.csv", content)
    assert complaint in refusal()
    with_data(setting)
    assert read()["data"].x[0].tolist() == first_row


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("", "is empty"),
        ("a,b,y\n", "no examples"),
        (CSV + "1,2,3,Total\n", "row 8, column 4 ('tree') is 'Total'"),
        (CSV + "1,2,3,oak,5\n", "row 8, column 5"),
        (CSV.replace("\n", "\ncm,-,kg,\n", 1), "row 2, from column 1 on, holds no number; if it is a row of units"),
        (CSV + "1,2\n", "row 8, column 3 ('c') has no value"),
        (CSV.replace("oak", '"oak', 1), "row 2: a quotation mark"),
        ("a;y\n1.5;0\n2,5;1\n3.5;0\n", "row 3, column 1 ('a') is '2,5'"),
        ("a,y\n1,0.5\n2,1\n", 'net.loss = "mse"'),
        (b"PK\x03\x04\x14\x00", "is not plain text"),
    ],
)
def test_a_bad_table_is_refused_by_place(content, complaint, refusal):
    write("trees.csv", content)
    assert complaint in refusal()


def test_labels_that_nearly_agree_are_reported():
    write("trees.csv", CSV.replace("oak", "oak.", 1))
    note, _scales = read_spec(Path("spec.toml")).notes
    assert "row 2, column 4 ('tree') is 'oak.', which counts as another class than 'oak'" in note


def test_no_break_spaces_in_a_spec():
    write("spec.toml", SPEC.replace(" = ", "\xa0=\xa0"))
    assert read()["batch_size"] == [1, 2]


def test_targets_and_held_out_examples():
    write("other.csv", TABLE[:1].to_csv(index=False))
    with_data('held_out = "other.csv"')
    assert read()["held_out"].y.tolist() == Y[:1]
    with_data("held_out = 0.34")
    halves = read()
    assert len(halves["held_out"]) == 2
    assert sorted([*halves["data"].x.tolist(), *halves["held_out"].x.tolist()]) == sorted(X.tolist())
    write("spec.toml", SPEC.replace("[net]", 'target = ["c", "a"]\nignore = 4\n[net]\nloss = "mse"'))
    data = read()["data"]
    assert (data.x.tolist(), data.y.tolist()) == (X[:, [1]].tolist(), X[:, [2, 0]].tolist())


def test_numpy_files(refusal):
    np.savez_compressed("trees.npz", X=X.reshape(6, 3, 1), labels=LABELS)
    np.save("x.npy", X.astype(">f8"))
    np.save("y.npy", np.array(Y)[:, None])
    for path, options in (("trees.npz", 'target = "labels"'), ("x.npy", 'target = "y.npy"')):
        with_data(options, path)
        data = read()["data"]
        assert (data.x.tolist(), data.y.tolist()) == (X.tolist(), Y)
    with_data('target = "label"', "trees.npz")
    assert "did you mean 'labels'" in refusal()


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def test_nothing_is_unpickled(refusal):
    np.savez("trap.npz", x=np.array([Trap()]), y=[0])
    np.save("trap.npy", np.array([Trap()]))
    for path, options in (("trap.npz", ""), ("trap.npy", 'target = "trap.npy"')):
        with_data(options, path)
        assert "Python objects" in refusal()
    assert not Path("unpickled").exists()


def test_books_as_data(command):
    write("a.txt", "abab" * 5)
    write("b.txt", "cbcb\r\n" * 4)
    spec = SPEC.replace("epochs = 2", 'kind = "blocks"\nsequence = [[0, 1], [1, 0]]').replace("stop = 9", "stop = 6")
    write("spec.toml", spec.replace('"trees.csv"', '["a.txt", "b.txt"]\ncontext = 2\nheld_out = 0.2'))
    arguments = read()
    assert "".join("_\nabc"[token] for token in arguments["data"].y) == "abab" * 4 + "__" + "cbcb\n" * 3 + "__"
    assert arguments["data"].x[:3].tolist() == [[0, 0], [0, 2], [2, 3]]
    assert (arguments["net"].widths, arguments["net"].embedding) == ((32, 4, 5), (5, 16))
    assert command("spec.toml")["axes"]["order"] == 2


@pytest.mark.parametrize(
    "saved",
    [
        SPEC.encode("utf-8-sig"),
        SPEC.encode("utf-16"),
        SPEC.replace("\n", "\r"),
        f"# é{SPEC}".replace("\n", "\r\n").encode("cp1252"),
    ],
    ids=["bom", "utf-16", "cr", "windows"],
)
def test_a_spec_reads_alike_however_it_was_saved(saved):
    write("saved.toml", saved)
    assert repr(read("saved.toml")) == repr(read())


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("init_seeds", "init_seed", "did you mean 'init_seeds'"),
        ("[optimizer]", "[optimiser]", "did you mean 'optimizer'"),
        ("epochs", "Epochs", "'orders.Epochs'; did you mean 'epochs'"),
        ("stop", "stopp", "did you mean 'stop'"),
        ("epochs = 2", "lr = 2", "it belongs in [optimizer]"),
        ("epochs = 2", "out = 'a'", "above the first"),
        ('"adam"', '"adamm"', "did you mean 'adam'"),
        ('"adam"', "adam", "put text in quotes"),
        ('"adam"', "“adam”", "straight quotes"),
        ("[0.01, 0.1]", "0,1", "with a point"),
        ("[0.01, 0.1]", '"0.1"', "optimizer.lr is '0.1', but must be a number"),
        ("lr = [0.01, 0.1]", "momentum = 0.9", "no meaning for adam"),
        ("trees.csv", r"C:\data\trees.csv", "Windows path"),
        ("trees.csv", "absent.csv", "No such file or directory ('absent.csv')"),
        ("trees.csv", "trees.xlsx", "data.format"),
        ('csv"', 'csv"\ntarget = "three"', "did you mean 'tree'"),
        ("hidden = [4]", "widths = [2, 3]", "3 inputs and 3 outputs"),
        ("init_seeds = 3", "init_seeds = 0", "no seeds"),
        ("init_seeds = 3", "init_seeds = 9000000000000000", "init_seeds"),
        ("epochs = 2", "epochs = 2.5", "orders.epochs is 2.5, but must be one whole number"),
    ],
)
def test_a_mistake_in_the_spec(old, new, complaint, refusal):
    write("spec.toml", SPEC.replace(old, new))
    assert complaint in refusal()
    assert not Path("spec.zarr").exists()


def test_mistakes_on_the_command_line(command, refusal):
    assert "no sweep" in refusal("spec.toml", "--status")
    assert ".csv or .parquet" in refusal("spec.toml", "--export", "runs.xlsx")
    command("spec.toml")
    write("spec.toml", SPEC.replace("0.01", "0.02"))
    assert "settings.lr is [0.01, 0.1] there, but [0.02, 0.1] here" in refusal()


@pytest.mark.parametrize("name", ["spec.toml", "trees.csv", "trees.npz", "trees.npy"])
def test_damaged_files_are_read_or_refused(name):
    np.savez_compressed("trees.npz", x=X, y=Y)
    np.save("trees.npy", X)
    np.save("y.npy", Y)
    if name.startswith("trees.np"):
        with_data('target = "y.npy"' * name.endswith("y"), name)
    rng, intact, outcomes = random.Random(0), Path(name).read_bytes(), set()
    for _ in range(300):
        damaged = io.BytesIO(intact)
        for _ in range(rng.randint(1, 3)):
            damaged.seek(rng.randrange(len(intact)))
            damaged.write(bytes([rng.choice([rng.randrange(256), *b'\n,;"[]0.-='])]))
        write(name, damaged.getvalue()[: rng.choice([None, None, rng.randrange(len(intact))])])
        try:
            outcomes.add(type(read()["data"]))
        except (UsageError, ValueError, TypeError, OSError, MemoryError) as error:  # those of status 2
            outcomes.add(type(error))
    assert {ReadData, UsageError if name == "spec.toml" else InputError} <= outcomes
