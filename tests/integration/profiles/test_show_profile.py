"""`show profile`, the files that it writes, and profiles as DataFrames."""

import csv
import io
import json

import pytest

from ckflow import api
from ckflow.schema.profile import UNRESOLVED, Frame, make_profile
from ckflow.store.experiments import Store
from tests.helpers.made import made_point, store
from tests.helpers.made_profiles import store_profiled

MAIN, ODD = Frame("main", "app"), Frame("=sum<[u8; 4]>\n\x1b[2J", "app")
ONE, OTHER = Frame("step", "app", "one.c"), Frame("step", "app", "other.c")
BARE = Frame(UNRESOLVED, "libz.so.1", is_unresolved=True)
FUNCTIONS = make_profile(
    "functions",
    [{(MAIN, OTHER): 25, (MAIN, ONE): 60 + more, (MAIN, ODD): 5, (MAIN, ODD, BARE): 10} for more in (-2, -1, 0, 1, 2)],
    is_cpu_time=True,
    sample_ms=0.25,
    warnings=["stripped: libz.so.1 has no symbols."],
)
OPERATORS = make_profile(
    "operators",
    [{(Frame("a", type="MatMul"),): 3, (Frame("b", type="MatMul"),): 3, (Frame("c", type="Conv"),): 4}] * 5,
    per="inference",
    metric="ms",
)


@pytest.fixture
def uid(workspace):
    return store_profiled(workspace, "e", [FUNCTIONS, OPERATORS]).uid[:8]


def test_the_largest_is_first_and_all_that_limits_the_profile_is_said(ckflow, uid):
    out = ckflow(f"show profile {uid} --top 3").out
    text = " ".join(out.split())
    assert text.startswith("100 ms (") and "for each run, from 5 rounds and about 2,000 samples." in text
    assert [line.split()[0] for line in out.splitlines() if " to " in line and "%" in line] == [
        "60.0%",
        "25.0%",
        "10.0%",
    ]
    assert "Not shown: 2 frames, with 5.0% of the time." in text and "10.0% of the time is unresolved" in text
    assert "stripped: libz.so.1" in text and "also has: --kind operators" in text
    assert "\x1b" not in ckflow(f"show profile {uid}").out
    assert f"(functions, operators): ckflow show profile {uid}" in ckflow(f"show point {uid}").out


def test_operators_are_totalled_by_type_and_set_against_the_points_time(ckflow, uid):
    shown = json.loads(ckflow(f"show profile {uid} --kind operators --format json").out)
    assert [(row["type"], row["ms"], row["share"]) for row in shown["types"]] == [("MatMul", 6, 0.6), ("Conv", 4, 0.4)]
    assert [row["name"] for row in shown["frames"]] == ["c", "a", "b"]
    assert "add up to 10 ms for each inference, but ms is 100 ms" in shown["warnings"][0]
    assert "| 60.0% | 6 | 6 to 6 | MatMul |" in ckflow(f"show profile {uid} --kind operators --format markdown").out


def test_csv_is_one_table_in_which_names_stay_text(ckflow, uid):
    result = ckflow(f"show profile {uid} --inclusive --format csv")
    rows = list(csv.DictReader(io.StringIO(result.out)))
    assert [float(row["inclusive_ms"]) for row in rows] == [100, 60, 25, 15, 10]
    assert rows[3]["name"].startswith("'=sum") and "stripped: libz.so.1" in result.err


def test_folded_stacks_keep_frames_apart_and_hold_whole_numbers(ckflow, uid, tmp_path):
    assert "nanoseconds for each run" in ckflow(f"show profile {uid} -o p.folded").err
    lines = (tmp_path / "p.folded").read_text().splitlines()
    assert lines[2:] == ["main;step (app, one.c) 60000000", "main;step (app, other.c) 25000000"]
    assert lines[1].count(";") == 2 and lines[1].endswith(";[unresolved] (libz.so.1) 10000000")


def test_speedscopes_file_has_each_stack_with_its_mean_time(ckflow, uid, tmp_path):
    ckflow(f"show profile {uid} -o p.json")
    written = json.loads((tmp_path / "p.json").read_text())
    (sampled,), frames = written["profiles"], written["shared"]["frames"]
    leaves = [frames[places[-1]]["name"] for places in sampled["samples"]]
    times = {"step (app, one.c)": 60, "step (app, other.c)": 25, ODD.name: 5, "[unresolved] (libz.so.1)": 10}
    assert dict(zip(leaves, sampled["weights"], strict=True)) == pytest.approx(times)
    assert (sampled["type"], sampled["unit"], sampled["endValue"]) == ("sampled", "milliseconds", pytest.approx(100))


def test_the_layers_of_an_earlier_point_are_a_profile_of_one_round(ckflow, workspace):
    layers = [{"layer": "pool", "ms": 1}, {"layer": "conv", "ms": 3}, {"layer": "pool", "ms": 1}]
    (point,) = store(workspace, "old", [made_point(5, details={"profile": layers})])
    shown = json.loads(ckflow(f"show profile {point.uid} --format json").out)
    assert [(row["name"], row["ms"], row["low_ms"]) for row in shown["frames"]] == [
        ("conv", 3, None),
        ("pool", 2, None),
    ]
    assert [warning.split(":")[0] for warning in shown["warnings"]] == ["one round"]
    assert list(api.load("old", what="profile"))[-4:] == ["position", "layer", "ms", "share"]


def test_each_refusal_names_its_fix(ckflow, workspace, uid, tmp_path):
    plain, refused = store(workspace, "f", [made_point(5), made_point(5, warnings=["no profile: it was refused."])])
    assert "Measure it with --profile" in ckflow(f"show profile {plain.uid}", code=2).err
    assert "it was refused" in ckflow(f"show profile {refused.uid}", code=2).err
    assert "It has: functions, operators" in ckflow(f"show profile {uid} --kind python", code=2).err
    assert ".folded" in ckflow(f"show profile {uid} -o p.svg", code=2).err and not (tmp_path / "p.svg").exists()
    Store(workspace).open("e").contents.clear()
    assert "measure the point again" in ckflow(f"show profile {uid}", code=2).err


def test_load_has_a_row_for_each_frame_of_each_kind(workspace, uid):
    store(workspace, "old", [made_point(5, details={"profile": [{"layer": "conv", "ms": 5, "kind": "its own"}]})])
    frame = api.load(["e", "old"], what="profile")
    totals = frame.groupby(["experiment", "kind"]).ms.sum().to_dict()
    assert totals == {("e", "functions"): 100, ("e", "operators"): 10, ("old", "operators"): 5}
    assert frame.loc[0, ["position", "layer", "file", "share"]].tolist() == [1, "step", "one.c", 0.6]
    assert frame.low_ms[0] < 60 < frame.high_ms[0] and frame.kind_profile.iloc[-1] == "its own"
