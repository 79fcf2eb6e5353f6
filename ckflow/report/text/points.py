"""Figures and points as text and as columns, which every table uses."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timezone
from typing import TYPE_CHECKING

from ckflow.analysis.history.commits import COMMIT, SHORT_COMMIT
from ckflow.analysis.rows import STATISTICS, Rows
from ckflow.report.text.table import Column, Table
from ckflow.schema.point import Characteristic, Point, imprecision
from ckflow.schema.values import as_number
from ckflow.util.notices import count

if TYPE_CHECKING:
    from ckflow.analysis.stats.ratio import Ratio

SHORT_UID = 8
SECONDS = "s"
#: A larger factor stands for the open end of an interval.
_OPEN_END = 1e100
_AGE_UNITS = {"days": 86400, "h": 3600, "min": 60}
_TIME_UNITS = {"s": 1, "ms": 1e3, "µs": 1e6, "ns": 1e9}


def number(value: float) -> str:
    """A number as text, with four significant digits or all of a whole number's."""
    if math.isinf(value):
        return str(value)
    if value == int(value) and abs(value) < 1e12:
        return str(int(value))
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:.3e}"
    decimals = max(0, 3 - math.floor(math.log10(abs(value))))
    return f"{value:.{decimals}f}"


def time_unit(seconds: float) -> tuple[str, float]:
    """The largest unit in which a time is at least 1, and how many of it make a second."""
    rounded = abs(float(f"{seconds:.3e}"))
    for unit, factor in _TIME_UNITS.items():
        if rounded == 0 or rounded >= 1 / factor:
            return unit, factor
    return "ns", _TIME_UNITS["ns"]


def time_text(seconds: float) -> str:
    """A time in the unit that suits it, such as "12.30 µs"."""
    if math.isinf(seconds):
        return number(seconds)
    unit, factor = time_unit(seconds)
    scaled = seconds * factor
    if 0 < abs(scaled) < 1000:
        return f"{scaled:#.4g} {unit}"
    return f"{number(scaled)} {unit}"


def age_text(point: Point) -> str:
    """How long ago a point was measured, such as "3 h ago"."""
    try:
        seconds = (datetime.now(timezone.utc) - datetime.fromisoformat(point.created)).total_seconds()
    except (TypeError, ValueError):
        return "an unknown time"
    for unit, length in _AGE_UNITS.items():
        if seconds >= 2 * length:
            return f"{seconds // length:.0f} {unit} ago"
    return f"{max(seconds, 0):.0f} s ago"


def figure_text(measured: Characteristic | None) -> str:
    """A median in its metric's own unit, with its interval, such as "12.30 ±1.5%"."""
    if measured is None:
        return ""
    if measured.long_integer:
        return measured.value_text()
    if measured.at_least:
        return f">{int(measured.median * 10) / 10 or measured.median:.7g}"  # a bound is rounded down
    if measured.exact and measured.ci and measured.ci[0] < measured.ci[1]:
        return _score_text(measured.median, measured.ci)
    interval = _interval_text(measured)
    if not interval and abs(measured.median) < 1e5:
        return f"{measured.median:.5g}"
    return number(measured.median) + interval


def _score_text(score: float, interval: tuple[float, float]) -> str:
    """Its error is in its own unit, since a percentage of a share would be misread as points."""
    nearer, margin = sorted([score - interval[0], interval[1] - score])
    if margin > 2 * nearer:  # near none or all, where ± would reach past the possible
        return f"{score:.5g} ({interval[0]:.3g} to {interval[1]:.3g})"
    # A cosine of 0.999996 must not read as 1.
    digits = min(max(5, math.ceil(math.log10(abs(score or 1) / margin)) + 1), 12)
    return f"{score:.{digits}g} ±{margin:.2g}"


def _interval_text(measured: Characteristic) -> str:
    width = imprecision(measured)
    if width is None or measured.exact:
        return ""
    mark = "~" if (measured.confidence or 0) < 0.95 else ""
    decimals = 1 if width < 0.0995 else 0
    return f" {mark}±{width * 100:.{decimals}f}%"


def figure_cell(measured: Characteristic | None) -> str:
    """A figure for a table. A time in seconds gets a unit of its own, because one column may span ns to s."""
    if measured and measured.at_least:
        return f"{figure_text(measured)} {measured.unit}"
    if measured and measured.unit == SECONDS:
        return time_text(measured.median) + _interval_text(measured)
    return figure_text(measured)


def factors_text(factors: Sequence[float]) -> str:
    """The range of some factors, such as "1.2x to 3x"."""
    return " to ".join(dict.fromkeys(f"{factor_text(end)}x" for end in (min(factors), max(factors))))


def figure_phrase(measured: Characteristic) -> str:
    """A figure with its unit, for a sentence, such as "12.30 ms ±1.5%"."""
    value, *interval = figure_cell(measured).split(" ")
    return " ".join(filter(None, [value, heading_unit(measured.unit), *interval]))


def ratio_text(ratio: "Ratio") -> str:
    """A ratio with its interval, such as 1.5x (1.4 to 1.6)."""
    if ratio.low is None or ratio.high is None or ratio.low == ratio.high:
        return f"{factor_text(ratio.value)}x"
    return f"{factor_text(ratio.value)}x ({factor_text(ratio.low)} to {factor_text(ratio.high)})"


