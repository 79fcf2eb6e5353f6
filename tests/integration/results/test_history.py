"""`show history`."""

import msgspec
import pytest

from ckflow.analysis.stats.summary import summarise
from ckflow.schema.program import Metric
from tests.helpers.histories import commit, point_at, points_over
from tests.helpers.made import made_point, store, timing
from tests.helpers.repository import Repository

STEP = [10] * 5 + [11.5] * 5


def test_a_step_is_named_by_the_order_of_commits_and_not_of_measuring(ckflow, workspace):
    numbers = [7, 2, 10, 5, 1, 6, 3, 9, 4, 8]
    store(workspace, "x", [point_at(number, STEP[number - 1]) for number in numbers] + points_over([3] * 10, "b"))
    (row,) = ckflow("show history --format json").json
    assert (row["benchmark"], row["commit"], row["subject"]) == ("a", commit(6), "change <b>6</b>")
    assert row["low"] < row["ratio"] == pytest.approx(1.15) and row["ratio"] < row["high"]
    assert (row["candidates"], row["verdict"], row["note"]) == (1, "worse", "")
    assert f"{commit(6)[:8]}  change <b>6</b>  +15.0%" in ckflow("show history x").out
    assert ckflow("show history x --where \"benchmark == 'b'\" --format json").json == []
    assert commit(6) in ckflow("show history x --format csv").out


def test_a_step_beside_a_broken_commit_is_a_range(ckflow, workspace):
    points = points_over(STEP)
    points[5] = msgspec.structs.replace(points[5], status="build_failed", choices={}, characteristics={})
    store(workspace, "x", points)
    (row,) = ckflow("show history --format json").json
    assert (row["previous_commit"], row["commit"], row["candidates"]) == (commit(5), commit(7), 2)
    assert f"{commit(5)[:8]}..{commit(7)[:8]}" in ckflow("show history").out


def test_targets_choices_and_circumstances_are_kept_apart(ckflow, workspace):
    points = points_over(STEP, choices={"n": 1}, target="board") + points_over([5] * 10, choices={"n": 1})
    for number in range(1, 11):
        kernel = {"os": {"kernel": "old" if number < 6 else "new"}}
        points.append(point_at(number, STEP[number - 1], choices={"n": 2}, features=kernel))
    store(workspace, "x", points)
    (row,) = ckflow("show history --format json").json
    assert (row["n"], row["target"], row["commit"]) == (1, "board", commit(6))


def test_the_newest_clean_point_of_each_commit_counts(ckflow, workspace):
    points = points_over([10] * 10, chosen=False) + points_over(STEP, chosen=False)
    store(workspace, "x", points + points_over([7] * 10, chosen=False, dirty=True))
    assert [row["commit"] for row in ckflow("show history --format json").json] == [commit(6)]
    assert "10 points, each because it was measured with uncommitted edits" in ckflow("show history").out


def test_every_change_of_an_exact_metric_is_a_step_even_from_zero(ckflow, workspace):
    store(workspace, "x", [point_at(number, 1, top1=top1) for number, top1 in enumerate([0, 0, 0.5, 0.499], 1)])
    rows = ckflow("show history --metric top1 --format json").json
    assert [(row["before"], row["after"], row["verdict"]) for row in rows] == [
        (0, 0.5, "better"),
        (0.5, 0.499, "worse"),
    ]
    assert [row["ratio"] for row in rows] == [None, pytest.approx(0.998)]
    assert "Did you mean 'top1'" in ckflow("show history --metric top", code=2).err


def test_points_of_no_commit_are_refused_with_advice(ckflow, workspace):
    store(workspace, "x", [made_point(1)])
    assert "--commits" in ckflow("show history", code=2).err


