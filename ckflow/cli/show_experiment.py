import click

from ckflow.cli import options


@click.group(epilog="Example: ckflow show experiment points --sort latency_ms")
def experiment() -> None:
    """An experiment's points. With no name, the latest experiment's."""


@experiment.command(epilog="Example: ckflow show experiment points --where 'batch_size == 1' --sort latency_ms")
@click.argument("name", required=False)
@click.option("--where", multiple=True, metavar="EXPR", help="Keep the points for which this holds.")
@click.option("--sort", default="", metavar="KEY,...", help="Upward, or downward for -KEY.")
@click.option("--columns", default="", metavar="KEY,...", help="Choices, metrics, METRIC_min, device and so on.")
@options.output_format
def points(name: str | None, where: tuple[str, ...], sort: str, columns: str, form: str) -> None:
    """The choices that vary and the main metrics."""
    from ckflow.analysis.rows import Rows
    from ckflow.cli.output import print_points
    from ckflow.model.workspace import Workspace
    from ckflow.store.experiments import Store

    stored = Store(Workspace.find()).open(name)
    rows = Rows(stored.points())
    for text in where:
        rows = rows.where(text)
    rows.sort(sort.replace(",", " ").split())
    print_points(rows, form, stored.name, columns.replace(",", " ").split())
