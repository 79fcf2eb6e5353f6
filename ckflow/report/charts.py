"""The report's charts, as Plotly figures."""

import html
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ckflow.analysis.best import best_of
from ckflow.analysis.commits import COMMIT
from ckflow.analysis.objectives import Objective, costs_of, main_objectives, pareto_front
from ckflow.analysis.rows import Rows, known_figure
from ckflow.model.point import Point
from ckflow.model.values import as_text, describe, sort_key
from ckflow.report.points import SHORT_UID, figure_text, warning_kinds

Trace = dict[str, Any]

#: Okabe and Ito's palette, which readers with colour blindness can tell apart.
COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555"]
MOST_CHOICES, MOST_LINES, MOST_BOXES, MOST_PROFILES = 6, 80, 30, 12


@dataclass(frozen=True)
class Chart:
    """One chart of the report, with its title and caption."""

    title: str
    caption: str
    traces: list[Trace]
    layout: dict[str, Any]
    is_wide: bool = True


def plotly_text(value: object) -> str:
    """A value as text for a label, in which Plotly would read tags."""
    return html.escape(as_text(value), quote=False)


def _log_axis(values: Sequence[float]) -> dict[str, Any]:
    """Plotly's own labels would call 20 and 200 both 2."""
    powers = range(math.floor(math.log10(min(values))), math.ceil(math.log10(max(values))) + 1)
    ticks = [step * 10.0**power for power in powers for step in ((1, 2, 5) if len(powers) < 6 else (1,))]
    return {"type": "log", "tickvals": ticks, "ticktext": [f"{tick:g}" for tick in ticks]}


