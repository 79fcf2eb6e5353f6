"""Which points may be ranked, and which of them are rivals.

Nothing in `Entrants` depends on a filter, so the report holds it as data and ranks whatever its reader chooses.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ckflow.analysis.context import EDITS, is_cut_off
from ckflow.analysis.current import CUT_OFF, DIRTY, GONE, chooses_commits, chooses_versions, current_points, request_key
from ckflow.analysis.rows import Rows
from ckflow.analysis.units import in_one_unit
from ckflow.schema.point import BENCHMARK, Point

#: Why a point is not ranked. As those of `current_points`, each ends the sentence "It is left out because".
FAILED = "it failed"
SUSPECT = "it is suspect"
POOLED = "a newer saved run of the same code holds its samples"

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True)
class Division:
    """The keys in which a point must agree with others to be in one problem with them, and in one group of it."""

    #: Choices, such as a size. Points of two programs are never in one problem.
    problem: tuple[str, ...]
    #: Circumstances, such as the target or the library.
    circumstances: tuple[str, ...]
    #: Choices that were set for their own sake, but that make no other problem.
    variants: tuple[str, ...]

    def keys(self, per: Sequence[str], pooled: bool) -> tuple[list[str], list[str]]:
        """The keys of the problem and those of the group.

        `pooled` keeps only the choices that `per` names. If it names any, a suite's results still stay apart.
        """
        kept = [*per, BENCHMARK] if per else []
        problem = [key for key in self.problem if not pooled or key in kept]
        group = [*self.circumstances, *(() if pooled else self.variants), *per]
        return problem, [key for key in dict.fromkeys(group) if key not in problem]


class Entrants:
    """All the points that a ranking may be asked to choose among. The mappings are by a point's id."""

    def __init__(self, stored: Rows, homes: Mapping[str, str] | None = None) -> None:
        """`homes` names each point's experiment, if there are several. No point outdates another experiment's."""
        self._homes = homes or {}
        #: The number of the code that a point measured: its experiment, program, commit and sources.
        self.version: dict[str, int] = {}
        #: Why a point does not stand even among those of its version.
        self.replaced: dict[str, str] = {}
        standing: dict[str, Point] = {}
        for number, points in enumerate(split(stored.points, lambda point: self._code(stored, point)).values()):
            self.version |= {point.uid: number for point in points}
            if len(points) > 1:
                standing |= self._settle(stored.with_points(points))
        self._leave_out_what_suites_lost(stored)
        points = in_one_unit([standing.get(point.uid, point) for point in stored.points])
        #: Every point. One that pools saved runs, or whose unit was converted, is a copy.
        self.rows = stored.with_points(points)
        #: For the points that are ok.
        self.division: dict[str, Division] = {}
        for points in split(self.rows.points, lambda point: point.program).values():
            self.division |= _divisions(self.rows.with_points(points))

    def _code(self, rows: Rows, point: Point) -> Hashable:
        edits = map(rows.context(point).get, EDITS)
        return self._homes.get(point.uid), point.program, point.source.commit, point.source.dirty, *edits

    def _settle(self, rows: Rows) -> dict[str, Point]:
        current = current_points(rows)
        for repeats in current.pooled.values():
            self.replaced |= {point.uid: POOLED for point in repeats if point.uid not in current.pooled}
        for reason, points in current.left_out.items():
            self.replaced |= {point.uid: reason for point in points}
        return {point.uid: point for point in current.points}

    def _leave_out_what_suites_lost(self, stored: Rows) -> None:
        """No filter on a result's name may bring back one that its suite's latest run lacks, or failed to give."""
        of_suites = [point for point in stored.points if point.source.results]
        for own in split(of_suites, lambda point: self._homes.get(point.uid)).values():
            if len({self.version[point.uid] for point in own}) > 1:
                self.replaced |= {
                    point.uid: GONE for point in current_points(stored.with_points(own)).left_out.get(GONE, [])
                }

    def request(self, point: Point) -> Hashable:
        """The same for the points of several versions that may outdate each other."""
        return self._homes.get(point.uid), request_key(self.rows, point)

    def outdated(self, chosen: Rows) -> dict[str, str]:
        """Why points give way to those of another version.

        Under a filter on the commit or the like, only the versions of the chosen points count, so that an older one
        can be ranked. No other filter brings an outdated point back.
        """
        reasons: dict[str, str] = {}
        if chooses_commits(chosen.chosen_by):
            reasons = {point.uid: DIRTY for point in chosen.points if point.source.dirty}
        counted = chosen.points if chooses_versions(chosen.chosen_by) else self.rows.points
        versions = {self.version[point.uid] for point in counted if point.uid not in reasons}
        points = [one for one in self.rows.points if self.version[one.uid] in versions and one.uid not in self.replaced]
        for own in split(points, lambda point: (self._homes.get(point.uid), point.program)).values():
            if len({self.version[point.uid] for point in own}) > 1:
                for reason, old in current_points(self.rows.only(own)).left_out.items():
                    reasons |= {point.uid: reason for point in old}
        return reasons

    def without_revived(self, chosen: Rows) -> Rows:
        """The chosen points, less those that would seem to stand only because the filter hides what replaced them."""
        if chooses_versions(chosen.chosen_by):
            return chosen
        uids, outdated = {point.uid for point in chosen.points}, self.outdated(self.rows)
        standing = [one for one in self.rows.points if one.uid not in outdated and one.uid not in self.replaced]
        shown = {self.request(point) for point in standing if point.uid in uids}
        stale = {one.uid for one in self.rows.points if one.uid in outdated and self.request(one) not in shown}
        return chosen.only([point for point in chosen.points if point.uid not in stale])

    def fault(self, point: Point) -> str:
        """Why a point that stands is ranked by no metric, if there is a reason. Wrong output is often the fastest."""
        if point.status != "ok":
            return FAILED
        if is_cut_off(point):
            return CUT_OFF
        return SUSPECT if point.uid in self.rows.suspects else ""


