"""A comparison as tables, and as one JSON value."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from ckflow.analysis.comparison import Comparison, Judgement, Overall, Selection
from ckflow.analysis.ratio import Ratio, were_interleaved
from ckflow.analysis.rows import figure
from ckflow.model.notices import count
from ckflow.model.point import Point
from ckflow.model.values import describe
from ckflow.report.points import SHORT_UID, figure_text, warning_notes
from ckflow.report.table import Column, Table

MOST_LISTED = 20


def ratio_text(ratio: Ratio) -> str:
    """A ratio with its interval, such as 1.5x (1.4 to 1.6)."""
    interval = "" if ratio.low is None or ratio.low == ratio.high else f" ({ratio.low:.3g} to {ratio.high:.3g})"
    return f"{ratio.value:.3g}x{interval}"


def change_text(one: Judgement) -> str:
    """A pair's ratio or, if that is what it was judged by, its difference."""
    shift = one.difference
    if not shift:
        return ratio_text(one.ratio) if one.ratio else ""
    interval = "" if shift.low is None or shift.low == shift.high else f" ({shift.low:+.3g} to {shift.high:+.3g})"
    return f"B-A {shift.value:+.3g}{interval}"


def comparison_record(comparison: Comparison) -> dict[str, Any]:
    """A whole comparison as one JSON value."""
    return {
        "a": comparison.before.name,
        "b": comparison.after.name,
        "pairs": [{"choices": one.before.choices | one.after.choices, **_record(one)} for one in comparison.judgements],
        "geometric_means": [_overall_record(group) for group in comparison.overall],
        "unpaired": _uids(comparison.pairing.unpaired),
        "outdated": _uids(comparison.pairing.outdated),
        "unreadable": {"a": comparison.before.unreadable, "b": comparison.after.unreadable},
        "not_judged": comparison.not_judged,
        "differences": {key: dict(zip("ab", values, strict=True)) for key, values in comparison.differences.items()},
    }


def _uids(selections: Sequence[Sequence[Point]]) -> dict[str, list[str]]:
    return {letter: [point.uid for point in points] for letter, points in zip("ab", selections, strict=True)}


def _overall_record(group: Overall) -> dict[str, Any]:
    return {
        "metric": group.objective.metric,
        "of": group.circumstances,
        "ratio": group.ratio.value,
        "low": group.ratio.low,
        "high": group.ratio.high,
        "verdict": group.verdict,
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
        "difference": one.difference and one.difference.value,
        "difference_low": one.difference and one.difference.low,
        "difference_high": one.difference and one.difference.high,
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
    if not changes:
        first.notes.append("Nothing differs in their source, dependencies, devices or clocks.")
    first.notes += _left_out(comparison) + _cautions(comparison)
    metrics = dict.fromkeys(one.objective.metric for one in comparison.judgements)
    return [first, *(_metric_table(comparison, metric) for metric in metrics)]


def _left_out(comparison: Comparison) -> list[str]:
    """Notes on the points and metrics that were not judged."""
    notes, pairing = [], comparison.pairing
    for number, selection in enumerate((comparison.before, comparison.after)):
        letter, unpaired, outdated = "AB"[number], pairing.unpaired[number], pairing.outdated[number]
        notes += [f"Only in {letter}: {point_name(selection, point)}" for point in unpaired[:MOST_LISTED]]
        if len(unpaired) > MOST_LISTED:
            notes.append(f"And {len(unpaired) - MOST_LISTED:,} more only in {letter}.")
        if outdated:
            uids = _some([point.uid[:SHORT_UID] for point in outdated])
            notes.append(f"Left out of {letter}, which has a newer point of the same configuration: {uids}.")
        if selection.unreadable:
            notes.append(f"Left out of {letter}: {count(len(selection.unreadable), 'file')} that cannot be read.")
    if comparison.not_judged:
        notes.append(
            f"Not judged: {', '.join(comparison.not_judged)}. Choose with --metric NAME, GLOB or all; "
            "--minimize or --maximize gives a direction."
        )
    return notes


def _some(values: Sequence[str]) -> str:
    shown = "; ".join(values[:3])
    return f"{shown}; and {len(values) - 3} more" if len(values) > 3 else shown


def point_name(selection: Selection, point: Point) -> str:
    """A point's id, with what tells it from the others of its side."""
    facts = {**selection.rows.context(point), **point.choices}
    named = {key: value for key, value in facts.items() if key in selection.rows.telling or key in point.choices}
    return f"{point.uid[:SHORT_UID]} {describe(named)}"


def _cautions(comparison: Comparison) -> list[str]:
    warnings = {point.uid: selection.rows.warnings(point) for one in comparison.judgements
                for selection, point in ((comparison.before, one.before), (comparison.after, one.after))}  # fmt: skip
    notes = warning_notes([*warnings.values()])
    if any(one.shift and one.shift.low is None for one in comparison.judgements):
        notes.append("A verdict needs several runs on each side.")
    same_board = "target" not in comparison.differences and "platform" not in comparison.differences
    if same_board and not all(were_interleaved(one.before, one.after) for one in comparison.judgements):
        notes.append("A and B did not take turns, so a change in the machine counts too. --interleave prevents that.")
    return notes


def _labels(comparison: Comparison, judgements: Sequence[Judgement]) -> list[Column]:
    """The keys that vary within either side."""
    columns: dict[str, Column] = {}
    for selection, points in (
        (comparison.before, [one.before for one in judgements]),
        (comparison.after, [one.after for one in judgements]),
    ):
        for key in [*selection.rows.telling, *selection.rows.varying_choices()]:
            values = [*map(selection.rows.getter(key), points)]
            if key not in columns:
                columns[key] = Column(key, values)
            elif columns[key].values != values:
                columns[f"B {key}"] = Column(f"B {key}", values)
    return [*columns.values()]


def _metric_table(comparison: Comparison, metric: str) -> Table:
    own = [one for one in comparison.judgements if one.objective.metric == metric]
    unit = (comparison.before.rows.with_tails | comparison.after.rows.with_tails)[metric].unit

    def cell(point: Point) -> str:
        return figure_text(figure(point, metric)) or (point.status if point.status != "ok" else "none")

    columns = [
        *_labels(comparison, own),
        Column("A", [cell(one.before) for one in own], unit, is_number=True),
        Column("B", [cell(one.after) for one in own], unit, is_number=True),
        Column("B/A", [change_text(one) for one in own], is_number=True),
        Column("verdict", [one.verdict for one in own]),
    ]
    if len(own) > 1:
        notes = [_overall_text(group) for group in comparison.overall if group.objective.metric == metric]
        verdicts = Counter(one.verdict for one in own)
        tally = ", ".join(f"{times} {verdict}" for verdict, times in verdicts.most_common())
        notes.append(f"Verdict on B in {count(len(own), 'pair')}: {tally}.")
    else:
        notes = [f"Verdict: {own[0].verdict}."]
    direction = "lower" if own[0].objective.sign > 0 else "higher"
    return Table(columns, f"{metric}: {direction} is better. The intervals hold together, at 95%.", notes)


def _overall_text(group: Overall) -> str:
    label = f" for {group.circumstances}" if group.circumstances else ""
    text = f"Geometric mean of B/A{label}: {ratio_text(group.ratio)}"
    return f"{text}. Together: {group.verdict}." if group.pairs > 1 else text
