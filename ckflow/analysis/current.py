"""Which point stands for a configuration, or for it at one commit. Comparing, history and ranking all ask here."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from ckflow.analysis.context import DURATION, EDITS, is_cut_off
from ckflow.analysis.history.commits import COMMIT
from ckflow.analysis.rows import Rows
from ckflow.analysis.stats.summary import summarise
from ckflow.analysis.stats.warnings import noise_warnings
from ckflow.analysis.units import check_one_unit, in_one_unit
from ckflow.schema.advice import given_flags
from ckflow.schema.point import BENCHMARK, Point, request_choices, result_uid
from ckflow.schema.program import Metric

#: Why a point stands for nothing. Each ends the sentence "It is left out because".
OUTDATED = "a newer point has the same configuration"
BRIEF = "tune measured the same configuration more carefully"
LOST = "its target stopped answering, and another point has the same configuration and source"
CUT_OFF = "it was interrupted before the end of its duration"
GONE = "the latest run of its suite does not have it"
UNDATED = "another saved run of it failed, and the files do not say which is the later"
COPIED = "another file holds the same samples, as when this one grew or was joined to others"
DIRTY = "it was measured with uncommitted edits"
NO_COMMIT = "it was not measured at a commit"
#: So many different samples, in one order, do not recur by chance.
_FEWEST_COPIED = 3
#: A filter on one of these chooses among versions. Any other chooses among the points that stand.
VERSION_KEYS = {"uid", "created", "dirty", COMMIT, *EDITS}


@dataclass(frozen=True)
class Current:
    """The points that stand, and what became of the others."""

    #: In the order in which they were given. Use these rows for them: a pooled or converted point is a copy.
    rows: Rows
    #: By the reason.
    left_out: dict[str, list[Point]] = field(default_factory=dict)
    #: For each point that holds the samples of several saved runs, by its id, the stored points of those.
    pooled: dict[str, list[Point]] = field(default_factory=dict)

    @property
    def points(self) -> list[Point]:
        """The points that stand."""
        return self.rows.points

    def only(self, uids: Collection[str]) -> "Current":
        """What a filter leaves of the points that stand, and of the others."""
        left_out = {}
        for reason, points in self.left_out.items():
            if own := [point for point in points if point.uid in uids]:
                left_out[reason] = own
        rows = self.rows.only([point for point in self.points if point.uid in uids])
        return Current(rows, left_out, {one.uid: self.pooled[one.uid] for one in rows.points if one.uid in self.pooled})


def chooses_versions(names: Collection[str]) -> bool:
    """Whether a filter on these of ckflow's own keys may bring an older point back, as it is then meant to."""
    return not VERSION_KEYS.isdisjoint(names)


def chooses_commits(names: Collection[str]) -> bool:
    """Whether such a filter asks for commits as they were committed."""
    return COMMIT in names and "dirty" not in names and "uid" not in names


def current_points(rows: Rows, by_commit: bool = False) -> Current:
    """One point for each configuration, with each metric in one unit. With `by_commit`, one for each commit too.

    An edit to the source makes a newer point, and not another configuration. Two points stand only if another tool
    gave both one name and one time.
    """
    reasons: dict[int, str] = {}
    for point in rows.points if by_commit else ():
        if not point.source.commit or point.source.dirty:
            reasons[id(point)] = DIRTY if point.source.commit else NO_COMMIT
    requests: dict[object, list[Point]] = defaultdict(list)
    circumstances: dict[int, object] = {}  # many points share one context, so each is worked out once
    for point in sorted(rows.points, key=lambda point: (point.created, point.uid)):
        if id(point) not in reasons:
            context = rows.context(point)
            if id(context) not in circumstances:
                circumstances[id(context)] = _circumstances(point, context, by_commit)
            requests[_what_was_asked(point), circumstances[id(context)]].append(point)
    repeats: dict[int, list[Point]] = {}
    for points in requests.values():
        if _is_saved_run(points[-1]):
            reasons |= _judge_saved_runs(rows, points, repeats)
        else:
            reasons |= _judge_runs(rows, points)

    if not by_commit:
        reasons |= _of_older_commits(rows, [point for point in rows.points if id(point) not in reasons])

    left_out, standing, pooled = defaultdict(list), [], {}
    absorbed = {id(point) for points in repeats.values() for point in points}
    for point in rows.points:
        if id(point) in reasons:
            left_out[reasons[id(point)]].append(point)
        elif id(point) in repeats:
            pooled[point.uid] = repeats[id(point)]
            standing.append(_pool(repeats[id(point)]))
        elif id(point) not in absorbed:
            standing.append(point)
    return Current(rows.with_points(in_one_unit(standing)), dict(left_out), pooled)


def request_key(rows: Rows, point: Point) -> object:
    """The same for points that may replace each other."""
    return _what_was_asked(point), _circumstances(point, rows.context(point), by_commit=False)


def _circumstances(point: Point, context: Mapping[str, str], by_commit: bool) -> object:
    facts = {key: value for key, value in context.items() if key not in EDITS}
    facts[DURATION] = str(point.method.duration)  # as it was asked for, whether or not it got to its end
    if by_commit:
        facts[COMMIT] = point.source.commit  # whether --commits chose it or it was checked out
    return frozenset(facts.items())


def _what_was_asked(point: Point) -> object:
    """The same for all the results of a suite that ckflow ran, and for the point that says it failed."""
    return frozenset(request_choices(point).items()), point.source.build_command, _is_saved_run(point)


def _is_saved_run(point: Point) -> bool:
    """Whether it is from a file that a suite's own tool wrote."""
    return bool(point.source.origin) and BENCHMARK in point.source.problem


