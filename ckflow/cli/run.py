"""`run` and `compile`."""

import re
from typing import Any

import click

from ckflow.cli import options


def _read_shard(_context: click.Context, _option: click.Parameter, text: str | None) -> slice:
    match = re.fullmatch(r"(\d{1,6}) */ *(\d{1,6})", (text or "1/1").strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter("give I/N, with I from 1 to N, such as 2/8.")
    return slice(int(match[1]) - 1, None, int(match[2]))


@click.command(epilog="Example: ckflow run --command 'gzip -{level} -c data.bin > /dev/null' -s level=1..9")
@options.sweep
@click.option("--commits", default="", metavar="A..B|A,B", help="Measure each of these git commits.")
@options.experiment
@click.option("--dry-run", is_flag=True, help="List the configurations, check what needs no target, and stop.")
@click.option("--again", is_flag=True, help="Measure even the points that the experiment has.")
@click.option("--retry-failed", is_flag=True, help="Measure the experiment's failed points again.")
@options.splitting
@click.option("--shard", callback=_read_shard, metavar="I/N", help="Measure only the Ith of N fixed shares.")
@options.scheduler
@options.tls
@options.yes
@options.output_format
def run(
    experiment: str | None,
    dry_run: bool,
    again: bool,
    retry_failed: bool,
    split: bool,
    unlike: bool,
    shard: slice,
    scheduler: str,
    yes: bool,
    form: str,
    **given: Any,
) -> int:
    """Measure a program over its choices, and store the points."""
    from ckflow.analysis.rows import Rows
    from ckflow.cli.output import exit_code, print_points, print_table
    from ckflow.execute.targets import DispatchOptions
    from ckflow.report.text.table import Table
    from ckflow.reuse.resuming import Redo
    from ckflow.store.experiments import Store
    from ckflow.sweep.dry_run import check_sweep, configuration_rows
    from ckflow.sweep.running import run_sweep
    from ckflow.sweep.sweep import make_sweep
    from ckflow.util.files import check_name
    from ckflow.util.notices import count
    from ckflow.util.workspace import Workspace

    workspace, tls = Workspace.find(), {name: given.pop(name) for name in ("ca_file", "cert", "key")}
    sweep = make_sweep(workspace, options.make_request(**given))
    configs = sweep.configs()[shard]
    if dry_run:
        if experiment is not None:
            check_name(experiment, "an experiment")
        check_sweep(workspace, sweep, configs, own_targets=not scheduler)
        rows = configuration_rows(sweep, configs)
        print_table(Table.of(rows, f"{count(len(rows), 'configuration')} of {sweep.program.name}"), form)
        return 0
    with Store(workspace).writing(experiment, sweep.name, sweep.columns) as stored:
        redo: Redo = "all" if again else "failed" if retry_failed else "nothing"
        points = run_sweep(
            workspace,
            sweep,
            configs,
            stored,
            redo,
            DispatchOptions(options.consent(yes), split, unlike, scheduler, tls),
        )
    print_points(Rows(points), form, stored.name, usual=sweep.columns)
    return exit_code(points)


@click.command("compile", epilog="Example: ckflow compile sum -s opt=-O2,-O3")
@options.subject
@options.settings
@options.targets
@options.deps
@options.yes
@options.output_format
def compile_program(yes: bool, form: str, **given: Any) -> int:
    """Build a program, once for each distinct set of flags."""
    from ckflow.cli.output import print_table
    from ckflow.report.text.table import Table
    from ckflow.sweep.running import compile_sweep
    from ckflow.sweep.sweep import make_sweep
    from ckflow.util.workspace import Workspace

    workspace = Workspace.find()
    rows = compile_sweep(workspace, make_sweep(workspace, options.make_request(**given)), options.consent(yes))
    print_table(Table.of(rows), form)
    return int(any(row["status"] == "build_failed" for row in rows))
