"""Who won, by how much and how surely, in sentences. analysis/standings.py decides it."""

import itertools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from ckflow.analysis.current import COPIED
from ckflow.analysis.entrants import FAILED, POOLED, SUSPECT, Entrants
from ckflow.analysis.history.commits import COMMIT
from ckflow.analysis.rows import Rows, known_figure
from ckflow.analysis.standings import Standing, Standings, chosen_objectives, rank
from ckflow.report.text.labels import short_labels
from ckflow.report.text.points import (
    SHORT_UID,
    column_for,
    factor_text,
    factors_text,
    figure_phrase,
    ratio_text,
    turn_advice,
    warning_kind,
)
from ckflow.schema.point import Point
from ckflow.util.errors import InputError
from ckflow.util.notices import count

#: With more problems, one sentence sums them up.
MOST_SENTENCES = 3
#: A point whose choices take more characters is named by its id.
LONGEST_NAME = 90
#: A table of more points is not ranked unasked, since each rival takes a statistical test.
MOST_RANKED = 2000
UNJUDGED = "by one run"
_BRIEF_PLACES = {"best, no clear lead": "tied", "within noise": "tied"}


@dataclass
class Answer:
    """What a table of one program's points says about them as a whole."""

    sentences: list[str] = field(default_factory=list)
    #: How far behind the winner of its problem each point is, by its id.
    behind: dict[str, str] = field(default_factory=dict)
    #: What `behind` is measured against.
    legend: str = ""
    notes: list[str] = field(default_factory=list)


def answer_for(whole: Rows, chosen: Rows) -> Answer:
    """The answer for some of an experiment's points, by their first main metric."""
    if len(whole.points) > MOST_RANKED:
        return Answer(notes=[f"For a ranking of over {MOST_RANKED:,} stored points: ckflow show experiment best"])
    if COMMIT in chosen.telling:
        return Answer(notes=["For the commits that changed a figure: ckflow show history"])
    if not chosen.metrics:
        return Answer()
    entrants = Entrants(whole)
    uids = {point.uid for point in chosen.points}
    rows = entrants.rows.only([point for point in entrants.rows.points if point.uid in uids])
    rows.chosen_by = chosen.chosen_by
    try:
        (objective,) = chosen_objectives(entrants, rows, (), 1)
        standings = rank(entrants, rows, [objective])
    except InputError as error:
        sound = [point for point in rows.points if not entrants.fault(point) and point.uid not in entrants.replaced]
        reason = error.message
        if not any(rows.metrics[name].better for name in rows.main_metrics()):
            reason = "no metric says which way is better. Say it: ckflow show experiment best --minimize METRIC"
        return Answer(_range_sentences(rows, sound, rows.main_metrics()), notes=[f"Not ranked: {reason}"])

    answer = Answer(winner_sentences(rows, standings))
    contests = _contests(standings)
    for overall in contests:
        for point in overall.points:
            place = place_of(overall, point)
            brief = _BRIEF_PLACES.get(place) or place.replace(" behind", "")
            answer.behind[point.uid] = brief.replace(f", {UNJUDGED}", "?")
    if contests:
        keys = dividing_keys([problem.overall for problem in standings.problems])
        answer.legend = f"behind: the factor by which {objective.metric} trails the best"
        answer.legend += f" of the same {' and '.join(keys)}." if keys else "."
        if "tied" in answer.behind.values():
            answer.legend += " The best is among the tied, which noise cannot tell apart."
        if any(place.endswith("?") for place in answer.behind.values()):
            answer.legend += " ? marks a place that one run cannot settle."
        answer.notes += turn_notes(rows, standings)
    # A figure that has no direction may still be the one that the user came for.
    ranked = [point for problem in standings.problems for point in problem.overall.points]
    earlier = itertools.takewhile(lambda name: not rows.metrics[name].better, rows.main_metrics())
    unranked = [name for name in earlier if name != objective.metric and not rows.holds_setting(name)]
    answer.sentences[:0] = _range_sentences(rows, ranked, unranked if contests else [*unranked, objective.metric])
    for reason, points in standings.left_out.items():
        if answer.sentences and reason not in (FAILED, SUSPECT):
            # Saved runs of one result look alike, so the older ones are marked even where nothing is ranked.
            if contests or reason in (POOLED, COPIED):
                answer.behind |= {point.uid: "unranked" for point in points}
            answer.notes.append(f"Not ranked: {count(len(points), 'point')}, because {reason}.")
    if answer.sentences and POOLED in standings.left_out:
        answer.sentences.append(
            "Those are pooled from the saved runs of each result, where the table has a row for each."
        )
    if answer.sentences and (suspect := standings.left_out.get(SUSPECT)):
        answer.sentences.append(f"That leaves out {count(len(suspect), 'suspect point')}.")
    return answer


