import click

from ckflow.cli import completion, options


@click.command(epilog="Example: ckflow compare before after --fail-if-worse 5")
@click.argument("a", shell_complete=completion.experiments)
@click.argument("b", shell_complete=completion.experiments)
@click.option("-e", "--experiment", shell_complete=completion.experiments, help="Where KEY=VALUE looks. [the latest]")
@click.option("--metric", "metrics", multiple=True, callback=options.key_list, metavar="METRIC", help="[the first]")
@options.where
@options.gate
@options.output_format
def compare(
    a: str, b: str, experiment: str | None, metrics: list[str], where: tuple[str, ...], allowed: float | None, form: str
) -> None:
    """Say whether B is better or worse than A.

    Each is an experiment, a point's id, or one value of a key: target=hikey, or EXPERIMENT:library=18.03.
    """
    from ckflow.analysis import comparison
    from ckflow.cli.judging import check_gate, print_comparison
    from ckflow.experiment.sides import find_side
    from ckflow.model.workspace import Workspace
    from ckflow.store.experiments import Store

    store = Store(Workspace.find())
    result = comparison.compare(find_side(store, a, experiment, where), find_side(store, b, experiment, where), metrics)
    print_comparison(result, form)
    check_gate(result, allowed)
