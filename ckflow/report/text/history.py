"""The table of an experiment's steps over commits."""

from collections.abc import Sequence

from ckflow.analysis.history.commits import SHORT_COMMIT
from ckflow.analysis.history.series import FEWEST_COMMITS, Series, Step, has_clean_commit, revision_of
from ckflow.report.text.table import Column, Table, labelled, one_line
from ckflow.schema.point import Point
from ckflow.util.notices import count

_ADVICE = {
    "range": "Some commits in it have no figure, or an outlier, and any of them may have made the step. The subject is "
    "that of its last.",
    "one commit": "Only one commit lies on one side, so it may be an outlier. Measure it again, or more commits.",
    "or a neighbour": "The noise allows a commit just before or after. `ckflow bisect` can tell.",
    "whole suite": "Most results moved together, as they also would if the machine had changed. Check with "
    "--commits A,B --interleave.",
}
_VERDICTS = {True: "worse", False: "better", None: ""}


def commit_text(step: Step) -> str:
    """The commit that made a step, or the range that holds it."""
    last = step.first_after.source.commit[:SHORT_COMMIT]
    return str(last) if step.candidates == 1 else f"{step.last_before.source.commit[:SHORT_COMMIT]}..{last}"


def size_text(step: Step) -> str:
    """A step's size as a percentage or, if it has no ratio, as a difference."""
    return f"{step.ratio.value - 1:+.1%}" if step.ratio else f"{step.after - step.before:+.4g}"


def _interval_text(step: Step) -> str:
    if not step.ratio or step.ratio.low is None or step.ratio.high is None:
        return ""
    return f"{step.ratio.low - 1:+.1%} to {step.ratio.high - 1:+.1%}"


def _cautions(step: Step) -> list[str]:
    is_at_an_end = step.shift.before[-1] == 0 or step.shift.after[0] == len(step.series.points) - 1
    holds = {
        "range": step.candidates != 1,
        "one commit": is_at_an_end and not step.series.figures[-1].exact,
        "or a neighbour": step.shift.is_place_unsure,
        "whole suite": step.is_shared,
    }
    return [kind for kind in _ADVICE if holds[kind]]


def history_table(
    name: str, points: Sequence[Point], every: Sequence[Series], steps: Sequence[Step], for_programs: bool
) -> Table:
    """A row for each step. `points` are all that were chosen, with those that no series could use."""
    metrics = list(dict.fromkeys(series.metric for series in every))
    labels = [Column("benchmark", [step.series.benchmark for step in steps])]
    for key in every[0].labels:
        labels.append(Column(key, [step.series.labels[key] for step in steps]))
    columns = []
    if for_programs or len(metrics) > 1:
        columns.append(Column("metric", [step.series.metric for step in steps]))
    commits = [step.first_after.source.commit for step in steps]
    columns.append(Column("commit", commits, texts=[commit_text(step) for step in steps]))
    columns.append(Column("subject", [revision_of(step.first_after).subject for step in steps]))
    columns += _figure_columns(steps) if for_programs else _text_columns(steps)
    cautions = [_cautions(step) for step in steps]
    if for_programs or any(cautions):
        columns.append(Column("note", [", ".join(kinds) for kinds in cautions]))

    measured = {point.source.commit for series in every for point in series.points}
    found = count(len(steps), "step") if steps else "no step"
    title = f"{name}: {found} in {len(every):,} series of {', '.join(metrics)} over {count(len(measured), 'commit')}"
    notes = [f"{kind}: {advice}" for kind, advice in _ADVICE.items() if any(kind in kinds for kinds in cautions)]
    return Table(labelled(labels, columns), title, notes + _left_out(points, every))


def _figure_columns(steps: Sequence[Step]) -> list[Column]:
    return [
        Column("ratio", [step.ratio and step.ratio.value for step in steps]),
        Column("low", [step.ratio and step.ratio.low for step in steps]),
        Column("high", [step.ratio and step.ratio.high for step in steps]),
        Column("verdict", [_VERDICTS[step.is_worse] for step in steps]),
        Column("before", [step.before for step in steps]),
        Column("after", [step.after for step in steps]),
        Column("previous_commit", [step.last_before.source.commit for step in steps]),
        Column("candidates", [step.candidates for step in steps]),
    ]


def _text_columns(steps: Sequence[Step]) -> list[Column]:
    return [
        Column("size", [size_text(step) for step in steps], is_number=True),
        Column("95% interval", [_interval_text(step) for step in steps], is_number=True),
        Column("verdict", [_VERDICTS[step.is_worse] for step in steps]),
    ]


def _left_out(points: Sequence[Point], every: Sequence[Series]) -> list[str]:
    notes = []
    clean = [point for point in points if has_clean_commit(point)]
    if len(clean) < len(points):
        notes.append(f"Left out: {count(len(points) - len(clean), 'point')} of a dirty checkout, or of no commit.")
    failed = list(dict.fromkeys(point.source.commit[:SHORT_COMMIT] for point in clean if point.status != "ok"))
    if failed:
        notes.append(f"Left out: failed points at {count(len(failed), 'commit')}, such as {one_line(failed[-3:])}.")
    short = sum(len(series.points) < FEWEST_COMMITS for series in every)
    if short:
        notes.append(
            f"Under {FEWEST_COMMITS} commits were measured in {short:,} series, where a step may go unseen. "
            "For two commits: ckflow compare commit=A commit=B"
        )
    return notes
