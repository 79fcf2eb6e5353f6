import click

from ckflow.cli import options


@click.command(epilog="Example: ckflow detect weights --path ~/models")
@click.argument("tags", default="")
@click.option("--path", "paths", multiple=True, metavar="DIR", help="Look here, and not in the usual places.")
@options.yes
@options.output_format
def detect(tags: str, paths: tuple[str, ...], yes: bool, form: str) -> None:
    """Find compilers, OpenCL drivers, weights and images.

    TAGS, such as compiler,clang, narrow the search.
    """
    from ckflow.cli.output import print_table
    from ckflow.deps.survey import survey
    from ckflow.measure.machine import open_resolver
    from ckflow.model.target import Target
    from ckflow.model.workspace import Workspace
    from ckflow.report.listings import envs_table

    with open_resolver(Workspace.find(), Target(), options.consent(yes)) as resolver:
        print_table(envs_table(survey(resolver, tags.replace(",", " ").split(), paths)), form)
