"""Tables that sum points up: the best ones, Pareto fronts, and one metric as a grid over two keys."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ckflow.analysis.entrants import Entrants, split
from ckflow.analysis.history.commits import COMMIT
from ckflow.analysis.ranking import Objective
from ckflow.analysis.rows import Rows, figure
from ckflow.analysis.standings import Standings, chosen_objectives, rank, trades_problems
from ckflow.analysis.stats.scores import estimated_cases
from ckflow.report.text.answers import answer_for, checksum_notes, dividing_keys, place_of, turn_notes, winner_sentences
from ckflow.report.text.overview import legend_notes, points_table, shorten_labels
from ckflow.report.text.points import SHORT_UID, cell_under, data_table, heading_unit, warning_notes
from ckflow.report.text.table import Column, Table
from ckflow.schema.point import Point
from ckflow.schema.values import as_text, sort_key
from ckflow.util.errors import InputError
from ckflow.util.notices import count, log


@dataclass
class Ranking:
    """The points that `best` or `pareto` lists, and what a table needs to show them."""

    left_out: dict[str, list[Point]]
    points: list[Point] = field(default_factory=list)
    #: For each heading, the place of each point in a few words, by its id.
    marks: dict[str, dict[str, str]] = field(default_factory=lambda: defaultdict(dict))
    #: The columns that tell the points apart and that they were ranked by.
    keys: list[str] = field(default_factory=list)
    #: Who won, and then how the points were ranked.
    answers: list[str] = field(default_factory=list)
    note: str = ""
    doubts: list[str] = field(default_factory=list)

    def add(self, point: Point, **marks: str) -> None:
        """List a point, with its place under each heading."""
        self.points.append(point)
        for heading, mark in marks.items():
            self.marks[heading][point.uid] = mark

    def table(self, rows: Rows, title: str, columns: Sequence[str], *, for_programs: bool) -> Table:
        """The ranking as a table. `rows` has the listed points, in the order wanted."""
        keys = columns or [key for key in [*rows.own_keys(["uid", *rows.telling]), *self.keys] if key in rows]
        places = []
        for heading, marks in self.marks.items():
            places.append(Column(rows.announced_key(heading), [marks[point.uid] for point in rows.points]))
        if for_programs:
            table = data_table(rows, columns)
            table.columns += places
        else:
            table = points_table(rows, title, keys, places, shorten=not columns)
        table.answers = self.answers
        table.notes = [self.note, *left_out_notes(self.left_out, self.points), *table.notes, *self.doubts]
        return table

    def warn_of_left_out(self) -> None:
        """Say it on stderr, for a format that has no notes."""
        for note in left_out_notes(self.left_out, self.points):
            log.warning("%s", note)


def left_out_notes(left_out: Mapping[str, Sequence[Point]], shown: Sequence[Point]) -> list[str]:
    """A sentence for each reason. It names each program that is not among the `shown` points, and its main metric."""
    shown_programs = {point.program for point in shown}
    notes = []
    for reason, points in left_out.items():
        note = f"Left out: {count(len(points), 'point')}{',' if len(points) == 1 else ', each'} because {reason}."
        for program, own in split(points, lambda point: point.program).items():
            if shown and program not in shown_programs:
                metrics = list(own[-1].method.main or own[-1].characteristics)
                measures = f", and measures {metrics[0]}" if metrics and own[-1].status == "ok" else ""
                note += f" {program} has {len(own):,} of them{measures}."
        notes.append(note)
    return notes


def best_ranking(
    entrants: Entrants, where: Sequence[str], stated: Sequence[Objective], per: Sequence[str] | None, tolerance: float
) -> Ranking:
    """Each problem's winner and the best of its other groups, with those within `tolerance` percent of them."""
    rows = _chosen(entrants, where)
    (objective,) = chosen_objectives(entrants, rows, stated, 1)
    standings = rank(entrants, rows, [objective], per or (), pooled=per is not None)
    ranking = Ranking(standings.left_out)
    for problem in standings.problems:
        for group in problem.groups:
            for point in group.within(tolerance / 100):
                place = "best" if point is group.winner else f"{group.behind(point):.1%} behind"
                ranking.add(point, rank=place, overall=place_of(problem.overall, point))
        for point in problem.unconfirmed:
            ranking.add(point, rank="unconfirmed", overall="")
    problem_keys, group_keys = _problem_and_group_keys(standings)
    ranking.answers = [*winner_sentences(rows, standings), *_other_decisions(standings, objective)]
    if standings.problems and not ranking.answers:
        ranking.answers = ["No point has a rival: each does work of its own."]
    ranking.doubts = turn_notes(rows, standings)
    ranked = sum(len(problem.overall.points) for problem in standings.problems)
    ranking.note = f"Of {count(ranked, 'ranked point')}, the best {objective.metric}{_each(problem_keys)}"
    if group_keys:
        ranking.note += f": overall, and then{_each(group_keys)}"
    ranking.note += f". Those within {tolerance:g}% of a best are listed too."
    ranking.keys = [*problem_keys, *group_keys, *_settings(rows, standings), rows.metric_key(objective.metric)]
    return ranking


