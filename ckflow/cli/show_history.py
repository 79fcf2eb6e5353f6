import gc

import click

from ckflow.cli import options
from ckflow.cli.show_experiment import selection
from ckflow.model.errors import InputError


@click.command(epilog="Example: ckflow show history nightly --where \"benchmark == 'BM_Sort/1024'\"")
@selection
@click.option("--metric", "metrics", multiple=True, callback=options.key_list, metavar="NAME,...", help="[the first]")
def history(name: str | None, where: tuple[str, ...], metrics: list[str], form: str) -> None:
    """The commits at which an experiment's figures changed."""
    from ckflow.analysis.history import steps_of
    from ckflow.analysis.objectives import objective_for
    from ckflow.analysis.rows import Rows
    from ckflow.analysis.series import series_of
    from ckflow.cli.output import print_table
    from ckflow.model.workspace import Workspace
    from ckflow.report.history import history_table
    from ckflow.store.experiments import Store

    gc.set_threshold(5_000_000)  # points hold no cycles, and looking for some in 100,000 takes a second
    stored = Store(Workspace.find()).open(name)
    rows = Rows(stored.points()).where(*where)
    if where and not rows.points:
        raise InputError(f"no point of {stored.name} meets --where.", "See them all: ckflow show experiment points")
    for metric in metrics:
        objective_for(rows, metric, sign=1)  # refuses an unknown name
    every = series_of(rows, list(dict.fromkeys(metrics)))
    if not every:
        raise InputError(
            f"{stored.name} has no point that is ok and was measured at a commit, with no uncommitted change.",
            "Measure some: ckflow run ... --commits OLD..NEW",
        )
    print_table(history_table(stored.name, rows.points, every, steps_of(every), form in ("json", "csv")), form)
