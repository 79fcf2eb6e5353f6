"""`show experiment best` and `pareto`, and `ckflow.best`."""

import pytest
from msgspec.structs import replace

import ckflow as api
from tests.helpers.made import made_point, store, timing
from tests.helpers.rivals import exact, two_runtimes
from tests.support import median, shared


def said(ckflow, words=""):
    return " ".join(ckflow(f"show experiment best e {words}").out.split())


def best(ckflow, words=""):
    return ckflow(f"show experiment best e --format json {words}").json


def test_the_readmes_sweep_has_one_winner(ckflow, workspace):
    store(workspace, "e", two_runtimes())
    assert [(point["choices"]["runtime"], point["overall"]) for point in best(ckflow)] == [("opencl", "best")]
    text = said(ckflow)
    assert "runtime=opencl precision=fp32 has the lowest ms, 1.36x (" in text
    assert "ahead of runtime=litert threads=4." in text
    assert api.best("e", per="runtime")[["runtime", "rank", "overall"]].to_numpy().tolist() == [
        ["opencl", "best", "best"],
        ["litert", "best", "1.36x behind"],
    ]


def test_a_choice_that_the_program_shows_as_an_outcome_makes_groups_and_no_problems(ckflow, workspace):
    points = []
    for precision, ms in [("fp32", 2), ("fp16", 1)]:
        details = {"precision": precision, "shown": ["precision"]}
        points.append(made_point(ms, {"precision": precision}, source={"problem": ["precision"]}, details=details))
    store(workspace, "e", points)
    assert [(point["choices"]["precision"], point["overall"]) for point in best(ckflow)] == [
        ("fp16", "best"),
        ("fp32", "2x behind"),
    ]


def test_a_choice_that_only_one_problem_has_still_divides_that_one(ckflow, workspace):
    cases = [{"task": "a"}, {"task": "b", "n": 1}, {"task": "b", "n": 2}]
    store(workspace, "e", [made_point(ms, one, source={"problem": ["task", "n"]}) for ms, one in enumerate(cases, 1)])
    assert [point["overall"] for point in best(ckflow)] == ["best"] * 3
    assert len(best(ckflow, "--per task")) == 2 and len(best(ckflow, "--per ''")) == 1


def test_all_that_is_left_out_is_said_in_every_format(ckflow, workspace):
    other = made_point(1, program="q", characteristics={"rate": timing([1], "higher")}, method={"main": ["rate"]})
    outdated = [made_point(1, {"n": 0}, status="wrong_result"), made_point(2, {"n": 1})]
    store(workspace, "e", [*outdated, *(made_point(ms, {"n": n}) for n, ms in enumerate([1, 5, 6])), other])
    shown = ckflow("show experiment best e --format json")
    assert [median(point, "ms") for point in shown.json] == [5]
    for text in (said(ckflow), shown.err):
        assert "1 point, because it is suspect." in text and "2 points, each because a newer point has" in text
        assert "because it has no ms. q has 1 of them, and measures rate." in text
    assert api.best("e").attrs["left_out"]["it has no ms"] == [other.uid]
    assert best(ckflow, "--where \"program == 'q'\"")[0]["uid"] == other.uid


def test_an_older_source_is_ranked_if_it_alone_is_chosen(ckflow, workspace):
    cases = [("aaaaaa", 1, 1), ("aaaaaa", 2, 9), ("bbbbbb", 1, 8), ("bbbbbb", 2, 4)]
    store(workspace, "e", [made_point(ms, {"n": n}, source={"hash": code}) for code, n, ms in cases])
    for words, ms in [("", 4), ("--where 'ms < 5'", 4), ("--where \"source == 'aaaaaa'\"", 1)]:
        assert [median(point, "ms") for point in best(ckflow, words)] == [ms]


