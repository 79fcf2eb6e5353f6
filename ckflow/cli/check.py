import click

from ckflow.cli import options


@click.command(epilog="Example: ckflow check -t hikey")
@options.targets
@options.output_format
def check(targets: tuple[str, ...], form: str) -> int:
    """Examine the workspace, envs, devices and targets, and say how to mend each fault."""
    from ckflow.cli.output import print_table
    from ckflow.experiment.checking import examine
    from ckflow.model.notices import count
    from ckflow.model.workspace import Workspace
    from ckflow.report.table import Table

    findings = list(examine(Workspace.find(), targets))
    faults = [finding for finding in findings if finding.fix]
    if form != "table":
        print_table(Table.of([{"ok": not one.fix, **vars(one)} for one in findings]), form)
        return int(bool(faults))
    table = Table.of([{"what": one.what, "state": one.state} for one in findings if not one.fix])
    table.notes += [f"FAULT in {one.what}: {one.state} {one.fix}" for one in faults]
    table.notes.append(f"{count(len(faults), 'fault')}.")
    print_table(table, form)
    return int(bool(faults))
