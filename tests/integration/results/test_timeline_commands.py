"""Timelines in tables, filters, comparisons and data frames."""

import csv
import math

import pytest

from ckflow import load
from ckflow.report.text.points import figure_text
from tests.helpers.made import made_point, store
from tests.helpers.timelines import flat, hot_board, judged, simulated


@pytest.fixture
def hot(workspace):
    point = hot_board(choices={"fan": 0})
    cool = [
        judged(simulated(flat, noise=0.01, seconds=end), choices={"fan": fan}) for fan, end in ((1, 60), (2, 60.25))
    ]
    return store(workspace, "t", [point, *cool])[0]


def test_the_verdict_comes_first_and_the_figures_are_shown(ckflow, hot):
    out = ckflow("show experiment points").out
    assert out.startswith("fan=0: Slowed after 20 s of 60 s")
    for words in ("latency_ms_sustained", "latency_ms_start", "slows_after_s", ">60 s"):
        assert words in out
    assert ckflow("show point", hot.uid).out.startswith("Slowed after 20 s")


def test_a_point_that_never_slowed_passes_filters_and_ranks_best(ckflow, hot):
    def fans(line, *words):
        return [point["choices"]["fan"] for point in ckflow(f"show experiment {line}", *words, "--format", "json").json]

    assert fans("points --where", "slows_after_s > 60") == [1, 2]
    assert fans("points --where", "slows_after_s > 61 or fan == 0") == [0]
    assert fans("points --where", "slows_after_s <= 60") == [0]
    assert figure_text(judged(simulated(flat)).characteristics["slows_after_s"]) == ">60"
    assert sorted(fans("best --maximize slows_after_s")) == [1, 2]
    rows = csv.DictReader(ckflow("show experiment points --format csv").out.splitlines())
    assert [row["slows_after_s"] for row in rows] == ["20.0", ">60", ">60"]
    above = math.nextafter(60, 61)
    assert list(load("t").slows_after_s) == list(load("t", what="runs").slows_after_s) == [20, above, above]


@pytest.mark.parametrize("metric", ["slows_after_s", "latency_ms_sustained"])
def test_the_gate_fails_on_slowing_alone(ckflow, hot, metric):
    line = f"--metric {metric} --fail-if-worse 0 --format json"
    assert ckflow(f"compare fan=1 fan=0 {line}", code=1).json["pairs"][0]["verdict"] == "worse"
    assert ckflow(f"compare fan=0 fan=1 {line}").json["pairs"][0]["verdict"] == "better"
    for sides in ("fan=1 fan=2", "fan=2 fan=1"):
        assert ckflow(f"compare {sides} {line}").json["pairs"][0]["verdict"] in ("same", "no evidence")


def test_show_timeline_is_short_for_people_and_whole_for_programs(ckflow, hot):
    lines = ckflow("show timeline", hot.uid[:8]).out.splitlines()
    assert len(lines) < 45
    assert max(map(len, lines)) <= 80
    heading = next(line for line in lines if line.startswith("elapsed_s")).split()
    assert {"latency_ms", "cpu4_mhz", "soc_c", "board_w", "throttling"} <= set(heading)
    rows = list(csv.DictReader(ckflow("show timeline --format csv", hot.uid).out.splitlines()))
    assert [float(row["latency_ms"]) for row in rows] == hot.timeline.figures["latency_ms"]
    last = ckflow("show timeline --format json --columns elapsed_s,throttling", hot.uid).json[-1]
    assert last == {"elapsed_s": 60, "throttling": "cpu4 was capped"}
    assert "soc_c" in ckflow("show timeline --columns soc", hot.uid, code=2).err


def test_a_point_without_a_timeline_is_refused_or_keeps_one_row(ckflow, workspace, hot):
    (plain,) = store(workspace, "plain", [made_point(1)])
    assert "--duration" in ckflow("show timeline", plain.uid, code=2).err
    frame = load(["t", "plain"], what="timeline")
    assert list(frame[frame.uid == hot.uid].cpu4_mhz) == hot.timeline.sensors["cpu4_mhz"]
    assert list(frame[frame.uid == plain.uid].elapsed_s.isna()) == [True]


@pytest.mark.parametrize(("same_work", "warnings"), [("true", 1), ("false", 0)])
def test_a_step_within_runs_is_a_warning_unless_it_is_by_design(points, program, same_work, warnings):
    metric = f"{{better: lower, pattern: '^(\\d+)$', same_work: {same_work}}}"
    program(f"run: {{command: 'yes 10 | head -70; yes 25 | head -50'}}\nmetrics:\n  lap: {metric}\n")
    (point,) = points("p")
    assert sum("from 10 to 25" in text and "--duration" in text for text in point.get("warnings", [])) == warnings