def test_a_brief_trial_wins_only_by_a_figure_that_luck_did_not_pick(ckflow, workspace):
    points = []
    for n, (purpose, ms, size) in enumerate([("contest", 10, 500), ("search", 9, 400)]):
        figures = {"ms": timing([ms] * 3), "bytes": exact(size, "lower")}
        method = {"purpose": purpose, "objectives": {"ms": 1}}
        points.append(made_point(1, {"n": n}, characteristics=figures, method=method))
    store(workspace, "e", points)
    assert [(point["choices"]["n"], point["rank"]) for point in best(ckflow)] == [(0, "best"), (1, "unconfirmed")]
    assert [point["choices"]["n"] for point in best(ckflow, "--minimize bytes")] == [1]


def test_tunes_choice_is_named_where_another_has_the_best_figure(ckflow, workspace):
    method = {"purpose": "contest", "objectives": {"ms": 1}}
    default = made_point(10, {"n": 0}, method=method | {"verdict": {"decided": "2026-01-01"}})
    store(workspace, "e", [default, made_point(9.99, {"n": 1}, method=method)])
    assert f"cannot be told from n=0. tune chose {default.uid[:8]}" in said(ckflow)


def test_saved_repeats_are_ranked_and_pivoted_as_one_point(ckflow, workspace):
    saved = {"source": {"origin": "go", "problem": ["benchmark"]}}
    cases = [(1, 1), (1, 9), (1, 8), (2, 5)]
    store(workspace, "e", [made_point([ms], {"benchmark": "b", "n": n}, **saved) for n, ms in cases])
    assert [median(point, "ms") for point in best(ckflow, "--tolerance 100")] == [5, 8]
    grid = ckflow("show experiment points e --pivot benchmark,n").out
    assert "8 ~±88%" in grid and "2 points, each because a newer saved run of" in grid


def test_units_that_cannot_be_converted_are_refused(ckflow, workspace):
    cycles = {"ms": replace(timing([1]), unit="cycles")}
    store(workspace, "e", [made_point(5, {"n": 1}), made_point(1, {"n": 2}, characteristics=cycles)])
    assert "cannot be converted" in ckflow("show experiment best e", code=2).err


def test_nothing_to_rank_says_why(ckflow, workspace):
    store(workspace, "e", [made_point(1, status="wrong_result"), made_point(1)])
    assert "because it is suspect" in said(ckflow)
    assert api.best("e").empty
    assert "no point meets --where" in ckflow("show experiment best e --where 'ms > 5'", code=2).err


def test_the_front_is_within_one_problem_and_marks_the_front_overall(ckflow, workspace):
    points = []
    for size, target, ms in [(1, "one", 1), (1, "two", 2), (2, "one", 9)]:
        figures = {"ms": timing([ms]), "bytes": exact(100, "lower")}
        points.append(
            made_point(1, {"size": size}, characteristics=figures, target=target, source={"problem": ["size"]})
        )
    store(workspace, "e", points)
    front = ckflow("show experiment pareto e --format json").json
    assert [(median(point, "ms"), point["overall"]) for point in front] == [(1, "yes"), (2, "no"), (9, "yes")]
    pooled = ckflow("show experiment pareto e --pool --format json").json
    assert [median(point, "ms") for point in pooled if point["front"] == "yes"] == [1]


@pytest.mark.system
def test_the_published_study_has_a_winner_across_its_libraries(ckflow):
    ckflow("import -e e", shared("ck/request18-mobilenets.tar.xz"))
    shown = best(ckflow, "--where 'top1 >= 0.6' --tolerance 0")
    assert len(shown) == 5 and round(median(shown[0], "latency_ms"), 2) == 25.79
    assert "24 points, each because it is suspect" in said(ckflow)


def test_a_filter_that_matches_nothing_leaves_the_columns(ckflow):
    ckflow("run", "--command", "true {level}", "-s", "level=1,2", "--repetitions", "1", "-e", "levels")
    shown = ckflow("show", "experiment", "points", "--where", "level>9", "--columns", "level", "--format", "csv")
    assert shown.out.split() == ["level"]
