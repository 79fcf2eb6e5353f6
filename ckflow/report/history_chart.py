"""The report's chart of figures over commits, with the steps marked."""

from collections.abc import Sequence

from ckflow.analysis.commits import COMMIT, SHORT_COMMIT
from ckflow.analysis.history import Step
from ckflow.analysis.series import Series, commit_order, revision_of
from ckflow.model.values import describe
from ckflow.report.charts import COLOURS, Chart, Trace, plotly_text
from ckflow.report.history import commit_text, size_text

#: The legend holds this many series, of which one for each colour is drawn at first.
MOST_SERIES = 21
_MOST_TICKS = 10


def history_chart(every: Sequence[Series], steps: Sequence[Step]) -> Chart | None:
    """The series with the largest steps, each as its change from its first level. None if none has two commits."""
    own_steps: dict[int, list[Step]] = {id(series): [] for series in every}
    for step in steps:
        own_steps[id(step.series)].append(step)
    drawable = [
        series for series in every if len(series.points) > 1 and _first_level(series, own_steps[id(series)]) > 0
    ]
    if not drawable:
        return None
    drawable.sort(key=lambda series: -max((abs(step.shift.size) for step in own_steps[id(series)]), default=0))
    shown = drawable[:MOST_SERIES]
    order = commit_order([point for series in shown for point in series.points])

    traces = []
    for number, series in enumerate(shown):
        own = own_steps[id(series)]
        is_drawn = number < len(COLOURS) and (bool(own) or not steps)
        common = {"legendgroup": str(number), "visible": True if is_drawn else "legendonly"}
        traces += [trace | common for trace in _traces(series, own, order, COLOURS[number % len(COLOURS)])]

    ticks = list(order)[:: 1 + len(order) // _MOST_TICKS]
    metrics = ", ".join(dict.fromkeys(series.metric for series in shown))
    layout = {
        "xaxis": {
            "title": {"text": "commits, oldest first"},
            "tickvals": [order[commit] for commit in ticks],
            "ticktext": [plotly_text(commit[:SHORT_COMMIT]) for commit in ticks],
        },
        "yaxis": {"title": {"text": plotly_text(f"change in {metrics}")}, "tickformat": "+.1~%"},
        "legend": {"orientation": "v"},
        "showlegend": True,
        "height": 460,
    }
    caption = "Each dot is a commit's median, as a change from the first level of its series. A diamond marks a step."
    if len(shown) < len(every):
        caption += f" The legend has {len(shown)} of {len(every):,} series, largest step first; choose with --where."
    return Chart("Over commits", caption + " Click the legend to show or hide one.", traces, layout)


def _first_level(series: Series, steps: Sequence[Step]) -> float:
    if steps:
        return steps[0].before
    return sum(one.median for one in series.figures) / len(series.figures)


def _traces(series: Series, steps: Sequence[Step], order: dict[str, int], colour: str) -> list[Trace]:
    """A series' dots, the line of its levels, and the marks of its steps."""
    first = _first_level(series, steps)
    places = [order[point.source[COMMIT]] for point in series.points]
    labels = describe({key: value for key, value in series.labels.items() if value is not None})
    name = plotly_text(f"{series.benchmark} {labels}".strip()[:60])
    dots = {
        "x": places,
        "y": [round(one.median / first - 1, 4) for one in series.figures],
        "text": [plotly_text(point.source[COMMIT][:SHORT_COMMIT]) for point in series.points],
        "hoverinfo": "text+y+name",
        "mode": "markers",
        "marker": {"color": colour, "size": 5, "opacity": 0.5},
        "name": name,
        "showlegend": False,
    }
    step_places = [order[step.first_after.source[COMMIT]] for step in steps]
    levels = [0.0, *(step.after / first - 1 for step in steps)]
    line = {
        "x": [places[0], *step_places, places[-1]],
        "y": [*levels, levels[-1]],
        "mode": "lines",
        "line": {"color": colour, "width": 2, "shape": "hv"},
        "hoverinfo": "skip",
        "name": name,
    }
    hovers = []
    for step in steps:
        subject = revision_of(step.first_after)["subject"]
        hovers.append(f"{name}<br>{plotly_text(f'{size_text(step)} at {commit_text(step)} {subject}')}")
    marks = {
        "x": step_places,
        "y": levels[1:],
        "hovertext": hovers,
        "hoverinfo": "text",
        "mode": "markers",
        "marker": {"color": colour, "size": 12, "symbol": "diamond", "line": {"color": "#1c2530", "width": 1}},
        "showlegend": False,
    }
    return [dots, line, marks]
