"""Suites and commits, with ckflow's own format of results."""

import json

import pytest

from ckflow.store import experiments
from tests.helpers.reporting import reporting
from tests.helpers.repository import Repository
from tests.support import median, write

SUITE = """
#include <stdio.h>
#include <stdlib.h>
#include "../cost.h"
int main(void) {
    fprintf(fopen(getenv("CKFLOW_RESULT"), "w"), "[{\\"name\\": \\"a/1\\", \\"time_s\\": 1}, "
            "{\\"name\\": \\"b\\", \\"time_s\\": %d}]", COST);
}
"""
BARE = "--command ./bench --build '$CC main.c -o bench' --results json"


@pytest.fixture
def repository(tmp_path, monkeypatch, workspace):
    made = Repository(tmp_path / "my repo")
    made.commits = [made.commit("start", {"sub/main.c": SUITE, "cost.h": "#define COST 2", ".gitignore": "bench"})]
    made.git("tag", "v1")
    for subject, cost in (("broken", "("), ("mended", 2), ("slower", 3)):
        made.commits.append(made.commit(subject, {"cost.h": f"#define COST {cost}"}))
    monkeypatch.chdir(made.folder / "sub")
    return made


def figures(points):
    return [(p["source"]["revision"]["subject"], median(p, "time_s") if p["status"] == "ok" else p["status"])
            for p in points if p["choices"].get("benchmark") != "a/1"]  # fmt: skip


def test_each_commit_is_built_apart_and_only_new_ones_are_measured(ckflow, points, repository):
    write(repository.folder / "cost.h", "#define COST 99")
    before = repository.state()
    first = points(f"{BARE} --commits v1..HEAD -e x", code=1)
    assert figures(first) == [("broken", "build_failed"), ("mended", 2), ("slower", 3)]
    assert first[-1]["source"]["commit"] == repository.commits[-1] and not first[-1]["source"]["dirty"]
    assert repository.state() == before
    repository.commit("much slower")
    result = ckflow(f"run {BARE} --commits v1..HEAD -e x --repetitions 1 --warmup 0 --format json", code=1)
    assert result.json[:5] == first and figures(result.json[5:]) == [("much slower", 99)]
    assert "measuring again" not in result.err
    table = ckflow("show experiment points x --where \"commit == 'HEAD~1'\" --format json").json
    assert figures(table) == [("slower", 3)]
    assert repository.commits[2][:8] in ckflow("show experiment points x").out
    ckflow("replay -e again", table[0]["uid"])
    assert figures(ckflow("show experiment points again --format json").json) == [("slower", 3)]


def test_commits_take_turns_and_the_gate_knows_them_by_name(ckflow, points, repository):
    points(f"{BARE} --commits v1,main --interleave --repetitions 3 -e x")
    found = points(f"{BARE} --commits v1,HEAD~1,main --interleave --repetitions 3 -e x")
    assert len({point["method"]["turn"] for point in found}) == 1
    ckflow("compare commit=v1 commit=HEAD~1 --fail-if-worse 5")
    judged = ckflow(f"compare commit={repository.commits[0][:7]} commit=main --fail-if-worse 5 --format json", code=1)
    assert [pair["ratio"] for pair in judged.json["pairs"]] == [1, 1.5]
    repository.folder.rename(repository.folder.with_name("moved"))
    (repository.folder.with_name("moved") / ".git").rename(repository.folder.with_name("gone"))
    ckflow("compare commit=v1 commit=main --fail-if-worse 5", code=1)


def test_a_program_file_that_no_commit_has_measures_them_all_on_any_target(points, repository, any_target):
    write(repository.folder / "sub/program.yaml", "build: {sources: [main.c]}\nresults: json")
    assert figures(points(". -t board --commits v1,main")) == [("start", 2), ("slower", 3)]
    assert figures(points(f"{BARE} -t board --commits v1,main")) == [("start", 2), ("slower", 3)]


def test_a_point_records_its_commit_and_whether_the_tree_was_dirty(points, repository, tmp_path, monkeypatch):
    clean = points(BARE)[1]
    write(repository.folder / "cost.h", "#define COST 7")
    dirty = points(BARE)[1]
    assert [(p["source"]["commit"], p["source"]["dirty"], median(p, "time_s")) for p in (clean, dirty)] == [
        (repository.commits[-1], False, 3), (repository.commits[-1], True, 7),
    ]  # fmt: skip
    monkeypatch.chdir(tmp_path)
    assert "commit" not in points("--command true")[0]["source"]


