import click

from ckflow.cli import completion, judging, options


@click.command(epilog="Example: ckflow compare before after --fail-if-worse 5")
@click.argument("a", shell_complete=completion.experiments)
@click.argument("b", shell_complete=completion.experiments)
@click.option("-e", "--experiment", shell_complete=completion.experiments, help="Where KEY=VALUE looks. [the latest]")
@judging.metric_options
@options.where
@options.policy
@click.option("--profile", is_flag=True, help="Also list what gained or lost time in the points' profiles.")
@click.option("--kind", default="", metavar="KIND", help="Compare this kind of profile. [the first that both have]")
@options.output_format
def compare(
    a: str,
    b: str,
    experiment: str | None,
    where: tuple[str, ...],
    allowed: float | None,
    use_file: bool,
    fail_if_inconclusive: bool,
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
    from ckflow.analysis.compare.gate import apply_gate
    from ckflow.analysis.compare.metric_choice import MetricChoice
    from ckflow.analysis.compare.selections import find_selection
    from ckflow.analysis.policy import gate_policy
    from ckflow.store.experiments import Store
    from ckflow.util.workspace import Workspace

    policy = gate_policy(allowed, use_file, fail_if_inconclusive)
    store = Store(Workspace.find())
    before, after = (find_selection(store, text, experiment, where) for text in (a, b))
    result = comparison.compare(before, after, MetricChoice(**chosen), policy)
    gate = apply_gate(result, policy) if policy else None
    # Markdown is read elsewhere, by somebody who did not type the command.
    is_markdown = form == "markdown"
    wants_profiles = profile or kind or (is_markdown and were_profiled(result))
    explanations = explain(result, kind, gate) if wants_profiles else None
    judging.print_comparison(result, form, gate, name_sides=is_markdown, explanations=explanations)
    judging.check_gate(gate)
