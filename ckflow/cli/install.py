import click

from ckflow.cli import completion, options


@click.command(epilog="Example: ckflow install mobilenet-v1 -s multiplier=0.5,1.0 -s resolution=all")
@click.argument("name", metavar="PACKAGE", shell_complete=completion.packages)
@options.settings
@options.target
@options.yes
@options.output_format
def install(name: str, settings: tuple[str, ...], target: str, yes: bool, form: str) -> None:
    """Download a package into your cache, or build a library that was found as source. It needs no root.

    With --target, a runtime is fetched for that board's architecture.
    """
    from ckflow.cli.output import print_table
    from ckflow.deps.variants import install_variants
    from ckflow.measure.locked_target import open_resolver
    from ckflow.model.choices import read_settings
    from ckflow.model.target import find_target
    from ckflow.model.workspace import Workspace
    from ckflow.report.listings import envs_table

    workspace = Workspace.find()
    with open_resolver(workspace, find_target(workspace, target), options.consent(yes)) as resolver:
        print_table(
            envs_table(install_variants(resolver, name.removeprefix("package:"), read_settings(settings))), form
        )
