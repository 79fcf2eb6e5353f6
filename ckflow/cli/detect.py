import click

from ckflow.cli import options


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
    from ckflow.deps.survey import survey
    from ckflow.measure.locked_target import open_resolver
    from ckflow.model.target import find_target
    from ckflow.model.workspace import Workspace
    from ckflow.report.listings import envs_table

    workspace = Workspace.find()
    with open_resolver(workspace, find_target(workspace, target), options.consent(yes)) as resolver:
        print_table(envs_table(survey(resolver, tags.replace(",", " ").split(), paths)), form)
