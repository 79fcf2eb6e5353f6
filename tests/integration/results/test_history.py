"""`show history`."""

import msgspec
import pytest

from tests.helpers.histories import commit, point_at, points_over
from tests.helpers.made import made_point, store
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
    assert "10 points of a dirty checkout" in ckflow("show history").out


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
