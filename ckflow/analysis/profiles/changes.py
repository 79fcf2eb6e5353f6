"""What gained or lost time between two profiles.

A frame has changed only if it did so against the other frames too, since a machine whose speed changed moves them all.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ckflow.analysis.profiles.matching import Matching, match
from ckflow.analysis.profiles.offsets import cancelling
from ckflow.analysis.profiles.rounds import mean_of_rounds, mean_time, sampling_variance, times_by, total_ms
from ckflow.analysis.stats.ratio import ALPHA, WANDER, NoisyMean, Runs, Shift
from ckflow.schema.profile import NOT_SAMPLED, Frame, Profile, rounds_of
from ckflow.util.errors import InputError

#: `unsure` changed beyond the noise, but no more than a change of the machine's speed could explain,
#: or than a profile's `doubt_ms`, or than the change in the time that was not sampled.
#: `maybe-moved` changed, but changes in the other direction cancel it.
Verdict = Literal["gained", "lost", "new", "gone", "maybe-moved", "unsure", "same"]
#: A change below this share of the larger total is never a finding.
LEAST_SHARE = 0.005
#: A machine that slows down does not slow all functions alike. They may differ by this share of its change.
UNEVEN = 0.5
#: A frame that is this many standard errors from the typical change says nothing of the machine's speed.
_OUTLIER = 3


@dataclass(frozen=True)
class FrameChange:
    """The change in the own time of a frame, for one unit of work."""

    frame: Frame
    before_ms: float
    after_ms: float
    #: In ms. All the intervals of one comparison hold together. A profile of one round gives none.
    change: Shift
    verdict: Verdict
    #: The members, if the frame is a group. The change is theirs together, and need not be that of any one.
    counted_with: tuple[Frame, ...] = ()

    @property
    def is_finding(self) -> bool:
        """Whether it changed beyond the noise, and beyond what the machine's speed or moved work could explain."""
        return self.verdict in ("gained", "lost", "new", "gone")


@dataclass(frozen=True)
class ProfileChanges:
    """What changed from one profile to another."""

    before_ms: float
    after_ms: float
    #: Of the total, in ms.
    change: Shift
    #: Each frame with time of its own, the largest change first. Their changes add up to that of the total.
    frames: list[FrameChange]
    #: Sentences on what the comparison cannot tell. They hold no frame's name.
    notes: list[str]
    matching: Matching

    @property
    def findings(self) -> list[FrameChange]:
        return [row for row in self.frames if row.is_finding]

    @property
    def maybe_moved(self) -> list[FrameChange]:
        return [row for row in self.frames if row.verdict == "maybe-moved"]

    @property
    def unsure(self) -> list[FrameChange]:
        return [row for row in self.frames if row.verdict == "unsure"]

    @property
    def listed(self) -> list[FrameChange]:
        """The rows that are worth showing: the findings, those that may have moved, and the unsure ones."""
        return [*self.findings, *self.maybe_moved, *self.unsure]


@dataclass(frozen=True)
class _Side:
    """One profile's own times, with a row for each frame of either profile and a column for each round."""

    times: Runs
    sample_ms: float

    @property
    def means(self) -> Runs:
        return np.asarray(self.times.mean(axis=1))

    @property
    def total(self) -> Runs:
        return np.asarray(self.times.sum(axis=0))


