"""The report: one HTML file that needs no network."""

from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from ckflow.analysis.context import clock_of
from ckflow.analysis.history import steps_of
from ckflow.analysis.rows import Rows
from ckflow.analysis.series import series_of
from ckflow.model.point import Point
from ckflow.report.charts import Charts
from ckflow.report.history import history_table
from ckflow.report.history_chart import history_chart
from ckflow.report.points import points_table, warning_notes

#: More would make a browser slow. The charts and the table then show the latest.
MOST_POINTS = 5000
MOST_STEPS = 200


def report_page(rows: Rows, title: str) -> str:
    """The HTML of a report on these points."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    dates = sorted(point.created[:10] for point in rows.points if point.created)
    return environment.get_template("page.html").render(
        title=title,
        total=len(rows.points),
        dates=" to ".join(dict.fromkeys([*dates[:1], *dates[-1:]])),
        platforms=_platforms(rows.points),
        sections=[_section(rows.only(points)) for points in rows.grouped(["program"]).values()],
        plotly=get_plotlyjs(),
        version=version("ckflow"),
    )


def _section(whole: Rows) -> dict[str, Any]:
    rows = whole.only(whole.points[-MOST_POINTS:])
    failures = Counter(point.status for point in whole.points if point.status != "ok")
    cautions = warning_notes([*map(whole.warnings, whole.points)])
    cautions += [f"{status} ({times:,} of {len(whole.points):,} points): these are left out of the charts."
                 for status, times in failures.items()]  # fmt: skip
    if len(whole.points) > MOST_POINTS:
        cautions.append(f"too many points: only the latest {MOST_POINTS:,} are shown. Choose others with --where.")
    table = points_table(rows)
    cells = [
        zip(column.values if column.key == "note" else column.cells(), column.values, strict=True)
        for column in table.columns
    ]
    charts = Charts(rows) if any(rows.metrics[name].better for name in rows.main_metrics()) else None
    return {
        "program": rows.points[0].program,
        "summary": table.title,
        "cautions": [caution.partition(": ")[::2] for caution in cautions],
        "unlike": rows.differing,
        "metric": charts and charts.goal.metric,
        "headlines": charts.headlines() if charts else [],
        "charts": charts.all() if charts else [],
        "history": _history(whole),
        "columns": table.columns,
        "rows": list(zip(rows.points, zip(*cells, strict=True), strict=True)),
    }


def _history(rows: Rows) -> dict[str, Any] | None:
    """The chart over commits and the table of steps. They use every point, however many there are."""
    every = series_of(rows)
    steps = steps_of(every)
    chart = history_chart(every, steps)
    if not chart:
        return None
    table = history_table(rows.points[0].program, rows.points, every, steps, for_programs=False)
    if len(steps) > MOST_STEPS:
        table.notes.append(f"These are the latest {MOST_STEPS} steps. For all: ckflow show history")
    cells = list(zip(*(column.cells() for column in table.columns), strict=True))
    return {"chart": chart, "table": table, "rows": cells[-MOST_STEPS:]}


def _platforms(points: Sequence[Point]) -> list[tuple[str, dict[str, str], int]]:
    cards = Counter(tuple(fact for fact in _card(point).items() if fact[1]) for point in points)
    # A program that uses no OpenCL ran on the same platform as one that does.
    for card in sorted(cards, key=len):
        if fuller := next((other for other in cards if set(card) < set(other)), None):
            cards[fuller] += cards.pop(card)
    return [(card[0][1], dict(card[1:]), times) for card, times in cards.items()]


def _card(point: Point) -> dict[str, str]:
    platform, system, device = (point.features.get(part, {}) for part in ("platform", "os", "gpgpu"))
    clusters = [
        f"{len(cluster['cpus'])} \N{MULTIPLICATION SIGN} {cluster['core']}"
        + (f", up to {cluster['max_mhz']:g} MHz" if cluster.get("max_mhz") else "")
        for cluster in point.features.get("cpu", {}).get("clusters", [])
    ]
    units = device.get("compute_units") and f"{device['compute_units']} compute units"
    return {
        "name": platform.get("model") or point.target,
        "Target": point.target * (point.target != platform.get("model")),
        "CPU": "; ".join(clusters),
        "OpenCL": ", ".join(map(str, filter(None, [device.get("name"), device.get("architecture"), units]))),
        "Driver": str(device.get("driver", "")),
        "Clock": (clock_of(point) or "") * any(name in point.choices for name in ("cpu_freq", "gpu_freq")),
        "Memory": f"{platform['memory_mb']} MB" if "memory_mb" in platform else "",
        "System": ", ".join(map(str, filter(None, [system.get("name"), system.get("kernel"), system.get("abi")]))),
    }
