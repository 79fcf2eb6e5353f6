"""What a policy allows each pair of a comparison: its limit, and the accepted regressions between its two commits."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ckflow.analysis.compare.comparison import Comparison, Judgement
from ckflow.analysis.compare.losses import median_loss
from ckflow.analysis.context import EDITS
from ckflow.analysis.current import current_points
from ckflow.analysis.history.ancestry import Ancestry
from ckflow.analysis.history.commits import COMMIT
from ckflow.analysis.loss import is_over, loss_between
from ckflow.analysis.policy import AMBIGUOUS, Policy
from ckflow.analysis.rows import Rows, figure, known_figure
from ckflow.analysis.units import in_one_unit
from ckflow.schema.point import Point
from ckflow.schema.settings import Accepted

_NO_COMMIT = "A or B was not measured at a commit. Measure both in a git checkout."
_SHALLOW = (
    "the clone is too shallow to show that it is after A and leads to B. "
    "Run git fetch --unshallow, or check out with fetch-depth: 0."
)
_ABSENT = "it is not among the commits that B adds to A. If it was squashed or rebased, write its new hash."
_NO_RATIO = "a level of zero or below cannot be carried on to B. Take as A a point at or after that commit."


@dataclass(frozen=True)
class Check:
    """A pair, and the loss that a gate allows it."""

    pair: Judgement
    #: In percent, from its level. Infinite where B sets a new level, and any is accepted.
    limit: float
    #: How much worse than A its level is, as a share, by the accepted steps on the way to B.
    moved: float = 0
    accepted: tuple[Accepted, ...] = ()
    #: The entries that match it and might have been meant for it, each with why it does not count.
    refused: tuple[tuple[Accepted, str], ...] = ()

    @property
    def allowed(self) -> float:
        """The largest loss from A that passes, as a share."""
        return self.limit / 100 + self.moved * (1 + self.limit / 100) if self.moved else self.limit / 100

    def beyond_level(self, loss: float) -> float:
        """A loss from A, as a loss from its level."""
        return (loss - self.moved) / (1 + self.moved)


def checks_of(comparison: Comparison, policy: Policy, between: "Between") -> list[Check]:
    """A check for each judgement, in their order."""
    checks = []
    for one in comparison.judgements:
        check = Check(one, policy.limit_of(one.after, one.objective.metric))
        # A failed or missing result is never accepted.
        if one.shift and (entries := policy.accepted_for(one.after, one.objective.metric)):
            check = _with_accepted(check, entries, between)
        checks.append(check)
    return checks


@dataclass(frozen=True)
class _Span:
    """The commits after A's, up to B's."""

    ancestry: Ancestry
    old: str
    new: str

    @functools.cached_property
    def line(self) -> list[str]:
        return self.ancestry.line(self.old, self.new)

    @functools.cached_property
    def places(self) -> dict[str, int]:
        return self.ancestry.entering(self.old, self.line)

    def find(self, entry: Accepted) -> int | str:
        """The place on the line at which an entry's commit joins, or else why it does not: "" if A has it already."""
        found = [commit for commit in self.ancestry.ancestors(self.old) | self.places.keys() if entry.is_at(commit)]
        if len(found) > 1:
            return AMBIGUOUS
        if not found:
            return _SHALLOW if self.ancestry.open_ends(self.places) else _ABSENT
        if found[0] not in self.places:
            return ""
        return self.places[found[0]] if self.ancestry.surely_lacks(self.old, found[0]) else _SHALLOW


class Between:
    """What lies between the sides of a comparison. It reads nothing until it is asked."""

    def __init__(self, comparison: Comparison) -> None:
        self._sides = comparison.before, comparison.after
        self.span = functools.cache(lambda old, new: _Span(self._ancestry, old, new))
        self.find = functools.cache(_Span.find)
        self._series_on = functools.cache(self._find_series)

    @functools.cached_property
    def _stored(self) -> list[Point]:
        points = [point for side in self._sides for point in [*side.stored(), *side.rows.points]]
        return [*{point.uid: point for point in points}.values()]

    @functools.cached_property
    def _ancestry(self) -> Ancestry:
        return Ancestry.of(self._stored)

    def _find_series(self, span: _Span) -> tuple[Rows, dict[object, dict[str, Point]]]:
        """The stored points on a span's line. Those that count are listed by series and commit too."""
        commits = set(span.line)
        rows = Rows([point for point in self._stored if point.source.commit in commits])
        series: dict[object, dict[str, Point]] = defaultdict(dict)
        for point in current_points(rows, by_commit=True).points:
            series[_series_key(rows, point)][point.source.commit] = point
        return rows, series

    def measured(self, pair: Judgement, span: _Span) -> dict[int, Point]:
        """A, the stored points like B that lie on the line before it, and B. Each is at its place, and A at -1."""
        rows, series = self._series_on(span)
        line, metric = span.line, pair.objective.metric
        alike = series.get(_series_key(rows, pair.after), {})
        places = [place for place, commit in enumerate(line[:-1]) if commit in alike]
        *stored, before, after = in_one_unit([*(alike[line[place]] for place in places), pair.before, pair.after])
        found = {-1: before}
        for place, point in zip(places, stored, strict=True):
            measured = figure(point, metric)
            if measured and measured.unit == known_figure(after, metric).unit:
                found[place] = point
        return found | {len(line) - 1: after}