def compare_profiles(
    before: Profile, after: Profile, timed_ratio: float | None = None, alpha: float = ALPHA
) -> ProfileChanges:
    """The change of each frame from one profile to another of the same kind.

    `timed_ratio` is the time after over the time before, from runs that took turns with each other. It settles
    whether a change of nearly the whole profile was the machine's. `alpha` is the chance of a false finding.
    """
    if what_it_holds(before) != what_it_holds(after):
        raise InputError(
            f"a profile of {what_it_holds(before)} cannot be compared with one of {what_it_holds(after)}.",
            "Measure both points again with --profile.",
        )
    rounds = rounds_of(before), rounds_of(after)
    before_ms, after_ms = total_ms(before), total_ms(after)
    least_ms = LEAST_SHARE * max(before_ms, after_ms)
    matching = match(*rounds, least_ms)
    old_times, new_times = (times_by(own, lambda stack: [matching.owner(stack)]) for own in rounds)
    frames = list({**old_times, **new_times})
    old, new = _side(before, old_times, frames), _side(after, new_times, frames)
    tick_ms = max(before.tick_ms, after.tick_ms)
    has_intervals = min(map(len, rounds)) > 1
    speed = after_ms / before_ms / timed_ratio if timed_ratio and before_ms and after_ms else None

    unsampled_ms = float((new.means - old.means)[frames.index(NOT_SAMPLED)]) if NOT_SAMPLED in frames else 0
    doubt_ms = max(before.doubt_ms, after.doubt_ms)
    in_doubt, maybe_unsampled = set(), set()

    rows = []
    for place, (frame, was, now) in enumerate(zip(frames, old.means.tolist(), new.means.tolist(), strict=True)):
        change = Shift(now - was)
        verdict: Verdict = "same"
        if has_intervals and was + now:
            # The frames share the chance of a false alarm by their times, so the many small ones cost the large little.
            own_alpha = alpha * (was + now) / (before_ms + after_ms)
            change, verdict = _judge(old, new, place, own_alpha, least_ms, speed)
            change = _widened(change, tick_ms)
            if tick_ms and not change.sure_sign:
                verdict = "same"
            if doubt_ms and verdict != "same" and not _widened(change, doubt_ms).sure_sign:
                verdict = "unsure"
                in_doubt.add(frame)
            if verdict != "same" and (frame == NOT_SAMPLED or _may_be_unsampled(change, unsampled_ms)):
                verdict = "unsure"
                maybe_unsampled.add(frame)
        counted_with = matching.counted_with(frame)
        if verdict in ("gained", "lost") and frame not in matching.common and not (was and now):
            verdict = "new" if now else "gone"
        rows.append(FrameChange(frame, was, now, change, verdict, counted_with))
    rows.sort(key=lambda row: -abs(row.change.value))
    moved = cancelling({row.frame: row.change for row in rows if row.verdict != "same" and row.frame != NOT_SAMPLED})
    rows = [replace(row, verdict="maybe-moved") if row.is_finding and row.frame in moved else row for row in rows]

    total = Shift(after_ms - before_ms)
    if has_intervals:
        total = _change(mean_time(old.total, old.sample_ms), mean_time(new.total, new.sample_ms), alpha)
        total = _widened(total, tick_ms)
    notes = _notes(rows, in_doubt | maybe_unsampled, has_intervals, took_turns=bool(speed))
    notes += _notes_on_moves(rows)
    if in_doubt:
        notes.append(
            f"A change of up to {doubt_ms:.3g} ms is unsure, since that much of a profile may not be work that the "
            "suite's tool timed."
        )
    if maybe_unsampled:
        notes.append(
            f"The time that was not sampled changed by {unsampled_ms:+.3g} ms. It may be that of any function, "
            "so a change that it could explain is unsure."
        )
    return ProfileChanges(before_ms, after_ms, total, rows, notes, matching)


def _notes_on_moves(rows: list[FrameChange]) -> list[str]:
    notes = []
    if moved := [row.change.value for row in rows if row.verdict == "maybe-moved"]:
        notes.append(
            "Each change marked maybe-moved is cancelled by others, so it may be the same work in another place, "
            f"and is not counted as a cause. Together they come to {sum(moved):+.3g} ms."
        )
    found = [row.change.value for row in rows if row.is_finding]
    if shared := min(sum(ms for ms in found if ms > 0), -sum(ms for ms in found if ms < 0)):
        notes.append(f"Up to {shared:.3g} ms of the time that was gained may be work that left where time was lost.")
    return notes


def _may_be_unsampled(change: Shift, unsampled_ms: float) -> bool:
    """Whether a frame's time may only have gone into or come out of that with no samples, which changed by so much."""
    return _widened(change, abs(unsampled_ms)).sure_sign == 0 and change.value * unsampled_ms < 0


def what_it_holds(profile: Profile) -> str:
    """What a profile's times are of. Only profiles that agree in this can be compared."""
    return f"{profile.kind} in {'CPU' if profile.is_cpu_time else 'elapsed'} time for each {profile.per}"


def _side(profile: Profile, times: dict[Frame, Runs], frames: list[Frame]) -> _Side:
    none = np.zeros(len(profile.rounds))
    rows = np.array([times.get(frame, none) for frame in frames])
    return _Side(rows.reshape(len(frames), len(none)), profile.sample_ms)


def _change(before: NoisyMean, after: NoisyMean, alpha: float) -> Shift:
    difference = after.minus(before)
    low, high = difference.interval(alpha)
    return _widened(Shift(difference.value, low, high), WANDER * before.value)


def _widened(change: Shift, margin: float) -> Shift:
    assert change.low is not None and change.high is not None
    return Shift(change.value, change.low - margin, change.high + margin)


