"""A score where lower is better and that has no upper bound, in rankings, warnings and the gate."""

import pytest

from ckflow.analysis.entrants import Entrants
from ckflow.analysis.rows import Rows
from ckflow.analysis.standings import chosen_objectives
from ckflow.analysis.stats.summary import summarise
from ckflow.report.html.data import Origins, program_data
from ckflow.schema.program import Metric
from tests.helpers.made import made_point, store
from tests.helpers.two_stages import MODELS, scored, timed


def said(result):
    return " ".join(result.out.split())


def library(name):
    return {"deps": {"library": {"name": name}}}


@pytest.mark.parametrize(("factor", "is_suspect"), [(1.001, False), (1.2, False), (1.5, True), (400, True)])
def test_the_far_higher_of_two_like_points_is_suspect(factor, is_suspect):
    points = [scored("large", **library("good")), scored("large", factor=factor, **library("bad"))]
    for ordered in (points, points[::-1]):
        assert list(Rows(ordered).suspects) == [points[1].uid] * is_suspect


@pytest.mark.parametrize(
    ("usual", "other", "is_suspect"), [(1e-7, 2e-7, False), (0, 1e-7, False), (1e-7, 0.02, False), (1e-7, 0.9, True)]
)
def test_an_error_that_rounding_explains_is_not_suspect(usual, other, is_suspect):
    points = [scored("large", factor=error / 11.1, **library(str(error))) for error in (usual, other)]
    assert list(Rows(points).suspects) == [points[1].uid] * is_suspect


@pytest.mark.parametrize(("out_of", "cases", "is_suspect"), [("n", 1000, True), ("n", 10, False), ("", 1000, False)])
def test_a_share_of_errors_is_suspect_beyond_chance_and_a_size_never(out_of, cases, is_suspect):
    points = [made_point(1, **library(name)) for name in ("good", "bad")]
    for point, errors in zip(points, (0.2, 0.4), strict=True):
        point.characteristics["errors"] = summarise(Metric("", "lower", exact=True, out_of=out_of), [[errors]])
        point.characteristics["n"] = summarise(Metric(exact=True), [[cases]])
    assert list(Rows(points).suspects) == [points[1].uid] * is_suspect


@pytest.mark.parametrize("flags", ["", "--pool", "--per model"])
def test_no_front_holds_two_texts(ckflow, workspace, flags):
    store(workspace, "e", [scored(model, text, factor=ease) for model in MODELS for text, ease in [("a", 1), ("b", 2)]])
    result = ckflow(f"show experiment pareto e {flags}")
    on_front = 8 if "model" in flags else 6
    assert f"{on_front} of 8 ranked points" in said(result) and "different cases share no front" in said(result)
    assert ("wide" in result.out) == ("model" in flags)


def test_two_lengths_are_no_rivals_though_they_have_the_same_cases(ckflow, workspace):
    store(workspace, "e", [scored("large", length=length) for length in (128, 1024)])
    assert "2 of 2 ranked points" in said(ckflow("show experiment pareto e"))


def test_the_lowest_wins_a_rise_fails_the_gate_and_other_cases_are_named(ckflow, workspace):
    store(workspace, "old", [scored(model, text) for model in MODELS for text in "ab"])
    store(workspace, "new", [scored(model, text, factor=1.1) for model in MODELS for text in "ab"])
    answer = said(ckflow("show experiment points old"))
    assert "model=large has the lowest loss for text=a" in answer and "different cases" not in answer
    assert "different cases" not in said(ckflow("compare old new --fail-if-worse 5", code=1))
    assert "8 better" in said(ckflow("compare new old --fail-if-worse 5"))
    assert "loss from different cases in 4 pairs" in said(ckflow("compare text=a text=b -e old"))
    assert "cannot tell" in ckflow("compare text=b text=a -e old --fail-if-worse 5", code=2).err
    assert "loss from different cases" in said(ckflow("show experiment best old --per", ""))


def test_the_usual_front_has_the_score_and_not_a_second_speed(ckflow, workspace):
    points = [timed(model, 512) for model in MODELS]
    for point, model in zip(points, MODELS, strict=True):
        point.characteristics.update(scored(model).characteristics)
    store(workspace, "e", points)
    assert "front for the lowest ms and lowest loss" in said(ckflow("show experiment pareto e"))


@pytest.mark.parametrize("order", ["ms read bytes score", "ms bytes score read", "ms score bytes"])
@pytest.mark.parametrize(("better", "out_of"), [("higher", ""), ("higher", "n"), ("lower", "n")])
def test_pareto_and_the_page_take_the_same_score(order, better, out_of):
    points = [timed(model, 512) for model in MODELS]
    for number, point in enumerate(points):
        figures = point.characteristics | {
            "bytes": summarise(Metric("B", "lower", exact=True), [[number]]),
            "score": summarise(Metric("", better, exact=True, out_of=out_of), [[20 + number]]),
            "n": summarise(Metric(exact=True), [[100]]),
        }
        point.characteristics.clear()
        point.characteristics.update({name: figures[name] for name in [*order.split(), "n"]})
    rows, origins = Rows(points), Origins({"e": points}, {})
    objectives = chosen_objectives(Entrants(rows, origins.experiment), rows, (), 2)
    page = program_data(rows, origins)
    assert [goal.metric for goal in objectives] == [page["metrics"][0]["key"], page["tradeOff"]] == ["ms", "score"]
    assert [metric["key"] for metric in page["metrics"] if metric["isScore"]] == ["score"]
