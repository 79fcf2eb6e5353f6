"""The gate on a history: whether each result's latest level is worse than its best one by more than its limit."""

import bisect
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from ckflow.analysis.history.accepted import Acceptances, accepts
from ckflow.analysis.history.endings import Ending, Endings
from ckflow.analysis.history.levels import Level, Track, tracks_of
from ckflow.analysis.history.record import History, Record
from ckflow.analysis.history.series import Series, scatter_of
from ckflow.analysis.loss import is_over, loss_between
from ckflow.analysis.policy import Policy
from ckflow.analysis.ranking import Objective
from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.ratio import ALPHA, Shift, is_positive, shift_between
from ckflow.analysis.stats.scores import estimated_cases
from ckflow.schema.point import Point
from ckflow.schema.settings import Accepted

#: With these the gate cannot tell.
Doubt = Literal["hidden", "break", "lone best", "other cases"]
#: With these it did not judge, and says so.
NotJudged = Literal["ended", "new", "no direction"]
#: "worse", "failed" and "gone" fail the gate.
Outcome = Literal["passes", "worse", "failed", "gone"] | Doubt | NotJudged
DOUBTS, NOT_JUDGED = get_args(Doubt), get_args(NotJudged)


@dataclass(frozen=True)
class Reference:
    """A level that the latest is held against."""

    level: Level
    #: The entries whose `up_to` made it from an earlier level, one after another, and the value of that level.
    capped_by: tuple[Accepted, ...] = ()
    measured: float | None = None

    @property
    def accepted_loss(self) -> float:
        """How much worse its entries make it than the level that was measured, as a share."""
        if self.measured is None:
            return 0
        series = self.level.series
        objective = Objective(series.metric, 1 if series.figures[-1].better == "lower" else -1)
        return loss_between(objective, self.measured, self.level.value)

    @property
    def may_be_luck(self) -> bool:
        """Whether it is the first figure of its series alone, with nothing before it to show that it is no outlier."""
        return self.level.indices == range(1) and not self.level.series.is_compared_in_pairs


@dataclass(frozen=True)
class Finding:
    """What the gate makes of one track."""

    track: Track
    outcome: Outcome
    #: A percentage.
    limit: float
    ending: Ending
    #: The entries that set its levels.
    accepted: Sequence[Accepted] = ()
    #: The level against which it is over its limit, and by what share.
    reference: Reference | None = None
    loss: float = 0
    #: The loss from the best of all its references, in either reading of a break. To accept this much settles it.
    largest_loss: float = 0
    #: Whether it has lost more than the limit with no step, so that only its last figure can be accepted.
    has_drift: bool = False
    #: If it passes, the largest loss that the noise still allows at its last commit. None for an exact figure.
    missed: float | None = None

    @property
    def series(self) -> Series:
        return self.track.latest.series

    @property
    def is_inconclusive(self) -> bool:
        """Whether a loss over its limit could have been missed."""
        return self.outcome == "new" or is_over(self.missed or 0, self.limit / 100)


@dataclass(frozen=True)
class HistoryGate:
    """What a gate found in a history."""

    policy: Policy
    findings: list[Finding]
    #: The accepted regressions that have no place in it, each with the reason.
    unplaced: dict[Accepted, str]
    #: A sentence for each entry of the policy that had no say.
    unused: list[str]
    #: The point that was measured last and why it is not in the history, if it is not.
    newest_left_out: tuple[Point, str] | None
    #: The failures at the newest commit of what never gave a figure.
    never_worked: list[Point]
    #: The commits that it judged: the newest of each program.
    commits: list[str]
    #: The commit that the job has checked out, if any, and a judged one that does not lead to it.
    head: str | None
    apart_from_head: str | None
    #: The metrics that a result has and was not judged in, each with one series of every such result.
    other_metrics: dict[str, list[Series]]

    def having(self, *outcomes: str) -> list[Finding]:
        """The findings with these outcomes, the largest loss first."""
        return sorted((one for one in self.findings if one.outcome in outcomes), key=lambda one: -one.loss)


