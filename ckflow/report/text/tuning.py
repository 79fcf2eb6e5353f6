"""What `tune` prints."""

import itertools
from collections.abc import Sequence
from shlex import quote

from ckflow.analysis.rows import Rows, figure, known_figure
from ckflow.report.text.overview import points_table
from ckflow.report.text.points import SHORT_UID, age_text, factors_text, figure_phrase, figure_text, ratio_text
from ckflow.report.text.table import Column, Table
from ckflow.schema.choices import FLAGS
from ckflow.schema.values import describe
from ckflow.tuning.results import TuneResult
from ckflow.util.notices import count

_NO_DEFAULT = " The default failed or was ruled out, so there is no gain to give."


def tune_tables(results: Sequence[TuneResult], experiment: str) -> list[Table]:
    """The winners for one objective, or the Pareto fronts for several."""
    tables = []
    for _, group in itertools.groupby(results, key=lambda result: (result.program, result.target)):
        together = list(group)
        if len(together[0].objectives) == 1:
            tables.append(_winners_table(together))
        else:
            tables += [_front_table(result) for result in together if result.front]
    if tables:
        tables[-1].notes.append(f"Every trial is a point: ckflow show experiment points {quote(experiment)}")
    return tables


def flag_settings(results: Sequence[TuneResult]) -> list[str]:
    """A line to paste for each winner among the compiler's flags. A table would wrap them, even within a flag."""
    lines = []
    for result in results:
        if result.searches_flags and len(result.objectives) == 1 and result.winner and result.replaces_default:
            flags = str(result.winner.choices[FLAGS])
            if "," in flags:
                flags = '"' + flags.replace('"', '""') + '"'
            lines.append(f"The flags of {result.winner.uid[:SHORT_UID]}: -s {quote(f'{FLAGS}={flags}')}")
    return lines


def _front_table(result: TuneResult) -> Table:
    rows = Rows(result.front, kept=result.kept)
    keys = [rows.own_key("uid"), *rows.varying_choices(), *(rows.metric_key(goal.metric) for goal in result.objectives)]
    table = points_table(rows, f"Pareto front of {len(result.tried)} trials", keys)
    table.notes.extend(result.notes)
    return table


def _winners_table(results: Sequence[TuneResult]) -> Table:
    metric = results[0].objectives[0].metric
    problems = [result.fixed for result in results]
    varying = [name for name, value in problems[0].items() if any(other.get(name) != value for other in problems)]
    defaults = [figure(result.default, metric) for result in results]
    winners = [figure(result.winner, metric) for result in results]
    unit = next((measured.unit for measured in winners if measured), "")
    columns = [
        Column("winner", [_settings(result) for result in results]),
        Column("default", [*map(figure_text, defaults)], unit, is_number=True, is_figure=True),
        Column(metric, [*map(figure_text, winners)], unit, is_number=True, is_figure=True),
        Column("gain", [_gain(result) for result in results], is_number=True, is_figure=True),
        Column("uid", [result.winner.uid[:SHORT_UID] if result.winner else None for result in results]),
    ]
    kept = {result.winner.uid: result for result in results if result.winner and result.winner.uid in result.kept}
    if kept:
        winning = [result.winner for result in results]
        columns.append(Column("kept", [age_text(point) if point and point.uid in kept else "" for point in winning]))
    if varying:
        names = [" ".join(str(problem.get(name, "")) for name in varying) for problem in problems]
        columns.insert(0, Column(" ".join(varying), names))
    title = f"{results[0].program} on {results[0].target}"
    # A `select` hook may have settled or dropped some of the fixed choices.
    used = results[0].winner.choices if results[0].winner else problems[0]
    if shared := describe({name: used[name] for name in problems[0] if name in used and name not in varying}):
        title += f" with {shared}"
    if trials := sum(len(result.tried) for result in results):
        title += f": {trials} trials"
    how, beside = "in turn", " with"
    if any(result.winner and result.winner.method.duration for result in results):
        how, beside = "one after another", ", and so was"
    notes = [f"The leaders were measured again, {how}."]
    if any(result.default for result in results):
        notes = [f"The leaders were measured again, {how}{beside} the default. Gains have their 95% interval."]
    for what in dict.fromkeys(what for uid, result in kept.items() for what in result.kept[uid]):
        notes.append(f"Not checked: {what}.")
    for result in results:
        problem = describe({name: value for name, value in result.fixed.items() if name in varying})
        notes += [f"{problem}: {note}" if problem else note for note in result.notes]
    if any(result.is_used_later and result.replaces_default for result in results):
        notes.append("Later runs use these winners, unless given --no-tuned.")
    return Table(columns, title, notes, [_answer(results)])


def _answer(results: Sequence[TuneResult]) -> str:
    """What tuning gained, over all the problems."""
    metric = results[0].objectives[0].metric
    failed = sum(point.status != "ok" for result in results for point in result.tried)
    failures = f" {count(failed, 'trial')} failed." if failed else ""
    if len(results) == 1:
        (result,) = results
        if not result.winner:
            return f"There is no winner.{failures}"
        if not result.replaces_default:
            return f"The default stays: no candidate's {metric} is surely better, and by enough to matter.{failures}"
        if not result.gain:
            text = f"The winner's {metric} is {figure_phrase(known_figure(result.winner, metric))}."
            return f"{text}{'' if result.default else _NO_DEFAULT}{failures}"
        return f"In {metric}, the winner's gain over the default is {ratio_text(result.gain)}.{failures}"
    new = [result for result in results if result.replaces_default]
    text = f"{len(new):,} of {count(len(results), 'problem')} got a new winner"
    if gains := [result.gain.value for result in new if result.gain]:
        text += f", with a gain in {metric} of {factors_text(gains)} over the default"
    if lacking := sum(result.winner is not None and not result.default for result in results):
        text += f". In {lacking:,}, the default gave no figure"
    return f"{text}.{failures}"


def _settings(result: TuneResult) -> str:
    if not result.winner:
        return "none" if any(point.status == "ok" for point in result.tried) else "none worked"
    chosen = describe({name: value for name, value in result.winner.choices.items() if name in result.searched})
    chosen = result.winner.details.settings() or chosen
    if result.searches_flags:
        chosen = str(result.winner.choices[FLAGS])
    if result.winner is result.default:
        return f"the default: {chosen}" if chosen else "the default"
    return chosen or "tuned parts"


def _gain(result: TuneResult) -> str:
    return "" if not result.gain or result.winner is result.default else ratio_text(result.gain)
