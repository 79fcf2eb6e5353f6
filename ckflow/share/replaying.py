"""From a stored point back to the sweep that measures it."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ckflow.analysis.context import dep_label
from ckflow.analysis.history.commits import chosen_commit
from ckflow.compat.points import undeclared_scored_roles
from ckflow.deps.env import Env
from ckflow.deps.package import Package, all_packages
from ckflow.deps.registry import Registry
from ckflow.deps.resolver import Consent
from ckflow.formats.ck_programs.entries import detected_programs, is_entry
from ckflow.measure.locked_target import open_resolver
from ckflow.measure.simulated import VALGRIND
from ckflow.reuse.inputs import hash_input, inputs_of
from ckflow.reuse.resuming import ResumeIndex
from ckflow.schema.choices import CONDITIONS
from ckflow.schema.method import SIMULATED
from ckflow.schema.point import Point, request_choices
from ckflow.schema.program_file import program_folders
from ckflow.schema.requirement import Requirement
from ckflow.schema.target import LOCAL, Target, all_targets, find_targets
from ckflow.schema.values import describe
from ckflow.store.experiments import Experiment, Store
from ckflow.store.outputs import output_globs
from ckflow.sweep.request import Request
from ckflow.sweep.sweep import Sweep
from ckflow.util.errors import CkflowError, InputError, LinkError
from ckflow.util.notices import log, spelled_out
from ckflow.util.privacy import known_secrets, masks_in, public_path
from ckflow.util.workspace import Workspace

_METHOD = (
    "repetitions",
    "warmup",
    "precision",
    "max_time",
    "duration",
    "timeout",
    "cool_to",
    "counters",
    "exact",
    "profile",
)


@dataclasses.dataclass(frozen=True)
class Trust:
    """What a replay may take from a stored point."""

    #: Whether it was measured in this workspace, so that its folders and its target mean the same here.
    is_own: bool
    #: Whether it may run unasked, and be given this machine's secrets.
    is_trusted: bool

    @classmethod
    def of(cls, store: Store, home: Experiment, point: Point) -> "Trust":
        """`home` is the experiment in which `Store.find_point` found it."""
        is_own = point.uid not in home.imported()
        return cls(is_own, is_own and not home.manifests.has(point.uid) and point.uid not in store.strangers())

    def index(self, experiment: Experiment) -> ResumeIndex:
        """What stores its replays, which are trusted no more than it is."""
        return (ResumeIndex if self.is_trusted else _StrangersReplays)(experiment, "all")


class _StrangersReplays(ResumeIndex):
    def record(self, points: list[Point], targets: Collection[str]) -> None:
        self.experiment.mark((point.uid for point in points), "replay")
        super().record(points, targets)


def with_secrets_back(point: Point, *, is_trusted: bool) -> Point:
    """The point with the secrets that it ran with. A mask is never run, and a stranger's is never filled in."""

    def masks_of(one: Point) -> list[str]:
        source = one.source
        places = [source.folder, source.called_from] if is_trusted else []
        return masks_in(
            [source.command, source.build_command, source.inputs, request_choices(one), output_globs(one), places]
        )

    names = ", ".join(masks_of(point))
    if not names:
        return point
    if not is_trusted:
        raise InputError(
            f"this point's command or choices held the sender's {names}, which is masked, so it cannot be replayed.",
            f"Give `ckflow run` your own value. See the rest: ckflow show point {point.uid[:8]}",
        )
    point = known_secrets().revealed(point)
    if lacking := masks_of(point):
        raise InputError(
            f"this point's command or choices held the value of {', '.join(lacking)}, which is masked.",
            "Set it to the same value again, or measure anew with `ckflow run`.",
        )
    log.info("putting back the value of %s, which is masked in the point", names)
    return point


def description(point: Point, request: Request) -> list[str]:
    """Lines that say what a replay takes from a point."""
    facts = {
        "program": request.program,
        "build": request.build,
        "run": request.command,
        "commit": str(request.commits),
        "choices": describe(request_choices(point)),
        "was built with the flags": " ".join(point.source.flags or []),
        "results": request.results,
        "outputs": ", ".join(request.outputs),
        "was measured with": ", ".join(f"{role}={dep_label(dep)}" for role, dep in point.deps.items()),
    }
    return [spelled_out(f"{key}: {value}") for key, value in facts.items() if value]


