"""A result's levels over commits, from one series and from those that it replaced at breaks."""

import bisect
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ckflow.analysis.history.record import History
from ckflow.analysis.history.series import Series, Step, scatter_of
from ckflow.analysis.history.steps import margin_of_any_two, without_outliers
from ckflow.analysis.stats.scores import score_interval


@dataclass(frozen=True)
class Level:
    """The points of a series from one step to the next."""

    series: Series
    indices: range
    #: In the metric's unit. It follows the sizes of the steps, from which a suite's wander was removed.
    value: float
    #: Half the width of its 95% interval, in the same unit.
    margin: float
    #: The step that begins it. None for the first of a series.
    step: Step | None = None

    @property
    def place(self) -> int:
        """That of its first commit."""
        return self.series.graph.place_of(self.series.points[self.indices[0]])

    def moved(self, old: float, new: float) -> "Level":
        """The level that it would be in circumstances that turn the figure `old` into `new`."""
        if min(self.value, old, new) <= 0:
            return replace(self, value=self.value + new - old)
        return replace(self, value=self.value * new / old, margin=self.margin * new / old)


@dataclass(frozen=True)
class Track:
    """The levels that led to a series' latest, oldest first, in two readings.

    They differ only at a break with no commit that was measured in both circumstances.
    """

    #: As if the code made the change across such a break.
    by_code: list[Level]
    #: As if the circumstances made it.
    by_circumstances: list[Level]
    #: The place of the first commit after each such break.
    open_breaks: list[int]

    @property
    def latest(self) -> Level:
        return self.by_code[-1]


def tracks_of(history: History) -> list[tuple[Track, Track]]:
    """Two tracks for each series that no other has replaced: from step to step, and from commit to commit.

    The first averages out most noise. The second assumes no shape, and so shows a drift.
    """
    return list(zip(_tracks(history, _levels), _tracks(history, _level_of_each_commit), strict=True))


def _tracks(history: History, levels_of: Callable[[Series, Sequence[Step]], list[Level]]) -> list[Track]:
    steps: dict[int, list[Step]] = defaultdict(list)
    for step in [*history.steps, *history.unsure]:
        steps[id(step.series)].append(step)
    by_subject: dict[object, list[_Span]] = defaultdict(list)
    for series in history.series:
        by_subject[series.subject].append(_Span(series.places(), levels_of(series, steps[id(series)])))
    tracks = []
    for spans in by_subject.values():
        own: dict[_Span, Track] = {}
        replaced = set()
        for span in sorted(spans, key=lambda span: span.places[0]):
            earlier = [other for other in own if other.gives_way_to(span)]
            if earlier:
                last = max(earlier, key=lambda other: other.places[-1])
                own[span] = _joined(own[last], last, span)
            else:
                own[span] = Track(span.levels, span.levels, [])
            replaced |= {other for other in earlier if other.places[-1] < span.places[-1]}
        tracks += [track for span, track in own.items() if span not in replaced]
    return tracks


@dataclass(frozen=True, eq=False)
class _Span:
    """One series: the places of its commits, and its levels."""

    places: list[int]
    levels: list[Level]

    def shared_with(self, other: "_Span") -> int | None:
        """The place of the first commit that both were measured at."""
        return min(set(self.places).intersection(other.places), default=None)

    def gives_way_to(self, other: "_Span") -> bool:
        """Whether the other goes on from it. Two that are measured side by side, or in turns, are each their own."""
        if self.places[0] > other.places[0] or self.places == other.places:
            return False
        if self.places[-1] <= other.places[0]:
            return True
        return self.places[-1] < other.places[-1] and self.shared_with(other) is not None

    def level_at(self, place: int) -> int:
        return bisect.bisect_right(self.levels, place, key=lambda level: level.place) - 1


def _joined(track: Track, old: _Span, new: _Span) -> Track:
    """The track of the `old` series, continued by the `new` one."""
    shared = old.shared_with(new)
    if shared is None:
        by_circumstances = [level.moved(track.latest.value, new.levels[0].value) for level in track.by_circumstances]
        open_breaks = [*track.open_breaks, new.places[0]]
        return Track([*track.by_code, *new.levels], [*by_circumstances, *new.levels], open_breaks)
    before, after = old.levels[old.level_at(shared)].value, new.levels[new.level_at(shared)].value
    readings = []
    for levels in (track.by_code, track.by_circumstances):
        kept = [level.moved(before, after) for level in levels if level.place <= shared]
        readings.append(kept + new.levels[new.level_at(shared) :])
    return Track(readings[0], readings[1], track.open_breaks)


def _levels(series: Series, steps: Sequence[Step]) -> list[Level]:
    if not steps:
        level = Level(series, range(len(series.points)), series.figures[0].median, 0)
        mean = statistics.fmean(one.median for one in series.figures)
        return [_with_margin(level if series.is_exact else replace(level, value=mean), None)]
    steps = sorted(steps, key=lambda step: step.place)
    starts = [*(int(step.shift.after[0]) for step in steps), len(series.points)]
    levels = [_with_margin(Level(series, range(starts[0]), steps[0].before, 0), steps[0])]
    for step, start, end in zip(steps, starts, starts[1:], strict=False):
        value = step.after if series.is_compared_in_pairs or not step.ratio else levels[-1].value * step.ratio.value
        levels.append(_with_margin(Level(series, range(start, end), value, 0, step), step))
    return levels


def _level_of_each_commit(series: Series, steps: Sequence[Step]) -> list[Level]:
    if series.is_compared_in_pairs:
        return _levels(series, steps)
    medians = np.array([one.median for one in series.figures])
    # Each of two levels has this part of the margin of their difference.
    margin = scatter_of(series, 1, margin_of_any_two) / math.sqrt(2)
    is_share = medians.min() > 0
    starting = {int(step.shift.after[0]): step for step in steps}
    return [
        Level(series, range(index, index + 1), value, margin * (value if is_share else 1), starting.get(index))
        for index, value in enumerate(without_outliers(medians).tolist())
    ]


def _with_margin(level: Level, beside: Step | None) -> Level:
    """A level with its share of the interval of a step beside it or, without one, of its series' scatter."""
    series = level.series
    if series.is_exact:
        low, high = score_interval(series.points[level.indices[0]], series.metric) or (0, 0)
        return replace(level, margin=(high - low) / 2)
    if beside and beside.ratio and not series.is_judged_by_runs:
        of_one = (
            level.value * beside.shift.margin / math.sqrt(1 / len(beside.shift.before) + 1 / len(beside.shift.after))
        )
    else:
        of_one = scatter_of(series, level.value)
    return replace(level, margin=of_one / math.sqrt(len(level.indices)))
