"""The report, in Chromium and Firefox."""

import json
import random
import re
import shutil

import pytest
from playwright.sync_api import expect

from ckflow.analysis.stats.ratio import shift_between
from tests.helpers.browsers import browser  # noqa: F401 - a fixture
from tests.helpers.histories import commit, points_over
from tests.helpers.made import made_point, store
from tests.support import ROOT, median, shared

# ruff: noqa: F811

DESKTOP, PHONE = 1280, 390
#: The ids of the points in each chart, as Chart.js holds them, by the chart's title.
CHARTED = """() => {
    dispatchEvent(new Event("beforeprint"));
    return Object.fromEntries([...document.querySelectorAll("figure")].map((figure) => {
        const dots = Chart.getChart(figure.querySelector("canvas")).data.datasets.flatMap((set) => set.data);
        return [figure.querySelector("h2").textContent, dots.filter((dot) => dot.point).map((dot) => dot.point.uid)];
    }));
}"""
COSTS = """
choices:
  x: {default: 0, values: 0..3}
  size: {default: 1, tune: false}
run: {command: [sh, -c, 'echo cost $(( 1000 - {x} * {size} ))']}
metrics:
  cost: {better: lower, pattern: 'cost (\\d+)'}
"""


@pytest.fixture
def report(ckflow, browser, tmp_path):
    """Writes a report and opens it. The test fails if the page makes a request, or has an error."""
    faults, pages = [], []
    path = tmp_path / "report.html"

    def opened(*words, width=DESKTOP, **options):
        ckflow("report -o report.html", *words)
        page = browser.new_page(offline=True, viewport={"width": width, "height": 800}, **options)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: message.type != "error" or faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url))
        page.goto(path.as_uri())
        pages.append(page)
        return page

    yield opened
    for page in pages:
        page.close()
    assert not faults


def listed(page):
    if page.is_visible("#more"):
        page.click("#more")
    return page.locator("#points tbody tr").evaluate_all("rows => rows.map((row) => row.dataset.uid)")


def findings(page):
    return page.locator(".findings li").evaluate_all("cards => cards.map((card) => card.dataset.uid)")


