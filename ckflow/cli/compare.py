import click

from ckflow.cli import completion, judging, options


@click.command(epilog="Example: ckflow compare before after --fail-if-worse 5")
@click.argument("a", shell_complete=completion.experiments)
@click.argument("b", shell_complete=completion.experiments)
@click.option("-e", "--experiment", shell_complete=completion.experiments, help="Where KEY=VALUE looks. [the latest]")
@judging.metric_options
@options.where
@options.gate
@click.option("--profile", is_flag=True, help="Also list what gained or lost time in the points' profiles.")
@click.option("--kind", default="", metavar="KIND", help="Compare this kind of profile. [the first that both have]")
@options.output_format
def compare(
    a: str,
    b: str,
    experiment: str | None,
    where: tuple[str, ...],
    allowed: float | None,
    profile: bool,
    kind: str,
    form: str,
    **chosen: tuple[str, ...],
) -> None:
    """Say whether B is better or worse than A.

    Each is an experiment, a point's id, or one value of a key: target=hikey, or EXPERIMENT:library=18.03.
    """
    from ckflow.analysis.compare import comparison
    from ckflow.analysis.compare.explanation import explain, were_profiled
    from ckflow.analysis.compare.metric_choice import MetricChoice
    from ckflow.analysis.compare.selections import find_selection
    from ckflow.store.experiments import Store
    from ckflow.util.workspace import Workspace

    store = Store(Workspace.find())
    before, after = (find_selection(store, text, experiment, where) for text in (a, b))
    result = comparison.compare(before, after, MetricChoice(**chosen))
    # Markdown is read elsewhere, by somebody who did not type the command.
    is_markdown = form == "markdown"
    wants_profiles = profile or kind or (is_markdown and were_profiled(result))
    explanations = explain(result, kind, allowed) if wants_profiles else None
    judging.print_comparison(result, form, allowed, name_sides=is_markdown, explanations=explanations)
    judging.check_gate(result, allowed)
