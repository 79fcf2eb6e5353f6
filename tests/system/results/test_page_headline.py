"""What the report says first, and its charts, in a browser."""

import random
import re

from ckflow.analysis.stats.summary import summarise
from ckflow.report.html.page import WEB
from ckflow.schema.program import Metric
from tests.helpers.browsers import browser  # noqa: F401 - a fixture
from tests.helpers.histories import points_over
from tests.helpers.made import made_point, store, timing
from tests.system.results.test_report import CHARTED, findings, report  # noqa: F401 - a fixture

# ruff: noqa: F811

#: The lines of the chart with some title, and the ends of its y axis.
CHART = """(title) => {
    const canvas = document.querySelector(`figure canvas[aria-label^='${title}']`);
    canvas.dispatchEvent(new Event("focus"));
    const { data, scales } = Chart.getChart(canvas);
    const lines = data.datasets.filter((set) => set.showLine).map((set) => set.data.map(({ x, y }) => [x, y]));
    return { lines, y: [scales.y.min, scales.y.max], x: scales.x.ticks.map((tick) => tick.label) };
}"""


def scored(ms, top1, choices, images=10_000, rate=None, better="higher", **fields):
    point = made_point(ms, choices, **fields)
    point.characteristics["top1"] = summarise(Metric("", better, exact=True, out_of="images"), [[top1]])
    point.characteristics["images"] = summarise(Metric("", exact=True), [[images]])
    if rate:
        point.characteristics["rate"] = summarise(Metric("1/s", "higher"), [[rate]])
    return point


def test_the_best_card_comes_first_with_its_caveats_after_the_failures(workspace, report):
    def point(ms, size, tile, **fields):
        return made_point(ms, {"size": size, "tile": tile}, source={"problem": ["size"]}, **fields)

    slow = [point(100 - size + 50 * tile, size, tile) for size in range(10) for tile in (0, 1)]
    best = point(5, 10, 0, warnings=["busy: other work ran."])
    failed = [point(1, 10, 2, status="crashed", message="no luck"), made_point(1, program="q", status="timeout")]
    store(workspace, "e", [*slow, best, point(5.01, 10, 1), *failed])
    page = report()
    assert findings(page) == [best.uid, *(one.uid for one in slow[-2::-2])]
    first, second, *_ = page.locator(".findings li").all_inner_texts()
    assert "no clear lead" in first and "Warnings: busy" in first
    assert "no clear lead" not in second and "Warnings" not in second
    failures = " ".join(page.inner_text("#headline h2 + .failures").split())
    assert "1 of 23 points failed as crashed (size=10 tile=2): no luck" in failures and "1 point of q" in failures


def test_a_trade_off_is_said_only_like_for_like_and_with_its_doubts(workspace, report):
    cases = {
        "sure": [scored(10, 0.67, {"type": "int8"})],
        "speed": [scored(21.9, 0.67, {"type": "int8"})],
        "once": [scored([10], 0.67, {"type": "int8"})],
        "score": [scored(10, 0.699, {"type": "int8"})],
        "beaten": [scored(10, 0.5, {"type": "int8"}), scored(10, 0.6, {"type": "int8", "threads": 4})],
        "target": [scored(10, 0.67, {"type": "int8"}, target="other")],
        "cases": [scored(10, 0.67, {"type": "int4"}, images=9000)],
        "batch": [scored(10, 0.67, {"type": "small batch"}, rate=45)],
        "brief": [scored(10, 0.67, {"type": "int2"}, method={"purpose": "search"})],
    }
    points = []
    for case, rivals in cases.items():
        for point in [scored(22, 0.7, {"type": "fp32"}, rate=45), *rivals]:
            point.choices.update({"threads": 1, "case": case} | point.choices)
            points.append(point)
    store(workspace, "e", points)
    page, said = report("e"), {}
    for case in cases:
        page.fill("#filter", f"case={case}")
        page.wait_for_function("n => parseInt(count.textContent) === n", arg=len(cases[case]) + 1)
        said[case] = [re.sub(r" \(.*?\)", "", text) for text in page.locator(".trade-off li").all_text_contents()]
    assert said == {
        "sure": ["type=int8 is 2.2 times as fast, for 3 points of top1."],
        "speed": ["type=int8 measured 1.005 times as fast, which is within the noise, for 3 points of top1."],
        "once": ["type=int8 measured 2.2 times as fast, for 3 points of top1. A verdict needs several runs of each."],
        "score": [
            "type=int8 is 2.2 times as fast. Its top1 is 0.1 points lower, which is within the noise of 10,000 cases."
        ],
        "beaten": ["type=int8  threads=4 is 2.2 times as fast, for 10 points of top1."],
        **{case: [] for case in ("target", "cases", "batch", "brief")},
    }
    errors = [scored(ms, error, {"ms_goal": ms}, better="lower") for ms, error in [(22, 0.3), (10, 0.301)]]
    store(workspace, "errors", errors)
    assert "Its top1 is 0.1 points higher" in report("errors").inner_text(".trade-off")