def test_submodules_are_at_their_own_commit_and_reading_the_checkout_is_flagged(points, repository, tmp_path):
    library = Repository(tmp_path / "library")
    old = library.commit("one", {".value": '{"v": 1}'})
    library.commit("two", {".value": '{"v": 2}'})
    repository.git("submodule", "add", str(library.folder), "sub/lib")
    repository.commit("new library")
    repository.git("-C", "sub/lib", "checkout", old)
    repository.commit("old library")
    found = points("--commits HEAD~1,HEAD --command", 'cp lib/.value "$CKFLOW_RESULT"')
    assert [median(point, "v") for point in found] == [2, 1]
    (point,) = points("--commits v1 --warmup 1 --command", f"cat '{repository.folder}/cost.h'")
    assert "own checkout: it read cost.h" in point["warnings"][0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--command true --commits mian", "Did you mean 'main'"),
        ("--command true --commits HEAD..v1", "older one first"),
        ("--command true --commits v1...HEAD", "OLD..NEW"),
        ("--command true --commits=--all", "no commit '--all'"),
        ("--command true --results jsno", "Did you mean 'json'"),
        ("sum --build make", "goes with --command"),
    ],
)
def test_bad_input_is_refused(ckflow, repository, line, cause):
    assert cause in ckflow(f"run {line}", code=2).err


def test_a_suite_is_stored_whole_or_not_at_all(ckflow, points, tmp_path, monkeypatch):
    write(tmp_path / "results", json.dumps([{"name": name, "time_s": 1} for name in "abc"]))
    line = "-e x --results json --command 'cp results $CKFLOW_RESULT'"
    add, added = experiments.Experiment.add, []

    def add_two(self, point):
        if len(added) == 2:
            raise KeyboardInterrupt
        added.append(add(self, point))

    with monkeypatch.context() as patch:
        patch.setattr(experiments.Experiment, "add", add_two)
        ckflow(f"run --repetitions 1 {line}", code=130)
    assert ckflow("show experiment points x --format json").json == []
    assert len(points(line)) == 3 == len(ckflow("show experiment best x --format json").json)
    (crashed,) = points(line.replace("RESULT'", "RESULT; exit 3'"), code=1)
    assert crashed["status"] == "crashed" and "benchmark" not in crashed["choices"]


def test_a_result_that_comes_and_goes_fails_alone(points, tmp_path):
    write(tmp_path / "first", '[{"name": "a", "time_s": 1}, {"name": "b", "time_s": 1}]')
    write(tmp_path / "later", '[{"name": "a", "time_s": 2}]')
    found = points("--repetitions 2 --results json --command", "cp first $CKFLOW_RESULT; cp later first", code=1)
    assert [point["status"] for point in found] == ["ok", "wrong_result"]
    assert found[0]["characteristics"]["time_s"]["samples"] == [1, 2]


def test_bisect_steps_over_a_broken_commit_and_goes_on_from_what_it_has(ckflow, repository, workspace):
    last = repository.commit("innocent")
    line = f"bisect {BARE} --good v1 --repetitions 2"
    result = ckflow(line)
    assert result.out == f"{repository.commits[3]}\n" and "time_s of benchmark=b changed by +50.0%" in result.err
    stored = sorted(workspace.root.glob(f"experiments/bisect-*-{last[:8]}/*.json"))
    assert ckflow(line, "--where", "benchmark == 'b'").out == result.out
    assert sorted(workspace.root.glob("experiments/*/*.json")) == stored
    same = ckflow(line, "--where", "benchmark == 'a/1'", code=1)
    assert not same.out and "the ends do not differ" in same.err
    assert "does not come before" in ckflow(f"bisect {BARE} --good HEAD --bad v1", code=2).err
    assert "the bad end cannot be measured" in ckflow(line, "--bad", repository.commits[1], code=1).err


def test_bisect_gives_a_range_where_the_neighbour_does_not_build(ckflow, repository):
    good = repository.commits[-1]
    repository.commit("broken again", {"cost.h": ""})
    bad = repository.commit("mended, and slower", {"cost.h": "#define COST 5"})
    assert ckflow(f"bisect {BARE} --good {good} --repetitions 2").out == f"{good}..{bad}\n"


@pytest.mark.parametrize("build", ["", "--build true"])
def test_ordinary_runs_leave_a_point_for_each_commit(ckflow, points, three_commits, build):
    line = [f"-e nightly --warmup 1 {build}", *reporting("cat v")]
    points(*line)
    write(three_commits.folder / "v", "4")
    points(*line)
    three_commits.commit("the edit")
    points(*line)
    three_commits.commit("its revert", {"v": "3"})
    points(*line)
    stored = ckflow("show experiment points nightly --format json").json
    assert len({point["source"]["commit"] for point in stored if not point["source"]["dirty"]}) == len(stored) == 3
