from typing import Any

import click

from ckflow.cli import options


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
    from ckflow.experiment.compiling import compile_sweep
    from ckflow.experiment.sweep import make_sweep
    from ckflow.model.workspace import Workspace
    from ckflow.report.table import Table

    workspace = Workspace.find()
    rows = compile_sweep(workspace, make_sweep(workspace, options.make_request(**given)), options.consent(yes))
    print_table(Table.of(rows), form)
    return int(any(row["status"] == "build_failed" for row in rows))
