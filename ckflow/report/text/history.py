"""The table of an experiment's steps over commits. The page fills in the same sentences, in web/record_text.js."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ckflow.analysis.history.accepted import Acceptances
from ckflow.analysis.history.commits import SHORT_COMMIT
from ckflow.analysis.history.graph import Commit
from ckflow.analysis.history.record import Break, History
from ckflow.analysis.history.series import FEWEST_COMMITS, Series, Step
from ckflow.analysis.history.steps import LEAST_NOISE
from ckflow.report.text.policy import (
    refusal_text,
)
from ckflow.report.text.table import Column, Table, labelled, one_line
from ckflow.schema.settings import Accepted
from ckflow.schema.values import describe
from ckflow.util.notices import count

MOST_NAMED = 5
ADVICE = {
    "range": "Other commits may lie in it, which were not measured, failed or were outliers, and any of them may have "
    "made the step. The subject is that of its last.",
    "one commit": "Only one commit lies on one side, so it may be an outlier. Measure it again, or more commits.",
    "or a neighbour": "The noise allows a commit just before or after. `ckflow bisect` can tell.",
    "whole suite": "Most results moved together, as they also would if the machine had changed. Check with "
    "--commits A,B --interleave.",
}
NOTES = {
    "break": "Break at {commit}: {differences}. Across it: {changes}.",
    "difference": "{key} went from {before} to {after}",
    "breaks": "A change across a break may come from the code or from the circumstances. To tell, measure one commit "
    "in both.",
    "short": f"Under {FEWEST_COMMITS} commits are in {{number}} series, so each is judged against the one before, as "
    "`ckflow compare` does.",
    "thin": f"Under {FEWEST_COMMITS} commits are in {{number}} series with a point of one run. Their noise is unknown, "
    f"and as little as {LEAST_NOISE:.0%} is assumed. Raise --repetitions, or measure more commits.",
    "unsure": "No evidence of a step in: {changes}.",
    "one run": "too few runs to judge",
    "failed": "Failed at {number}: {commits}.",
    "off line": "Left out: {number} not on the line that ends at {last}, as after a rebase, on another branch, "
    "or with no date and outside their repository: "
    "{commits}.",
    "left out": "Left out: {number}, each because {reason}.",
    "lacking": "Left out: {number} without the metric.",
    "assumed": "The order of {number} is assumed from their times, or else those of measuring, "
    "as neither the points nor a repository link them "
    "to earlier ones.",
}


def history_table(name: str, history: History, for_programs: bool, acceptances: Acceptances | None = None) -> Table:
    """A row for each step, and a note for each break and for all that was left out."""
    every, steps = history.series, history.steps
    metrics = list(dict.fromkeys(series.metric for series in every))
    labels = [Column("benchmark", [step.series.benchmark for step in steps])]
    for key in every[0].labels:
        labels.append(Column(key, [step.series.labels[key] for step in steps]))
    columns = []
    if for_programs or len(metrics) > 1:
        columns.append(Column("metric", [step.series.metric for step in steps]))
    commits = [step.commit.hash for step in steps]
    columns.append(Column("commit", commits, texts=[commit_text(step) for step in steps]))
    columns.append(Column("subject", [step.commit.subject for step in steps]))
    columns += _figure_columns(steps) if for_programs else _text_columns(steps)
    cautions = [cautions_of(step) for step in steps]
    if for_programs or any(cautions):
        columns.append(Column("note", [", ".join(kinds) for kinds in cautions]))
    reasons = ["; ".join(map(accepted_text, acceptances.of_step(step))) if acceptances else "" for step in steps]
    if for_programs or any(reasons):
        columns.append(Column("accepted", reasons))

    measured = {point.source.commit for series in every for point in series.points}
    breaks = _break_notes(history.breaks, len(metrics) > 1)
    found = count(len(steps), "step") if steps else "no step"
    if breaks:
        found += f" and {count(len(breaks), 'break')}"
    title = f"{name}: {found} in {len(every):,} series of {', '.join(metrics)} over {count(len(measured), 'commit')}"

    notes = [*breaks, NOTES["breaks"]] if breaks else []
    if history.unsure:
        notes.append(NOTES["unsure"].format(changes=_changes_text(history.unsure, len(metrics) > 1)))
    short = [series.is_judged_by_runs for series in every if series.is_short and len(series.points) > 1]
    for kind, number in (("short", short.count(True)), ("thin", short.count(False))):
        if number:
            notes.append(NOTES[kind].format(number=f"{number:,}"))
    notes += [f"{kind}: {advice}" for kind, advice in ADVICE.items() if any(kind in kinds for kinds in cautions)]
    shown = labelled(labels, columns) if steps or for_programs else []
    return Table(shown, title, notes + left_out_notes(history), _answers(steps))


def accepted_text(entry: Accepted) -> str:
    """An entry's reason, and how much it accepts."""
    return one_line(entry.reason.strip()) + (f" (up to {entry.up_to:g}%)" if entry.up_to is not None else "")