def failure_sentence(points: Sequence[Point]) -> str:
    """How many points failed, and how. Nothing if none did."""
    statuses = Counter(point.status for point in points if point.status != "ok")
    if not statuses:
        return ""
    kinds = ", ".join(f"{times:,} {status}" if len(statuses) > 1 else status for status, times in statuses.items())
    return f"{statuses.total():,} of {count(len(points), 'point')} failed: {kinds}."


def place_of(overall: Standing, point: Point) -> str:
    """A point's place among its rivals, in a few words."""
    if point is overall.winner:
        if not overall.tied:
            return "best"
        is_judged = any(overall.leads[rival.uid].is_judged for rival in overall.tied)
        return "best, no clear lead" if is_judged else f"best, {UNJUDGED}"
    lead = overall.leads[point.uid]
    place = f"{factor_text(lead.gain.value)}x behind" if lead.gain else "behind"
    if not lead.is_judged:
        return f"{place}, {UNJUDGED}"
    if not lead.is_sure:
        is_same = not overall.behind(point) and known_figure(point, overall.objectives[0].metric).exact
        return "same" if is_same else "within noise"
    return place


def dividing_keys(standings: Sequence[Standing]) -> list[str]:
    """The keys in which some problems, or some groups of one, differ."""
    labels = [dict(standing.labels) for standing in standings]
    keys = dict.fromkeys(key for own in labels for key in own)
    return [key for key in keys if any(own.get(key) != labels[0].get(key) for own in labels)]


def winner_sentences(rows: Rows, standings: Standings) -> list[str]:
    """Who won each problem that has rivals, and what speaks against taking that at its word."""
    contests = _contests(standings)
    if not contests:
        return []
    names = _Names(rows, standings)
    if len(contests) <= MOST_SENTENCES:
        sentences = [_winner_sentence(overall, names) for overall in contests]
    else:
        sentences = [_tally_sentence(contests, len(standings.problems), names)]
    return [*sentences, *_caveats(rows, contests, names), *checksum_notes(rows, standings)]


def turn_notes(rows: Rows, standings: Standings) -> list[str]:
    """A note if a change in the machine could have made a lead."""
    unsafe = [overall for overall in _contests(standings) if overall.may_owe_lead_to_machine()]
    if not unsafe:
        return []
    which, advice = _Names(rows, standings).where(unsafe), turn_advice(unsafe[0].points[:2])
    return [f"The best two{which} did not take turns, so a change in the machine may have made the lead. {advice}"]


def checksum_notes(rows: Rows, standings: Standings) -> list[str]:
    """A sentence if some rivals may not do the same work."""
    unlike = [overall for overall in _contests(standings) if overall.differing_checksums()]
    if not unlike:
        return []
    which, checksums = _Names(rows, standings).where(unlike), ", ".join(unlike[0].differing_checksums())
    return [f"The rivals{which} differ in {checksums}, so they may not do the same work."]


def _contests(standings: Standings) -> list[Standing]:
    return [problem.overall for problem in standings.problems if len(problem.overall.points) > 1]


class _Names:
    """Names points by what tells them from their rivals, and problems by what tells them apart."""

    def __init__(self, rows: Rows, standings: Standings) -> None:
        self._rows = rows.only([point for problem in standings.problems for point in problem.overall.points])
        self.problem_keys = dividing_keys([problem.overall for problem in standings.problems])
        self._keys = [*self._rows.own_keys(self._rows.telling), *self._rows.varying_choices()]
        self._texts = _texts_by_key(self._rows, [*self._keys, *self.problem_keys])

    def of_point(self, point: Point, rivals: Sequence[Point]) -> str:
        keys = [key for key in self._keys if len({self._texts[key][rival.uid] for rival in rivals}) > 1]
        return _name(point, keys, self._texts)

    def where(self, meant: Sequence[Standing]) -> str:
        """Words that say which problems are meant, if there are several."""
        first = self.of_problem(meant[0])
        more = f" and in {count(len(meant) - 1, 'more problem')}" if len(meant) > 1 else ""
        return f" for {first}{more}" if first else more

    def of_problem(self, overall: Standing) -> str:
        own = [key for key, _ in overall.labels if key in self.problem_keys]
        return " ".join(f"{key}={self._texts[key][overall.winner.uid]}" for key in own)


