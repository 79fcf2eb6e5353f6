"""What `tune` prints."""

from collections.abc import Sequence
from shlex import quote

from ckflow.analysis.rows import Rows, figure
from ckflow.report.text.comparison import ratio_text
from ckflow.report.text.points import SHORT_UID, figure_text, points_table
from ckflow.report.text.table import Column, Table
from ckflow.schema.choices import FLAGS
from ckflow.schema.values import describe
from ckflow.tuning.search import TuneResult
from ckflow.tuning.tuner import Tuned


def tune_tables(searches: Sequence[Tuned], experiment: str) -> list[Table]:
    """The winners for one objective, or the Pareto fronts for several."""
    tables = []
    for tuned in searches:
        if len(tuned.objectives) == 1:
            tables.append(_winners_table(tuned))
            continue
        for result in tuned.results:
            if result.front:
                rows = Rows(result.front)
                keys = ["uid", *rows.varying_choices(), *(objective.metric for objective in tuned.objectives)]
                tables.append(points_table(rows, f"Pareto front of {result.trials} trials", keys))
    if tables:
        tables[-1].notes.append(f"Every trial is a point: ckflow show experiment points {quote(experiment)}")
    return tables


def flag_settings(searches: Sequence[Tuned]) -> list[str]:
    """A line to paste for each winner among the compiler's flags. A table would wrap them, even within a flag."""
    lines = []
    for tuned in searches:
        if len(tuned.objectives) > 1:
            continue
        for result in tuned.results:
            if result.problem.searches_flags and result.winner and result.replaces_default:
                flags = str(result.winner.choices[FLAGS])
                if "," in flags:
                    flags = '"' + flags.replace('"', '""') + '"'
                lines.append(f"The flags of {result.winner.uid[:SHORT_UID]}: -s {quote(f'{FLAGS}={flags}')}")
    return lines


def _winners_table(tuned: Tuned) -> Table:
    metric, results = tuned.objectives[0].metric, tuned.results
    problems = [result.problem.fixed for result in results]
    varying = [name for name, value in problems[0].items() if any(other.get(name) != value for other in problems)]
    defaults = [figure(result.default, metric) for result in results]
    winners = [figure(result.winner, metric) for result in results]
    unit = next((measured.unit for measured in winners if measured), "")
    columns = [
        Column("winner", [_settings(result) for result in results]),
        Column("default", [*map(figure_text, defaults)], unit, is_number=True),
        Column(metric, [*map(figure_text, winners)], unit, is_number=True),
        Column("gain", [_gain(result) for result in results], is_number=True),
        Column("uid", [result.winner.uid[:SHORT_UID] if result.winner else None for result in results]),
    ]
    if varying:
        names = [" ".join(str(problem.get(name, "")) for name in varying) for problem in problems]
        columns.insert(0, Column("problem", names))
    title = f"{tuned.program} on {tuned.target}"
    # A `select` hook may have settled or dropped some of the fixed choices.
    used = results[0].winner.choices if results[0].winner else problems[0]
    if shared := describe({name: used[name] for name in problems[0] if name in used and name not in varying}):
        title += f" with {shared}"
    if trials := sum(result.trials for result in results):
        title += f": {trials} trials"
    notes = ["The leaders were measured again, in turn with the default. Gains have their 95% interval."]
    for result in results:
        problem = describe({name: value for name, value in result.problem.fixed.items() if name in varying})
        notes += [f"{problem}: {note}" if problem else note for note in result.notes]
    if tuned.is_kept and any(result.replaces_default for result in results):
        notes.append("Later runs use these winners, unless given --no-tuned.")
    return Table(columns, title, notes)


def _settings(result: TuneResult) -> str:
    if not result.winner:
        return "none worked"
    axes = result.problem.space.axes
    chosen = describe({name: value for name, value in result.winner.choices.items() if len(axes.get(name, ())) > 1})
    chosen = result.winner.details.settings() or chosen
    if result.problem.searches_flags:
        chosen = str(result.winner.choices[FLAGS])
    if result.winner is result.default:
        return f"the default: {chosen}" if chosen else "the default"
    return chosen or "tuned parts"


def _gain(result: TuneResult) -> str:
    return "" if not result.gain or result.winner is result.default else ratio_text(result.gain)