def unplaced_notes(unplaced: Mapping[Accepted, str]) -> list[str]:
    """What is said of accepted regressions whose commits have no known place in a history."""
    commits: dict[str, dict[str, None]] = defaultdict(dict)
    for entry, why in reversed([*unplaced.items()]):
        commits[why][entry.commit[:SHORT_COMMIT]] = None
    return [refusal_text(named_few([*own]), why) for why, own in commits.items()]


def _answers(steps: Sequence[Step]) -> list[str]:
    """A sentence on the largest step for the worse or, if there is none, on the largest."""
    if not steps:
        return []
    step = max(steps, key=lambda one: (one.verdict == "worse", one.weight))
    which = "The one step is" if len(steps) == 1 else f"The largest {'loss' if step.verdict == 'worse' else 'step'} is"
    change = f"{'rose' if step.after > step.before else 'fell'} by {_size_text(step)[1:]}"
    subject = " of ".join(filter(None, [step.series.metric, series_name(step.series)]))
    verdict = f", which is {step.verdict}" if step.verdict in ("better", "worse") else ""
    return [f"{which} at {commit_text(step)}, where {subject} {change}{verdict}."]


def left_out_notes(history: History) -> list[str]:
    """What has no part in a history, and what was assumed."""
    notes = []
    if history.failed:
        names = [f"{_name(commit)} ({status})" for commit, status in reversed(history.failed)]
        notes.append(NOTES["failed"].format(number=count(len(names), "commit"), commits=named_few(names)))
    by_line: dict[Commit, list[str]] = defaultdict(list)
    for commit, last in reversed(history.off_line):
        by_line[last].append(_name(commit))
    for last, names in by_line.items():
        number = count(len(names), "commit")
        notes.append(NOTES["off line"].format(number=number, last=last.hash[:SHORT_COMMIT], commits=named_few(names)))
    for reason, points in history.left_out.items():
        notes.append(NOTES["left out"].format(number=count(points, "point"), reason=reason))
    if history.lacking:
        notes.append(NOTES["lacking"].format(number=count(history.lacking, "point")))
    if history.assumed:
        notes.append(NOTES["assumed"].format(number=count(len(history.assumed), "commit")))
    return notes


def series_name(series: Series) -> str:
    """A series' benchmark, and what tells it from the others."""
    labels = describe({key: value for key, value in series.labels.items() if value is not None})
    return f"{series.benchmark} {labels}".strip()


def circumstance_text(value: object) -> str:
    """A value such as a compiler, as a note names it."""
    return f"'{value}'" if value else "none"


def _name(commit: Commit) -> str:
    return f"{commit.hash[:SHORT_COMMIT]} {commit.subject}".strip()