def gate_history(
    record: Record, chosen: Rows, history: History, policy: Policy, head: str | None = None
) -> HistoryGate:
    """Judge the history of the `chosen` points, for a job that has the commit `head` checked out."""
    acceptances = Acceptances(policy, record, history.series)
    endings = Endings(record, chosen, history)
    # As in the table of steps, the series that are judged by their runs share the chance of a false verdict.
    alpha = ALPHA / max(1, sum(series.is_judged_by_runs for series in history.series))
    findings = []
    for track, by_commit in tracks_of(history):
        series = track.latest.series
        blank = Finding(track, "passes", policy.limit_of(series.points[-1], series.metric), endings.of(series))
        findings.append(_judged(blank, by_commit, acceptances.of(series), ALPHA if series.is_exact else alpha))
    unused = policy.unused((series.points[-1], series.metric) for series in history.series)
    return HistoryGate(
        policy,
        findings,
        acceptances.unplaced,
        unused,
        endings.newest_left_out(),
        endings.never_worked(),
        endings.newest_commits(),
        head,
        endings.not_leading_to(head) if head else None,
        _other_metrics(history),
    )


def _other_metrics(history: History) -> dict[str, list[Series]]:
    by_result = defaultdict(list)
    for series in history.series:
        by_result[series.result].append(series)
    found = defaultdict(list)
    for own in by_result.values():
        names = {name for series in own for point in series.points for name in point.characteristics}
        for name in sorted(names - {series.metric for series in own}):
            found[name].append(own[-1])
    return dict(found)


def _judged(finding: Finding, by_commit: Track, entries: Sequence[tuple[int, Accepted]], alpha: float) -> Finding:
    series, ending = finding.series, finding.ending
    better = series.figures[-1].better
    last = series.graph.place_of(series.points[-1])
    # An entry retires a series that has no figure since. It never excuses a run that fails at or after it.
    end = series.graph.place_of(ending.point) if ending.point and ending.kind != "gone" else last
    if any(place > end and entry.up_to is None for place, entry in entries):
        return replace(finding, outcome="ended")
    if ending.kind in ("failed", "hidden", "gone"):
        return replace(finding, outcome=ending.kind)
    if better is None:
        return replace(finding, outcome="no direction")
    if finding.track.by_code[0].place == last:
        return replace(finding, outcome="new")

    objective = Objective(series.metric, 1 if better == "lower" else -1)
    entries = [(place, entry) for place, entry in entries if place <= last]
    finding = replace(finding, accepted=[entry for _, entry in entries])
    steps, commits = (_Judge(track, objective, alpha, entries) for track in (finding.track, by_commit))
    stepped, drifted = steps.verdict(finding), commits.verdict(finding)
    if stepped.outcome == drifted.outcome == "passes":
        return replace(finding, missed=commits.missed())
    if stepped.outcome == "passes" or (stepped.outcome != "worse" and drifted.outcome == "worse"):
        return replace(drifted, has_drift=True)
    since_step = [one for one in commits.readings[0] if one.level.place >= finding.track.latest.place]
    has_drift = bool(commits.over_limit(since_step, finding.limit / 100))
    return replace(stepped, has_drift=has_drift, largest_loss=max(stepped.largest_loss, drifted.largest_loss))


def _has_other_cases(level: Level, series: Series) -> bool:
    """Whether an estimate is now of other cases than at a level, so that easier ones may hide a loss."""
    before = estimated_cases(level.series.points[level.indices[0]], series.metric)
    after = estimated_cases(series.points[-1], series.metric)
    return bool(before and after and before != after)


