"""What the gate on a history says when it fails and when it passes."""

import math
from collections.abc import Sequence

from ckflow.analysis.history.commits import SHORT_COMMIT
from ckflow.analysis.history.gate import DOUBTS, NOT_JUDGED, Finding, HistoryGate
from ckflow.analysis.history.levels import Level
from ckflow.report.text.history import cautions_of, commit_text, named_few, series_name, unplaced_notes
from ckflow.report.text.policy import (
    acceptance_entry,
    acceptance_lines,
    first_lines,
    loss_text,
    other_metrics_lines,
    policy_lines,
    unreadable_error,
)
from ckflow.report.text.table import one_line
from ckflow.schema.point import Point
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.notices import count

_MOST_LINES = 20
#: For each doubt, its cause and its fix.
_DOUBTS = {
    "hidden": ("--where leaves out the latest figure", "Choose results by their names, and not by their figures."),
    "break": (
        "a break may have made a loss, or may hide one",
        "Measure one commit in both circumstances, or accept the new level.",
    ),
    "lone best": (
        "the best level is only the first commit of a series, which may be an outlier",
        "Measure that commit again with --again, or the one before it too, or accept the new level.",
    ),
    "other cases": ("a score is of other cases than before", "Score the same data, or accept the new level."),
}
_NOT_JUDGED = {
    "ended": "that ended earlier",
    "new": "with only one commit",
    "no direction": "whose metric does not say which way is better",
}


def history_gate_error(gate: HistoryGate, unreadable: Sequence[str] = ()) -> CkflowError | None:
    """Why the gate fails or, as an InputError, cannot tell. None if it passes."""
    error: CkflowError | None = _doubt(gate, unreadable)
    if failing := [*gate.having("failed", "gone"), *gate.having("worse")]:
        lines = _first([*map(_finding_text, failing)])
        steps = [level.step for one in gate.having("worse") for level in _causes(one) if level.step]
        if any("one commit" in cautions_of(step) for step in steps):
            lines.append("A step with one commit on a side may be an outlier. To be sure, measure it with --again.")
        if error:
            lines += [f"Besides, {error.message}", error.fix]
        error = CkflowError(f"the gate fails in {len(failing):,} series.", "\n".join(lines))
    elif not error and gate.policy.fail_if_inconclusive:
        error = _inconclusive(gate)
    if error is None:
        return None
    lines = [error.fix, *_basis_lines(gate), *_not_judged_lines(gate), *_lines_to_accept(gate)]
    return type(error)(error.message, "\n".join(lines))


def history_pass_lines(gate: HistoryGate) -> list[str]:
    """How large a loss a passed gate could have missed, and what it did not judge."""
    passed = gate.having("passes")
    lines = [f"The gate passes in {len(passed):,} series.", *_basis_lines(gate)]
    if bounded := [one for one in passed if one.missed is not None and math.isfinite(one.missed)]:
        widest = max(bounded, key=lambda one: one.missed or 0)
        lines.append(f"At the last commit, it could have missed a loss of {_missed_text(widest)} in {_name(widest)}.")
    if unbounded := [one for one in passed if one.missed == math.inf]:
        lines.append(
            f"It could have missed a loss of any size, just after a break or with one run, in {_names(unbounded)}."
        )
    if older := [one for one in passed if one.ending.kind == "older"]:
        lines.append(f"The newest commit has no point, so an older one was judged, in {_names(older)}.")
    return lines + _not_judged_lines(gate)


def _not_judged_lines(gate: HistoryGate) -> list[str]:
    """All that a gate left out, which it says whether it passes or not."""
    lines = []
    for outcome in NOT_JUDGED:
        if own := gate.having(outcome):
            lines.append(
                f"It did not judge {len(own):,} series {_NOT_JUDGED[outcome]}: {named_few([*map(_name, own)])}."
            )
    if gate.never_worked:
        lines.append(f"It did not judge {count(len(gate.never_worked), 'failed point')} with no earlier figure.")
    return lines + _other_metrics_lines(gate)


def _other_metrics_lines(gate: HistoryGate) -> list[str]:
    """A metric that was judged in other results is named with those in which it was not."""
    judged = {one.series.metric for one in gate.findings}
    names = [metric for metric in gate.other_metrics if metric not in judged]
    for metric, results in gate.other_metrics.items():
        if metric in judged:
            names += [f"{metric} of {series_name(series)}" for series in results]
    return other_metrics_lines(names)


def _doubt(gate: HistoryGate, unreadable: Sequence[str]) -> InputError | None:
    """The first thing that the gate cannot tell."""
    if unreadable:
        return unreadable_error(unreadable)
    if gate.newest_left_out:
        point, reason = gate.newest_left_out
        return InputError(
            f"the gate cannot judge the point that was measured last, {point.uid}, because {reason}.",
            "Measure a clean checkout of the branch, or leave such points out with --where.",
        )
    if gate.head and gate.apart_from_head:
        return InputError(
            f"the gate cannot judge this checkout's commit, {gate.head[:SHORT_COMMIT]}: the history ends at "
            f"{gate.apart_from_head[:SHORT_COMMIT]}, which is later or on another branch.",
            f"Check that commit out, or leave it out with --where \"commit != '{gate.apart_from_head[:12]}'\". "
            "Give each branch an experiment of its own.",
        )
    for outcome in DOUBTS:
        if own := gate.having(outcome):
            cause, fix = _DOUBTS[outcome]
            return InputError(f"the gate cannot tell: {cause}.", "\n".join([*_first([*map(_finding_text, own)]), fix]))
    if gate.having("passes", "worse", "failed", "gone"):
        return None
    if gate.having("new"):
        return InputError(
            "the gate has no baseline: no series has more than one commit.",
            "Pull the earlier points, or measure an earlier commit too with --commits.",
        )
    outcome = gate.findings[0].outcome
    return InputError(
        f"the gate has nothing to judge but series {_NOT_JUDGED[outcome]}.", "Choose others with --metric or --where."
    )


