import click

from ckflow.cli import completion, options


@click.command(epilog="Example: ckflow install mobilenet-v1 -s multiplier=0.5,1.0 -s resolution=all")
@click.argument("name", metavar="PACKAGE", shell_complete=completion.packages)
@options.settings
@options.yes
@options.output_format
def install(name: str, settings: tuple[str, ...], yes: bool, form: str) -> None:
    """Download a package into your cache. It needs no root."""
    import itertools

    from ckflow.cli.output import print_table
    from ckflow.deps.package import find_package
    from ckflow.measure.locked_target import open_resolver
    from ckflow.model.choices import find_choice, read_settings
    from ckflow.model.target import Target
    from ckflow.model.workspace import Workspace
    from ckflow.report.listings import envs_table

    with open_resolver(Workspace.find(), Target(), options.consent(yes)) as resolver:
        package = find_package(resolver.packages, name)
        axes = {
            key: find_choice(package.choices, key, name, "ckflow show packages").expand(values)
            for key, values in read_settings(settings).items()
        }
        configs = [
            next(package.configs()) | dict(zip(axes, values, strict=True))
            for values in itertools.product(*axes.values())
        ]
        print_table(envs_table([env for config in configs for env in resolver.install(package, config)]), form)
