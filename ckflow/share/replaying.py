"""From a stored point back to the sweep that measures it."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ckflow.analysis.context import dep_label
from ckflow.analysis.history.commits import chosen_commit
from ckflow.deps.env import Env
from ckflow.deps.registry import Registry
from ckflow.deps.resolver import Consent
from ckflow.formats.ck_programs.entries import detected_programs, is_entry
from ckflow.measure.locked_target import open_resolver
from ckflow.schema.choices import CONDITIONS
from ckflow.schema.point import Point, request_choices
from ckflow.schema.program import program_folders
from ckflow.schema.target import LOCAL, Target, all_targets, find_targets
from ckflow.store.outputs import output_globs
from ckflow.sweep.request import Request
from ckflow.sweep.sweep import Sweep
from ckflow.util.errors import CkflowError, InputError, LinkError
from ckflow.util.workspace import Workspace

_METHOD = ("repetitions", "warmup", "precision", "max_time", "timeout", "cool_to", "counters")


def replay_request(
    workspace: Workspace, point: Point, target: str | None, *, is_own: bool, pinned: bool, subject: str = ""
) -> Request:
    """On its own target, it asks for the same device and the same envs, where they still exist.

    A point that is not this workspace's own does not choose a folder or a target: its names mean other things here.
    `subject` is the program to run, where that is not to be looked for.
    """
    is_known = is_own and point.target in [known.name for known in all_targets(workspace)]
    target = target or (point.target if is_known else LOCAL)
    is_home = is_known and target == point.target
    envs = {env.name for env in Registry(workspace).all()} if is_home else set()
    # The brief trials of a search are too few for a verdict.
    method = (
        {} if point.method.purpose else {key: value for key, value in point.method.as_json().items() if key in _METHOD}
    )
    folder = Path(point.source.folder if is_own else "").expanduser()
    command = point.source.command
    # A bare command was typed in its own folder.
    called_from = Path(point.source.called_from if is_own else "").expanduser() if not command else folder
    return Request(
        program="" if command else subject or _program(workspace, point, folder if is_own else None),
        command=command,
        build=point.source.build_command,
        results=point.source.results,
        commits=chosen_commit(point) or "",
        choices={name: [value] for name, value in request_choices(point).items() if pinned or name not in CONDITIONS},
        inputs=point.source.inputs if is_own else [],
        outputs=output_globs(point),
        targets=[target],
        device=point.features.get("gpgpu", {}).get("name", "") if is_home else "",
        deps={role: [dep["name"]] for role, dep in point.deps.items() if dep.get("name") in envs},
        method={**method, "tuned": point.details.tuned is not None},
        folder=called_from.resolve() if called_from.is_dir() else None,
    )


def with_closest_envs(workspace: Workspace, sweep: Sweep, point: Point, consent: Consent) -> Sweep:
    """Resolve the dependencies of a point from elsewhere, each to the env that is most like the one that it had."""
    deps = dict(sweep.deps)
    targets = {False: find_targets(workspace, sweep.targets)[0], True: Target()}
    with contextlib.ExitStack() as stack:
        resolver = functools.cache(
            lambda on_host: stack.enter_context(open_resolver(workspace, targets[on_host], consent))
        )
        for role, requirement in sweep.program.requirements(request_choices(point)).items():
            had = point.deps.get(role, {})
            if role in deps or "opencl" in requirement.tags or "fingerprint" not in had:
                continue
            try:
                envs = resolver(requirement.on_host).matches(requirement)
            except LinkError:
                raise
            except CkflowError as error:
                raise CkflowError(f"{error.message} The point had {dep_label(had)} as its {role}.", error.fix) from None
            closest = max(envs, key=functools.partial(_likeness, had), default=None)
            if closest and closest is not envs[0]:
                deps[role] = [closest.name]
    return dataclasses.replace(sweep, deps=deps)


def _likeness(had: Mapping[str, Any], env: Env) -> tuple[bool, bool, bool]:
    """The same content is best, then the same name and version, and then the same name, such as any clang."""
    has = env.summary()
    is_namesake = has["name"] == had.get("name")
    return has["fingerprint"] == had["fingerprint"], is_namesake and has["version"] == had.get("version"), is_namesake


def replayed_point(old: Point, points: Sequence[Point]) -> Point:
    """Among a replay's points, the one that stands for `old`. A suite is replayed whole."""
    own = old.source.result.by if old.source.result else ""
    for point in points:
        if own not in point.choices or point.choices[own] == old.choices[own]:
            return point
    raise CkflowError(f"the suite no longer has a result named {old.choices[own]}.")


def is_of_tune_kernel(point: Point) -> bool:
    """Whether a point's program existed only in the memory of a Python script."""
    return point.source.folder.endswith("/prepared/no-sources")


def _program(workspace: Workspace, point: Point, folder: Path | None) -> str:
    if is_of_tune_kernel(point):
        raise InputError("this point is from tune_kernel, so it cannot be replayed.", "Run its Python script again.")
    if folder and ((folder / "program.yaml").is_file() or is_entry(folder)):
        return str(folder.resolve())
    if point.program not in program_folders(workspace) and point.program not in detected_programs(workspace):
        raise InputError(
            f"this point measured '{point.program}', and there is no such program here.",
            f"Put its folder in {workspace.root / 'programs'}, or import an archive made with --with-programs.",
        )
    return point.program
