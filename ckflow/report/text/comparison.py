"""A comparison as tables, and as one JSON value."""

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ckflow.analysis.compare.comparison import (
    CHANGES,
    Comparison,
    Judgement,
    Overall,
    Selection,
    changed_checksums,
    is_score,
    missed_turn,
)
from ckflow.analysis.compare.gate import with_unlike_cases
from ckflow.analysis.compare.losses import worst_first
from ckflow.analysis.compare.pairing import differs
from ckflow.analysis.history.commits import COMMIT, SHORT_COMMIT
from ckflow.analysis.rows import figure
from ckflow.analysis.stats.scores import have_same_cases
from ckflow.report.text.points import (
    SHORT_UID,
    cell_under,
    factor_text,
    heading_unit,
    ratio_text,
    turn_advice,
    warning_notes,
)
from ckflow.report.text.table import Column, Table, labelled
from ckflow.schema.point import BENCHMARK, Point
from ckflow.schema.values import describe
from ckflow.util.notices import count

MOST_LISTED = 20


def change_text(one: Judgement) -> str:
    """A pair's ratio or, if that is what it was judged by, its difference."""
    shift = one.difference
    if not shift:
        return ratio_text(one.ratio) if one.ratio else ""
    interval = "" if shift.low is None or shift.low == shift.high else f" ({shift.low:+.3g} to {shift.high:+.3g})"
    return f"B-A {shift.value:+.3g}{interval}"


def comparison_record(comparison: Comparison) -> dict[str, Any]:
    """A whole comparison as one JSON value."""
    sides = comparison.before, comparison.after
    return {
        "a": comparison.before.name,
        "b": comparison.after.name,
        "pairs": [{"choices": one.before.choices | one.after.choices, **_record(one)} for one in comparison.judgements],
        "geometric_means": [_overall_record(group) for group in comparison.overall],
        "unpaired": _uids(comparison.pairing.unpaired),
        "outdated": _uids([[*itertools.chain(*side.left_out.values())] for side in sides]),
        "left_out": {letter: _left_out_record(side) for letter, side in zip("ab", sides, strict=True)},
        "unreadable": {"a": comparison.before.unreadable, "b": comparison.after.unreadable},
        "not_judged": comparison.not_judged,
        "differences": {key: dict(zip("ab", values, strict=True)) for key, values in comparison.differences.items()},
    }


def _left_out_record(side: Selection) -> dict[str, list[str]]:
    return {reason: [point.uid for point in points] for reason, points in side.left_out.items()}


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
        "pairs": group.pairs,
    }


