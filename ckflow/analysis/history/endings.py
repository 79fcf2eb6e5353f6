"""Why a series has no figure at the newest commit, which a gate must not take for "no change"."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from ckflow.analysis.current import DIRTY, NO_COMMIT, chooses_versions
from ckflow.analysis.history.ancestry import Ancestry
from ckflow.analysis.history.record import History, Record
from ckflow.analysis.history.series import Series
from ckflow.analysis.rows import Rows, figure
from ckflow.schema.point import Point, is_failed_suite, request_choices

OFF_LINE = "its commit is not on the line that the others form"


@dataclass(frozen=True)
class Ending:
    """How a series ends.

    current: it has a figure at its program's newest commit.
    failed:  its latest run failed, in whatever circumstances.
    hidden:  a filter leaves out its later figure.
    gone:    its latest run worked, and lacks the result or its metric.
    older:   it was not run there, as when nothing that it reads has changed. Its last figure still stands.
    """

    kind: Literal["current", "failed", "hidden", "gone", "older"]
    #: The point that failed or is hidden, or one of the first run that lacks the figure.
    point: Point | None = None


class Endings:
    """The points that stand on a history's line, with those that a filter on their status or figures leaves out."""

    def __init__(self, record: Record, chosen: Rows, history: History) -> None:
        self._record, self._chosen, self._history = record, chosen, history
        self._uids = {point.uid for point in chosen.points}
        by_program: dict[str, list[Point]] = defaultdict(list)
        commits = {point.source.commit for point in chosen.points}
        for point in record.current.points:
            if point.source.commit in commits or not chooses_versions(chosen.chosen_by):
                by_program[point.program].append(point)
        self._newest: dict[str, int] = {}
        #: By what was asked for, and then by the commit's place.
        self._runs: dict[object, dict[int, list[Point]]] = defaultdict(lambda: defaultdict(list))
        for program, points in by_program.items():
            graph = record.graphs[program]
            own = graph.line(graph.place_of(point) for point in points if point.uid in self._uids)
            if not own:
                continue
            whole = graph.line(map(graph.place_of, points))
            line = set(whole if own[-1] in whole else own)
            self._newest[program] = max(line)
            for point in points:
                if graph.place_of(point) in line:
                    self._runs[_request(point)][graph.place_of(point)].append(point)

    def of(self, series: Series) -> Ending:
        last = series.points[-1]
        place, newest = series.graph.place_of(last), self._newest[last.program]
        runs = self._runs[_request(last)]
        latest = max([place, *runs])
        # At the figure's own commit, only what was run after it can take its place.
        later = [point for point in runs.get(latest, ()) if latest > place or point.created > last.created]
        own = [point for point in later if point.choices == last.choices]
        failed = [point for point in own if point.status != "ok"]
        if not own or any(map(is_failed_suite, later)):
            failed += filter(_fails_whole, later)
        # The runs of its suite that worked. A failure of the whole says nothing of a result that was gone before it.
        working = sorted(other for other in runs if other > place and not all(map(_fails_whole, runs[other])))
        if working and not any(_has_say(point, series) for point in runs[working[-1]]):
            return Ending("gone", runs[working[0]][0])
        if failed:
            return Ending("failed", failed[0])
        if lacking := [point for point in own if not figure(point, series.metric)]:
            return Ending("gone", lacking[0])
        if place == newest:
            return Ending("current")
        context = self._record.current.rows.context
        keys = [key for key in series.circumstances if key in context(last)]
        for point in own:
            if point.uid not in self._uids and all(context(point).get(key) == context(last)[key] for key in keys):
                return Ending("hidden", point)
        return Ending("older")

    def newest_commits(self) -> list[str]:
        """The commit that is judged in each program, once each."""
        graphs = self._record.graphs
        return list(dict.fromkeys(graphs[program].commits[place].hash for program, place in self._newest.items()))

    def not_leading_to(self, head: str) -> str | None:
        """A judged commit that is later than a checkout's `head`, or on another branch.

        A checkout that nothing joins to the measured commits may be of another repository, and has no say.
        """
        if self.newest_commits() == [head]:
            return None
        ancestry = Ancestry.of(self._record.current.points, head)
        for program, newest in self._newest.items():
            graph = self._record.graphs[program]
            commit = graph.commits[newest].hash
            if commit in ancestry.ancestors(head):
                continue
            nearest = max((graph.places[one] for one in ancestry.ancestors(head) & graph.places.keys()), default=None)
            is_apart = nearest is not None and graph.line([newest, nearest]) != [newest, nearest]
            if is_apart or head in ancestry.ancestors(commit):
                return commit
        return None

    def never_worked(self) -> list[Point]:
        """The chosen points that failed at the newest commit, and that no series leads to."""
        worked = defaultdict(list)
        for series in self._history.series:
            worked[_request(series.points[-1])].append(series.points[-1].choices)
        found = []
        for point in self._record.current.points:
            if point.status == "ok" or point.uid not in self._uids:
                continue
            results = worked[_request(point)]
            is_known = bool(results) if _fails_whole(point) else point.choices in results
            if not is_known and self._record.graphs[point.program].place_of(point) == self._newest[point.program]:
                found.append(point)
        return found

    def newest_left_out(self) -> tuple[Point, str] | None:
        """The chosen point that was measured last, with the reason, if it has no part in the history."""
        newest = max(self._chosen.points, key=lambda point: point.created)
        if not newest.source.commit or newest.source.dirty:
            return newest, DIRTY if newest.source.commit else NO_COMMIT
        if any(commit.hash == newest.source.commit for commit, _ in self._history.off_line):
            return newest, OFF_LINE
        return None


def _request(point: Point) -> object:
    """The same for a suite's results and for the point that says it failed, in whatever circumstances."""
    return point.program, point.target, frozenset(request_choices(point).items())


def _has_say(point: Point, series: Series) -> bool:
    """Whether a point is the series' result, with its figure or with a failure."""
    is_own = point.choices == series.points[-1].choices
    return is_own and (point.status != "ok" or bool(figure(point, series.metric)))


def _fails_whole(point: Point) -> bool:
    return point.status != "ok" and point.source.result is None