def pareto_ranking(
    entrants: Entrants, where: Sequence[str], stated: Sequence[Objective], per: Sequence[str] | None, pool: bool
) -> Ranking:
    """The Pareto front of each group, and the points within noise of it. `pool` leaves only the groups of `per`."""
    rows = _chosen(entrants, where)
    objectives = chosen_objectives(entrants, rows, stated, 2)
    pooled = pool or per is not None or trades_problems(entrants.rows, objectives)
    standings = rank(entrants, rows, objectives, per or (), pooled, by_circumstances=not pool)
    ranking = Ranking(standings.left_out)
    for problem in standings.problems:
        overall = {point.uid for point in problem.overall.front}
        for group in problem.groups:
            places = {point.uid: "within noise" for point in group.near_front()}
            places |= {point.uid: "yes" for point in group.front}
            for point in group.points:
                if point.uid in places:
                    ranking.add(point, front=places[point.uid], overall="yes" if point.uid in overall else "no")
    problem_keys, group_keys = _problem_and_group_keys(standings)
    aims = " and ".join(goal.aim for goal in objectives)
    ranking.note = f"The front for the {aims}{_each([*problem_keys, *group_keys])}."
    if group_keys:
        ranking.note += f" overall marks the front across every {' and '.join(group_keys)}."
    else:
        ranking.marks.pop("overall", None)
    winners = [problem.overall.winner for problem in standings.problems]
    if any(len({estimated_cases(point, goal.metric) for point in winners}) > 1 for goal in objectives):
        ranking.note += " Points that were scored on different cases share no front."
    elif {*problem_keys, *group_keys}.difference(per or ()) and not pool:
        ranking.note += " --pool gives one front."
    ranked = sum(len(problem.overall.points) for problem in standings.problems)
    on_front = sum(place == "yes" for place in ranking.marks["front"].values())
    ranking.answers = [
        f"{on_front:,} of {count(ranked, 'ranked point')} {'is' if on_front == 1 else 'are'} on a front."
    ]
    ranking.answers += checksum_notes(rows, standings)
    metrics = [rows.metric_key(goal.metric) for goal in objectives]
    ranking.keys = [*problem_keys, *group_keys, *_settings(rows, standings), *metrics]
    return ranking


def _chosen(entrants: Entrants, where: Sequence[str]) -> Rows:
    rows = entrants.rows.where(*where)
    if where and not rows.points:
        raise InputError("no point meets --where.", "See them all: ckflow show experiment points")
    return rows


def _other_decisions(standings: Standings, objective: Objective) -> list[str]:
    """A sentence if `tune` chose points that do not have their groups' best figures."""
    chosen = []
    for group in (group for problem in standings.problems for group in problem.groups):
        for point in group.points:
            is_chosen = point.method.verdict and point.method.verdict.decided
            if is_chosen and list(point.method.objectives) == [objective.metric] and group.behind(point):
                chosen.append(point.uid[:SHORT_UID])
    if not chosen:
        return []
    return [f"tune chose {', '.join(chosen)}, as it takes only a lead that is sure and worth having."]


