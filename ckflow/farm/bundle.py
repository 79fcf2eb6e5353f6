"""What a worker needs from the user's machine: the program, packages, tuned settings and data."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ckflow.build.inputs import files_under, inputs_of
from ckflow.build.sources import folder_files
from ckflow.deps.env import Env
from ckflow.deps.resolver import Consent
from ckflow.farm.sessions import ProgramSpec
from ckflow.measure.locked_target import open_resolver
from ckflow.model.hashing import hash_file, hash_of
from ckflow.model.target import Target
from ckflow.model.values import Config
from ckflow.model.workspace import Workspace


@dataclass(frozen=True)
class Bundle:
    """A workspace, less its files' content."""

    #: By place in the workspace: the content's hash, and whether it is executable.
    files: dict[str, tuple[str, bool]]
    #: The place of the program's folder. A bare command runs there.
    folder: str
    command: str
    choices: list[str]
    device: str
    deps: dict[str, str]
    #: The places of data, each with the package that detects it and the fingerprint that it should find.
    data: dict[str, tuple[str, str]]
    #: The names under `inputs:` and --input, and the place of every input by its name.
    declared_inputs: list[str]
    inputs: dict[str, str]


def pack(
    workspace: Workspace, subject: ProgramSpec, configs: Sequence[Config], consent: Consent
) -> tuple[Bundle, dict[str, Path]]:
    """Also gives each content's file, by hash."""
    program, data = subject.program, {}
    paths: dict[str, Path] = {}
    folder = f"programs/{'command' if program.is_bare else program.folder.name}"
    inputs: dict[str, str] = {}
    sources = {} if program.is_bare else folder_files(program.folder, workspace)
    for given in {given for config in configs for given in inputs_of(program, config, sources)}:
        if given.origin == "command" and not given.is_relative:
            continue  # that is the board's own file
        is_inside = program.is_bare and given.is_relative and not given.name.startswith("..")
        place = f"{folder}/{given.name}" if is_inside else f"inputs/{hash_of(ascii(given.name))}/{given.path.name}"
        inputs[given.name] = place
        for name, path in files_under(given.path).items() if given.path.is_dir() else [("", given.path)]:
            paths[str(Path(place, name))] = path
    for own in [] if program.is_bare else [program.folder, *(program.folder.parent / name for name in program.shares)]:
        paths |= {f"programs/{own.name}/{name}": path for name, path in folder_files(own, workspace).items()}
    for kind in ("packages", "tuned"):
        paths |= {f"{kind}/{name}": path for name, path in folder_files(workspace.root / kind, workspace).items()}
    for env in _data_envs(workspace, subject, configs, consent):
        root = Path(env.path)
        place = f"data/{env.fingerprint}/{root.name}"
        data[place] = env.package, env.fingerprint
        for path in [root] if root.is_file() else filter(Path.is_file, root.rglob("*")):
            paths[str(Path(place, path.relative_to(root)))] = path
    files = {place: (hash_file(path), bool(path.stat().st_mode & 0o100)) for place, path in paths.items()}
    command = str(program.command) * program.is_bare
    bundle = Bundle(
        files, folder, command, [*program.choices], subject.device, dict(subject.deps), data, [*program.inputs], inputs
    )
    return bundle, {files[place][0]: path for place, path in paths.items()}


def _data_envs(workspace: Workspace, subject: ProgramSpec, configs: Sequence[Config], consent: Consent) -> list[Env]:
    """Those that the user's machine would choose. Tools and drivers are found on each worker's own board."""
    needs = {(role, need.for_config(config)) for role, need in subject.program.deps.items() for config in configs}
    with open_resolver(workspace, Target(), consent) as resolver:
        tags = {tag for package in resolver.packages.values() if package.where == "host" for tag in package.tags}
        return [
            env
            for role, need in needs
            if tags & set(need.tags)
            for env in ([resolver.named(subject.deps[role], need)] if role in subject.deps else resolver.matches(need))[
                :1
            ]
        ]