def _judge(
    old: _Side, new: _Side, place: int, alpha: float, least_ms: float, speed: float | None
) -> tuple[Shift, Verdict]:
    """`speed` is the factor by which the machine alone changed the times, if that is known."""
    before, after = mean_time(old.times[place], old.sample_ms), mean_time(new.times[place], new.sample_ms)
    change = _change(before, after, alpha)
    if abs(change.value) <= least_ms:
        return change, "same"
    direction = 1 if change.value > 0 else -1
    verdict: Verdict = "gained" if direction > 0 else "lost"
    is_beyond_noise = change.sure_sign == direction

    others = _steady_others(old, new, place)
    old_rest, new_rest = old.times[others].sum(axis=0), new.times[others].sum(axis=0)
    if others.any():
        factor = float(new_rest.mean() / old_rest.mean())
        relative = _against_the_rest(old, new, place, old_rest, new_rest, alpha)
        relative = _widened(relative, (WANDER + UNEVEN * abs(math.log(factor))) * min(before.value, after.value))
        if relative.sure_sign == direction:
            if is_beyond_noise:
                return change, verdict
            # Rounds that differ as a whole hide a change in ms, but not one against a rest that has stayed.
            if abs(factor - 1) * before.value < abs(change.value) / 3:
                assert relative.low is not None and relative.high is not None
                return Shift(change.value, min(relative.low, change.value), max(relative.high, change.value)), verdict
    if not is_beyond_noise:
        return change, "same"
    if not before.value or not after.value:
        return change, verdict  # no speed makes a frame come or go
    if speed:
        expected = NoisyMean(before.value * speed, before.variance * speed**2, before.freedom)
        beyond_machine = _widened(_change(expected, after, alpha), UNEVEN * abs(speed - 1) * before.value)
        if beyond_machine.sure_sign == direction:
            return change, verdict
    return change, "unsure"


def _steady_others(old: _Side, new: _Side, place: int) -> NDArray[np.bool_]:
    """Which of the other frames changed by about the typical factor."""
    before, after = old.means, new.means
    usable = (before > 0) & (after > 0)
    usable[place] = False
    if not usable.any():
        return usable
    ratios = after[usable] / before[usable]
    # Roots, so that neither one large frame nor many tiny ones decide alone.
    weights = np.sqrt(np.minimum(before, after)[usable])
    order = np.argsort(ratios)
    typical = ratios[order][np.searchsorted(np.cumsum(weights[order]), weights.sum() / 2)]

    variance = (WANDER * after) ** 2
    for side, scale in ((old, typical), (new, 1)):
        own = np.maximum(side.times.var(axis=1, ddof=1), side.sample_ms * side.means)
        variance += scale**2 * own / side.times.shape[1]
    is_steady = abs(after - typical * before) <= _OUTLIER * np.sqrt(variance)
    # A frame with too few samples to be in both profiles stays in, or the rest would be chosen by its luck.
    is_steady[place] = False
    return np.asarray(is_steady)


def _against_the_rest(old: _Side, new: _Side, place: int, old_rest: Runs, new_rest: Runs, alpha: float) -> Shift:
    """A frame's change in ms, had the rest kept its time. What slowed a whole round cancels out."""
    means = []
    for side, rest in ((old, old_rest), (new, new_rest)):
        own = side.times[place]
        ratio = float(own.mean() / rest.mean())
        floor = sampling_variance(own, side.sample_ms) + ratio**2 * sampling_variance(rest, side.sample_ms)
        residual = mean_of_rounds(own - ratio * rest, floor)
        means.append(NoisyMean(ratio, residual.variance / float(rest.mean()) ** 2, residual.freedom))
    difference = means[1].minus(means[0])
    return Shift(difference.value, *difference.interval(alpha)).times(float(old_rest.mean()))


def _notes(rows: list[FrameChange], in_doubt: set[Frame], has_intervals: bool, *, took_turns: bool) -> list[str]:
    if not has_intervals:
        return ["A profile of one round cannot tell a change from noise. Measure both points with --profile."]
    unsure = [row for row in rows if row.verdict == "unsure" and row.frame not in in_doubt]
    if not unsure:
        return []
    was, now = sum(row.before_ms for row in unsure), sum(row.after_ms for row in unsure)
    share = was / sum(row.before_ms for row in rows)
    advice = "Nor do the timed runs." if took_turns else "Measure the two in turns, with --interleave."
    return [
        f"Work that was {share:.0%} of the time took {now / was:.2f} times as long, but the rest does not show "
        f"whether that was the code or the machine's speed. {advice}"
    ]
