"""The report's findings that no filter changes: the results of `tune`, and the steps over commits."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ckflow.analysis.history.commits import SHORT_COMMIT
from ckflow.analysis.history.series import Series, Step, commit_order, revision_of, series_of, steps_of
from ckflow.analysis.rows import Rows, figure
from ckflow.report.text.comparison import ratio_text
from ckflow.report.text.history import history_table
from ckflow.report.text.points import figure_cell, heading_unit
from ckflow.schema.values import describe
from ckflow.tuning.results import TuneResult
from ckflow.util.notices import count

#: This many series, largest step first, also bring the figures of points that are too old to be in the page.
MOST_WHOLE_SERIES = 21


def tuning_data(result: TuneResult) -> dict[str, Any]:
    """What `tune` decided, in words."""
    assert result.winner
    metrics = [objective.metric for objective in result.objectives]
    gain = result.gain
    is_sure = bool(gain and gain.exceeds(1))
    if len(metrics) > 1:
        title = f"tune found a front of {count(len(result.front), 'point')}"
        text = f"No other in the final round beat them in {' and '.join(metrics)}."
    elif result.winner is result.default:
        title = "tune kept the default"
        text = "Nothing beat it in the final round."
        if gain and gain.value > 1:
            reason = "too little to leave it for" if is_sure else "within the noise"
            text = f"The best rival measured {ratio_text(gain)}, which is {reason}."
    elif not result.default:
        title, text = "tune chose a winner", "There was no working default to compare it with."
    else:
        default = figure(result.default, metrics[0]) if metrics else None
        title = "tune chose a winner"
        text = f"The default gave {figure_cell(default)} {heading_unit(default.unit) if default else ''}".strip() + "."
        if gain and is_sure:
            title = f"tune gained {ratio_text(gain)} over the default"
        elif gain:
            text += f" The gain of {ratio_text(gain)} may be noise."
    return {
        "metrics": metrics,
        "title": title,
        "text": " ".join([text, *result.notes]),
        "front": [point.uid for point in result.front] if len(metrics) > 1 else [],
    }


def history_data(whole: Rows, shown: Rows) -> tuple[dict[str, Any] | None, dict[str, int]]:
    """The series and steps of all the points, and the series of each point by its id. None without two commits."""
    every = series_of(whole)
    if not any(len(series.points) > 1 for series in every):
        return None, {}
    steps = steps_of(every)
    own_steps: dict[int, list[Step]] = defaultdict(list)
    for step in steps:
        own_steps[id(step.series)].append(step)
    table = history_table(whole.points[0].program, whole.points, every, steps, for_programs=False)
    every.sort(key=lambda series: -max((abs(step.shift.size) for step in own_steps[id(series)]), default=0))

    measured = [point for series in every for point in series.points]
    order = commit_order(measured)
    subjects = {point.source.commit: revision_of(point).subject for point in measured}
    in_page = {point.uid for point in shown.points}
    numbers = {id(series): number for number, series in enumerate(every)}
    series_data = []
    for number, series in enumerate(every):
        dots = []
        for point, one in zip(series.points, series.figures, strict=True):
            if point.uid in in_page or number < MOST_WHOLE_SERIES:
                dots.append([order[point.source.commit], one.median, point.uid if point.uid in in_page else None])
        labels = describe({key: value for key, value in series.labels.items() if value is not None})
        name = f"{series.benchmark} {labels}".strip()
        level = _first_level(series, own_steps[id(series)])
        series_data.append({"name": name, "metric": series.metric, "level": level, "dots": dots})

    cells = {column.key: column.cells() for column in table.columns}
    step_data = []
    for row, step in enumerate(steps):
        step_data.append(
            {
                "series": numbers[id(step.series)],
                "place": order[step.first_after.source.commit],
                "before": step.before,
                "after": step.after,
                "uid": step.first_after.uid if step.first_after.uid in in_page else None,
                "cells": {key: texts[row] for key, texts in cells.items()},
            }
        )
    data = {
        "commits": [[commit[:SHORT_COMMIT], subjects[commit]] for commit in order],
        "series": series_data,
        "steps": step_data,
        "columns": list(cells),
        "notes": table.notes,
    }
    return data, {point.uid: numbers[id(series)] for series in every for point in series.points}


def _first_level(series: Series, steps: Sequence[Step]) -> float:
    if steps:
        return steps[0].before
    return sum(one.median for one in series.figures) / len(series.figures)
