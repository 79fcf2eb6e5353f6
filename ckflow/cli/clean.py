import click

from ckflow.cli import options


@click.command(epilog="Example: ckflow clean -t hikey")
@options.target
def clean(target: str) -> None:
    """Delete the builds and files that ckflow keeps on a target. Points and installed packages stay."""
    from ckflow.measure.cleaning import clean_target
    from ckflow.model.target import find_target
    from ckflow.model.workspace import Workspace

    workspace = Workspace.find()
    click.echo(f"Cleaned {clean_target(workspace, find_target(workspace, target))} on {target}.")
