"""`detect` and `install`."""

import functools

import click

from ckflow.cli import completion, options


@click.command(epilog="Example: ckflow detect weights --path ~/models")
@click.argument("tags", default="")
@click.option("--path", "paths", multiple=True, metavar="DIR", help="Look here, and not in the usual places.")
@options.target
@options.yes
@options.output_format
def detect(tags: str, paths: tuple[str, ...], target: str, yes: bool, form: str) -> None:
    """Find compilers, OpenCL drivers, runtimes, weights and images.

    TAGS, such as compiler,clang, narrow the search.
    """
    from ckflow.cli.output import print_table
    from ckflow.deps.requests import survey
    from ckflow.measure.locked_target import open_resolver
    from ckflow.report.text.listings import envs_table
    from ckflow.schema.target import find_target
    from ckflow.util.workspace import Workspace

    workspace = Workspace.find()
    with open_resolver(workspace, find_target(workspace, target), options.consent(yes)) as resolver:
        print_table(envs_table(survey(resolver, tags.replace(",", " ").split(), paths)), form)


@click.command(epilog="Example: ckflow install mobilenet-v1 -s multiplier=0.5,1.0 -s resolution=all")
@click.argument("name", metavar="PACKAGE", shell_complete=completion.packages)
@options.settings
@options.target
@options.wait
@options.yes
@options.output_format
def install(name: str, settings: tuple[str, ...], target: str, wait: str | None, yes: bool, form: str) -> None:
    """Download a package into your cache, or build a library that was found as source. It needs no root.

    With --target, a runtime is fetched for that board's architecture.
    """
    from ckflow.cli.output import print_table
    from ckflow.deps.requests import install_variants
    from ckflow.measure.locked_target import install_source, open_resolver
    from ckflow.report.text.listings import envs_table
    from ckflow.schema.choices import read_settings
    from ckflow.schema.method import read_wait
    from ckflow.schema.target import find_target
    from ckflow.util.workspace import Workspace

    workspace = Workspace.find()
    with open_resolver(workspace, find_target(workspace, target), options.consent(yes)) as resolver:
        build = functools.partial(install_source, resolver, wait_s=read_wait(wait))
        envs = install_variants(resolver, name.removeprefix("package:"), read_settings(settings), build)
        print_table(envs_table(envs), form)