def _edits(rows: Rows, point: Point) -> tuple[object, ...]:
    return tuple(map(rows.context(point).get, EDITS))


def _source_of(point: Point) -> object:
    return point.source.hash, point.source.commit, point.source.dirty


def _judge_runs(rows: Rows, points: Sequence[Point]) -> dict[int, str]:
    """Why each of one request's points, oldest first, does not stand. The latest run stands whole."""
    if len(points) == 1:
        return {}
    newest = points[-1]
    if newest.status == "target_lost":  # it did not get to read anything
        alike = [point for point in points if _source_of(point) == _source_of(newest)]
    else:
        alike = [point for point in points if _edits(rows, point) == _edits(rows, newest)]
    answered = [point for point in alike if point.status != "target_lost"] or alike
    finished = [point for point in answered if not is_cut_off(point)] or answered
    latest = finished[-1]
    if latest.method.purpose == "search" and latest.status == "ok":
        latest = next((point for point in reversed(finished) if point.method.purpose != "search"), latest)
    still_has = [point.choices for point in points if result_uid(point) == result_uid(latest)]
    names = {choices.get(BENCHMARK) for choices in still_has}
    reasons = {}
    for point in points:
        if result_uid(point) == result_uid(latest) or point.created == latest.created:
            continue
        if point.created > latest.created and is_cut_off(point):
            reasons[id(point)] = CUT_OFF
        elif point.created > latest.created:
            reasons[id(point)] = LOST if point.status == "target_lost" else BRIEF
        elif point.source.result and point.choices[point.source.result.by] not in names:
            reasons[id(point)] = GONE
        else:
            reasons[id(point)] = OUTDATED
    return reasons


def _judge_saved_runs(rows: Rows, points: Sequence[Point], repeats: dict[int, list[Point]]) -> dict[int, str]:
    """The same for one benchmark's saved runs. Those of the newest code are repeats, and are added to `repeats`."""

    by_code: dict[object, list[Point]] = defaultdict(list)
    for point in points:
        by_code[point.source.commit, point.source.dirty, _edits(rows, point)].append(point)
    latest = points[-1].created
    reasons = dict.fromkeys(map(id, points), OUTDATED)
    for alike in by_code.values():
        # Where files have no time, any code may be the newest, and a failure may be the latest run.
        if alike[-1].created != latest:
            continue
        working = [point for point in alike if point.status == "ok"]
        if failures := [point for point in alike if point.status != "ok" and point.created == latest]:
            reasons |= {id(point): UNDATED for point in working if point.created == latest}
            standing = failures[-1:]
        else:
            copies = _copies(working)
            reasons |= dict.fromkeys(copies, COPIED)
            standing = [point for point in working if id(point) not in copies]
        if len(standing) > 1:
            repeats[id(standing[-1])] = standing
        for point in standing:
            del reasons[id(point)]
    return reasons


def _of_older_commits(rows: Rows, points: Sequence[Point]) -> dict[int, str]:
    """The saved results that only the files of an older commit have."""
    suites = defaultdict(list)
    for point in points:
        if _is_saved_run(point) and point.source.commit and point.created:
            suites[_circumstances(point, rows.context(point), by_commit=False)].append(point)
    reasons: dict[int, str] = {}
    for own in suites.values():
        newest = max(own, key=lambda point: (point.created, point.uid))
        reasons |= {id(point): GONE for point in own if point.source.commit != newest.source.commit}
    return reasons


def _copies(points: Sequence[Point]) -> set[int]:
    """The id() of each saved run whose samples another holds too. A few equal ones may well be chance.

    That is ruled out if both runs also began at the same time.
    """
    copies: set[int] = set()
    by_start: dict[str, list[tuple[float, ...]]] = defaultdict(list)
    # For each few samples in a row, the saved runs that have them, and where.
    places: dict[tuple[float, ...], list[tuple[tuple[float, ...], int]]] = defaultdict(list)
    for point in sorted(points, key=lambda point: (len(_main_samples(point)), point.created), reverse=True):
        samples = _main_samples(point)
        is_held = any(
            other[start : start + len(samples)] == samples for other, start in places[samples[:_FEWEST_COPIED]]
        )
        is_same_run = any(other[: len(samples)] == samples for other in by_start[point.created])
        if (is_held and len(set(samples)) >= _FEWEST_COPIED) or (is_same_run and point.created):
            copies.add(id(point))
        elif len(points) > 1:
            by_start[point.created].append(samples)
            for start in range(len(samples) - _FEWEST_COPIED + 1):
                places[samples[start : start + _FEWEST_COPIED]].append((samples, start))
    return copies


def _main_samples(point: Point) -> tuple[float, ...]:
    return tuple(next(iter(point.characteristics.values())).samples) if point.characteristics else ()


def _pool(repeats: list[Point]) -> Point:
    """The newest of some saved runs, with the samples of them all."""
    repeats = in_one_unit(repeats)
    figures = {}
    for name in dict.fromkeys(name for point in reversed(repeats) for name in point.characteristics):
        having = [point for point in repeats if name in point.characteristics]
        check_one_unit(having, name)
        runs = []
        for point in having:
            own = point.characteristics[name]
            runs += own.launches or [[sample] for sample in own.samples]
        last = having[-1].characteristics[name]
        figures[name] = summarise(Metric(last.unit, last.better, exact=last.exact), runs)
    main = next(iter(repeats[-1].method.main or figures), None)
    given = given_flags(repeats[-1].method, repeats[-1].choices)
    warnings = noise_warnings(figures[main], given) if main else []
    return msgspec.structs.replace(repeats[-1], characteristics=figures, warnings=warnings)