def factor_text(factor: float) -> str:
    """A factor with three digits, or more where fewer would make it 1."""
    if not 1 / _OPEN_END < factor < _OPEN_END:
        return "0" if factor < 1 else "inf"
    for digits in range(3, 13):
        rounded = float(f"{factor:.{digits}g}")
        if rounded != 1:
            break
    return f"{rounded:.12g}"


def heading_unit(unit: str) -> str:
    """The unit to print above a column of `figure_cell`s."""
    return "" if unit == SECONDS else unit


def cell_under(unit: str, measured: Characteristic | None) -> str:
    """A `figure_cell` for a column whose heading has this unit. A figure in another one says so."""
    if measured and measured.unit not in (unit, SECONDS):
        return f"{figure_cell(measured)} {measured.unit or '(no unit)'}"
    return figure_cell(measured)


def column_for(rows: Rows, key: str) -> Column:
    """The column of one key, with text for people."""
    get = rows.getter(rows.check(key))
    values = [get(point) for point in rows.points]
    if metric := rows.metric_in(key):
        unit = heading_unit(rows.with_tails[metric].unit)
        texts = [cell_under(unit, rows.figure(point, metric)) for point in rows.points]
        return Column(key, values, unit, texts, is_number=True, is_figure=True)
    if rows.own_in(key) == "uid":
        return Column(key, values, texts=[uid[:SHORT_UID] for uid in values])
    if rows.own_in(key) == COMMIT:
        return Column(key, values, texts=[str(commit or "")[:SHORT_COMMIT] for commit in values])
    if held := rows.statistic_in(key):
        name, statistic = held
        show: Callable[[float], str] = "{:.1%}".format if statistic == "spread" else number
        unit = "" if statistic in ("spread", "runs") else rows.with_tails[name].unit
        if unit == SECONDS:
            show, unit = time_text, ""
        elif statistic != "spread" and rows.with_tails[name].long_integer:
            show = str
        texts = ["" if value is None else show(value) for value in values]
        return Column(key, values, unit, texts, is_number=True, is_figure=True)
    return Column(key, values, is_number=all(value is None or as_number(value) is not None for value in set(values)))


def brief_choices(rows: Rows, varying: Sequence[str]) -> list[str]:
    """The choices to show. Many kernel settings give way to the program's own summary of them."""
    problem = rows.problem_keys()
    return [*problem, "settings"] if "settings" in rows.facts and len(varying) - len(problem) > 4 else list(varying)


def data_table(rows: Rows, columns: Sequence[str] = ()) -> Table:
    """A table of points for programs: every choice, and every metric with its statistics."""
    statistics = []
    for name in rows.metrics:
        statistics.append(rows.metric_key(name))
        statistics += [rows.statistic_key(name, statistic) for statistic in STATISTICS]
    first, last = rows.own_keys(["uid", "status"]), rows.own_keys(["created", "message"])
    keys = columns or [*first, *rows.choices, *statistics, *rows.fact_keys(), *last]
    rows.warn_of_shared_names(keys)
    table = Table([])
    for key in dict.fromkeys(keys):
        get = rows.getter(rows.check(key))
        column = Column(key, [get(point) for point in rows.points])
        if metric := rows.metric_in(key):
            figures = [rows.figure(point, metric) for point in rows.points]
            column.csv_values = [figure_text(own) if own and own.at_least else own and own.value for own in figures]
        table.columns.append(column)
    if not columns:
        kinds = []
        for point in rows.points:
            kept = [f"kept from {age_text(point)}"] if point.uid in rows.kept else []
            kinds.append(warning_kinds([*kept, *rows.warnings(point)]))
        table.columns.append(Column(rows.announced_key("warnings"), kinds))
    return table


def turn_advice(points: Iterable[Point]) -> str:
    """How to make points take turns that did not."""
    points = list(points)
    if any(point.method.duration for point in points):
        return "Points with --duration cannot, so start them equally warm, with --cool-to."
    if all(point.method.interleave for point in points):
        return "Only the points of one command do: measure them together, with --again."
    return "--interleave prevents that, with --again if one of them is stored already."


def warning_kind(warning: str) -> str:
    """A warning's text before the colon."""
    return warning.partition(":")[0]


def warning_kinds(warnings: Sequence[str]) -> str:
    """The kind of each warning, as one line."""
    return ", ".join(map(warning_kind, warnings))


def warning_notes(by_uid: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """A note for each kind of warning, with its count and first case. Suspect results come before noisy ones."""
    cases: dict[str, dict[str, str]] = defaultdict(dict)
    for uid, warnings in by_uid.items():
        for warning in warnings:
            cases[warning_kind(warning)].setdefault(uid, warning.partition(": ")[2])
    notes = {}
    for kind in sorted(cases, key=lambda kind: kind != "suspect"):
        uid, text = next(iter(cases[kind].items()))
        # Its figures are those of one point.
        example = f", such as {uid[:SHORT_UID]}" if len(set(cases[kind].values())) > 1 else ""
        share = f" ({len(cases[kind]):,} of {count(len(by_uid), 'point')}{example})" if len(by_uid) > 1 else ""
        notes[kind] = f"{kind}{share}: {text}"
    return notes
