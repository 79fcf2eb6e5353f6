"""From a stored point back to the sweep that measures it."""

from collections.abc import Sequence
from pathlib import Path

from ckflow.analysis.commits import chosen_commit
from ckflow.deps.registry import Registry
from ckflow.experiment.sweep import Request
from ckflow.model.choices import CONDITIONS
from ckflow.model.errors import CkflowError, InputError
from ckflow.model.point import Point
from ckflow.model.program import program_folders
from ckflow.model.results import request_choices
from ckflow.model.target import LOCAL, all_targets
from ckflow.model.workspace import Workspace
from ckflow.store.outputs import output_globs

_METHOD = ("repetitions", "warmup", "precision", "max_time", "timeout", "cool_to", "counters")


def replay_request(workspace: Workspace, point: Point, target: str | None, *, is_own: bool, pinned: bool) -> Request:
    """On its own target, it asks for the same device and the same envs, where they still exist.

    A point that is not this workspace's own does not choose a folder or a target: its names mean other things here.
    """
    is_known = is_own and point.target in [known.name for known in all_targets(workspace)]
    target = target or (point.target if is_known else LOCAL)
    is_home = is_known and target == point.target
    envs = {env.name for env in Registry(workspace).all()} if is_home else set()
    # The brief trials of a search are too few for a verdict.
    method = {} if point.method.get("purpose") else {key: point.method[key] for key in _METHOD if key in point.method}
    folder = Path(point.source.get("folder", "") if is_own else "").expanduser()
    command = point.source.get("command", "")
    # A bare command was typed in its own folder.
    called_from = Path(point.source.get("called_from", "") if is_own else "").expanduser() if not command else folder
    return Request(
        subject="" if command else _program(workspace, point, folder if is_own else None),
        command=command,
        build=point.source.get("build_command", ""),
        results=point.source.get("results", ""),
        commits=chosen_commit(point) or "",
        choices={name: [value] for name, value in request_choices(point).items() if pinned or name not in CONDITIONS},
        inputs=point.source.get("inputs", []) if is_own else [],
        outputs=output_globs(point),
        targets=[target],
        device=point.features.get("gpgpu", {}).get("name", "") if is_home else "",
        deps={role: [dep["name"]] for role, dep in point.deps.items() if dep.get("name") in envs},
        method={**method, "tuned": "tuned" in point.details},
        folder=called_from.resolve() if called_from.is_dir() else None,
    )


def replayed_point(old: Point, points: Sequence[Point]) -> Point:
    """Among a replay's points, the one that stands for `old`. A suite is replayed whole."""
    own = old.source.get("result", {}).get("by")
    for point in points:
        if own not in point.choices or point.choices[own] == old.choices[own]:
            return point
    raise CkflowError(f"the suite no longer has a result named {old.choices[own]}.")


def _program(workspace: Workspace, point: Point, folder: Path | None) -> str:
    if folder and (folder / "program.yaml").is_file():
        return str(folder.resolve())
    if point.program not in program_folders(workspace):
        raise InputError(
            f"this point measured '{point.program}', and there is no such program here.",
            f"Put its folder in {workspace.root / 'programs'}.",
        )
    return point.program