def _record(one: Judgement) -> dict[str, Any]:
    before, after = (figure(point, one.objective.metric) for point in (one.before, one.after))
    return {
        "metric": one.objective.metric,
        "a": before and (before.long_integer or before.median),
        "b": after and (after.long_integer or after.median),
        **{f"{side}_at_least": True for side, own in (("a", before), ("b", after)) if own and own.at_least},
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


def is_suite(comparison: Comparison) -> bool:
    """Whether the sides hold a suite's results."""
    return any(BENCHMARK in side.rows.choices and not side.is_point for side in (comparison.before, comparison.after))


def failed_commit_text(comparison: Comparison) -> tuple[str, str] | None:
    """Which sides are commits that gave no figure, and the end of the last one's output. None if neither is."""
    sentences, lines = [], []
    for letter, side in (("A", comparison.before), ("B", comparison.after)):
        if point := side.failed_commit:
            what = "does not build" if point.status == "build_failed" else f"gave no figure ({point.status})"
            sentences.append(f"{letter}, commit {point.source.commit[:SHORT_COMMIT]}, {what}.")
            lines = [*point.message.splitlines()[:1], *point.log.splitlines()[-MOST_LISTED:]]
    return (" ".join(sentences), "\n".join(lines)) if sentences else None


def comparison_tables(comparison: Comparison, *, for_programs: bool = False, name_sides: bool = True) -> list[Table]:
    """The verdicts, then a table for each metric, then what differs and what was left out."""
    if for_programs:
        labels = label_columns(comparison, comparison.judgements)
        return [Table(labelled(labels, Table.of([*map(_record, comparison.judgements)]).columns))]
    if failure := failed_commit_text(comparison):
        return [Table([], failure[0], failure[1].splitlines())]
    metrics = list(dict.fromkeys(one.objective.metric for one in comparison.judgements))
    verdicts = Table([])
    for metric in metrics:
        verdicts.answers += _verdict_lines(comparison, metric, f" on {metric}" if len(metrics) > 1 else "")
    changes = [{"differs": key, "A": before, "B": after} for key, (before, after) in differing(comparison).items()]
    last = Table.of(changes)
    if name_sides:
        last.title = f"A is {comparison.before.name}, and B is {comparison.after.name}."
    if not changes:
        nothing = "Nothing else" if comparison.differences else "Nothing"
        if any(point.source.origin for pair in comparison.pairing.pairs for point in pair):
            last.notes.append(f"{nothing} differs in what was imported, which may not tell two machines apart.")
        else:
            last.notes.append(f"{nothing} differs in their source, dependencies, devices or clocks.")
    last.notes += _unpaired(comparison) + left_out(comparison) + cautions(comparison)
    return [verdicts, *(_metric_table(comparison, metric) for metric in metrics), last]


def differing(comparison: Comparison) -> dict[str, tuple[str, str]]:
    """What differs between the sides, as text, less what their names already say."""
    found = {}
    for key, (before, after) in comparison.differences.items():
        old, new = _some(before), _some(after)
        is_typed = comparison.before.name.endswith(f"{key}={old}") and comparison.after.name.endswith(f"{key}={new}")
        follows_commit = key == "source" and comparison.before.key == comparison.after.key == COMMIT
        if not is_typed and not follows_commit:
            found[key] = old, new
    return found


def _unpaired(comparison: Comparison) -> list[str]:
    notes = []
    for number, selection in enumerate((comparison.before, comparison.after)):
        letter, unpaired = "AB"[number], comparison.pairing.unpaired[number]
        notes += [f"Only in {letter}: {point_name(selection, point)}" for point in unpaired[:MOST_LISTED]]
        if len(unpaired) > MOST_LISTED:
            notes.append(f"And {len(unpaired) - MOST_LISTED:,} more only in {letter}.")
    return notes


def left_out(comparison: Comparison) -> list[str]:
    """Notes on the points that do not stand or cannot be read, and on the metrics that were not judged."""
    notes = []
    for number, selection in enumerate((comparison.before, comparison.after)):
        letter = "AB"[number]
        if selection.pooled:
            files = max(map(len, selection.pooled.values()))
            notes.append(f"{letter} takes up to {files:,} saved runs of a result as its samples.")
        for reason, points in selection.left_out.items():
            notes.append(f"Left out of {letter}, because {reason}: {_some([*map(_short_name, points)])}.")
        notes += [f"{letter}: {note}" for note in selection.gaps]
        if selection.unreadable:
            notes.append(f"Left out of {letter}: {count(len(selection.unreadable), 'file')} that cannot be read.")
    if comparison.not_judged:
        notes.append(
            f"Not judged: {', '.join(comparison.not_judged)}. Choose with --metric NAME, GLOB or all; "
            "--minimize or --maximize gives a direction."
        )
    return notes


def _short_name(point: Point) -> str:
    return f"{point.uid[:SHORT_UID]} {point.choices.get(BENCHMARK, '')}".rstrip()


def _some(values: Sequence[str]) -> str:
    shown = "; ".join(values[:3])
    return f"{shown}; and {len(values) - 3} more" if len(values) > 3 else shown


def point_name(selection: Selection, point: Point) -> str:
    """A point's id, with what tells it from the others of its side."""
    rows = selection.rows
    facts = {rows.own_key(name): value for name, value in rows.context(point).items() if name in rows.telling}
    return f"{point.uid[:SHORT_UID]} {describe({**facts, **point.choices})}"


def cautions(comparison: Comparison) -> list[str]:
    """Notes on what may make the verdicts less sure."""
    warnings = {point.uid: selection.rows.warnings(point) for one in comparison.judgements
                for selection, point in ((comparison.before, one.before), (comparison.after, one.after))}  # fmt: skip
    notes = list(warning_notes(warnings).values())
    if any(one.shift and one.shift.low is None for one in comparison.judgements):
        notes.append("A verdict needs several runs on each side.")
    notes += checksum_notes(comparison)
    for name, old in comparison.before.rows.metrics.items():
        new = comparison.after.rows.metrics.get(name)
        if new and old.better and new.better and old.better != new.better:
            notes.append(f"For {name}, A says that {old.better} is better, and B that {new.better} is.")
    unlike = with_unlike_cases(comparison)
    if unlike:
        notes.append(
            f"A and B have {unlike[0].objective.metric} from different cases in {count(len(unlike), 'pair')}, "
            "so a change may come from the cases alone."
        )
    if any(_is_unpaired_score(one) and one not in unlike for one in comparison.judgements):
        notes.append(
            "A score has a sampling error. Where the points do not say which of the same cases each got right, "
            "the test is unpaired, and needs a larger change."
        )
    if missed_turns(comparison):
        advice = turn_advice(itertools.chain(*comparison.pairing.pairs))
        notes.append(f"A and B did not take turns, so a change in the machine counts too. {advice}")
    return notes


def checksum_notes(comparison: Comparison) -> list[str]:
    """A faster B may be doing other work."""
    changed = changed_checksums(comparison.pairing.pairs)
    return [
        f"The exact {name} differs in {count(pairs, 'pair')}, so A and B may not do the same work."
        for name, pairs in changed.items()
    ]


def _is_unpaired_score(one: Judgement) -> bool:
    metric = one.objective.metric
    return is_score((one.before, one.after), metric) and not have_same_cases(one.before, one.after, metric)


def missed_turns(comparison: Comparison) -> bool:
    """Whether the sides ran on one board, where they could have taken turns, and did not."""
    same_board = not any(
        differs(comparison.differences, comparison.pairing.pairs, name) for name in ("target", "platform")
    )
    return same_board and any(
        missed_turn((one.before, one.after), one.objective.metric) for one in comparison.judgements
    )


def label_columns(comparison: Comparison, judgements: Sequence[Judgement]) -> list[Column]:
    """A column for each key that varies within either side."""
    columns: dict[str, Column] = {}
    for selection, points in (
        (comparison.before, [one.before for one in judgements]),
        (comparison.after, [one.after for one in judgements]),
    ):
        for key in [*selection.rows.own_keys(selection.rows.telling), *selection.rows.varying_choices()]:
            values = [*map(selection.rows.getter(key), points)]
            if key not in columns:
                columns[key] = Column(key, values)
            elif columns[key].values != values:
                columns[f"B {key}"] = Column(f"B {key}", values)
    return [*columns.values()]


def figure_columns(judgements: Sequence[Judgement], unit: str) -> list[Column]:
    """The columns A, B, B/A and verdict. A narrow terminal keeps the last two in the grid."""
    before = [_cell(one.before, one.objective.metric, unit) for one in judgements]
    after = [_cell(one.after, one.objective.metric, unit) for one in judgements]
    return [
        Column("A", before, unit, is_number=True),
        Column("B", after, unit, is_number=True),
        Column("B/A", [change_text(one) for one in judgements], is_number=True, is_figure=True),
        Column("verdict", [one.verdict for one in judgements], is_figure=True),
    ]


def _cell(point: Point, metric: str, unit: str) -> str:
    if point.status != "ok":
        return point.status
    return cell_under(unit, figure(point, metric)) or "none"


def unit_of(comparison: Comparison, metric: str) -> str:
    """The unit that a metric's cells leave to their heading."""
    return heading_unit((comparison.before.rows.with_tails | comparison.after.rows.with_tails)[metric].unit)


def _metric_table(comparison: Comparison, metric: str) -> Table:
    own = [one for one in comparison.judgements if one.objective.metric == metric]
    if is_suite(comparison):
        own = worst_first(own)
    columns = [*label_columns(comparison, own), *figure_columns(own, unit_of(comparison, metric))]
    direction = "lower" if own[0].objective.sign > 0 else "higher"
    return Table(columns, f"{metric}: {direction} is better. The intervals hold together, at 95%.")


def tally_text(judgements: Sequence[Judgement]) -> str:
    """How many pairs have each verdict, such as "1 worse, 29 no evidence"."""
    verdicts = Counter(one.verdict for one in worst_first(judgements))
    return ", ".join(f"{times:,} {verdict}" for verdict, times in verdicts.items())


def _verdict_lines(comparison: Comparison, metric: str, label: str) -> list[str]:
    own = [one for one in comparison.judgements if one.objective.metric == metric]
    if len(own) == 1:
        return [f"Verdict{label}: {own[0].verdict}. {_change_sentence(comparison, own[0])}".rstrip()]
    means = [overall_text(group) for group in comparison.overall if group.objective.metric == metric]
    return [
        f"Verdict{label or ' on B'} in {count(len(own), 'pair')}: {tally_text(own)}.",
        *means,
        *_worst(comparison, own),
    ]


def _change_sentence(comparison: Comparison, one: Judgement) -> str:
    """Which side is ahead and by how much or, if neither surely is, how large a change the figures allow."""
    ratio, metric = one.ratio, one.objective.metric
    if not ratio or one.difference or one.verdict == "same":
        return ""
    if one.verdict not in CHANGES:
        if ratio.low is None or ratio.high is None:
            return ""
        return f"B's {metric} is between {factor_text(ratio.low)} and {factor_text(ratio.high)} times A's."
    sides = [f"B ({comparison.after.name})", f"A ({comparison.before.name})"]
    ahead, behind = sides if one.verdict == "better" else sides[::-1]
    return f"In {metric}, {ahead} is {ratio_text(ratio if ratio.value >= 1 else ratio.inverse())} ahead of {behind}."


def _worst(comparison: Comparison, judgements: Sequence[Judgement]) -> list[str]:
    """A sentence on the pair that lost most, if any surely lost."""
    worst = worst_first(judgements)[0]
    if worst.verdict != "worse":
        return []
    labels = {column.key: column.cells()[0] for column in label_columns(comparison, [worst])}
    change = f"B/A is {change_text(worst)}" if worst.ratio and not worst.difference else change_text(worst)
    return [f"Worst: {describe(labels) or worst.after.uid[:SHORT_UID]}, where {change or 'B gave no figure'}."]


def overall_text(group: Overall) -> str:
    """The geometric mean of some pairs, with the verdict on them together."""
    label = f" for {group.circumstances}" if group.circumstances else ""
    if group.without_ratio:
        label += f", without {count(group.without_ratio, 'pair')} that can have no ratio"
    if group.copies:
        label += f", without {count(group.copies, 'pair')} with the same figures as another"
    text = f"Geometric mean of B/A{label}: {ratio_text(group.ratio)}"
    return f"{text}. Together: {group.verdict}." if group.pairs > 1 else text
