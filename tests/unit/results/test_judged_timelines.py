"""What the analysis of a timeline takes from its recording: which metrics are rates, and whether it was cut off."""

import pytest
from msgspec.structs import replace

from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.current import CUT_OFF, current_points
from ckflow.analysis.entrants import Entrants
from ckflow.analysis.rows import Rows
from ckflow.analysis.sustained.findings import with_timeline
from ckflow.schema.point import INTERRUPTED
from ckflow.schema.program import Metric
from ckflow.schema.timeline import TimelineBuilder
from tests.helpers.gates import gate_error
from tests.helpers.made import made_point


def judged(values, rates=(), stopped="duration"):
    builder, point = TimelineBuilder(rates), made_point(1)
    for number, value in enumerate(values, 1):
        builder.add(number / 4, 1, {"m": value}, {}, [])
    point = replace(point, method=replace(point.method, duration=20, stopped=stopped))
    return with_timeline(point, builder.timeline(), {"m": Metric("", "higher")})


@pytest.mark.parametrize(("rates", "mean"), [([], 20), (["m"], 15)])
def test_a_score_has_a_plain_mean_and_still_gets_worse_by_falling(rates, mean):
    point = judged([60] * 20 + [10, 30] * 30, rates)
    assert point.characteristics["m_sustained"].median == pytest.approx(mean)
    assert point.timeline.slowed


def test_the_gate_cannot_tell_from_an_interrupted_duration():
    def error(*points):
        return gate_error(compare(*(Selection("", Rows([point]), is_point=True) for point in points)), 5)

    whole, cut_off = judged([10] * 80), judged([10] * 40, stopped=INTERRUPTED)
    assert error(whole, judged([10] * 80)) is None
    for pair in ((whole, cut_off), (cut_off, whole), (cut_off, cut_off)):
        assert "only a part of 20" in error(*pair).message


def test_an_interrupted_duration_is_not_ranked_and_replaces_no_finished_one():
    whole = replace(judged([10] * 80), created="2026-01-01T00:00:00Z")
    cut_off = replace(judged([20] * 40, stopped=INTERRUPTED), uid="cut", created="2026-01-02T00:00:00Z")
    current = current_points(Rows([whole, cut_off]))
    assert (current.points, current.left_out) == ([whole], {CUT_OFF: [cut_off]})
    entrants = Entrants(Rows([cut_off]))
    assert entrants.fault(cut_off) == CUT_OFF and not entrants.fault(whole)
