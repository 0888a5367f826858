"""Splitting and converting cells, and matching files' columns."""

import csv
import io
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies

from orderengine.inputs.account import Account, LeftOut
from orderengine.inputs.errors import InputError
from orderengine.inputs.tables import TableOptions, read_tables, sheet
from orderengine.inputs.tables.numbers import read_numbers
from orderengine.inputs.tables.rows import split_rectangle, split_rows


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(*contents, **options):
    paths, account = [Path(f"{index}.csv") for index in range(len(contents))], Account()
    for path, content in zip(paths, contents, strict=True):
        path.write_text(content, "utf-8")
    pairs = read_tables(paths, TableOptions(**options), account)
    return [(x.tolist(), y.tolist()) for x, y in pairs], account


CELL = strategies.sampled_from(
    ["1", "a", "é"] * 6 + ["", " b ", '"c"', '"d,e"', ' "f"', '"', '5"', '"g""h"', "#", "\xa0"]
)


@settings(max_examples=400)
@given(strategies.lists(strategies.tuples(CELL, CELL), min_size=1, max_size=3), strategies.sampled_from(", \t"))
def test_the_fast_splitter_agrees_or_declines(rows, separator):
    lines = [separator.join(row) + "\n" for row in rows]
    if columns := split_rectangle(lines, separator, 2):
        slow = list(split_rows(Path(), iter([*lines, "end\n"]), 1, separator))[:-1]
        assert not any(row.is_comment for row in slow)
        assert [[*row.cells, ""][:2] for row in slow] == [
            list(row) for row in zip(*(column.to_pylist() for column in columns), strict=True)
        ]


def test_the_fast_splitter_takes_plain_and_quoted_rows():
    columns = split_rectangle(['1, 2,"a,b"\n', "3,,c"], ",", 3)
    assert [column.to_pylist() for column in columns] == [["1", "3"], ["2", ""], ["a,b", "c"]]


def test_numbers_have_the_bits_that_python_gives():
    values = np.random.default_rng(0).normal(size=500) * 10.0 ** np.arange(-250, 250)
    cells = [format(value, form) for value in values for form in (".17g", ".3e", ".30f")] + ["9007199254740993", "+1."]
    expected = list(map(float, cells))
    assert read_numbers(pa.array(cells), ".").tolist() == expected
    assert read_numbers(pa.array([cell.replace(".", ",") for cell in cells]), ",").tolist() == expected
    assert read_numbers(pa.array([*cells, "1,000", "TRUE"]), ".").tolist() == [*expected, 1000, 1]


@pytest.mark.parametrize("block", [1, 2, 3, 7, 256])
def test_rows_keep_their_numbers_across_blocks(monkeypatch, block):
    monkeypatch.setattr(sheet, "_BLOCK_CELLS", 0)
    monkeypatch.setattr(sheet, "_LEAST_BLOCK_ROWS", block)
    rows = [[row, "red\n\n#pine" if row % 50 == 5 else "oak"] for row in range(130)]
    csv.writer(saved := io.StringIO(), lineterminator="\n").writerows([["a", "y"], *rows])
    content = saved.getvalue() + '# "odd\n\na,y\n130,oak\n'
    ((x, y),), account = read(content)
    assert (x, y) == ([[row] for row in range(131)], [" ".join(label.split()) for _, label in rows] + ["oak"])
    assert account.left_out == [LeftOut("0.csv", "a comment", (138,)), LeftOut("0.csv", "the header again", (140,))]
    with pytest.raises(InputError, match=r"row 142, column 1 \('a'\) is 'x'"):
        read(content + "x,oak\n")