class Charts:
    """The charts for one program's points, of which at least one is ok and has a metric with a direction."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.objectives, self.varying = rows, main_objectives(rows), rows.varying_choices()
        self.goal = self.objectives[0]
        self.points = [point for point in rows.points if self.goal.cost(point) is not None]
        groups = rows.only(self.points).grouped(rows.circumstances()).items()
        #: Points in like circumstances, with their name and colour.
        self.series = [
            (plotly_text(", ".join(str(value or "none") for value in key) or points[0].program), colour, points)
            for (key, points), colour in zip(sorted(groups, key=lambda item: str(item[0])), itertools.cycle(COLOURS))
        ]

    def all(self) -> list[Chart]:
        choices = [self.by_choice(name) for name in self.varying[:MOST_CHOICES]]
        if COMMIT in self.rows.differing and len(self.series) > len(COLOURS):
            choices = []  # so many commits cannot be told apart by colour, and the chart over commits shows them
        return list(filter(None, [self.trade_off(), self.progress(), *choices, self.spread(), self.profile()]))

    def _label(self, point: Point) -> str:
        facts = {**self.rows.context(point), **point.choices}
        shown = {key: facts[key] for key in [*self.rows.telling, *self.varying] if key in facts}
        return describe(shown) or point.uid[:SHORT_UID]

    def _hover(self, point: Point) -> str:
        figures = [f"{goal.metric} {figure_text(point.characteristics.get(goal.metric))}" for goal in self.objectives]
        lines = [self._label(point)[:150], *figures[:3], warning_kinds(self.rows.warnings(point)), point.uid]
        return "<br>".join(map(plotly_text, filter(None, lines)))

    def _axis(self, goal: Objective) -> dict[str, Any]:
        unit = self.rows.with_tails[goal.metric].unit
        values = [known_figure(point, goal.metric).median for point in self.points if goal.cost(point) is not None]
        title = f"{goal.metric}{f' ({unit})' * bool(unit)}, {'lower' if goal.sign > 0 else 'higher'} is better"
        is_log = 0 < 5 * min(values) < max(values) and not self.rows.with_tails[goal.metric].exact
        return {
            "title": {"text": plotly_text(title)},
            **(_log_axis(values) if is_log else {"rangemode": "tozero"}),
        }

    def _values(self, points: Sequence[Point], goal: Objective, axis: str, colour: str) -> Trace:
        figures = [known_figure(point, goal.metric) for point in points]
        bars = {
            "array": [one.ci[1] - one.median if one.ci else 0 for one in figures],
            "arrayminus": [one.median - one.ci[0] if one.ci else 0 for one in figures],
            "color": f"{colour}66", "thickness": 1, "width": 0,
        }  # fmt: skip
        return {axis: [one.median for one in figures], f"error_{axis}": bars}

    def _marks(self, name: str, colour: str, points: Sequence[Point]) -> Trace:
        symbols = ["x" if point.uid in self.rows.suspects else "circle" for point in points]
        return {
            "mode": "markers", "name": name, "legendgroup": name, "hoverinfo": "text",
            "hovertext": [*map(self._hover, points)], "marker": {"color": colour, "size": 8, "symbol": symbols},
        }  # fmt: skip

    def headlines(self) -> list[str]:
        """The best figure of each series that is not suspect."""
        lines = []
        for _, _, points in self.series:
            if len(self.series) <= len(COLOURS) and (placed := best_of(self._sound(points), self.goal, 0)):
                best = placed[0].point
                measured = known_figure(best, self.goal.metric)
                lines.append(f"{figure_text(measured)} {measured.unit} with {self._label(best)[:150]}")
        return lines

    def _sound(self, points: Sequence[Point]) -> list[Point]:
        return [point for point in points if point.uid not in self.rows.suspects]

    def trade_off(self) -> Chart | None:
        is_sought = any(len(point.method.get("objectives", ())) > 1 for point in self.points)
        other = next(
            (goal for goal in self.objectives[1:] if is_sought or self.rows.with_tails[goal.metric].exact), None
        )
        if not other:
            return None
        traces, goals = [], [self.goal, other]
        for name, colour, every in self.series:
            points = [point for point in every if costs_of(point, goals)]
            front = pareto_front(points, goals)
            line = {axis: self._values(front, goal, axis, colour)[axis] for axis, goal in zip("xy", goals, strict=True)}
            style = {"color": colour, "width": 1.5, "shape": "hv"}
            traces += [
                {**line, "mode": "lines", "line": style, "legendgroup": name, "showlegend": False, "hoverinfo": "skip"},
                self._marks(name, colour, points)
                | self._values(points, self.goal, "x", colour)
                | self._values(points, other, "y", colour),
            ]
        caption = (
            "A line joins each series' front: the points that no other of it beats in both. Bars are 95% intervals."
        )
        caption += " A cross marks a suspect result." * any(point.uid in self.rows.suspects for point in self.points)
        layout = {"xaxis": self._axis(self.goal), "yaxis": self._axis(other), "height": 520}
        return Chart(f"{other.metric} against {self.goal.metric}", caption, traces, layout)

    def by_choice(self, choice: str) -> Chart:
        order = sorted({point.choices[choice] for point in self.points if choice in point.choices}, key=sort_key)
        place, traces, lines = {value: number for number, value in enumerate(order)}, [], []
        for number, (name, colour, every) in enumerate(self.series):
            shift = 0.4 * ((number + 0.5) / len(self.series) - 0.5)
            points = sorted((one for one in every if choice in one.choices), key=lambda one: place[one.choices[choice]])
            xs = {point.uid: place[point.choices[choice]] + shift for point in points}
            traces.append(
                self._marks(name, colour, points) | self._values(points, self.goal, "y", colour) | {"x": [*xs.values()]}
            )
            alike: dict[object, list[Point]] = {}
            for point in points:
                alike.setdefault(frozenset((point.choices | {choice: 0}).items()), []).append(point)
            lines += [
                {"x": [xs[point.uid] for point in row], "y": self._values(row, self.goal, "y", colour)["y"],
                 "mode": "lines", "line": {"color": f"{colour}55", "width": 1}, "legendgroup": name,
                 "showlegend": False, "hoverinfo": "skip"}
                for row in alike.values() if len(row) > 1
            ]  # fmt: skip
        ticks = range(0, len(order), 1 + len(order) // 25)
        across = {"tickvals": [*ticks], "ticktext": [plotly_text(as_text(order[tick])[:30]) for tick in ticks]}
        layout = {"xaxis": {"title": {"text": plotly_text(choice)}, **across}, "yaxis": self._axis(self.goal)}
        caption = "Medians with their 95% intervals."
        return Chart(f"By {choice}", caption, lines * (len(lines) <= MOST_LINES) + traces, layout, is_wide=False)

    def spread(self) -> Chart | None:
        metric = self.goal.metric
        repeated = [point for point in self.points if known_figure(point, metric).spread is not None]
        widest = sorted(repeated, key=lambda point: -(known_figure(point, metric).spread or 0))[:MOST_BOXES]
        colours = {point.uid: colour for _, colour, points in self.series for point in points}
        traces = [
            {"type": "box", "x": [value / measured.median for value in measured.samples[:1000]], "y0": number,
             "boxpoints": "all", "pointpos": 0, "jitter": 0.6, "hoverinfo": "x", "fillcolor": f"{colours[point.uid]}22",
             "marker": {"color": colours[point.uid], "size": 3}, "line": {"width": 1}}
            for number, point in enumerate(widest) for measured in [known_figure(point, metric)]
        ]  # fmt: skip
        labels = [plotly_text(self._label(point)[:90]) for point in widest]
        layout = {
            "xaxis": {"title": {"text": plotly_text(f"each run's {metric}, over its point's median")}},
            "yaxis": {"tickvals": [*range(len(widest))], "ticktext": labels, "autorange": "reversed"},
            "height": 110 + 24 * len(widest),
            "showlegend": False,
        }
        caption = "Each dot is one run." + f" These {MOST_BOXES} points vary most." * (len(repeated) > MOST_BOXES)
        return Chart("How much the runs vary", caption, traces, layout) if traces else None

    def profile(self) -> Chart | None:
        points = [point for point in self.points if point.details.get("profile")][:MOST_PROFILES]
        traces = [
            {"type": "bar", "name": plotly_text(self._label(point)[:90]),
             "visible": "legendonly" if number > 1 else True,
             "x": [plotly_text(layer["layer"]) for layer in point.details["profile"]],
             "y": [layer["ms"] for layer in point.details["profile"]]}
            for number, point in enumerate(points)
        ]  # fmt: skip
        layout = {"yaxis": {"title": {"text": "ms"}}, "colorway": COLOURS, "showlegend": True, "height": 460}
        caption = "Time on the device, without the gaps between layers. Click the legend to show other points."
        return Chart("Time in each layer", caption, traces, layout) if traces else None

    def progress(self) -> Chart | None:
        if not (trials := [point for point in self.points if point.method.get("purpose") == "search"]):
            return None
        traces, keys = [], [*self.rows.circumstances(), *self.rows.problem_keys()]
        searches = self.rows.only(trials).grouped([key for key in keys if key in self.rows.only(trials)])
        for (key, points), colour in zip(searches.items(), itertools.cycle(COLOURS)):
            name, xs = plotly_text(" ".join(map(as_text, key)) or "trials"), [*range(1, len(points) + 1)]
            ys = self._values(points, self.goal, "y", colour)["y"]
            best = [*itertools.accumulate(ys, min if self.goal.sign > 0 else max)]
            traces += [
                {**self._marks(name, colour, points), "x": xs, "y": ys, "opacity": 0.5},
                {"x": xs, "y": best, "mode": "lines", "line": {"color": colour, "shape": "hv"}, "legendgroup": name,
                 "showlegend": False, "hoverinfo": "skip"},
            ]  # fmt: skip
        layout = {"xaxis": {"title": {"text": "trials that worked"}}, "yaxis": self._axis(self.goal)}
        return Chart("Tuning progress", "Each brief trial, and the best so far.", traces, layout)