def test_a_nightly_job_in_a_checkout_makes_a_history(ckflow, points, tmp_path, monkeypatch):
    repository, commits = Repository(tmp_path / "repo"), []
    monkeypatch.chdir(repository.folder)
    for night, cost in enumerate([2, 2, 2, 3, 3]):
        script = f"""echo '[{{"name": "a", "time_s": {cost}}}]' > "$CKFLOW_RESULT" """
        commits.append(repository.commit(f"night {night}", {"bench.sh": script}))
        points("--command 'sh bench.sh' --results json -e nightly")
    (row,) = ckflow("show history nightly --format json").json
    assert (row["commit"], row["subject"], row["ratio"]) == (commits[3], "night 3", pytest.approx(1.5))


def compiled_by(name):
    return {"compiler": {"name": name, "version": "1"}}


def test_a_break_is_named_with_the_change_across_it(ckflow, workspace):
    points = [point_at(number, 10, deps=compiled_by("gcc")) for number in range(1, 5)]
    points += [point_at(number, 20, deps=compiled_by("clang")) for number in range(5, 9)]
    store(workspace, "x", points)
    said = " ".join(ckflow("show history").out.split())
    assert "no step and 1 break" in said and "+100.0% (" in said and "worse)" in said
    assert f"Break at {commit(5)[:8]} change <b>5</b>: compiler went from 'gcc 1' to 'clang 1'" in said

    # With one commit in both, the change is shown to be the code's.
    store(workspace, "y", [*points, point_at(5, 20, deps=compiled_by("gcc"))])
    result = ckflow("show history y --format json")
    assert [row["commit"] for row in result.json] == [commit(5)] and "+0.0% (" in result.err


def test_compilers_that_are_measured_side_by_side_have_no_break(ckflow, workspace):
    store(workspace, "x", points_over(STEP, deps=compiled_by("gcc")) + points_over(STEP, deps=compiled_by("clang")))
    assert "2 steps in 2 series" in ckflow("show history").out


@pytest.mark.parametrize(("after", "verdict"), [(11.5, "worse"), (10.1, "no evidence"), (8, "better")])
def test_two_commits_get_the_verdict_of_compare(ckflow, workspace, after, verdict):
    store(workspace, "x", points_over([10, after]))
    (compared,) = ckflow(f"compare commit={commit(1)} commit={commit(2)} --format json").json["pairs"]
    result = ckflow("show history --format json")
    assert compared["verdict"] == verdict
    if verdict == "no evidence":
        assert result.json == [] and "No evidence of a step in: a +1.0%" in result.err
    else:
        keys = ("ratio", "low", "high", "verdict")
        assert [result.json[0][key] for key in keys] == [compared[key] for key in keys]


def test_a_commit_whose_latest_run_failed_is_named_and_has_no_figure(ckflow, workspace):
    store(workspace, "x", [*points_over(STEP), point_at(6, 1, status="crashed", characteristics={})])
    result = ckflow("show history --format json")
    assert [row["candidates"] for row in result.json] == [2]
    assert f"Failed at 1 commit: {commit(6)[:8]} change <b>6</b> (crashed)" in result.err


def test_a_change_of_unit_is_converted_or_refused(ckflow, workspace):
    for name, unit in (("x", "us"), ("y", "cycles")):
        figures = {"ms": msgspec.structs.replace(timing([900] * 8), unit=unit)}
        points = [point_at(number, 1, characteristics=figures) for number in (1, 2, 3)]
        store(workspace, name, points + [point_at(number, 5) for number in (4, 5, 6)])
    (row,) = ckflow("show history x --format json").json
    assert (row["before"], row["after"], row["verdict"]) == (pytest.approx(0.9), pytest.approx(5), "worse")
    assert "cannot be converted" in ckflow("show history y", code=2).err


def test_an_accuracy_within_its_sampling_error_is_not_called_worse(ckflow, workspace):
    points = []
    for number, top1 in enumerate([0.79, 0.76, 0.3], 1):
        figures = {
            "top1": summarise(Metric("", "higher", exact=True, out_of="images"), [[top1]]),
            "images": summarise(Metric("", exact=True), [[100]]),
        }
        points.append(point_at(number, 1, characteristics=figures))
    store(workspace, "x", points)
    assert [row["verdict"] for row in ckflow("show history --format json").json] == ["no evidence", "worse"]
