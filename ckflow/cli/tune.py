from typing import Any

import click

from ckflow.cli import options
from ckflow.sweep import DEFAULT_BUDGET, DEFAULT_STRATEGY


@click.command(epilog="Example: ckflow tune gemm -s shape=256x168x2304 --budget 100")
@options.sweep
@options.experiment
@options.objectives
@click.option(
    "--budget",
    default=str(DEFAULT_BUDGET),
    metavar="N|TIME",
    help=f"Trials a problem [{DEFAULT_BUDGET}], or 10m for all.",
)
@click.option(
    "--strategy", type=click.Choice(["guided", "random", "grid"], case_sensitive=False), default=DEFAULT_STRATEGY
)
@click.option("--seed", type=int, default=0, metavar="N")
@options.splitting
@options.scheduler
@options.tls
@options.yes
@options.output_format
def tune(yes: bool, form: str, **given: Any) -> int:
    """Search a program's choices for the best configuration.

    By default it seeks the best value of the program's first metric. Several objectives give a Pareto front.
    For a compiled program with nothing else to tune, or with -s flags=auto, it searches the compiler's flags.
    """
    from ckflow.analysis.rows import Rows
    from ckflow.cli.output import print_points, print_tables
    from ckflow.report.text.tuning import flag_settings, tune_tables
    from ckflow.tuning import tuner
    from ckflow.tuning.results import no_winner
    from ckflow.util.workspace import Workspace

    _, stored, results = tuner.tune_request(Workspace.find(), options.make_request(**given), options.consent(yes))
    tables = tune_tables(results, stored.name)
    if form in ("json", "csv"):
        print_points(Rows(stored.points(), kept=results[-1].kept if results else None), form)
    else:
        print_tables(tables, form, None)
    if form == "table":
        for line in flag_settings(results):
            click.echo(line)
    if not any(result.winner for result in results):
        raise no_winner(results, f"ckflow show experiment points {stored.name}")
    return 0