@pytest.mark.parametrize(
    ("content", "inputs", "x"),
    [
        ("# u,v,y\n1,2,0\n3,4,1\n", ["u", "v"], [[1, 2], [3, 4]]),
        ("#u v y\n1,2,0\n3,4,1\n", ["u", "v"], [[1, 2], [3, 4]]),
        ("# u, v, y\n1 2 0\n3 4 1\n", ["u", "v"], [[1, 2], [3, 4]]),
        ("# u\tv\ty\n# measured in the first week\n0\t1\t2\n3\t4\t1\n", ["u", "v"], [[0, 1], [3, 4]]),
        ("# one, two, three\nu,v,y\n1,2,0\n3,4,1\n", ["u", "v"], [[1, 2], [3, 4]]),
        ("#7,7,7\n1,2,0\n3,4,1\n", ["column 1", "column 2"], [[1, 2], [3, 4]]),
        ("#,v,y\n1,2,0\n2,4,1\n", ["#", "v"], [[1, 2], [2, 4]]),
        ('u,v,y\n"# new probe, new day",,\n1,2,0\n3,4,1\n', ["u", "v"], [[1, 2], [3, 4]]),
        ('"u" "v" "y"\n"Fiat 128" 1 2 0\n"Volvo" 3 4 1\n', ["u", "v"], [[1, 2], [3, 4]]),
        ("u\tv\ty\n7\t1\t2\t0\n3\t3\t4\t1\n", ["u", "v"], [[1, 2], [3, 4]]),
        ("Trees, by site\n1.5,2,0\n3.5,4,1\n", ["column 1", "column 2"], [[1.5, 2], [3.5, 4]]),
    ],
)
def test_headers_comments_and_row_names(content, inputs, x):
    ((found, _),), account = read(content)
    assert (account.inputs, found) == (inputs, x)


def test_rows_that_all_begin_with_a_hash_are_examples():
    assert read("y,a\n#f00,1\n#0f0,2\n", target=["y"])[0] == [([[1], [2]], ["#f00", "#0f0"])]


def test_a_spreadsheet_error_is_no_comment():
    with pytest.raises(InputError, match=r"row 3, column 1 \('a'\) has no value"):
        read("a,y\n1,0\n#N/A,1\n2,1\n")


TRAINING = ",a,b,y\n0,1,2,oak\n1,3,4,7\n"


@pytest.mark.parametrize(
    "other",
    ["y,B,a\n7,6,5\n", "a,b,y,notes\n5,6,7,wet\n", '"a" "b" "y"\n"1" 5 6 7\n', "# b y a\n6 7 5\n", "5,6,7\n"],
    ids=["order and case", "another column", "row names", "comment", "no header"],
)
def test_another_file_follows_the_first(other):
    assert read(TRAINING, other)[0][1] == ([[5, 6]], ["7"])


def test_numbers_of_columns_are_those_of_the_first_file():
    assert read(TRAINING, "y,b,a\n7,6,5\n", features=[3], target=[2])[0][1] == ([[6]], [5])


def test_prose_in_comments_does_not_keep_files_apart():
    pairs, account = read("# first day\n1 0\n2 1\n", "# new probe\n3 1\n4 0\n")
    assert pairs[1] == ([[3], [4]], [1, 0])
    assert account.notes == ["matched the columns of '1.csv' to those of '0.csv' by position"]


@pytest.mark.parametrize(
    ("first", "other", "complaint"),
    [
        (TRAINING, "a,b\n5,6\n", "'1.csv' lacks the column 'y' of '0.csv'"),
        (TRAINING, "a,a,b,y\n5,5,6,7\n", "2 columns named 'a'"),
        ("a,a,y\n1,2,0\n", "y,a\n0,1\n", "two columns of '0.csv' have one name"),
        (TRAINING, "5,6\n7,9\n", "'1.csv' has 2 columns and '0.csv' has 3"),
        ("a,y\n1,0\n2,1\n", "a,y\n1,oak\n", r"'1.csv', row 2, column 2 \('y'\) is 'oak', which is no number"),
    ],
)
def test_a_file_that_cannot_follow_is_refused(first, other, complaint):
    with pytest.raises(InputError, match=complaint):
        read(first, other)


def test_a_mark_that_is_a_label_stays_one_in_other_files():
    assert read("a,y\n1,EU\n2,NA\n", "a,y\n3,NA\n4,NA\n")[0][1][1] == ["na", "na"]
