"""Files of cases, as people and spreadsheets save them."""

import csv
import random

import pytest

from ckflow.schema.program_file import find_program
from ckflow.sweep import csv_rows
from ckflow.sweep.cases import read_cases
from ckflow.util.errors import InputError
from tests.support import write

PROGRAM = r"""
choices:
  size: {default: 1}
  scale: {default: 0.5}
  label: {default: x}
  group: {default: "1,1", pattern: '\d+,\d+'}
  shape: {default: 1x1, pattern: '\d+x\d+'}
tables:
  - {columns: [M, N], set: {shape: "{M}x{N}"}}
run: {command: [echo]}
"""


@pytest.fixture
def read(workspace, tmp_path):
    write(tmp_path / "p/program.yaml", PROGRAM)
    program = find_program(workspace, "./p", tmp_path)

    def read(text):
        path = tmp_path / "cases.csv"
        path.write_bytes(text.encode())
        return [list(case.values()) for case in read_cases(path, program)]

    read.program = program
    return read


@pytest.mark.parametrize(
    ("text", "cases"),
    [
        ("size,label\n1,run #1\n1,run #2\n", [[1, "run #1"], [1, "run #2"]]),
        ("label,size\nrun #1,2\n", [["run #1", 2]]),
        ('label,size\n"#ff0000",1\n"# x",2\n', [["#ff0000", 1], ["# x", 2]]),
        ("size,label\n1,#ff0000\n", [[1, "#ff0000"]]),
        ('# it\'s a 5,"title\nlabel,size\n# a comment\n# padded,\n"# quoted, too",\na,1 # so, is this\n', [["a", 1]]),
        ("size,label\n#2,b\n1,a\n", [[1, "a"]]),
        ("# M,N\n1,2 # small, quick\n#3,4\n5,6, # last\n", [["1x2"], ["5x6"]]),
        ("size,label\n1,-ffast-math\n2,\n3,,\n", [[1, "-ffast-math"], [2, ""], [3, ""]]),
        ('size,label\r\n1,"two\r\nlines"\r\n', [[1, "two\nlines"]]),
        ("size,label\n1,a;b;c\n2,d;e\n", [[1, "a;b;c"], [2, "d;e"]]),
        ("sep=|\nsize|label\n1|a,b\n", [[1, "a,b"]]),
        ("size;scale\r\n1;0,25\r\n", [[1, 0.25]]),
        ("size;scale\n1.000;0,25\n2 000;1,250\n", [[1000, 0.25], [2000, 1.25]]),
        ("size;scale\n1.000.000;1.234,5\n1'000;\u22122,5E-03\n", [[1_000_000, 1234.5], [1000, -0.0025]]),
        ('size,scale\n"1,000",0.25\n', [[1000, 0.25]]),
        ('size,scale\n1,"0,25"\n', [[1, 0.25]]),
        ("size,scale\n1.000,1.250\n", [[1, 1.25]]),
        ("size;label\n1.024;a\n2.000;b\n", [[1024, "a"], [2000, "b"]]),
        ("scale\n0,25\n1,5\n", [[0.25], [1.5]]),
        ("1.024;1,00E+02\n8,0;8\n", [["1024x100"], ["8x8"]]),
        ("8,0;4,0\n", [["8x4"]]),
        ("group;label;scale\n4,8;0,25;0.5\n", [["4,8", "0,25", 0.5]]),
    ],
)
def test_a_file_is_read_as_it_was_meant_and_in_silence(read, caplog, text, cases):
    assert read(text) == cases
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "cases", "notice"),
    [
        ("label,size\n#ff0000,1\n", [["#ff0000", 1]], "line 2: '#ff0000' is read as a value"),
        ("label,size\n# old,1\nnew,2\n", [["new", 2]], "line 2: '# old' is skipped"),
        ("size,label\n1,-O2 # fast\n", [[1, "-O2 # fast"]], "part of the value"),
        ("#,note,size\n1,run #1,8\n", [[8]], "ignoring the column 'note'"),
    ],
)
def test_a_hash_that_could_be_either_is_mentioned(ckflow, read, text, cases, notice):
    assert read(text) == cases
    assert notice in " ".join(ckflow("run ./p --cases cases.csv --dry-run").err.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("size;label\n1.000;a\n", "line 2: size is '1.000', which could mean 1 or 1000"),
        ("size\n1.000\n", "could mean 1 or 1000"),
        ("size;scale\n1;1,250\n", "could mean 1.25 or 1250"),
        ("size;label\n1,5;a\n", "a whole number"),
        ("label,size\na,\n", "line 2: size cannot be ''"),
        ("size,label\n1\n", "expected 2 values, found 1"),
        ('size,label\n1,"a\n2,b\n', "line 2: a quote is not closed"),
        ("label,size\n#ff0000,big\n", "line 2: size cannot be 'big'"),
    ],
)
def test_an_ambiguous_or_broken_file_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_too_many_rows_are_refused_before_any_value_is_checked(read, monkeypatch):
    monkeypatch.setattr(csv_rows, "MAX_ROWS", 100)
    assert len(read("size\n" + "1\n" * 100)) == 100
    with pytest.raises(InputError, match="too many rows: the limit is 100"):
        read("size\nbad\n" + "1\n" * 150)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("marks", [",.", ".,", " ,"])
def test_any_table_survives_any_spreadsheet(read, tmp_path, separator, marks):
    chance = random.Random(separator + marks)
    local = str.maketrans(",.", marks)
    rows = []
    for _ in range(50):
        label = "".join(chance.choices('a1#,;. "', k=chance.randrange(6))).strip()
        rows.append([chance.randrange(10 ** chance.randrange(1, 8)), round(chance.uniform(-3000, 3000), 2), label])
    with (tmp_path / "saved.csv").open("w", newline="") as file:
        writer = csv.writer(file, delimiter=separator)
        writer.writerow(["size", "scale", "label"])
        for size, scale, label in rows:
            writer.writerow([f"{size:,}".translate(local), f"{scale:,}".translate(local), label])
    assert [list(case.values()) for case in read_cases(tmp_path / "saved.csv", read.program)] == rows
