"""Rates against a size, and a score where lower is better against a rate, in a browser."""

from ckflow.analysis.rows import figure
from tests.helpers.made import store
from tests.helpers.two_stages import MODELS, scored, timed
from tests.system.results.test_page_headline import scored as with_share
from tests.system.results.test_page_ranking import SHOWN
from tests.system.results.test_report import browser, report  # noqa: F401 - fixtures

# ruff: noqa: F811

LENGTHS = [128, 256, 512, 1024]
#: What the chart with some title shows.
CHART = """(title) => {
    const canvas = document.querySelector(`figure canvas[aria-label^='${title},']`);
    canvas.dispatchEvent(new Event("focus"));
    const { data, scales } = Chart.getChart(canvas);
    const lines = data.datasets.filter((set) => set.showLine);
    return {
        lines: lines.map((set) => set.data.map(({ x, y }) => [x, y])),
        looks: lines.map((set) => `${set.borderColor} ${set.borderDash}`),
        bars: data.datasets.flatMap((set) => set.data).filter((dot) => dot.point).map((dot) => dot.yRange),
        legend: [...canvas.closest("figure").querySelectorAll(".legend li")].map((item) => item.textContent),
        x: scales.x.type,
    };
}"""


def test_each_rate_has_named_curves_and_each_text_its_own_front(workspace, report):
    curves = [[timed(model, length, threads) for length in LENGTHS] for model in MODELS for threads in (1, 4)]
    texts = [{model: scored(model, text, factor=ease) for model in MODELS} for text, ease in [("a", 1), ("b", 2)]]
    scores = [point for text in texts for point in text.values()]
    store(workspace, "e", [*(point for curve in curves for point in curve), *scores])
    page = report()

    for rate in ("read", "write"):
        chart = page.evaluate(CHART, f"{rate} by length")
        lines = [[[point.choices["length"], figure(point, rate).median] for point in curve] for curve in curves]
        assert sorted(chart["lines"]) == sorted(lines) and len(set(chart["looks"])) == len(curves)
        assert chart["legend"] == [*(f"model={model}" for model in sorted(MODELS)), "threads=1", "threads=4"]
        assert chart["x"] == "logarithmic"

    fronts = []
    for text in texts:
        front = [text[model] for model in ("small", "medium", "large")]
        fronts.append([[figure(point, metric).median for metric in ("read", "loss")] for point in front])
    for state in ([], [("pool", "1")]):
        page.evaluate(SHOWN, state)
        chart = page.evaluate(CHART, "loss against read")
        assert sorted(chart["lines"]) == fronts and chart["legend"][-2:] == ["text=a", "text=b"]
        assert len(chart["bars"]) == len(scores) and all(low < high for low, high in chart["bars"])
        assert "model=small is 3 times as fast" in page.inner_text(".trade-off")
    [[_, _, card]] = page.evaluate(SHOWN, [("pool", "1"), ("metric", "loss")])["cards"]
    assert "from different cases" in card


def test_too_many_curves_are_thinned_within_each_problem(workspace, report):
    points = [timed("large", length, threads) for length in (128, 1024) for threads in (1, 2) for _ in range(13)]
    for number, point in enumerate(points):
        point.choices["tile"] = number % 13
    store(workspace, "e", points)
    page = report()
    page.evaluate(SHOWN, [("colour", "status")])
    ends = [[figure(points[first + step], "ms").median for step in (0, 13)] for first in (0, 26)]
    assert [[y for _, y in line] for line in page.evaluate(CHART, "ms by threads")["lines"]] == ends


def test_the_front_of_a_share_spans_problems_in_either_direction(ckflow, workspace, report):
    for better, shares in {"higher": (0.6, 0.7, 0.5), "lower": (0.4, 0.3, 0.5)}.items():
        fields = {"better": better, "source": {"problem": ["size"]}}
        store(
            workspace, better, [with_share(size, one, {"size": size}, **fields) for size, one in enumerate(shares, 1)]
        )
        assert report(better).evaluate(CHART, "top1 against ms")["lines"] == [[[1, shares[0]], [2, shares[1]]]]
        assert "2 of 3 ranked points" in ckflow("show experiment pareto", better).out