def _series_key(rows: Rows, point: Point) -> object:
    context = rows.context(point)
    facts = [context.get(key) for key in rows.differing if key not in (COMMIT, *EDITS)]
    return point.program, frozenset(point.choices.items()), point.source.build_command, *facts


def steps_to_accept(check: Check, between: Between) -> dict[str, float]:
    """The fewest measured steps that a failing pair needs accepted: each one's commit, and its loss as a share."""
    pair = check.pair
    old, new = pair.before.source, pair.after.source
    if not pair.shift or not old.commit or new.commit in ("", old.commit) or new.dirty:
        return {}
    span = between.span(old.commit, new.commit)
    if not span.line:  # B is older than A
        return {}
    points = between.measured(pair, span)
    taken = [place for entry in check.accepted if isinstance(place := between.find(span, entry), int)]
    steps = {}
    for last, first in itertools.pairwise(points):
        if not any(last < place <= first for place in taken):
            medians = (known_figure(points[end], pair.objective.metric).median for end in (last, first))
            steps[_commit_of_step(points[last], points[first])] = loss_between(pair.objective, *medians)
    needed, left = {}, check.beyond_level(median_loss(pair))
    for commit, loss in sorted(steps.items(), key=lambda step: -step[1]):
        if loss > 0 and is_over(left, check.limit / 100):
            needed[commit] = loss
            left = (1 + left) / (1 + loss) - 1 if math.isfinite(loss) else 0
    # What is left then lies in an accepted step, past its up_to, and no new entry would help.
    return {} if taken and is_over(left, check.limit / 100) else needed


def _commit_of_step(before: Point, after: Point) -> str:
    parents = (after.source.revision and after.source.revision.parents) or []
    # CI makes a pull request's merge commit anew at every push, but the branch's own commit stays.
    return parents[1] if len(parents) == 2 and parents[0] == before.source.commit else after.source.commit


def _with_accepted(check: Check, entries: Sequence[Accepted], between: Between) -> Check:
    """The first measurement at or after an entry's commit sets the new level. That may be B, or a stored point."""
    pair = check.pair
    old, new = pair.before.source.commit, pair.after.source.commit
    if not old or not new:
        return replace(check, refused=tuple((entry, _NO_COMMIT) for entry in entries))
    if old == new:
        return check
    span = between.span(old, new)
    answers = {entry: between.find(span, entry) for entry in entries}
    refused = tuple((entry, why) for entry, why in answers.items() if why and isinstance(why, str))
    places = {entry: place for entry, place in answers.items() if isinstance(place, int)}
    check = replace(check, refused=refused)
    if not places:
        return check
    points = between.measured(pair, span)
    if len(points) == 2:
        most, check = _most_accepted([*places]), replace(check, accepted=tuple(places))
        return replace(check, moved=most / 100) if math.isfinite(most) else replace(check, limit=math.inf)

    levels = [(place, known_figure(point, pair.objective.metric).median) for place, point in points.items()]
    if min(median for _, median in levels) <= 0:
        return replace(check, refused=(*refused, *((entry, _NO_RATIO) for entry in places)))
    factor = 1.0
    for (last, before), (first, after) in itertools.pairwise(levels):
        if own := [entry for entry, place in places.items() if last < place <= first]:
            step = loss_between(pair.objective, before, after)
            factor *= 1 + min(max(step, 0), _most_accepted(own) / 100)
    return replace(check, moved=factor - 1, accepted=tuple(places))


def _most_accepted(entries: Sequence[Accepted]) -> float:
    """The percentage that these entries allow when one follows another."""
    most = 0.0
    for entry in entries:
        if entry.up_to is None:
            return math.inf
        most += entry.up_to + most * entry.up_to / 100
    return most