def _texts_by_key(rows: Rows, keys: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each key, each point's value as a table shows it, by the point's id."""
    uids = [point.uid for point in rows.points]
    return {key: dict(zip(uids, short_labels(column_for(rows, key).cells()), strict=True)) for key in keys}


def _name(point: Point, keys: Sequence[str], texts: dict[str, dict[str, str]]) -> str:
    name = " ".join(f"{key}={texts[key][point.uid]}" for key in keys if texts[key][point.uid])
    return name if 0 < len(name) <= LONGEST_NAME and "…" not in name.split() else point.uid[:SHORT_UID]


def _winner_sentence(overall: Standing, names: _Names) -> str:
    winner, second, *_ = overall.points
    text = f"{names.of_point(winner, overall.points)} has the {overall.objectives[0].aim}"
    if problem := names.of_problem(overall):
        text += f" for {problem}"
    elif names.problem_keys:
        text += " where no problem is stated"
    tied = [names.of_point(rival, overall.points) for rival in overall.tied if overall.leads[rival.uid].is_judged]
    if len(tied) > 1:
        return f"{text}, but it cannot be told from {len(tied):,} others, such as {tied[0]}."
    if tied:
        return f"{text}, but it cannot be told from {tied[0]}."
    gain = overall.leads[second.uid].gain
    text += f", {f'{ratio_text(gain)} ' if gain else ''}ahead of {names.of_point(second, overall.points)}."
    return f"{text} A verdict needs several runs of each." if overall.tied else text


def _tally_sentence(contests: Sequence[Standing], problems: int, names: _Names) -> str:
    """Which settings won most often, where there are many problems."""
    text = f"{problems:,} problems have a ranked point, one for each {' and '.join(names.problem_keys)}."
    if alone := problems - len(contests):
        text += f" In {alone:,}, one point has no rival that can be ranked."
    clear = [overall for overall in contests if not overall.tied]
    if unclear := len(contests) - len(clear):
        text += f" In {unclear:,}, no lead is sure."
    if not clear:
        return text
    wins = Counter(names.of_point(overall.winner, overall.points) for overall in clear)
    named = wins.most_common(MOST_SENTENCES)
    parts = [f"{name} in {count(won, 'problem')}" for name, won in named]
    if rest := len(clear) - sum(won for _, won in named):
        parts.append(f"others in {rest:,}")
    gains = [gain.value for overall in clear if (gain := overall.leads[overall.points[1].uid].gain)]
    lead = f", {factors_text(gains)} ahead of the second" if len(gains) == len(clear) else ""
    return f"The {contests[0].objectives[0].aim} is that of {', '.join(parts)}{lead}. {text}"


def _caveats(rows: Rows, contests: Sequence[Standing], names: _Names) -> list[str]:
    """What a reader of the first lines alone must know about the winners and their nearest rivals."""
    caveats = []
    if outscored := [overall for overall in contests if overall.better_scores()]:
        scores = " and ".join(outscored[0].better_scores())
        caveats.append(f"But a rival has a better {scores} than the winner{names.where(outscored)}.")
    if unlike := [overall for overall in contests if overall.unlike_scores()]:
        scores = " and ".join(unlike[0].unlike_scores())
        caveats.append(f"The rivals{names.where(unlike)} have {scores} from different cases, which is no fair test.")
    leaders = [point for overall in contests for point in overall.points[:2]]
    if kinds := dict.fromkeys(warning_kind(warning) for point in leaders for warning in rows.warnings(point)):
        caveats.append(f"Warnings on the best two: {', '.join(kinds)}.")
    return [" ".join(caveats)] if caveats else []


def _range_sentences(rows: Rows, points: Sequence[Point], metrics: Sequence[str]) -> list[str]:
    """The ends of the first metric that varies, for points that have no winner, as they may do different work."""
    own = rows.only(points)
    keys = [*own.own_keys(own.telling), *own.varying_choices()]
    for metric in sorted((name for name in metrics if name in own.with_tails), key=own.holds_setting):
        figures = [(measured, point) for point in points if (measured := own.figure(point, metric))]
        figures.sort(key=lambda pair: pair[0].median)
        if len({measured.unit for measured, _ in figures}) == 1 and figures[0][0].median < figures[-1][0].median:
            texts = _texts_by_key(own, keys)
            ends = [f"{figure_phrase(one)} for {_name(point, keys, texts)}" for one, point in (figures[0], figures[-1])]
            return [f"{metric} goes from {ends[0]} to {ends[1]}."]
    return []
