"""`run` and `compile`."""

import functools
import gc
import shlex
from typing import Any

import click

from ckflow.cli import options


@click.command(epilog="Example: ckflow run --command 'gzip -{level} -c data.bin > /dev/null' -s level=1..9")
@options.sweep
@click.option("--commits", default="", metavar="A..B|A,B", help="Measure each of these git commits.")
@options.experiment
@click.option("--dry-run", is_flag=True, help="List the configurations, check what needs no target, and stop.")
@click.option("--again", is_flag=True, help="Measure even the points that the experiment has.")
@click.option("--retry-failed", is_flag=True, help="Measure the experiment's failed points again.")
@options.splitting
@click.option("--shard", metavar="I/N", help="Measure only the Ith of N fixed shares.")
@options.scheduler
@options.tls
@options.yes
@options.output_format
def run(dry_run: bool, yes: bool, form: str, **given: Any) -> int:
    """Measure a program over its choices, and store the points."""
    from ckflow.analysis.rows import Rows
    from ckflow.cli.output import exit_code, print_points, print_table
    from ckflow.report.text.table import Table
    from ckflow.sweep.dry_run import list_configurations
    from ckflow.sweep.running import run_request
    from ckflow.util.notices import count
    from ckflow.util.workspace import Workspace

    _freeze_modules()
    workspace, request = Workspace.find(), options.make_request(**given)
    if dry_run:
        program, rows = list_configurations(workspace, request)
        print_table(Table.of(rows, f"{count(len(rows), 'configuration')} of {program}"), form)
        return 0
    measured = run_request(workspace, request, options.consent(yes))
    name = measured.experiment
    ending = f"The points are stored. Charts: ckflow report {shlex.quote(name)}" if measured.points else ""
    print_points(Rows(measured.points, kept=measured.kept), form, name, usual=measured.columns, ending=ending)
    return exit_code(measured.points)


@functools.cache
def _freeze_modules() -> None:
    """Collecting them at exit would take a seventh of a short run. Hooks load later, so theirs still close."""
    gc.freeze()


@click.command("compile", epilog="Example: ckflow compile sum -s opt=-O2,-O3")
@options.subject
@options.settings
@options.targets
@options.wait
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