def test_one_run_gets_its_factor_and_unequal_cases_are_named(workspace, report):
    _, slow = store(workspace, "e", [scored([10], 0.7, {"n": 1}, 500), scored([20], 0.6, {"n": 2}, 50_000)])
    page = report()
    assert page.inner_text("#headline h2").startswith("Lowest ms, by one run: 10")
    card = page.inner_text(".findings li")
    assert "2x behind. A verdict on 1 other needs several runs" in card and "cannot be told" not in card
    assert "Its top1 is from 500 cases, and that of a rival from 50,000." in card
    page.get_by_label("Metric").select_option("top1")
    page.get_by_label("Baseline").select_option(slow.uid)
    assert page.inner_text(".gain").endswith("better, from 500 cases against 50,000")


def test_every_failure_is_counted_among_those_left_out(workspace, report):
    failed = [made_point(1, {"n": n}, status="crashed") for n in (1, 2, 2)]
    store(workspace, "e", [made_point(1, {"n": 0}), *failed])
    text = report().inner_text("#headline")
    assert "3 of 4 points failed" in text and "2 points, each because it failed." in text
    assert "Of those, 1 also failed." in text


def test_each_row_of_a_suite_is_labelled_and_the_tails_are_in_order(workspace, report):
    points = [made_point(range(1 + n, 101 + n), {"benchmark": f"b{n}"}) for n in range(60)]
    for point in points:
        point.method.main = ["ms_p99", "ms"]
    store(workspace, "e", points)
    page = report()
    page.evaluate(CHARTED)
    assert page.evaluate("Object.values(Chart.instances)[0].scales.y.ticks.length") == 60
    assert page.locator("figure:has-text('Tail of') .legend li").all_inner_texts() == ["median", "p90", "p95", "p99"]


def test_curves_join_like_points_and_one_image_looks_small(workspace, report):
    points = [scored(12 * size / n, 0.43, {"size": size, "n": n}, images=100) for size in (1, 2) for n in (4, 1, 2)]
    store(workspace, "counted", [*points, scored(1, 0.44, {"size": 1}, images=100)])
    store(workspace, "uncounted", [made_point(n, {"n": n}, 0.42 + n / 100) for n in (1, 2)])
    page = report("counted")
    by_n = page.evaluate(CHART, "ms by n")
    assert by_n["lines"] == [[[1, 12], [2, 6], [4, 3]], [[1, 24], [2, 12], [4, 6]]]
    assert by_n["x"] == ["(none)", "1", "2", "4"]
    low, high = page.evaluate(CHART, "top1 against")["y"]
    assert low <= 0.337 and high >= 0.537  # Wilson's ends for 43 and 44 of 100
    assert report("uncounted").evaluate(CHART, "top1 against")["y"][0] == 0


def test_a_large_step_is_a_factor(workspace, report):
    points = points_over([10] * 4 + [3.47] * 4, "less") + points_over([10] * 4 + [12] * 4, "more")
    for point in (rate := points_over([10] * 4 + [20.9] * 4, "rate")):
        point.characteristics["ms"] = timing(point.characteristics["ms"].samples, "higher")
    store(workspace, "e", points + rate)
    assert report().locator(".findings strong").all_inner_texts() == [
        "2.88 times as fast", "2.09 times as high: better", "20.0% higher: worse",
    ]  # fmt: skip


def test_labels_that_differ_are_never_cut_alike(browser):
    source = "".join((WEB / name).read_text() for name in ("dom.js", "labels.js"))
    source = re.sub(r"^import [^;]*;\n|^export ", "", source, flags=re.MULTILINE)
    chance, cases = random.Random(0), []
    for _ in range(300):
        words = [chance.choice(["-fno-tree", "/models/", "size=1", "a", "_224"]) for _ in range(chance.randint(1, 40))]
        labels = []
        for _ in range(chance.randint(1, 20)):
            changed = list(words)
            changed[chance.randrange(len(words))] = chance.choice(["", "x", "y", "-funroll"])
            labels.append(chance.choice(["", " "]).join(changed))
        cases.append([labels, chance.choice([12, 20, 60, 160])])
    flags = [f"{'-fa ' * 30}-f{name} {'-fz ' * 30}" for name in ("inline", "unroll")]
    cases.append([[*flags, "-O3"], 40])
    page = browser.new_page()
    results = page.evaluate(f"(cases) => {{ {source}; return cases.map((one) => cutLabels(...one)); }}", cases)
    page.close()
    for (labels, length), cut in zip(cases, results, strict=True):
        assert len(set(cut)) == len(set(labels)) == len(set(zip(labels, cut, strict=True)))
        assert max(map(len, cut)) <= length
    assert "inline" in results[-1][0] and "unroll" in results[-1][1]