def _problem_and_group_keys(standings: Standings) -> tuple[list[str], list[str]]:
    """The keys in which the problems differ, and those in which the groups of one problem do."""
    group_keys = [key for problem in standings.problems for key in dividing_keys(problem.groups)]
    return dividing_keys([problem.overall for problem in standings.problems]), list(dict.fromkeys(group_keys))


def _settings(rows: Rows, standings: Standings) -> list[str]:
    ranked = rows.only([point for problem in standings.problems for point in problem.overall.points])
    return [*ranked.problem_keys(), "settings"] if "settings" in ranked.facts else ranked.varying_choices()


def _each(keys: Sequence[str]) -> str:
    return f" for each {' and '.join(keys)}" if keys else ""


def pivot_table(whole: Rows, chosen: Rows, name: str, keys: Sequence[str]) -> Table:
    """A grid of one metric. Whatever else varies becomes a heading of the rows, so that no cell mixes points."""
    if len(keys) not in (2, 3):
        raise InputError("a pivot takes two keys and, if you like, a metric.", "--pivot resolution,multiplier,top1")
    entrants = Entrants(chosen)
    replaced = split(chosen.points, lambda point: entrants.replaced.get(point.uid, ""))
    replaced.pop("", None)
    rows = chosen.only([point for point in entrants.rows.points if point.uid not in entrants.replaced])
    down, across = map(rows.check, keys[:2])
    metric = next(iter([*keys[2:], *rows.main_metrics()]), "")
    if metric not in rows.with_tails:
        raise InputError(f"these points have no metric '{metric}'.", f"They have: {', '.join(rows.metrics) or 'none'}")
    row_keys = [key for key in [*rows.own_keys(rows.telling), *rows.varying_choices()] if key not in (down, across)]
    row_keys.append(down)
    cells = rows.grouped([*row_keys, across])
    lines = sorted({key[:-1] for key in cells}, key=lambda line: [*map(sort_key, line)])
    unit = heading_unit(rows.with_tails[metric].unit)
    outdated = {} if COMMIT in rows.telling else entrants.outdated(rows)
    marks = dict.fromkeys(outdated, "replaced") | dict.fromkeys(rows.suspects, "suspect")
    columns = []
    for number, row_key in enumerate(row_keys):
        columns.append(Column(row_key, [line[number] for line in lines]))
    for value in sorted({key[-1] for key in cells}, key=sort_key):
        latest = [_latest(cells.get((*line, value), [])) for line in lines]
        columns.append(_metric_column(as_text(value), unit, latest, metric, marks))
    label = f"{metric} ({unit})" if unit else metric
    table = Table(columns, f"{name}: {label}, with a column for each {across}")
    shorten_labels(table)
    shown = [point for group in cells.values() if (point := _latest(group))]
    table.notes += [*legend_notes(table), *warning_notes({point.uid: rows.warnings(point) for point in shown}).values()]
    table.notes += left_out_notes(replaced, rows.points)
    if len(rows.points) > 1 and metric in rows.main_metrics()[:1]:
        answer = answer_for(whole, chosen)
        table.answers = answer.sentences
        table.notes += answer.notes
    if len(cells) < len(rows.points):
        table.notes.append("Where a configuration was measured twice, the later point is shown.")
    return table


def _metric_column(
    heading: str, unit: str, points: Sequence[Point | None], metric: str, marks: Mapping[str, str]
) -> Column:
    medians, texts = [], []
    for point in points:
        measured = figure(point, metric)
        medians.append(measured.median if measured else None)
        if point and point.status != "ok":
            texts.append(str(point.status))
        else:
            texts.append(f"{marks.get(point.uid, '') if point else ''} {cell_under(unit, measured)}".strip())
    return Column(heading, medians, texts=texts, is_number=True, is_figure=True)


def _latest(points: Sequence[Point]) -> Point | None:
    return max(points, key=lambda point: point.created, default=None)
