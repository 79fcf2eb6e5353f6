"""The report's chart of a timeline, and its verdicts on the figures of one."""

import itertools

import pytest
from msgspec.structs import replace

from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.ratio import shift_between
from ckflow.report.html.page import WEB, report_page
from ckflow.report.html.ranking_data import own_interval_data
from ckflow.schema.point import new_uid
from tests.helpers.browsers import browser  # noqa: F401 - a fixture
from tests.helpers.timelines import flat, hot_board, judged, simulated

AREAS = """() => [...document.querySelectorAll('#timeline canvas')].map((canvas) => {
  const { x } = Chart.getChart(canvas).scales;
  return [x.getPixelForValue(0), x.getPixelForValue(60)].map(Math.round).join();
})"""


def html_of(points):
    return report_page(Rows(points), {"t": points}, "t", {})


def test_the_chart_and_the_verdicts(browser):  # noqa: F811
    points = [hot_board(at_s, choices={"fan": at_s}) for at_s in (20, 21)]
    points += [judged(simulated(flat, noise=0.02, seconds=end), choices={"fan": end}) for end in (10, 60)]
    with browser.new_page(offline=True) as page:
        page.set_content(html_of(points))
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert "Cause: the board gave 'cpu4 was capped'" in page.inner_text("#timeline strong")
        areas = page.evaluate(AREAS)
        assert len(areas) == 5
        assert len(set(areas)) == 1
        page.select_option("#timeline select", points[-1].uid)
        assert "No lasting slowdown" in page.inner_text("#timeline strong")

    with browser.new_page(offline=True) as page:
        page.add_script_tag(content=(WEB / "verdicts.js").read_text().replace("\nexport ", "\n"))
        cases, expected = [], []
        for pair, name in itertools.product(itertools.permutations(points, 2), points[0].characteristics):
            figures = [point.characteristics[name] for point in pair]
            cases.append([{"median": one.median, "samples": one.samples, **own_interval_data(one)} for one in figures])
            expected += vars(shift_between(*pair, name)).values()
        found = page.evaluate("cases => cases.map((pair) => shiftBetween(...pair))", cases)
        assert [one[key] for one in found for key in ("value", "low", "high")] == pytest.approx(expected, abs=1e-8)


def test_the_page_stays_small():
    point = hot_board()
    many = [replace(point, uid=new_uid(), choices={"fan": fan}) for fan in range(250)]
    assert len(html_of(many)) - len(html_of(many[:1])) < 700_000