def named_few(texts: Sequence[str]) -> str:
    """The first few, and how many more there are."""
    more = [f"and {len(texts) - MOST_NAMED:,} more"] if len(texts) > MOST_NAMED else []
    return "; ".join([*texts[:MOST_NAMED], *more])


def commit_text(step: Step) -> str:
    """The commit that made a step, or the range that holds it."""
    last = step.commit.hash[:SHORT_COMMIT]
    return last if step.candidates in (0, 1) else f"{step.last_before.source.commit[:SHORT_COMMIT]}..{last}"


def _size_text(step: Step) -> str:
    """A step's size as a percentage or, if it has no ratio, as a difference."""
    return f"{step.ratio.value - 1:+.1%}" if step.ratio else f"{step.after - step.before:+.4g}"


def _interval_text(step: Step) -> str:
    if not step.ratio or step.ratio.low is None or step.ratio.high is None:
        return ""
    return f"{step.ratio.low - 1:+.1%} to {step.ratio.high - 1:+.1%}"


def _changes_text(changes: Sequence[Step], with_metric: bool, *, is_break: bool = False) -> str:
    """The largest of some changes between two points."""
    texts = []
    for change in sorted(changes, key=lambda change: -change.weight):
        series = change.series
        figures = series.figures[change.shift.before[0] : change.shift.after[0] + 1]
        remarks = [_interval_text(change), change.verdict if is_break else ""]
        if not series.is_exact and any(len(one.samples) < 2 and not one.has_own_interval for one in figures):
            remarks = [NOTES["one run"]]
        words = [series_name(series), series.metric if with_metric else "", _size_text(change)]
        if not is_break:
            words.append(f"at {commit_text(change)}")
        if any(remarks):
            words.append(f"({', '.join(filter(None, remarks))})")
        texts.append(" ".join(filter(None, words)))
    return named_few(texts)


def _break_notes(breaks: Sequence[Break], with_metric: bool) -> list[str]:
    """One note for all the series that break at one commit for one cause."""
    groups: dict[tuple[str, str], list[Step]] = defaultdict(list)
    for one in breaks:
        differences = []
        for key, (old, new) in one.differences.items():
            before, after = circumstance_text(old), circumstance_text(new)
            differences.append(NOTES["difference"].format(key=key, before=before, after=after))
        commit = f"{commit_text(one.change)} {one.change.commit.subject}".strip()
        groups[commit, ", ".join(differences)].append(one.change)
    notes = []
    for (commit, cause), changes in groups.items():
        text = _changes_text(changes, with_metric, is_break=True)
        notes.append(NOTES["break"].format(commit=commit, differences=cause, changes=text))
    return notes


def cautions_of(step: Step) -> list[str]:
    """The keys of `ADVICE` that hold for a step."""
    is_at_an_end = step.shift.before[-1] == 0 or step.shift.after[0] == len(step.series.points) - 1
    holds = {
        "range": step.candidates != 1,
        "one commit": is_at_an_end and not step.series.is_exact,
        "or a neighbour": step.shift.is_place_unsure,
        "whole suite": step.is_shared,
    }
    return [kind for kind in ADVICE if holds[kind]]


def _figure_columns(steps: Sequence[Step]) -> list[Column]:
    return [
        Column("ratio", [step.ratio and step.ratio.value for step in steps]),
        Column("low", [step.ratio and step.ratio.low for step in steps]),
        Column("high", [step.ratio and step.ratio.high for step in steps]),
        Column("verdict", [step.verdict for step in steps]),
        Column("before", [step.before for step in steps]),
        Column("after", [step.after for step in steps]),
        Column("previous_commit", [step.last_before.source.commit for step in steps]),
        Column("candidates", [step.candidates for step in steps]),
    ]


def _text_columns(steps: Sequence[Step]) -> list[Column]:
    return [
        Column("size", [_size_text(step) for step in steps], is_number=True),
        Column("95% interval", [_interval_text(step) for step in steps], is_number=True),
        Column("verdict", [step.verdict for step in steps]),
    ]
