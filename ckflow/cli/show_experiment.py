"""`show experiment` and `show history`."""

import gc
from typing import TYPE_CHECKING

import click

from ckflow.cli import completion, options
from ckflow.util.errors import InputError

if TYPE_CHECKING:
    from ckflow.analysis.rows import Rows
    from ckflow.store.experiments import Experiment

selection = options.combine(
    click.argument("name", shell_complete=completion.experiments, required=False), options.where, options.output_format
)
per = click.option("--per", metavar="KEY,...", help="Rank within each value of these keys. '' pools choices.")


def _select(name: str | None) -> "tuple[Experiment, Rows]":
    from ckflow.analysis.rows import Rows
    from ckflow.store.experiments import Store
    from ckflow.util.workspace import Workspace

    stored = Store(Workspace.find()).open(name)
    return stored, Rows(stored.points())


def _keys_or_none(given: str | None) -> list[str] | None:
    return None if given is None else options.keys_in(given)


@click.group(epilog="Example: ckflow show experiment points --sort latency_ms")
def experiment() -> None:
    """An experiment's points. With no name, the latest experiment's."""


@experiment.command(epilog="Example: ckflow show experiment points --where 'batch_size == 1' --sort latency_ms")
@selection
@options.arrangement
@click.option("--pivot", callback=options.key_list, metavar="ROWS,COLUMNS[,METRIC]", help="One metric, as a grid.")
def points(
    name: str | None, where: tuple[str, ...], sort: list[str], columns: list[str], pivot: list[str], form: str
) -> None:
    """The choices that vary and the main metrics."""
    from ckflow.cli.output import print_points, print_table
    from ckflow.report.text.rankings import pivot_table

    stored, whole = _select(name)
    rows = whole.where(*where)
    if form in ("table", "markdown") and len({point.created for point in rows.points}) < len(rows.points):
        # Some have no order of their own, as in many imports.
        rows.sort([*rows.own_keys(rows.telling), *rows.varying_choices()])
    rows.sort(sort)
    if pivot:
        print_table(pivot_table(whole, rows, stored.name, pivot), form)
    else:
        print_points(rows, form, stored.name, columns, stored.columns(), whole=whole)


@experiment.command(epilog="Example: ckflow show experiment best --maximize gflops --per shape --tolerance 5")
@selection
@options.arrangement
@options.objectives
@per
@click.option(
    "--tolerance", type=click.FloatRange(0, 1e6), default=2, metavar="PERCENT", help="List those this near. [2]"
)
def best(
    name: str | None,
    where: tuple[str, ...],
    sort: list[str],
    columns: list[str],
    minimize: list[str],
    maximize: list[str],
    per: str | None,
    tolerance: float,
    form: str,
) -> None:
    """The winner of each problem, such as each shape, and the best on each target or library."""
    from ckflow.analysis.entrants import Entrants
    from ckflow.analysis.ranking import stated_objectives
    from ckflow.cli.output import print_ranking
    from ckflow.report.text.rankings import best_ranking

    stored, rows = _select(name)
    stated = stated_objectives(minimize, maximize)
    if len(stated) > 1:
        raise click.UsageError("best takes one objective. For several: ckflow show experiment pareto")
    entrants = Entrants(rows)
    ranking = best_ranking(entrants, where, stated, _keys_or_none(per), tolerance)
    print_ranking(entrants.rows, ranking, form, stored.name, sort, columns)


@experiment.command(epilog="Example: ckflow show experiment pareto --metrics latency_ms,top1")
@selection
@options.arrangement
@click.option("--metrics", callback=options.key_list, metavar="A,B", help="Each in its own direction. [the first two]")
@options.objectives
@per
@click.option("--pool", is_flag=True, help="One front over all devices, libraries and data sets.")
def pareto(
    name: str | None,
    where: tuple[str, ...],
    sort: list[str],
    columns: list[str],
    metrics: list[str],
    minimize: list[str],
    maximize: list[str],
    per: str | None,
    pool: bool,
    form: str,
) -> None:
    """The points that no other beats in every metric, and those that noise cannot tell from them."""
    from ckflow.analysis.entrants import Entrants
    from ckflow.analysis.ranking import Objective, stated_objectives
    from ckflow.cli.output import print_ranking
    from ckflow.report.text.rankings import pareto_ranking

    stored, rows = _select(name)
    stated = [*(Objective(metric, 0) for metric in metrics), *stated_objectives(minimize, maximize)]
    entrants = Entrants(rows)
    ranking = pareto_ranking(entrants, where, stated, _keys_or_none(per), pool)
    print_ranking(entrants.rows, ranking, form, stored.name, sort, columns)


@click.command(epilog="Example: ckflow show history nightly --where \"benchmark == 'BM_Sort/1024'\"")
@selection
@click.option("--metric", "metrics", multiple=True, callback=options.key_list, metavar="NAME,...", help="[the first]")
@options.policy
def history(
    name: str | None,
    where: tuple[str, ...],
    metrics: list[str],
    form: str,
    allowed: float | None,
    use_file: bool,
    fail_if_inconclusive: bool,
) -> None:
    """The commits at which an experiment's figures changed.

    As a gate, it fails while a result is worse than its best level since its last accepted commit.
    """
    from ckflow.analysis.history.accepted import Acceptances
    from ckflow.analysis.history.commits import checked_out_commit
    from ckflow.analysis.history.gate import gate_history
    from ckflow.analysis.history.record import Record, history_of
    from ckflow.analysis.policy import accepting_policy, gate_policy
    from ckflow.analysis.ranking import objective_for
    from ckflow.analysis.rows import Rows
    from ckflow.cli.output import print_table
    from ckflow.report.text.history import history_table, left_out_notes, unplaced_notes
    from ckflow.report.text.history_gate import history_gate_error, history_pass_lines
    from ckflow.store.experiments import Store
    from ckflow.store.gaps import failed_files, gap_notes
    from ckflow.util.notices import log
    from ckflow.util.workspace import Workspace

    gc.set_threshold(5_000_000)  # points hold no cycles, and looking for some in 100,000 takes a second
    policy = gate_policy(allowed, use_file, fail_if_inconclusive)
    stored = Store(Workspace.find()).open(name)
    whole = Rows(stored.points())
    rows = whole.where(*where)
    if where and not rows.points:
        raise InputError(f"no point of {stored.name} meets --where.", "See them all: ckflow show experiment points")
    for metric in metrics:
        objective_for(rows, metric, sign=1)  # refuses an unknown name
    record = Record(whole)
    found = history_of(record, rows.points, list(dict.fromkeys(metrics)), policy)
    if not found.series:
        raise InputError(
            " ".join([f"{stored.name} has no point that is ok and stands for a commit.", *left_out_notes(found)]),
            "Measure some: ckflow run ... --commits OLD..NEW",
        )
    for_programs = form in ("json", "csv")
    acceptances = Acceptances(policy or accepting_policy(), record, found.series)
    table = history_table(stored.name, found, for_programs, acceptances)
    if not policy:  # a gate says this itself
        table.notes = [*table.notes, *unplaced_notes(acceptances.unplaced)]
    if form == "markdown":  # it is passed on without the warning
        table.notes = [*table.notes, *gap_notes(stored.folder)]
    print_table(table, form)
    for note in table.notes if for_programs else ():
        log.info("%s", note)
    if policy:
        gate = gate_history(record, rows, found, policy, checked_out_commit())
        if error := history_gate_error(gate, [*stored.unreadable(whole.points), *failed_files(stored.folder)]):
            raise error
        for line in history_pass_lines(gate):
            log.info("%s", line)