def assert_shows(page, points):
    """The count, table, headline and charts all have these points, and no others."""
    uids, working = {point["uid"] for point in points}, {point["uid"] for point in points if point["status"] == "ok"}
    expect(page.locator("#count")).to_have_text(re.compile(f"^{len(uids)} of"))
    assert uids and sorted(listed(page)) == sorted(uids) and set(findings(page)) <= working
    charts = page.evaluate(CHARTED)
    assert any(" by " in title for title in charts)
    for title, charted in charts.items():
        assert (
            sorted(charted) == sorted(working) if " by " in title or " against " in title else set(charted) <= working
        )


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_charts_and_table_agree_after_each_kind_of_filter(ckflow, report, width, tmp_path):
    ckflow("import", shared("ck/request18-mobilenets.tar.xz"))
    page = report(width=width)

    def where(expression):
        return ckflow("show experiment points --format json --where", expression).json

    assert (tmp_path / "report.html").stat().st_size < 1_500_000
    assert_shows(page, where("resolution > 0"))
    assert next(iter(page.evaluate(CHARTED))) == "top1 against latency_ms"
    assert "suspect in ArmCL 17.12" in page.inner_text("figure .warnings")
    assert page.evaluate("innerWidth") == width
    assert page.locator("html").evaluate("root => root.scrollWidth === root.clientWidth")
    assert page.locator("#points .scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert page.evaluate("Math.min(...Object.values(Chart.instances).map((chart) => chart.chartArea.width))") > 150

    for text, expression in {
        "resolution=224": "resolution == 224",
        "top1 > 0.6 multiplier!=1": "top1 > 0.6 and multiplier != 1",
        "192": "resolution == 192",
        "tensorflow": "library == 'TensorFlow 1.7'",
    }.items():
        page.fill("#filter", text)
        assert_shows(page, where(expression))
    assert "latency_ms by library" not in page.evaluate(CHARTED) and "suspect" not in page.inner_text("#charts")
    assert page.inner_text("#headline h2") == "Lowest latency_ms: 15.89 ms ±7.4%"

    page.click("#reset")
    for menu, value in [("library", "ArmCL 18.03"), ("resolution", "128"), ("resolution", "160")]:
        page.click(f"#facets summary:has-text('{menu}')")
        expect(page.locator(".menu[open] > div")).to_be_in_viewport(ratio=1)
        page.locator(".menu[open]").get_by_label(value).check()
        page.keyboard.press("Escape")
    ticked = where("'18.03' in library and resolution <= 160")
    assert_shows(page, ticked)
    page.reload()
    assert_shows(page, ticked)
    page.go_back()
    assert_shows(page, where("'18.03' in library and resolution == 128"))
    for _ in range(3):
        page.go_back()
    expect(page.locator("#filter")).to_have_value("tensorflow")
    assert_shows(page, where("library == 'TensorFlow 1.7'"))

    page.fill("#filter", "resolutoin=224")
    assert "no “resolutoin”" in page.inner_text("#filter-error") and listed(page) == []


def test_gemm_is_ranked_by_shape_and_right_and_wrong_settings_are_suspect(ckflow, report):
    ckflow("import", shared("ck/gemmbench.tar.xz"))
    points = ckflow("show experiment points --format json").json
    page = report()
    assert all(title.startswith(("EXECUTION#Gflops/s by", "How much")) for title in page.evaluate(CHARTED))
    statuses, best = {}, {}
    for point in points:
        statuses.setdefault(str(sorted(point["choices"].items())), set()).add(point["status"])
    suspect = [point for point in points if len(statuses[str(sorted(point["choices"].items()))]) == 2]
    sound = [point for point in points if point["status"] == "ok" and point not in suspect]
    for point in sorted(sound, key=lambda point: median(point, "EXECUTION#Gflops/s")):
        best[point["choices"]["dataset_file"], point["choices"]["run_cmd_key_n"]] = point["uid"]
    assert sorted(findings(page)) == sorted(best.values())
    page.fill("#filter", "suspect")
    assert_shows(page, suspect)
    page.fill("#filter", "192")
    assert_shows(page, [point for point in points if point["choices"]["run_cmd_key_n"] == 192])
    page.click("#reset")
    page.click("summary:has-text('status')")
    page.get_by_label(re.compile("^ok")).check()
    assert_shows(page, [point for point in points if point["status"] == "ok"])


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_everything_is_reached_by_keyboard(ckflow, workspace, report, width):
    store(workspace, "a", [made_point(10 - n, {"n": n}) for n in (1, 2, 3)])
    store(workspace, "b", [made_point(20, {"n": 4})])
    points = ckflow("show experiment points a --format json").json
    page = report("a", "b", width=width)

    def tab_to(selector):
        for _ in range(30):
            page.keyboard.press("Tab")
            if page.locator(f"{selector}:focus").count():
                return
        pytest.fail(f"Tab did not reach {selector}")

    page.keyboard.press("Tab")
    page.keyboard.type("n>1")
    tab_to("summary:has-text('experiment')")
    for key in ("Enter", "Tab", "Space", "Escape"):
        page.keyboard.press(key)
    tab_to("canvas")
    for _ in range(2):
        page.keyboard.press("ArrowRight")
    tooltip = page.locator("#tooltip").bounding_box()
    assert "n=3" in page.inner_text("#tooltip") and 0 <= tooltip["x"] <= width - tooltip["width"]
    page.keyboard.press("Enter")
    assert f"ckflow replay {points[2]['uid']}" in page.inner_text("#panel")
    page.keyboard.press("Escape")
    tab_to("th button:has-text('ms')")
    page.keyboard.press("Enter")
    assert listed(page) == [points[2]["uid"], points[1]["uid"]]
    page.keyboard.press("Enter")
    tab_to("td button")
    page.keyboard.press("Enter")
    assert points[1]["uid"] in page.inner_text("#panel") and points[1]["uid"] in page.url
    page.keyboard.press("Escape")
    assert_shows(page, points[1:])


# Playwright can make neither a swipe nor dark mode in Firefox.
@pytest.mark.parametrize("browser", ["chromium"], indirect=True)
def test_a_tap_opens_a_dot_and_a_swipe_scrolls(workspace, report):
    points = store(workspace, "e", [made_point(n, {"n": n}) for n in range(1, 6)])
    page = report(width=PHONE, has_touch=True, is_mobile=True, color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(15, 20, 26)"
    page.evaluate(CHARTED)
    canvas = page.locator("canvas").first
    canvas.tap(position=canvas.evaluate("one => Chart.getChart(one).getDatasetMeta(0).data[2].getCenterPoint()"))
    expect(page.locator("#panel")).to_contain_text(points[2].uid)
    page.tap("#close")
    top, before = canvas.bounding_box()["y"], page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for kind, rise in [("touchStart", 0), ("touchMove", 40), ("touchMove", 80), ("touchMove", 120)]:
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": top + 130 - rise}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function("before => scrollY > before", arg=before)


def test_the_headline_is_tunes_own_verdict_for_each_problem(ckflow, program, report, workspace):
    program(COSTS)
    said = ckflow("tune p -s size=1,100 -e t --strategy grid").out
    page = report()
    gained, kept = page.locator(".findings li").all_inner_texts()
    assert "size=1\n" in kept and "tune kept the default" in kept and "x=0" in kept  # 997 is under 1% better
    assert "size=100" in gained and "tune gained 1.43x" in gained and "x=3" in gained  # 1000 over 700
    assert "The best figure is 997" in kept and "cost 700" in gained
    winners = findings(page)
    assert all(uid[:8] in said for uid in winners) and page.locator(".tag:text-is('default')").count() == 2
    assert page.locator("figure .legend").first.inner_text().split("\n") == [
        "brief trial", "final round", "default", "tune's choice",
    ]  # fmt: skip
    page.fill("#filter", "brief")
    # The final rounds measured every brief trial again.
    assert "Left out: 8 points" in page.inner_text("#headline") and "gained" not in page.inner_text("#headline")
    assert "gained" not in report("--where", "x != 3").inner_text("#headline")

    for path in workspace.root.glob("experiments/t/*.json"):
        point = json.loads(path.read_text())
        point["method"].pop("verdict", None)
        del point["source"]["ckflow"]  # the release stored neither
        path.write_text(json.dumps(point))
    assert report().locator(".findings li").all_inner_texts() == [gained, kept]


def test_two_objectives_get_a_front(ckflow, program, report):
    program(COSTS)
    ckflow("tune p -s size=100 --strategy grid --minimize cost --minimize wall_s")
    page = report()
    assert page.inner_text("#headline h2").startswith("tune found a front of")
    assert "wall_s against cost" in page.evaluate(CHARTED)


def test_a_search_of_the_first_release_gets_its_verdict(workspace, report):
    shutil.copytree(ROOT / "tests/fixtures/format-1/experiments/tuning", workspace.root / "experiments/tuning")
    page = report("tuning")
    # In its final round the default took 0.0226 ms, and its rivals 0.0229 and 0.0964.
    assert page.inner_text("#headline h2") == "tune kept the default" and findings(page) == ["6b02918e126da661"]


def test_a_lead_is_claimed_only_where_compare_also_finds_it(workspace, report):
    chance, pairs = random.Random(0), []
    for case in range(150):
        runs, gap, noise = (
            chance.choice([1, 3, 6, 20]),
            chance.choice([1, 1.02, 1.06, 1.3]),
            chance.choice([0.002, 0.05]),
        )
        samples = [[level * chance.gauss(1, noise) for _ in range(runs)] for level in (10, 10 * gap)]
        pairs.append([made_point(samples[x], {"case": case, "x": x}, source={"problem": ["case"]}) for x in (0, 1)])
    store(workspace, "e", [point for pair in pairs for point in pair])
    page = report()
    cards = dict(zip(findings(page), page.locator(".findings li").all_text_contents(), strict=True))
    assert len(cards) == len(pairs)
    claimed = [pair for pair in pairs if any("beyond the noise" in cards.get(point.uid, "") for point in pair)]
    assert len(claimed) > 15
    for fast, slow in claimed:
        assert shift_between(slow, fast, "ms").exceeds(0)


def test_layers_tails_failures_and_output_files(ckflow, points, report, opencl, workspace):
    (net,) = points("mobilenets -s multiplier=0.25 -s resolution=128 -e net --repetitions 1")
    command = "sh -c 'echo no luck >&2; echo 1 > trace.txt; test {n} = 1'"
    ckflow("run -e mixed -s n=1,2 --repetitions 10 --output trace.txt --command", command, code=1)
    page = report("net", "mixed", permissions=["clipboard-read", "clipboard-write"])
    assert "Tail of wall_s" in page.evaluate(CHARTED) and len(findings(page)) == 1
    page.click(".failures button")
    assert "crashed: exited with code 1" in page.inner_text("#panel") and "no luck" in page.inner_text("#panel")
    page.click("#close")
    page.click("#points tbody tr")
    assert "trace.txt" in page.inner_text("#panel") and "10 runs" in page.inner_text("#panel")
    page.locator("#panel").get_by_text("Copy").first.click()
    assert page.evaluate("navigator.clipboard.readText()") == f"ckflow replay {listed(page)[0]}"
    page.click("#close")
    page.fill("#filter", "crashed")
    assert page.inner_text("#headline h2") == "The point failed" and page.evaluate(CHARTED) == {}

    page.get_by_label("Program").select_option("mobilenets")
    times = [layer["ms"] for layer in net["details"]["profile"]]
    *layers, total = [row.split("\t") for row in page.locator("#layers tbody tr").all_inner_texts()]
    assert float(total[1]) == pytest.approx(sum(times), rel=1e-3)
    assert [float(row[2][:-1]) for row in layers] == pytest.approx([100 * ms / sum(times) for ms in times], abs=0.06)


def test_a_choice_keeps_a_name_that_a_metric_has_and_a_rare_metric_does_not_lead(workspace, report):
    store(workspace, "e", [made_point(5 + n, {"ms": n, "status": "x"}, 0.5 if n < 2 else None) for n in range(6)])
    page = report()
    assert page.locator("#points th").all_inner_texts() == ["point", "ms", "ms (measured) (ms)", "notes"]
    assert list(page.evaluate(CHARTED)) == ["ms (measured) by ms", "How much the runs vary"]
    page.fill("#filter", "ms=5 status=x")
    assert page.locator("#points td").all_inner_texts()[1:3] == ["5", "10 ±0.3%"]


def test_text_stays_text(workspace, report):
    text = "</script><!--<a href='x'>\"{{ 1 + 1 }}</a><img src=x onerror='throw 1'>"
    fields = {"program": text, "features": {"platform": {"model": text}}, "warnings": [f"{text}: {text}"]}
    store(workspace, "e", [made_point(n, {text: f"{text}{n}"}, 0.5, target=f"{text}{n}", **fields) for n in (1, 2)])
    page = report("--title", text)
    page.evaluate(CHARTED)
    labels = page.evaluate("Object.values(Chart.instances).at(-1).scales.y.ticks.map((tick) => tick.label)")
    assert len(labels) == 2 and all("…" in label for label in labels)
    page.click("#points tbody tr")
    assert page.inner_text("h1") == text and f"{text}1" in page.inner_text("#panel")
    assert page.locator("img, a").count() == 0 and page.locator(".legend li").first.text_content() == f"{text}1"
    assert page.get_attribute("meta[http-equiv=Content-Security-Policy]", "content").startswith("default-src 'none';")


def test_steps_are_marked_over_commits_and_follow_the_filter(workspace, report, monkeypatch):
    points = []
    for number in range(10):
        points += points_over([5] * 8, f"flat/{number}")
    slow = points_over([10] * 4 + [12] * 4, "<i>slow</i>")
    store(workspace, "x", points + slow)
    page = report()
    assert page.inner_text("#headline h2") == "1 step in ms over 8 commits" and findings(page) == [slow[4].uid]
    assert page.evaluate(CHARTED)["Over commits"].count(slow[4].uid) == 2  # its dot, and the step's mark
    cells = page.locator("#steps td").all_inner_texts()
    assert cells[:4] == ["<i>slow</i>", commit(5)[:8], "change <b>5</b>", "+20.0%"]
    page.fill("#filter", "benchmark=flat/3")
    assert page.inner_text("#headline h2") == "No step in ms over 8 commits" and not page.is_visible("#steps")
    assert sorted(page.evaluate(CHARTED)["Over commits"]) == sorted(listed(page))

    monkeypatch.setattr("ckflow.report.html.data.MOST_POINTS", 2)
    headline = report().inner_text("#headline")
    assert "1 step in ms over 8 commits" in headline and "the latest 2 of 88 points" in headline


def test_the_filter_keeps_every_digit_of_a_long_integer(ckflow, program, report):
    text = COSTS.replace("echo cost", "echo sum 1737519630649263595{x} cost")
    program(text + "  sum: {exact: true, pattern: 'sum (\\d+)'}\n")
    points = ckflow("run p -s x=0,1 --repetitions 1 --format json").json
    page = report()
    page.fill("#filter", "sum!=17375196306492635950")
    assert listed(page) == [points[1]["uid"]]
