"""A comparison as tables, and as one JSON value."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ckflow.analysis.comparison import Comparison, Judgement, Side
from ckflow.analysis.ratio import Ratio, were_interleaved
from ckflow.analysis.rows import figure
from ckflow.model.notices import count
from ckflow.model.point import Point
from ckflow.model.values import describe
from ckflow.report.points import SHORT_UID, figure_text, warning_notes
from ckflow.report.table import Column, Table

MOST_LISTED = 20


def ratio_text(ratio: Ratio) -> str:
    interval = "" if ratio.low is None or ratio.low == ratio.high else f" ({ratio.low:.3g} to {ratio.high:.3g})"
    return f"{ratio.value:.3g}x{interval}"


def comparison_record(comparison: Comparison) -> dict[str, Any]:
    means = comparison.geometric_means().items()
    return {
        "a": comparison.before.name,
        "b": comparison.after.name,
        "pairs": [{"choices": one.before.choices | one.after.choices, **_record(one)} for one in comparison.judgements],
        "geometric_means": [{"metric": metric, "of": group, "ratio": mean} for (metric, group), mean in means],
        "unpaired": {side: [point.uid for point in own] for side, own in zip("ab", comparison.unpaired, strict=True)},
        "differences": {key: dict(zip("ab", values, strict=True)) for key, values in comparison.differences.items()},
    }


def _record(one: Judgement) -> dict[str, Any]:
    before, after = (figure(point, one.objective.metric) for point in (one.before, one.after))
    return {
        "metric": one.objective.metric,
        "a": before and before.median,
        "b": after and after.median,
        "ratio": one.ratio and one.ratio.value,
        "low": one.ratio and one.ratio.low,
        "high": one.ratio and one.ratio.high,
        "verdict": one.verdict,
        "a_uid": one.before.uid,
        "b_uid": one.after.uid,
    }


def comparison_tables(comparison: Comparison, *, for_programs: bool = False) -> list[Table]:
    """What differs comes first, so that the verdicts end the output."""
    if for_programs:
        labels = _labels(comparison, comparison.judgements)
        return [Table([*labels, *Table.of([*map(_record, comparison.judgements)]).columns])]
    changes = [
        {"differs": key, "A": _some(before), "B": _some(after)}
        for key, (before, after) in comparison.differences.items()
    ]
    first = Table.of(changes, f"A is {comparison.before.name}, and B is {comparison.after.name}.")
    first.notes += ["Nothing differs in their source, dependencies, devices or clocks."] * (not changes)
    for letter, side, points in zip("AB", (comparison.before, comparison.after), comparison.unpaired, strict=True):
        first.notes += [f"Only in {letter}: {_name(side, point)}" for point in points[:MOST_LISTED]]
        first.notes += [f"And {len(points) - MOST_LISTED:,} more only in {letter}."] * (len(points) > MOST_LISTED)
    first.notes += _cautions(comparison)
    metrics = dict.fromkeys(one.objective.metric for one in comparison.judgements)
    return [first, *(_metric_table(comparison, metric) for metric in metrics)]


def _some(values: Sequence[str]) -> str:
    return "; ".join(values[:3]) + f"; and {len(values) - 3} more" * (len(values) > 3)


def _name(side: Side, point: Point) -> str:
    facts = {**side.rows.context(point), **point.choices}
    named = {key: value for key, value in facts.items() if key in side.rows.telling or key in point.choices}
    return f"{point.uid[:SHORT_UID]} {describe(named)}"


def _cautions(comparison: Comparison) -> list[str]:
    warnings = {point.uid: side.rows.warnings(point) for one in comparison.judgements
                for side, point in ((comparison.before, one.before), (comparison.after, one.after))}  # fmt: skip
    notes = warning_notes([*warnings.values()])
    if any(one.ratio and one.ratio.low is None for one in comparison.judgements):
        notes.append("A verdict needs several runs on each side, and figures above zero.")
    same_board = "target" not in comparison.differences and "platform" not in comparison.differences
    if same_board and not all(were_interleaved(one.before, one.after) for one in comparison.judgements):
        notes.append("A and B did not take turns, so a change in the machine counts too. --interleave prevents that.")
    return notes


def _labels(comparison: Comparison, judgements: Sequence[Judgement]) -> list[Column]:
    """The keys that vary within either side."""
    columns: dict[str, Column] = {}
    for side, points in (
        (comparison.before, [one.before for one in judgements]),
        (comparison.after, [one.after for one in judgements]),
    ):
        for key in [*side.rows.telling, *side.rows.varying_choices()]:
            values = [*map(side.rows.getter(key), points)]
            if key not in columns:
                columns[key] = Column(key, values)
            elif columns[key].values != values:
                columns[f"B {key}"] = Column(f"B {key}", values)
    return [*columns.values()]


def _metric_table(comparison: Comparison, metric: str) -> Table:
    own = [one for one in comparison.judgements if one.objective.metric == metric]
    unit = (comparison.before.rows.metrics | comparison.after.rows.metrics)[metric].unit

    def cell(point: Point) -> str:
        return figure_text(figure(point, metric)) or (point.status if point.status != "ok" else "none")

    columns = [
        *_labels(comparison, own),
        Column("A", [cell(one.before) for one in own], unit, is_number=True),
        Column("B", [cell(one.after) for one in own], unit, is_number=True),
        Column("B/A", [ratio_text(one.ratio) if one.ratio else "" for one in own], is_number=True),
        Column("verdict", [one.verdict for one in own]),
    ]
    means = [
        f"Geometric mean of B/A{f' for {group}' * bool(group)}: {mean:.3g}x"
        for (name, group), mean in comparison.geometric_means().items()
        if name == metric and len(own) > 1
    ]
    tally = ", ".join(f"{times} {verdict}" for verdict, times in Counter(one.verdict for one in own).most_common())
    ending = f"Verdict on B in {count(len(own), 'pair')}: {tally}." if len(own) > 1 else f"Verdict: {own[0].verdict}."
    direction = "lower" if own[0].objective.sign > 0 else "higher"
    return Table(columns, f"{metric}: {direction} is better. The intervals hold together, at 95%.", [*means, ending])