def _inconclusive(gate: HistoryGate) -> InputError | None:
    lines = []
    for one in sorted(gate.findings, key=lambda one: -(one.missed or 0)):
        if one.is_inconclusive:
            why = f"a loss of {_missed_text(one)}" if one.missed else f"a series {_NOT_JUDGED[one.outcome]}"
            lines.append(f"{_name(one)}: {why}, where the limit is {one.limit:g}%")
    if not lines:
        return None
    return InputError(
        f"the gate is inconclusive: it could have missed a loss over its limit in {len(lines):,} series.",
        "\n".join([*_first(lines), "Measure more commits or on a quieter machine, or give these a wider limit."]),
    )


def _finding_text(finding: Finding) -> str:
    if point := finding.ending.point:
        state = "is left out" if finding.outcome == "hidden" else "has no such figure"
        return f"{_name(finding)}: {point.status if finding.outcome == 'failed' else state} at {_commit(point)}"
    reference = finding.reference
    assert reference
    start = _commit(reference.level.series.points[reference.level.indices[0]])
    if finding.outcome == "other cases":
        return f"{_name(finding)}: since {start}"
    level = f"its level from {start}"
    if entries := reference.capped_by:
        parts = ", then ".join(f"{entry.up_to:g}% at {entry.commit[:SHORT_COMMIT]}" for entry in entries)
        level += f" with the accepted loss of {reference.accepted_loss:.1%} ({parts})"
    size = f"{finding.loss:.1%} worse" if math.isfinite(finding.loss) else "worse"
    text = f"{_name(finding)}: {'perhaps ' * (finding.outcome in DOUBTS)}{size} than {level} (limit {finding.limit:g}%)"
    if causes := [*map(_start_text, reversed(_causes(finding)))]:
        text += f", after {named_few(causes)}"
    if finding.has_drift:
        text += ", by a drift that no one step explains"
    if finding.ending.kind == "older":
        text += f". It was last measured at {_commit(finding.series.points[-1])}"
    return text


def _causes(finding: Finding) -> list[Level]:
    """The levels after a finding's reference that begin with a step for the worse, or with an open break."""
    assert finding.reference
    causes = []
    for level in finding.track.by_code:
        is_cause = level.step.verdict != "better" if level.step else level.place in finding.track.open_breaks
        if is_cause and level.place > finding.reference.level.place:
            causes.append(level)
    return causes


def _start_text(level: Level) -> str:
    if not level.step:
        return f"a break at {_commit(level.series.points[0])}"
    cautions = ", ".join(kind for kind in cautions_of(level.step) if kind != "range")
    return f"a step at {commit_text(level.step)}" + (f" ({cautions})" if cautions else "")


def _lines_to_accept(gate: HistoryGate) -> list[str]:
    entries, notes = [], []
    for finding in gate.having("gone"):
        last, lacking = finding.series.points[-1], finding.ending.point
        if lacking and lacking.source.commit != last.source.commit:
            entries.append(acceptance_entry(last, finding.series.metric, lacking.source.commit, math.inf))
    for finding in gate.having("worse", "break", "lone best", "other cases"):
        assert finding.reference
        level = (_causes(finding) or [finding.track.latest])[-1]
        point = level.series.points[level.indices[0]]
        has_no_step = finding.has_drift or finding.outcome == "other cases"
        if has_no_step:
            point = finding.series.points[-1]
        if any(entry.is_at(point.source.commit) for entry in finding.accepted):
            notes.append(f"To accept all of it in {_name(finding)}, raise up_to in the entry for {_commit(point)}.")
        else:
            loss = math.inf if has_no_step else finding.largest_loss
            entries.append(acceptance_entry(point, finding.series.metric, point.source.commit, loss))
    return [*acceptance_lines(gate.policy, entries), *_first(notes)]


def _basis_lines(gate: HistoryGate) -> list[str]:
    """The commit and the policy that a verdict is about."""
    judged = f"The history was judged at commit {named_few([commit[:SHORT_COMMIT] for commit in gate.commits])}."
    if gate.head and gate.head not in gate.commits:
        judged += f" This checkout is at {gate.head[:SHORT_COMMIT]}, which was not judged."
    return [judged, *policy_lines(gate.policy, [*_first(gate.unused), *unplaced_notes(gate.unplaced)])]


def _first(lines: Sequence[str]) -> list[str]:
    return first_lines(lines, _MOST_LINES)


def _missed_text(finding: Finding) -> str:
    return loss_text(finding.missed or 0)


def _name(finding: Finding) -> str:
    return one_line(f"{finding.series.metric} of {series_name(finding.series)}")


def _names(findings: Sequence[Finding]) -> str:
    return f"{len(findings):,} series: {named_few([*map(_name, findings)])}"


def _commit(point: Point) -> str:
    return point.source.commit[:SHORT_COMMIT]