def replay_request(
    workspace: Workspace, point: Point, target: str | None, trust: Trust, *, pinned: bool, subject: str = ""
) -> Request:
    """On its own target, it asks for the same device and the same envs, where they still exist.

    A point that is not this workspace's own does not choose a folder or a target: its names mean other things here.
    `subject` is the program to run, where that is not to be looked for.
    """
    is_own = trust.is_own
    is_known = is_own and point.target in [known.name for known in all_targets(workspace)]
    target = target or (point.target if is_known else LOCAL)
    is_home = is_known and target == point.target
    envs = {env.name for env in Registry(workspace).all()} if is_home else set()
    # The brief trials of a search are too few for a verdict.
    method = (
        {} if point.method.purpose else {key: value for key, value in point.method.as_json().items() if key in _METHOD}
    )
    # The Valgrind that counts is the method's, and no role of the program.
    deps = {role: dep for role, dep in point.deps.items() if role != VALGRIND or SIMULATED not in point.method.counters}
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
        deps={role: [dep["name"]] for role, dep in deps.items() if dep.get("name") in envs},
        method={**method, "tuned": point.details.tuned is not None},
        folder=called_from.resolve() if called_from.is_dir() else None,
    )


def with_same_data(workspace: Workspace, sweep: Sweep, point: Point, replaced: Collection[str]) -> Sweep:
    """Resolve each dependency that is data to the content that the point had. Nothing is downloaded for that.

    `replaced` has the roles for which the user has chosen an env.
    """
    deps, packages = dict(sweep.deps), all_packages(workspace).values()
    for role, requirement in sweep.program.requirements(sweep.program.defaults() | request_choices(point)).items():
        had = point.deps.get(role, {})
        serving = [package for package in packages if package.serves(requirement)]
        serving = [package for package in serving if set(package.tags) & set(requirement.tags)]
        if role in replaced or had.get("name") == "none" or not _is_data(point, role, requirement, serving):
            continue
        target = Target() if requirement.on_host else find_targets(workspace, sweep.targets)[0]
        with open_resolver(workspace, target) as resolver:
            envs = resolver.matches(msgspec.structs.replace(requirement, optional=True))
        # A figure from another tool does not say what its data was.
        same = [env for env in envs if env.fingerprint == had.get("fingerprint", env.fingerprint)]
        if same:
            deps[role] = [same[0].name]
        elif had or not requirement.optional:
            raise _missing_data(role, dep_label(had) or str(requirement), serving, envs)
    return dataclasses.replace(sweep, deps=deps)


def _is_data(point: Point, role: str, requirement: Requirement, serving: Sequence[Package]) -> bool:
    """Whatever decides scores is data, and so is whatever shows no sign of being software."""
    had = point.deps.get(role, {})
    if requirement.decides_scores or had.get("decides_scores") or role in undeclared_scored_roles(point):
        return True
    if "fingerprint" not in had or had.get("version") or {"compiler", "opencl"} & set(requirement.tags):
        return False
    return all(package.where == "host" for package in serving)


def _missing_data(role: str, label: str, serving: Sequence[Package], others: Sequence[Env]) -> InputError:
    fixes = [
        f"Get the same files, and point at them: ckflow detect {one.name} --path DIR" for one in serving if one.detects
    ]
    fixes += [f"If they came from {one.name}: ckflow install {one.name}" for one in serving if one.install]
    fixes = fixes or ["Put the package that detects it in your workspace, and run: ckflow detect --path DIR"]
    fixes += [f"To measure with other data: --dep {role}={env.name}" for env in others]
    return InputError(
        f"the point had {spelled_out(label)} as its {role}, and nothing here has the same content.", "\n".join(fixes)
    )


def check_inputs(sweep: Sweep, point: Point) -> None:
    """Refuse other files of the same names, for an imported point that came without its inputs."""
    program, recorded = sweep.program, point.source.reads.inputs if point.source.reads else {}
    choices = program.defaults() | request_choices(point)
    paths = {public_path(Path(given.name)): given.path for given in inputs_of(program, choices)}
    named = [*point.source.inputs, *program.inputs, *map(str, choices.values())]
    data = {public_path(Path(name)) for name in named}
    for name, digest in recorded.items():
        path = paths.get(name) or Path(os.path.expanduser(name))  # noqa: PTH111 - Path refuses ~nobody
        if name in data and hash_input(path) != digest:
            state = "has other content here" if path.exists() else "is not here"
            raise InputError(
                f"the point's input {spelled_out(name)} {state}.",
                "Put the same content there, or ask for an archive made with --with-programs.",
            )


def with_closest_envs(workspace: Workspace, sweep: Sweep, point: Point, consent: Consent) -> Sweep:
    """Resolve the other dependencies of a point from elsewhere, each to the env most like the one that it had."""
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
