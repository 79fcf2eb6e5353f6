"""A choice or a metric that has the name of another column hides nothing, and pools nothing."""

import pytest

import ckflow as api
from ckflow.util.notices import warn_once
from tests.helpers.made import made_point, store, timing

OWN = ["uid", "status", "target", "program", "created", "message", "warnings", "clock", "ms_max", "ms_runs"]


@pytest.mark.parametrize("kind", ["choice", "metric"])
@pytest.mark.parametrize("name", OWN)
def test_ckflows_own_column_gives_way(workspace, name, kind):
    figures = {"ms": timing([5, 6, 7])} | ({name: timing([200])} if kind == "metric" else {})
    point = made_point(1, {name: 200} if kind == "choice" else {}, characteristics=figures)
    store(workspace, "e", [point])
    own = {"uid": point.uid, "status": "ok", "target": "local", "program": "p", "created": point.created}
    own |= {"message": "", "warnings": "", "clock": None, "ms_max": 7, "ms_runs": 3}
    row = api.load("e").iloc[0]
    assert (row[name], row[f"{name}_ckflow"]) == (200, own[name])
    assert list(api.load("e", samples=True)[name]) == [200] * 3


def test_a_metric_gives_way_to_a_choice_and_that_is_said(ckflow, workspace, caplog):
    store(workspace, "e", [made_point([5, 6, 7], {"ms": 100}), made_point([1, 2, 3], {"ms": 200})])
    warn_once.cache_clear()
    frame = api.load("e")
    assert "the column ms_metric" in caplog.text
    assert frame[["ms", "ms_metric", "ms_max"]].to_numpy().tolist() == [[100, 6, 7], [200, 2, 3]]
    assert list(api.load("e", samples=True).ms_metric) == [5, 6, 7, 1, 2, 3]
    best = ckflow("show experiment best e --minimize ms --columns ms,ms_metric --format csv")
    assert [float(cell) for cell in best.out.splitlines()[1].split(",")[:2]] == [200, 2]
    assert len(ckflow("show experiment points e --where 'ms_metric < 3' --format json").json) == 1


def test_a_choice_named_target_pools_no_boards(ckflow, workspace):
    times = {("one", "all"): 1, ("one", "lib"): 2, ("two", "all"): 40, ("two", "lib"): 30}
    store(workspace, "e", [made_point(ms, {"target": goal}, target=board) for (board, goal), ms in times.items()])
    best = ckflow("show experiment best e --format json").json
    assert [(point["target"], point["choices"]["target"]) for point in best] == [("one", "all"), ("two", "lib")]
    assert "target_ckflow" in ckflow("show experiment points e").out
    assert list(api.compare("target=all", "target=lib").ratio) == pytest.approx([2, 0.75])
    boards = api.compare("target_ckflow=one", "target_ckflow=two")
    assert list(boards.ratio) == pytest.approx([40, 15]) and list(boards.attrs["differences"]) == ["target_ckflow"]


def test_a_dependency_hides_no_circumstance(workspace):
    store(workspace, "e", [made_point(1, deps={"target": {"name": "arm", "version": "8"}})])
    assert api.load("e")[["target", "target_ckflow"]].to_numpy().tolist() == [["arm 8", "local"]]


def test_a_comparison_keeps_a_choice_named_like_its_findings(ckflow, workspace):
    store(workspace, "e", [made_point(ms * n, {"ratio": n, "v": ms}) for ms in (1, 2) for n in (7, 8)])
    frame = api.compare("v=1", "v=2")
    assert list(frame.ratio_choice) == [7, 8] and list(frame.ratio) == pytest.approx([2, 2])
    assert ckflow("compare v=1 v=2 --format csv").out.startswith("ratio_choice,")


def test_a_metric_named_run_keeps_the_runs_numbers(workspace):
    store(workspace, "e", [made_point(1, characteristics={"run": timing([5, 6])})])
    assert api.load("e", samples=True)[["run_number", "run"]].to_numpy().tolist() == [[1, 5], [2, 6]]


def test_a_figure_of_the_runs_is_not_pooled_with_one_that_is_measured_once(points, program):
    report = """echo '{"build_s": 900, "v": 2}' > "$CKFLOW_RESULT\""""
    hooks = "def prepare(trial): trial.metrics['v'] = 4"
    program("hooks: hooks.py\nbuild: {command: 'true'}\nrun: {command: [sh, r.sh]}", hooks_py=hooks, r_sh=report)
    (point,) = points("p --repetitions 3")
    figures = {name: figure["samples"] for name, figure in point["characteristics"].items()}
    assert figures["reported_build_s"] == [900] * 3 and figures["reported_v"] == [2] * 3 and figures["v"] == [4]
    assert max(figures["build_s"]) < 100 and "two figures: build_s" in str(point["warnings"])


def test_a_dependency_hides_no_board_from_a_comparison(workspace):
    deps = {"target": {"name": "arm", "version": "8"}}
    for board in ("one", "two"):
        store(workspace, board, [made_point(1, target=board, deps=deps)])
    assert list(api.compare("one", "two").attrs["differences"]) == ["target_ckflow"]


def test_a_suite_names_the_figures_that_it_does_not_store(ckflow, program):
    hooks = "def prepare(trial): trial.metrics['once'] = 1\ndef check(trial, output): return {'each': 2}"
    text = "hooks: hooks.py\nresults: json\nrun: {command: [sh, r.sh]}\nmetrics: {printed: {pattern: 'x(.)'}}"
    program(text, hooks_py=hooks, r_sh="""echo '[{"name": "x", "time_s": 1}]' > "$CKFLOW_RESULT"; echo x1""")
    assert "and not each, once, printed" in ckflow("run p --repetitions 1").err