def split(points: Iterable[Point], key_of: Callable[[Point], _Key]) -> dict[_Key, list[Point]]:
    """The points by their keys."""
    parts = defaultdict(list)
    for point in points:
        parts[key_of(point)].append(point)
    return parts


def _divisions(rows: Rows) -> dict[str, Division]:
    """The divisions of one program's points."""
    circumstances = tuple(sorted(rows.own_keys(rows.circumstances())))
    working = [point for point in rows.points if point.status == "ok"]
    # A program shows a word under a choice's name to say what came of that choice, as with the precision.
    outcomes = {name for point in working for name in point.details.shown()}
    tuned_for = {name for point in working if point.method.verdict for name in point.method.verdict.problem}
    divisions: dict[str, Division] = {}
    for keys, points in _problems(working, (), outcomes):
        variants = []
        for name in sorted(tuned_for.union(*(point.source.problem for point in points)).difference(keys)):
            if len({point.choices[name] for point in points if name in point.choices}) > 1:
                variants.append(name)
        division = Division(keys, circumstances, tuple(variants))
        divisions |= {point.uid: division for point in points}
    return divisions


def _problems(
    points: Sequence[Point], keys: tuple[str, ...], outcomes: set[str]
) -> Iterator[tuple[tuple[str, ...], Sequence[Point]]]:
    """The points of each problem, with the choices that state it. All of `points` agree in `keys`.

    A choice that some rivals lack, as one runtime's own does, belongs to a way of solving the problem.
    """
    stated = {name for point in points for name in point.source.problem}.difference(keys, outcomes)
    lacking = {name for point in points for name in point.source.problem if name not in point.choices}
    shared = stated - lacking
    if not shared:
        yield keys, points
        return

    def values(point: Point) -> frozenset[tuple[str, object]]:
        return frozenset((name, point.choices[name]) for name in point.source.problem if name in shared)

    for pairs, own in split(points, values).items():
        yield from _problems(own, (*keys, *sorted(name for name, _ in pairs)), outcomes)
