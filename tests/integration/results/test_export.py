import csv
import json

import numpy as np
import pytest

import ckflow as api
from tests.helpers.made import made_point, store


@pytest.mark.parametrize("name", ["e.tar.gz", "e.zip", "e.tar.xz", "e.json"])
def test_exports_merge_into_another_workspace_unchanged_and_once(ckflow, points, name, tmp_path, monkeypatch):
    measured = points("--command 'exit {n}' -s n=0,1 -e e", code=1)
    ckflow("export e -o", name)
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(tmp_path / "elsewhere"))
    assert [ckflow("import --format json", name).json[0]["added"] for _ in range(2)] == [2, 0]
    assert ckflow("show experiment points e --format json").json == measured


def test_a_point_cannot_name_a_file_outside_the_workspace(ckflow, points, tmp_path):
    (point,) = points("--command true")
    (tmp_path / "p.json").write_text(json.dumps({**point, "uid": "../../../escaped"}))
    assert "uid" in ckflow("import p.json", code=2).err and not list(tmp_path.rglob("escaped*"))


def test_text_stays_text_in_spreadsheets_markdown_and_terminals(ckflow, workspace, tmp_path):
    texts = ["=1+1", "-O2", "a|<b>\x1b[31m"]
    store(workspace, "e", [made_point(number + 1, {"text": text}) for number, text in enumerate(texts)])
    ckflow("export -o e.csv")
    with (tmp_path / "e.csv").open() as file:
        assert [(row["text"][0], row["ms"]) for row in csv.DictReader(file)] == [
            ("'", "1.0"),
            ("'", "2.0"),
            ("a", "3.0"),
        ]
    ckflow("export -o e.md")
    assert r"a\|\<b\>" in (tmp_path / "e.md").read_text()
    assert "\x1b" not in ckflow("show experiment points").out
    assert ".csv" in ckflow("export -o e.xlsx", code=2).err


def test_the_python_api(workspace):
    frame = api.run(command="exit {n}", choices={"n": np.arange(2)}, repetitions=3, experiment="e")
    assert frame.n.tolist() == [0, 1] and frame.status.tolist() == ["ok", "crashed"]
    assert frame.wall_s_runs[0] == 3 and np.isnan(frame.wall_s[1])
    assert api.load("e").equals(frame) and api.load().attrs["experiment"] == "e"
    for wrong in ({"repetition": 3}, {"repetitions": 0}, {"choices": {"sise": 1}}):
        with pytest.raises(api.CkflowError, match=r"repetitions|size"):
            api.run("sum", **wrong)
