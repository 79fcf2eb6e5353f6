"""The history of some points: its steps, its breaks, and all that was left out of it.

report/html/web/record.js does the same for the page, and a test holds the two equal.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ckflow.analysis.current import current_points
from ckflow.analysis.history.graph import Commit, CommitGraph
from ckflow.analysis.history.series import Series, Step, changes_in, compared, first_metric, groups_of
from ckflow.analysis.policy import Policy
from ckflow.analysis.rows import Rows, figure
from ckflow.analysis.units import check_one_unit
from ckflow.schema.point import Point


class Record:
    """What no filter changes: which points stand for their commits, and how those commits are related."""

    def __init__(self, rows: Rows) -> None:
        self.current = current_points(rows, by_commit=True)
        by_program: dict[str, list[Point]] = defaultdict(list)
        for point in rows.points:
            by_program[point.program].append(point)
        self.graphs = {program: CommitGraph(points) for program, points in by_program.items()}
        self.groups = groups_of(self.current.rows, self.graphs)


@dataclass(frozen=True)
class Break:
    """Where one series ends, and another measures the same thing in other circumstances."""

    #: Each circumstance that differs, with its value before and after.
    differences: dict[str, tuple[object, object]]
    #: From the last point of the one to the first of the other.
    change: Step


@dataclass(frozen=True)
class History:
    """All that was found over commits. Each list has the oldest first."""

    series: list[Series]
    steps: list[Step]
    #: The changes in series of few commits that are not beyond the noise.
    unsure: list[Step]
    breaks: list[Break]
    #: How many points stand for no commit, by the reason.
    left_out: dict[str, int]
    #: How many points stand, but lack the metric.
    lacking: int
    #: Commits at which a point that stands failed, each with that point's status.
    failed: Sequence[tuple[Commit, str]]
    #: Commits that are not on the line, and the commit that ends the line.
    off_line: list[tuple[Commit, Commit]]
    #: Commits whose place on the line rests on their time.
    assumed: list[Commit]


def history_of(
    record: Record, chosen: Sequence[Point], metrics: Sequence[str] = (), policy: Policy | None = None
) -> History:
    """The history of those of a record's points that were chosen, in these metrics or in each series' first.

    A gate's `policy` adds those that its limits name, and each that was ever a result's first.
    Raises InputError if a metric has units that cannot be converted.
    """
    uids = {point.uid for point in chosen}
    left_out = {}
    for reason, points in record.current.left_out.items():
        if number := sum(point.uid in uids for point in points):
            left_out[reason] = number

    on_line: list[Point] = []
    failed, off_line, assumed = [], [], []
    for program, graph in record.graphs.items():
        standing = [point for point in record.current.points if point.program == program and point.uid in uids]
        places = set(map(graph.place_of, standing))
        line = graph.line(places)
        places.difference_update(line)
        own = [point for point in standing if graph.place_of(point) not in places]
        on_line += own
        statuses = {graph.place_of(point): point.status for point in own if point.status != "ok"}
        failed += [(graph.commits[place], statuses[place]) for place in sorted(statuses)]
        off_line += [(graph.commits[place], graph.commits[line[-1]]) for place in sorted(places)]
        assumed += [graph.commits[place] for place in line[1:] if graph.commits[place].is_assumed]

    working = {point.uid for point in on_line if point.status == "ok"}
    every = []
    gated = _gated_metrics(record.groups, policy) if policy else {}
    for group in record.groups:
        for metric in metrics or gated.get(group.result, [group.metric]):
            series = group.of_metric(metric, working)
            if series.points:
                every.append(series)
    by_subject: dict[object, list[Series]] = defaultdict(list)
    for series in every:
        by_subject[series.subject].append(series)
    for alike in by_subject.values():
        check_one_unit([point for series in alike for point in series.points], alike[0].metric)
    changes = changes_in(every)
    return History(
        series=every,
        steps=[change for change in changes if change.is_sure or change.series.is_exact],
        unsure=[change for change in changes if not change.is_sure and not change.series.is_exact],
        breaks=_breaks(list(by_subject.values())),
        left_out=left_out,
        lacking=len(working - {point.uid for series in every for point in series.points}),
        failed=failed,
        off_line=off_line,
        assumed=assumed,
    )


def _gated_metrics(groups: Sequence[Series], policy: Policy) -> dict[object, list[str]]:
    """The metrics to judge in each result. All its points have a say, so a new one cannot take a metric away."""
    points_of: dict[object, list[Point]] = defaultdict(list)
    for group in groups:
        points_of[group.result] += group.points
    found = {}
    for result, points in points_of.items():
        names = set()
        if policy.limits:
            names = {name for point in points for name, own in point.characteristics.items() if own.better}
            # Such as a percentile.
            names |= {name for name in {rule.metric for rule in policy.limits} if any(figure(p, name) for p in points)}
        named = sorted(name for name in names if policy.names_metric(points[-1], name))
        found[result] = list(dict.fromkeys([*map(first_metric, points), *named]))
    return found


def _breaks(groups: Sequence[Sequence[Series]]) -> list[Break]:
    """The breaks within each group of series that measure the same thing."""
    pairs, differences = [], []
    for alike in groups:
        if len(alike) < 2:
            continue
        indices = [{place: index for index, place in enumerate(series.places())} for series in alike]
        places = sorted({place for own in indices for place in own})
        for earlier, place, later in zip(places, places[1:], [*places[2:], None], strict=False):
            # One that ends here may have this commit too, and then the circumstances alone made the change.
            ending = []
            for series, own in zip(alike, indices, strict=True):
                if earlier in own and (place not in own or later not in own):
                    ending.append((series, own.get(place, own[earlier])))
            for new, own in zip(alike, indices, strict=True):
                if ending and place in own and earlier not in own:
                    old, index = min(ending, key=lambda one: len(_differences(one[0], new)))
                    points = [old.points[index], new.points[own[place]]]
                    figures = [old.figures[index], new.figures[own[place]]]
                    pairs.append((replace(new, points=points, figures=figures), 1))
                    differences.append(_differences(old, new))
    breaks = [Break(*found) for found in zip(differences, compared(pairs), strict=True)]
    return sorted(breaks, key=lambda one: (one.change.first_after.program, one.change.place))


def _differences(old: Series, new: Series) -> dict[str, tuple[object, object]]:
    differences: dict[str, tuple[object, object]] = {}
    for key, value in old.circumstances.items():
        if value != new.circumstances[key]:
            differences[key] = value, new.circumstances[key]
    return differences
