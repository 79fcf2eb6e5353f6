"""The timelines that the page draws. The more points have one, the fewer moments each keeps."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from ckflow.report.text.timeline import SENSOR_UNITS, telling_sensors
from ckflow.schema.point import Point
from ckflow.schema.timeline import ByMoment, Timeline

#: Only the latest of these points get a chart. The others keep their verdict.
MOST_CHARTED = 200
#: The moments of all charts together, and the most and the fewest of one.
ALL_MOMENTS, MOST_MOMENTS, FEWEST_MOMENTS = 5000, 400, 30
#: Of each unit.
MOST_SENSORS = 3


def timelines_data(points: Sequence[Point]) -> dict[str, dict[str, Any]]:
    """What the page shows of each timeline, by its point's id."""
    timelines = {point.uid: point.timeline for point in points if point.timeline}
    data: dict[str, dict[str, Any]] = {uid: {"verdict": timeline.verdict} for uid, timeline in timelines.items()}
    charted = [uid for uid, timeline in timelines.items() if timeline.elapsed_s][-MOST_CHARTED:]
    for uid in charted:
        moments = min(max(ALL_MOMENTS // len(charted), FEWEST_MOMENTS), MOST_MOMENTS)
        data[uid] |= _chart_data(timelines[uid], moments)
    return data


def _chart_data(whole: Timeline, moments: int) -> dict[str, Any]:
    names = [name for unit in SENSOR_UNITS for name in telling_sensors(whole, unit)[:MOST_SENSORS]]
    first = dict(list(whole.figures.items())[:1])
    timeline = replace(whole, figures=first, sensors={name: whole.sensors[name] for name in names}).shortened(moments)
    return {
        "ends": [round(end_s, 2) for end_s in timeline.elapsed_s],
        "figures": [[name, whole.units.get(name, ""), _rounded(column)] for name, column in timeline.figures.items()],
        "sensors": [[name, _rounded(column)] for name, column in timeline.sensors.items()],
        "otherSensors": len(whole.sensors) - len(names),
        "reasons": list(_spells(timeline).items()),
    }


def _spells(timeline: Timeline) -> dict[str, list[list[float]]]:
    """For each reason for throttling, the start and the end of each time that it was given."""
    spells: dict[str, list[list[float]]] = {}
    start_s = 0.0
    for moment, end_s in enumerate(timeline.elapsed_s):
        for reason in timeline.reasons(moment):
            own = spells.setdefault(reason, [])
            if own and own[-1][1] == start_s:
                own[-1][1] = end_s
            else:
                own.append([start_s, end_s])
        start_s = end_s
    return spells


def _rounded(column: ByMoment) -> ByMoment:
    return [None if value is None else float(f"{value:.4g}") for value in column]
