"""The gate on a history: whether each result's latest level is worse than its best one by more than its limit."""

import bisect
import itertools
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
Doubt = Literal["hidden", "break", "lone best", "many steps", "other cases"]
#: With these it did not judge, and says so.
NotJudged = Literal["gone", "ended", "new", "no direction"]
#: "worse" and "failed" fail the gate.
Outcome = Literal["passes", "worse", "failed"] | Doubt | NotJudged
DOUBTS, NOT_JUDGED = get_args(Doubt), get_args(NotJudged)


@dataclass(frozen=True)
class Reference:
    """A level that the latest is held against."""

    level: Level
    #: The entry whose `up_to` made it, from an earlier level.
    capped_by: Accepted | None = None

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
    #: Whether its latest level holds steps that passed for noise, so that only its last figure can be accepted.
    has_many_steps: bool = False
    #: If it passes, the largest loss that the noise still allows at its last commit. None for an exact figure.
    missed: float | None = None

    @property
    def series(self) -> Series:
        return self.track.latest.series

    @property
    def is_inconclusive(self) -> bool:
        """Whether a loss over its limit could have been missed."""
        return self.outcome in ("new", "gone") or is_over(self.missed or 0, self.limit / 100)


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

    def having(self, *outcomes: str) -> list[Finding]:
        """The findings with these outcomes, the largest loss first."""
        return sorted((one for one in self.findings if one.outcome in outcomes), key=lambda one: -one.loss)


def gate_history(record: Record, chosen: Rows, history: History, policy: Policy) -> HistoryGate:
    """Judge the history of the `chosen` points."""
    acceptances = Acceptances(policy, record, history.series)
    endings = Endings(record, chosen, history)
    # As in the table of steps, the series that are judged by their runs share the chance of a false verdict.
    alpha = ALPHA / max(1, sum(series.is_judged_by_runs for series in history.series))
    findings = []
    for track in tracks_of(history):
        series = track.latest.series
        blank = Finding(track, "passes", policy.limit_of(series.points[-1], series.metric), endings.of(series))
        findings.append(_judged(blank, acceptances.of(series), ALPHA if series.is_exact else alpha))
    unused = policy.unused((series.points[-1], series.metric) for series in history.series)
    return HistoryGate(
        policy, findings, acceptances.unplaced, unused, endings.newest_left_out(), endings.never_worked()
    )


def _judged(finding: Finding, entries: Sequence[tuple[int, Accepted]], alpha: float) -> Finding:
    track, series = finding.track, finding.series
    better = series.figures[-1].better
    if finding.ending.kind in ("failed", "hidden", "gone", "ended"):
        return replace(finding, outcome=finding.ending.kind)
    if better is None:
        return replace(finding, outcome="no direction")
    last = series.graph.place_of(series.points[-1])
    if any(place > last and entry.up_to is None for place, entry in entries):
        return replace(finding, outcome="ended")  # its next measurement sets a new level
    if track.by_code[0].place == last:
        return replace(finding, outcome="new")

    objective = Objective(series.metric, 1 if better == "lower" else -1)
    judge = _Judge(track, objective, alpha)
    entries = [(place, entry) for place, entry in entries if place <= last]
    readings = [judge.references(track.by_code, entries)]
    if track.open_breaks:
        readings.append(judge.references(track.by_circumstances, entries))
    start = judge.start_of_many_steps(entries, finding.limit / 100)
    finding = replace(finding, accepted=[entry for _, entry in entries], has_many_steps=bool(start))
    over = [judge.over_limit(references, finding.limit / 100) for references in readings]
    solid = [[one for one in references if not one.may_be_luck] for references in over]
    outcome: Outcome
    if all(solid):
        outcome, worst = "worse", min((judge.best(references) for references in solid), key=judge.loss)
    elif any(over):
        outcome = "lone best" if all(over) else "break"
        worst = judge.best([one for references in over for one in references])
    elif start:
        loss = loss_between(objective, start.value, series.figures[-1].median)
        return replace(finding, outcome="many steps", reference=Reference(start), loss=loss)
    elif unlike := [one for one in readings[0] if _has_other_cases(one.level, series)]:
        outcome, worst = "other cases", unlike[0]
    else:
        return replace(finding, missed=judge.missed(readings, entries))
    largest = max(judge.loss(one) for references in readings for one in references)
    return replace(finding, outcome=outcome, reference=worst, loss=judge.loss(worst), largest_loss=largest)


def _has_other_cases(level: Level, series: Series) -> bool:
    """Whether an estimate is now of other cases than at a level, so that easier ones may hide a loss."""
    before = estimated_cases(level.series.points[level.indices[0]], series.metric)
    after = estimated_cases(series.points[-1], series.metric)
    return bool(before and after and before != after)


class _Judge:
    """Holds a track's latest level against earlier ones."""

    def __init__(self, track: Track, objective: Objective, alpha: float) -> None:
        self._track, self._latest, self._objective, self._alpha = track, track.latest, objective, alpha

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
                    found = [Reference(self._worsened(self.best(found).level, entry.up_to / 100), entry)]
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

    def start_of_many_steps(self, entries: Sequence[tuple[int, Accepted]], limit: float) -> Level | None:
        """The figure from which the latest level itself has lost more than the limit, by steps that passed for noise.

        They do where most commits of a short series have one. Noise would go both ways.
        """
        latest = self._latest
        figures = [latest.series.figures[index].median for index in latest.indices]
        losses = [loss_between(self._objective, old, new) for old, new in itertools.pairwise(figures)]
        if sum(is_over(loss, limit) for loss in losses) < 2 or min(losses) < -limit / 2:
            return None
        first = latest.indices[0]
        if entries:
            first = max(first, bisect.bisect_left(latest.series.places(), entries[-1][0]))
        value = latest.series.figures[first].median
        if not is_over(loss_between(self._objective, value, figures[-1]), limit):
            return None
        return replace(latest, indices=range(first, first + 1), value=value)

    def missed(self, readings: Sequence[Sequence[Reference]], entries: Sequence[tuple[int, Accepted]]) -> float | None:
        """The largest loss that the noise allows at the last commit, where a step has the least evidence."""
        latest, sign = self._latest, self._objective.sign
        series, places = latest.series, latest.series.places()
        references = [one for reading in readings for one in reading]
        is_alone = len(latest.indices) == 1
        is_set_now = len(places) > 1 and any(place > places[-2] for place, _ in entries)
        if is_alone or is_set_now:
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
        # The figure as it was measured, as a loss of the whole suite at one commit passes for the machine's wander.
        newest = latest.value + sign * max(sign * (series.figures[-1].median - latest.mean), 0)
        margin = math.hypot(best.level.margin, scatter_of(series, latest.value))
        return loss_between(self._objective, best.level.value, newest + sign * margin)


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
