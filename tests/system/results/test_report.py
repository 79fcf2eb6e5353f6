"""The report, in Chromium."""

import contextlib

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers.histories import commit, points_over
from tests.helpers.made import made_point, store
from tests.support import shared, tool


@pytest.fixture
def report(ckflow, tmp_path):
    @contextlib.contextmanager
    def opened(*words):
        ckflow("report -o report.html", *words)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=tool("chromium")).new_page(offline=True)
            faults, address = [], (tmp_path / "report.html").as_uri()
            page.on("pageerror", faults.append)
            page.on("request", lambda request: request.url == address or faults.append(request.url))
            page.goto(address)
            yield page
            assert not faults

    return opened


def drawn(page):
    return page.locator("figure:has(.main-svg) h3").all_inner_texts()


def test_published_data_is_charted_sorted_and_filtered(ckflow, report):
    ckflow("import", shared("ck/request18-mobilenets.tar.xz"))
    with report() as page:
        assert drawn(page) == [
            "top1 against latency_ms", "By multiplier", "By resolution", "By conv_method", "How much the runs vary",
        ]  # fmt: skip
        assert page.locator("figure").first.locator(".scatterlayer .point").count() == 144
        assert "136 of 144" in page.inner_text(".cautions") and "Mali-G71" in page.inner_text(".grid")
        page.get_by_label("Filter").fill("tensorflow")
        page.click("th:has-text('latency_ms')")
        rows = page.locator("tbody tr:visible").all_inner_texts()
        assert len(rows) == 16 and "15.89" in rows[0] and "ckflow replay b46b633b524db6df" in rows[0]


def test_profiles_and_tuning_are_charted(ckflow, points, report, opencl):
    points("mobilenets -s multiplier=0.25 -s resolution=128 -e net")
    ckflow("tune --command 'true {n}' -s n=1..4 -e search")
    with report("net", "search") as page:
        assert {"Time in each layer", "Tuning progress"} <= set(drawn(page))
        assert page.locator(".barlayer .point").count() >= 17


def test_text_stays_text(workspace, report):
    text = "</script><a href='x'>\"{{ 1 + 1 }}</a><img src=x onerror='throw 1'>"
    fields = {"program": text, "features": {"platform": {"model": text}}, "warnings": [f"{text}: {text}"]}
    store(workspace, "e", [made_point(n, {text: f"{text}{n}"}, 0.5, target=f"{text}{n}", **fields) for n in (1, 2)])
    with report("--title", text) as page:
        assert page.inner_text("h1") == text and page.locator("main img, .main-svg a").count() == 0
        assert page.locator(".legendtext").first.text_content() == f"{text}1"


def test_steps_are_marked_over_commits_in_a_chart_of_modest_size(workspace, report):
    points = points_over([10] * 4 + [12] * 4, "<i>slow</i>")
    for number in range(24):
        points += points_over([5] * 8, f"flat/{number}")
    store(workspace, "x", points)
    with report() as page:
        assert drawn(page)[0] == "Over commits"
        traces = page.evaluate("document.querySelector('figure .js-plotly-plot').data")
        _, _, marks = [trace for trace in traces if trace["visible"] is True]
        assert marks["x"] == [4] and marks["y"] == [pytest.approx(0.2)] and len(traces) == 3 * 21
        assert page.locator("figure .legendtext").first.text_content() == "<i>slow</i>"
        cells = page.locator(".steps td").all_inner_texts()
        assert cells[:4] == ["<i>slow</i>", commit(5)[:8], "change <b>5</b>", "+20.0%"]
