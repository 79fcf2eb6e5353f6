import dataclasses

import click

from ckflow.cli import completion, judging, options


@click.command(epilog="Example: ckflow replay 5740a54c -t hikey")
@click.argument("uid")
@click.option(
    "-t",
    "--target",
    shell_complete=completion.targets,
    help="Measure it here instead. [its own target, else this machine]",
)
@click.option("--device", default="", metavar="NAME|P:D", help="The OpenCL device.")
@click.option("--unpinned", is_flag=True, help="Leave out its clock and cluster settings.")
@click.option("-e", "--experiment", shell_complete=completion.experiments, help="Store the new point here.")
@judging.metric_options
@options.gate
@click.option("--yes", "-y", is_flag=True, help="Download what is missing, and run an imported point's command.")
@options.output_format
def replay(
    uid: str,
    target: str | None,
    device: str,
    unpinned: bool,
    experiment: str | None,
    allowed: float | None,
    yes: bool,
    form: str,
    **chosen: tuple[str, ...],
) -> int:
    """Measure a stored point again, list what has changed, and give a verdict."""
    from ckflow.analysis.comparison import Selection, compare
    from ckflow.analysis.metric_choice import MetricChoice
    from ckflow.analysis.rows import Rows
    from ckflow.cli.output import exit_code, print_points
    from ckflow.experiment.replaying import replay_request, replayed_point
    from ckflow.experiment.running import run_sweep
    from ckflow.experiment.sweep import make_sweep
    from ckflow.experiment.targets import DispatchOptions
    from ckflow.model.errors import InputError
    from ckflow.model.workspace import Workspace
    from ckflow.store.experiments import Store

    workspace = Workspace.find()
    home, old = Store(workspace).find_point(uid)
    is_own = not home.is_imported(old.uid)
    request = replay_request(workspace, old, target, is_own=is_own, pinned=not unpinned and "origin" not in old.source)
    shown = f"{request.build}; {request.command}" if request.build else request.command
    if request.command and not (is_own or yes or options.agrees(f"Run the imported command {shown!r}?")):
        raise InputError(f"this imported point would run: {shown}", "If you trust it, add --yes.")
    if device:
        deps = {role: env for role, env in request.deps.items() if role != "opencl"}
        request = dataclasses.replace(request, device=device, deps=deps)
    sweep = make_sweep(workspace, request)
    with Store(workspace).writing(experiment, f"replay-{old.uid[:8]}") as stored:
        points = run_sweep(workspace, sweep, sweep.configs(), stored, "all", DispatchOptions(options.consent(yes)))
    new = replayed_point(old, points)
    if not old.characteristics and not new.characteristics:
        print_points(Rows([old, new]), form, "It failed again")
        return 1
    result = compare(
        Selection(f"the stored point {old.uid[:8]}", Rows([old]), is_point=True),
        Selection(f"its replay {new.uid[:8]}", Rows([new]), is_point=True),
        MetricChoice(**chosen),
    )
    judging.print_comparison(result, form)
    judging.check_gate(result, allowed)
    return exit_code([new])
