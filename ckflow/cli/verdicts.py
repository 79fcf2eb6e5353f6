"""What `tune` prints."""

from collections.abc import Sequence
from shlex import quote

from ckflow.analysis.rows import Rows, figure
from ckflow.experiment.searching import TuneResult
from ckflow.experiment.tuning import Tuned
from ckflow.model.values import describe
from ckflow.report.comparison import ratio_text
from ckflow.report.points import SHORT_UID, figure_text, points_table
from ckflow.report.table import Column, Table


def verdict_tables(results: Sequence[Tuned], experiment: str) -> list[Table]:
    tables = []
    for result in results:
        if len(result.objectives) == 1:
            tables.append(_winners_table(result))
            continue
        for verdict in result.verdicts:
            rows = Rows(verdict.front)
            keys = ["uid", *rows.varying_choices(), *(objective.metric for objective in result.objectives)]
            tables += [points_table(rows, f"Pareto front of {verdict.trials} trials", keys)] if verdict.front else []
    for table in tables[-1:]:
        table.notes.append(f"Every trial is a point: ckflow show experiment points {quote(experiment)}")
    return tables


def _winners_table(result: Tuned) -> Table:
    metric, verdicts = result.objectives[0].metric, result.verdicts
    fixed = [verdict.problem.fixed for verdict in verdicts]
    varying = [name for name in fixed[0] if any(other.get(name) != fixed[0][name] for other in fixed)]
    figures = [
        [figure(point, metric) for point in points]
        for points in ([verdict.default for verdict in verdicts], [verdict.winner for verdict in verdicts])
    ]
    unit = next((measured.unit for measured in figures[1] if measured), "")
    columns = [
        *([Column("problem", [" ".join(str(one.get(name, "")) for name in varying) for one in fixed])] * bool(varying)),
        Column("winner", [_settings(verdict) for verdict in verdicts]),
        Column("default", [*map(figure_text, figures[0])], unit, is_number=True),
        Column(metric, [*map(figure_text, figures[1])], unit, is_number=True),
        Column("gain", [_gain(verdict) for verdict in verdicts], is_number=True),
        Column("uid", [verdict.winner and verdict.winner.uid[:SHORT_UID] for verdict in verdicts]),
    ]
    shared = describe({name: value for name, value in fixed[0].items() if name not in varying})
    trials = sum(verdict.trials for verdict in verdicts)
    title = (
        f"{result.program} on {result.target}" + f" with {shared}" * bool(shared) + f": {trials} trials" * bool(trials)
    )
    notes = ["The leaders were measured again, in turn with the default. Gains have their 95% interval."]
    return Table(columns, title, notes + ["Later runs use these winners, unless given --no-tuned."] * result.is_kept)


def _settings(verdict: TuneResult) -> str:
    if not verdict.winner:
        return "none worked"
    axes = verdict.problem.space.axes
    chosen = describe({name: value for name, value in verdict.winner.choices.items() if len(axes.get(name, ())) > 1})
    chosen = verdict.winner.details.get("settings", chosen)
    return f"the default{': ' * bool(chosen)}{chosen}" if verdict.winner is verdict.default else chosen or "tuned parts"


def _gain(verdict: TuneResult) -> str:
    return "" if not verdict.gain or verdict.winner is verdict.default else ratio_text(verdict.gain)
