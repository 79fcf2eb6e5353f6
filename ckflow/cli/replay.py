"""Measuring a stored point again."""

import contextlib
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ckflow.cli import completion, judging, options
from ckflow.util.errors import InputError

if TYPE_CHECKING:
    from ckflow.analysis.compare.metric_choice import MetricChoice
    from ckflow.analysis.policy import Policy
    from ckflow.schema.point import Point
    from ckflow.store.experiments import Experiment


@click.command(epilog="Example: ckflow replay 5740a54c -t hikey")
@click.argument("uid")
@click.option(
    "-t",
    "--target",
    shell_complete=completion.targets,
    help="Measure it here instead. [its own target, else this machine]",
)
@options.wait
@click.option("--device", default="", metavar="NAME|P:D", help="The OpenCL device.")
@click.option("--dep", multiple=True, metavar="ROLE=ENV", help="Use this env, though the point had another.")
@click.option("--unpinned", is_flag=True, help="Leave out its clock and cluster settings.")
@click.option("-e", "--experiment", shell_complete=completion.experiments, help="Store the new point here.")
@click.option(
    "--find",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    metavar="PATH",
    help="A file or folder with the large inputs that an archive names by hash.",
)
@options.attribution
@judging.metric_options
@options.policy
@click.option("--yes", "-y", is_flag=True, help="Run an imported point, and download missing software.")
@options.output_format
def replay(
    uid: str,
    target: str | None,
    wait: str | None,
    device: str,
    dep: tuple[str, ...],
    unpinned: bool,
    experiment: str | None,
    find: tuple[Path, ...],
    measured_by: str | None,
    job_url: str | None,
    allowed: float | None,
    use_file: bool,
    fail_if_inconclusive: bool,
    yes: bool,
    form: str,
    **chosen: tuple[str, ...],
) -> int:
    """Measure a stored point again, list what has changed, and give a verdict."""
    from ckflow.analysis.compare.metric_choice import MetricChoice
    from ckflow.analysis.policy import gate_policy
    from ckflow.execute.targets import DispatchOptions
    from ckflow.share import replaying
    from ckflow.share.shared_program import shared_program
    from ckflow.store.experiments import Store
    from ckflow.sweep.running import run_sweep
    from ckflow.sweep.sweep import make_sweep
    from ckflow.util.workspace import Workspace

    policy = gate_policy(allowed, use_file, fail_if_inconclusive)
    workspace, consent = Workspace.find(), options.consent(yes)
    home, old = Store(workspace).find_point(uid)
    trust = replaying.Trust.of(Store(workspace), home, old)
    point, replaced = replaying.with_secrets_back(old, is_trusted=trust.is_trusted), _chosen_envs(dep)
    with contextlib.ExitStack() as stack:
        shared, subject, source_note = None, "", ""
        if home.manifests.has(old.uid):
            shared = stack.enter_context(shared_program(workspace, home.manifests, point, find))
            subject = str(shared.folder / "program.yaml")
        pinned = not unpinned and not old.source.origin
        request = replaying.replay_request(workspace, point, target, trust, pinned=pinned, subject=subject)
        if device:
            deps = {role: env for role, env in request.deps.items() if role != "opencl"}
            request = dataclasses.replace(request, device=device, deps=deps)
        request = dataclasses.replace(request, deps={**request.deps, **replaced})
        request = dataclasses.replace(request, wait=wait, measured_by=measured_by, job_url=job_url)
        if not trust.is_trusted:
            lines = [*replaying.description(point, request), *(shared.description() if shared else [])]
            _ask(f"About to run a point that came from elsewhere, on {request.targets[0]}:", lines, yes=yes)
        if shared:
            stack.enter_context(shared.offering_envs(workspace))
            sweep = replaying.with_same_data(workspace, shared.sweep(workspace, request), point, replaced)
            sweep = replaying.with_closest_envs(workspace, sweep, point, consent)
            source_note = shared.source_note(workspace, sweep.program)
        else:
            sweep = replaying.with_same_data(workspace, make_sweep(workspace, request), point, replaced)
            if not trust.is_own:
                replaying.check_inputs(sweep, point)
        with Store(workspace).writing(experiment, f"replay-{old.uid[:8]}") as stored:
            points = run_sweep(workspace, sweep, sweep.configs(), trust.index(stored), DispatchOptions(consent))
            if shared:
                stored.manifests.copy_from(home.manifests, old.uid, [point.uid for point in points])
    is_from_elsewhere = bool(shared) or not (trust.is_own or old.source.origin)
    new, metrics = replaying.replayed_point(old, points), MetricChoice(**chosen)
    if shared:
        shared.check_data_of(new)
    return _judge(home, old, new, metrics, form, policy, is_from_elsewhere, source_note, has_program=bool(shared))


def _chosen_envs(texts: tuple[str, ...]) -> dict[str, list[str]]:
    envs = {}
    for text in texts:
        role, _, name = text.partition("=")
        if not role or not name:
            raise InputError(f"cannot read --dep {text!r}.", "Write ROLE=ENV. See the envs: ckflow show env")
        envs[role] = [name]
    return envs


def _ask(heading: str, lines: list[str], *, yes: bool) -> None:
    click.echo("\n  ".join([heading, *(line.replace("\n", "\n    ") for line in lines)]), err=True)
    if not yes and not options.agrees("Run it?"):
        raise InputError("an imported point runs only if you agree, so nothing was run.", "If you trust it, add --yes.")


def _judge(
    home: "Experiment",
    old: "Point",
    new: "Point",
    metrics: "MetricChoice",
    form: str,
    policy: "Policy | None",
    is_from_elsewhere: bool,
    source_note: str,
    *,
    has_program: bool,
) -> int:
    """Print the verdict, and give the exit code."""
    from ckflow.analysis.compare.comparison import Selection, compare
    from ckflow.analysis.compare.gate import apply_gate
    from ckflow.analysis.rows import Rows
    from ckflow.cli.output import exit_code, print_points, print_tables
    from ckflow.report.text.gate import with_gate
    from ckflow.report.text.replay import replay_verdict
    from ckflow.schema.reads import name_some
    from ckflow.util.notices import warn_once

    if not old.characteristics and not new.characteristics:
        print_points(Rows([old, new]), form, "It failed again")
        return 1
    result = compare(
        Selection(f"the stored point {old.uid[:8]}", Rows([old]), is_point=True, stored=home.points),
        Selection(f"its replay {new.uid[:8]}", Rows([new]), is_point=True),
        metrics,
        policy,
    )
    verdict = replay_verdict(old, new, result, source_note)
    is_comparable = not (has_program and verdict.other_hardware)
    gate = apply_gate(result, policy) if policy and is_comparable else None
    if is_from_elsewhere and form != "csv":
        print_tables(verdict.tables(), form, with_gate(verdict.record(), gate) if gate else verdict.record())
    else:
        judging.print_comparison(result, form, gate)
        if verdict.differing:
            warn_once(f"the replay's results differ: {name_some(verdict.differing)}.")
    if policy and not is_comparable:
        raise InputError(
            f"the gate cannot tell: the point was measured on another {verdict.other_hardware[0]}.",
            f"To watch for a loss here, replay the new point: ckflow replay {new.uid[:8]}",
        )
    judging.check_gate(gate)
    return 1 if has_program and verdict.has_failed else exit_code([new])
