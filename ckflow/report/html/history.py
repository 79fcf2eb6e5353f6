"""The report's data on commits: all that no filter changes. From it, web/record.js finds the chosen points' history."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ckflow.analysis.history.accepted import PART_OF_THE_WAY, Acceptances
from ckflow.analysis.history.commits import SHORT_COMMIT
from ckflow.analysis.history.record import Record
from ckflow.analysis.history.series import Series, median_error
from ckflow.analysis.policy import Policy
from ckflow.analysis.rows import Rows, figure, known_figure
from ckflow.report.html.ranking_data import own_interval_data, score_data
from ckflow.report.text.history import ADVICE, MOST_NAMED, NOTES, accepted_text, circumstance_text, series_name
from ckflow.report.text.table import label_keys, one_line
from ckflow.schema.point import Point

_FINDINGS = ("metric", "commit", "subject", "size", "95% interval", "verdict", "note", "accepted")


def history_data(
    whole: Rows, shown: Rows, experiments: Mapping[str, str], metrics: Sequence[str], policy: Policy
) -> dict[str, Any] | None:
    """The record of one program's points, and that of each of their experiments. None without two commits.

    `shown` are the points that the page holds, and `experiments` has each point's experiment by its id.
    """
    if not _spans_commits(whole.points):
        return None
    in_page = {point.uid for point in shown.points}
    by_experiment: dict[str, list[Point]] = defaultdict(list)
    for point in whole.points:
        by_experiment[experiments[point.uid]].append(point)
    # In one experiment, a point may stand that another experiment has a newer one for.
    parts = []
    for points in by_experiment.values():
        if len(by_experiment) > 1 and _spans_commits(points):
            held = [point.uid for point in points if point.uid in in_page]
            parts.append({"uids": held, **_record_data(Record(Rows(points)), in_page, metrics, policy)})
    return {
        "whole": _record_data(Record(whole), in_page, metrics, policy),
        "experiments": parts,
        "words": {"advice": ADVICE, "notes": NOTES, "mostNamed": MOST_NAMED, "partOfTheWay": PART_OF_THE_WAY},
    }


def _spans_commits(points: Sequence[Point]) -> bool:
    return len({point.source.commit for point in points} - {""}) > 1


def _record_data(record: Record, in_page: Collection[str], metrics: Sequence[str], policy: Policy) -> dict[str, Any]:
    """A point that the page does not hold has None for its id."""
    (graph,) = record.graphs.values()

    def uid_of(point: Point) -> str | None:
        return point.uid if point.uid in in_page else None

    commits = []
    for commit in graph.commits:
        commits.append(
            {
                "hash": commit.hash[:SHORT_COMMIT],
                "subject": commit.subject,
                "previous": commit.previous,
                "distance": commit.distance,
                "isAssumed": commit.is_assumed,
                "rank": commit.rank,
                "rivals": hex(commit.rivals),
            }
        )
    subjects: dict[object, int] = {}
    suites: dict[object, int] = {}
    groups = []
    acceptances = Acceptances(policy, record, record.groups)
    for group in record.groups:
        keys = label_keys(["benchmark", *group.labels], _FINDINGS)
        labels = {"benchmark": group.benchmark, **group.labels}
        # The page adds the metric, which is the first part of both keys.
        groups.append(
            {
                "name": series_name(group),
                "labels": [[keys[key], "" if value is None else one_line(value)] for key, value in labels.items()],
                "circumstances": [[key, circumstance_text(value)] for key, value in group.circumstances.items()],
                "subject": subjects.setdefault(group.subject[1:], len(subjects)),
                "suite": suites.setdefault(group.suite[1:], len(suites)),
                "metric": group.metric,
                "dots": _dots(group, in_page, metrics),
            }
        )
        if accepted := _accepted_data(group, acceptances, metrics) if policy.accepted else []:
            groups[-1]["accepted"] = accepted
    line = acceptances.lines.get(graph, []) if policy.accepted else []
    failed = [point for point in record.current.points if point.status != "ok"]
    return {
        "commits": commits,
        "groups": groups,
        "acceptedLine": line,
        "failed": [[graph.place_of(point), uid_of(point), point.status] for point in failed],
        "leftOut": [[reason, [*map(uid_of, points)]] for reason, points in record.current.left_out.items()],
    }


def _accepted_data(group: Series, acceptances: Acceptances, metrics: Sequence[str]) -> list[tuple[str, int, str]]:
    """For each accepted regression that matches: the metric, the first place that has its commit, and its reason."""
    found = []
    for metric in dict.fromkeys([group.metric, *metrics]):
        for place, entry in acceptances.of(replace(group, metric=metric)):
            found.append((metric, place, accepted_text(entry)))
    return found


def _dots(group: Series, in_page: Collection[str], metrics: Sequence[str]) -> list[list[Any]]:
    """For each point: its commit's place, its id, and its figures by metric.

    One that the page does not hold has only the first metric. Within a long series that is just a median and its error.
    """
    dots: list[list[Any]] = []
    places = group.places()
    for index, (place, point) in enumerate(zip(places, group.points, strict=True)):
        is_held = point.uid in in_page
        measured = figure(point, group.metric)
        # A break or a short series is judged by the runs, and only beside an end or a gap.
        is_within = index > 1 and places[index - 2 : index + 3] == [*range(place - 2, place + 3)]
        if not is_held and is_within and measured and not measured.exact:
            dots.append([place, None, [measured.median, median_error(measured)]])
            continue
        figures = {}
        for metric in dict.fromkeys([group.metric, *metrics] if is_held else [group.metric]):
            if figure(point, metric):
                figures[metric] = _figure_data(point, metric)
        dots.append([place, point.uid if is_held else None, figures])
    return dots


def _figure_data(point: Point, metric: str) -> dict[str, Any]:
    measured = known_figure(point, metric)
    data = {
        "median": measured.median,
        "samples": measured.samples,
        "exact": measured.exact,
        "tolerance": measured.tolerance,
        "created": point.created,
        "turn": point.method.interleave and point.method.turn,
        "digits": measured.long_integer and str(measured.long_integer),
        **score_data(point, metric),
        **own_interval_data(measured),
        "unit": measured.unit,
        "better": measured.better,
        "values": " or ".join(measured.digits),
    }
    return {key: value for key, value in data.items() if value or key in ("median", "unit")}