class _Judge:
    """Holds a track's latest level against earlier ones."""

    def __init__(
        self, track: Track, objective: Objective, alpha: float, entries: Sequence[tuple[int, Accepted]]
    ) -> None:
        self._track, self._latest, self._objective, self._alpha = track, track.latest, objective, alpha
        places = track.latest.series.places()
        self._is_set_now = len(places) > 1 and any(place > places[-2] for place, _ in entries)
        #: The references in each reading of its breaks.
        self.readings = [self.references(track.by_code, entries)]
        if track.open_breaks:
            self.readings.append(self.references(track.by_circumstances, entries))

    def verdict(self, finding: Finding) -> Finding:
        """A finding that passes so far, with what this track says against it."""
        over = [self.over_limit(references, finding.limit / 100) for references in self.readings]
        solid = [[one for one in references if not one.may_be_luck] for references in over]
        outcome: Outcome
        worst: Reference | None
        if all(solid):
            outcome, worst = "worse", min((self.best(references) for references in solid), key=self.loss)
        elif any(over):
            outcome = "lone best" if all(over) else "break"
            worst = self.best([one for references in over for one in references])
        elif unlike := [one for one in self.readings[0] if _has_other_cases(one.level, finding.series)]:
            outcome, worst = "other cases", unlike[0]
        else:
            outcome, worst = "passes", None
        largest = max(self.loss(self.best(references)) for references in self.readings)
        loss = self.loss(worst) if worst else 0
        return replace(finding, outcome=outcome, reference=worst, loss=loss, largest_loss=largest)

    def loss(self, reference: Reference) -> float:
        return loss_between(self._objective, reference.level.value, self._latest.value)

    def best(self, references: Sequence[Reference]) -> Reference:
        """Of equals, the latest."""
        return min(reversed(references), key=lambda one: self._objective.sign * one.level.value)

    def references(self, levels: Sequence[Level], entries: Sequence[tuple[int, Accepted]]) -> list[Reference]:
        """The levels since the latest accepted commit and, if its entry has `up_to`, the level which that allows."""
        starting = defaultdict(list)
        for place, entry in entries:
            starting[_level_set_at(levels, place)].append(entry)
        found: list[Reference] = []
        for number, level in enumerate(levels):
            for entry in starting[number]:
                if found and entry.up_to is not None:
                    best = self.best(found)
                    measured = best.measured if best.capped_by else best.level.value
                    worsened = self._worsened(best.level, entry.up_to / 100)
                    found = [Reference(worsened, (*best.capped_by, entry), measured)]
                else:
                    found = []
            found.append(Reference(level))
        return found

    def _worsened(self, level: Level, share: float) -> Level:
        sign = self._objective.sign
        if level.value > 0:
            return level.moved(1, (1 + share) ** sign)
        return replace(level, value=level.value + sign * share * abs(level.value))

    def over_limit(self, references: Sequence[Reference], limit: float) -> list[Reference]:
        """The references from which the latest level has surely lost, and by more than the limit."""
        return [one for one in references if is_over(self.loss(one), limit) and self._change(one).exceeds(0)]

    def _change(self, reference: Reference) -> Shift:
        """The latest level less a reference, in the metric's unit and with worse above zero."""
        old, new = reference.level, self._latest
        difference = new.value - old.value
        if old.series is not new.series or not new.series.is_compared_in_pairs:
            margin = math.hypot(old.margin, new.margin)
            return Shift(difference, difference - margin, difference + margin).times(self._objective.sign)
        pair = new.series.points[-1], old.series.points[old.indices[-1]]
        shift = shift_between(*pair, new.series.metric, self._alpha)
        assert shift.low is not None and shift.high is not None
        ends = [end - shift.value for end in (shift.low, shift.high)]
        if is_positive(*pair, new.series.metric):
            ends = [new.value * math.expm1(min(end, 700)) for end in ends]
        return Shift(difference, difference + ends[0], difference + ends[1]).times(self._objective.sign)

    def missed(self) -> float | None:
        """The largest loss that the noise allows at the last commit. It needs the track from commit to commit."""
        latest, sign = self._latest, self._objective.sign
        series, places = latest.series, latest.series.places()
        references = [one for reading in self.readings for one in reading]
        if len(latest.indices) == 1 or self._is_set_now:
            references = [one for one in references if one.level is not latest]
        if not references:
            return None
        is_after_break = places[-1] in self._track.open_breaks
        if is_after_break or (series.is_short and not series.is_judged_by_runs):
            return math.inf
        best = self.best(references)
        if series.is_compared_in_pairs:
            change = self._change(best)
            assert change.high is not None
            if change.low == change.high:
                return None
            return loss_between(self._objective, best.level.value, best.level.value + sign * change.high)
        # The best of many figures errs towards a larger loss already, so only the last one needs a margin.
        worst = latest.value + sign * scatter_of(series, latest.value)
        return max(loss_between(self._objective, best.level.value, worst), 0)


def _level_set_at(levels: Sequence[Level], place: int) -> int:
    """The number of the level that the first measurement at or after an accepted commit sets."""
    for number, level in enumerate(levels):
        series = level.series
        if series.graph.place_of(series.points[level.indices[-1]]) < place:
            continue
        following = levels[number + 1] if number + 1 < len(levels) else None
        if following and following.step and following.series is series:
            return number + accepts(following.step, bisect.bisect_left(series.places(), place))
        return number
    return len(levels) - 1
