import math
import re
from typing import Any

import click

from ckflow.cli import options


def _read_budget(_context: click.Context, _option: click.Parameter, text: str | None) -> dict[str, float]:
    if text is None:
        return {}
    match = re.fullmatch(r"([1-9]\d{0,8})|(\d{1,6}(?:\.\d+)?) ?(s|m|min|h)", text.strip().lower())
    if not match:
        raise click.BadParameter("give a number of trials, such as 100, or a time, such as 90s, 10m or 2h.")
    if match[1]:
        return {"evaluations": int(match[1])}
    return {"evaluations": math.inf, "seconds": float(match[2]) * {"s": 1, "m": 60, "h": 3600}[match[3][0]]}


@click.command(epilog="Example: ckflow tune gemm -s shape=256x168x2304 --budget 100")
@options.sweep
@options.experiment
@options.objectives
@click.option("--budget", callback=_read_budget, metavar="N|TIME", help="Trials a problem [60], or 10m for all.")
@click.option("--strategy", type=click.Choice(["guided", "random", "grid"], case_sensitive=False), default="guided")
@click.option("--seed", type=int, default=0, metavar="N")
@options.splitting
@options.scheduler
@options.tls
@options.yes
@options.output_format
def tune(
    experiment: str | None,
    minimize: list[str],
    maximize: list[str],
    budget: dict[str, float],
    strategy: str,
    seed: int,
    split: bool,
    unlike: bool,
    scheduler: str,
    yes: bool,
    form: str,
    **given: Any,
) -> int:
    """Search a program's choices for the best configuration.

    By default it seeks the best value of the program's first metric. Several objectives give a Pareto front.
    """
    from ckflow.analysis.objectives import stated_objectives
    from ckflow.analysis.rows import Rows
    from ckflow.cli.output import print_points, print_tables
    from ckflow.cli.tune_tables import tune_tables
    from ckflow.experiment import tuning
    from ckflow.experiment.searching import Tuning
    from ckflow.experiment.sweep import make_sweep
    from ckflow.experiment.targets import DispatchOptions
    from ckflow.model.errors import CkflowError
    from ckflow.model.workspace import Workspace
    from ckflow.store.experiments import Store

    workspace = Workspace.find()
    tls = {name: given.pop(name) for name in ("ca_file", "cert", "key")}
    dispatch = DispatchOptions(options.consent(yes), split, unlike, scheduler, tls)
    sweep = make_sweep(workspace, options.make_request(**given))
    how = Tuning(stated_objectives(minimize, maximize), strategy, seed, **budget)
    with Store(workspace).writing(experiment, f"tune-{sweep.name}") as stored:
        results = tuning.tune(workspace, sweep, how, stored, dispatch)
    tables = tune_tables(results, stored.name)
    if form in ("json", "csv"):
        print_points(Rows(stored.points()), form)
    else:
        print_tables(tables, form, None)
    if not any(result.winner for tuned in results for result in tuned.results):
        raise CkflowError("no configuration worked.", f"See why: ckflow show experiment points {stored.name}")
    return 0
