"""What a Dask worker needs from the user's machine: programs, packages, tuned settings, inputs and data."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ckflow.deps.env import Env
from ckflow.deps.resolver import Consent
from ckflow.measure.locked_target import open_resolver
from ckflow.reuse.inputs import Input, files_under, inputs_of
from ckflow.reuse.sources import folder_files, tree_files
from ckflow.schema.requests import PointRequest, ProgramSpec
from ckflow.schema.requirement import Requirement
from ckflow.schema.target import Target
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.workspace import Workspace

#: The folders of a worker's workspace that bundles fill.
FOLDERS = ("programs", "packages", "tuned", "specs", "data", "inputs")


@dataclass(eq=False)
class Bundle:
    """Files for a worker's workspace, less their content. A place is a path within that workspace."""

    #: By place: the content's hash, and whether it is executable.
    files: dict[str, tuple[str, bool]] = field(default_factory=dict)
    #: A folder to empty first.
    replaces: str = ""
    #: The places of data, each with the package that detects it and the fingerprint that it should find.
    data: dict[str, tuple[str, str]] = field(default_factory=dict)
    #: The key of the spec that it is for, and the place of each input by its name.
    spec: str = ""
    inputs: dict[str, str] = field(default_factory=dict)


def place_of(spec: ProgramSpec) -> str:
    """Where a program's folder is on a worker. A bare command runs there."""
    return f"specs/{spec.key}/{'command' if spec.program.is_bare else spec.program.folder.name}"


class Packer:
    """Makes each bundle once, for all the workers."""

    def __init__(self, workspace: Workspace, consent: Consent) -> None:
        self.workspace, self._consent = workspace, consent
        #: The file that has each content, by hash.
        self.contents: dict[str, Path] = {}
        #: The user's own env for each set of data that was packed, by fingerprint.
        self.envs: dict[str, Env] = {}
        self._made: dict[object, Bundle] = {}
        self._turn = threading.Lock()
        self.packages = Bundle()
        self._add(self.packages, "packages", folder_files(workspace.root / "packages", workspace))

    def bundles_for(self, requests: Sequence[PointRequest]) -> list[Bundle]:
        keys: dict[object, None] = {}
        with self._turn:
            for request in requests:
                spec = request.spec
                keys[spec] = None
                if spec not in self._made:
                    self._made[spec] = self._pack_program(spec)
                for role, requirement in spec.program.requirements(request.config).items():
                    need = (spec.deps.get(role, ""), requirement)
                    keys[need] = None
                    if need not in self._made:
                        self._made[need] = self._pack_data(*need)
                for given in self.inputs(request):
                    keys[spec, given] = None
                    if (spec, given) not in self._made:
                        self._made[spec, given] = self._pack_input(spec, given)
        return [self._made[key] for key in keys]

    def inputs(self, request: PointRequest) -> list[Input]:
        """Without a bare command's absolute paths, which are the board's own files."""
        inputs = inputs_of(request.spec.program, request.config)
        return [given for given in inputs if given.origin != "command" or given.is_relative]

    def _add(self, bundle: Bundle, folder: str, files: Mapping[str, Path]) -> None:
        for name, path in files.items():
            digest = hash_file(path)
            self.contents[digest] = path
            bundle.files[str(Path(folder, name))] = (digest, bool(path.stat().st_mode & 0o100))

    def _pack_program(self, spec: ProgramSpec) -> Bundle:
        program, workspace = spec.program, self.workspace
        bundle = Bundle(replaces="tuned")
        if program.is_copied:
            self._add(bundle, place_of(spec), tree_files(program.folder, workspace))
        elif not program.is_bare:
            for folder in [program.folder, *(program.folder.parent / name for name in program.shares)]:
                self._add(bundle, f"specs/{spec.key}/{folder.name}", folder_files(folder, workspace))
        winners = folder_files(workspace.root / "tuned", workspace)
        self._add(bundle, "tuned", winners)
        if winners and program.hooks:
            # Winners are kept under the sources of the program that was tuned, which may be another.
            self._add(bundle, "programs", folder_files(workspace.root / "programs", workspace))
        return bundle

    def _pack_input(self, spec: ProgramSpec, given: Input) -> Bundle:
        place = f"inputs/{hash_of(ascii(given.path))}/{given.path.name}"
        if not spec.program.has_sources and given.is_relative and not given.name.startswith(".."):
            place = f"{place_of(spec)}/{given.name}"
        bundle = Bundle(spec=spec.key, inputs={given.name: place})
        self._add(bundle, place, files_under(given.path) if given.path.is_dir() else {"": given.path})
        return bundle

    def _pack_data(self, named: str, need: Requirement) -> Bundle:
        """The data that the user's machine would choose. Tools and drivers are found on each worker's own target."""
        bundle = Bundle()
        with open_resolver(self.workspace, Target(), self._consent) as resolver:
            on_host = [package for package in resolver.packages.values() if package.where == "host"]
            if "compiler" in need.tags or not any(set(package.tags) & set(need.tags) for package in on_host):
                return bundle
            envs = [resolver.named(named, need)] if named else resolver.matches(need)
        if envs:
            env, root = envs[0], Path(envs[0].path)
            self.envs[env.fingerprint] = env
            place = f"data/{env.fingerprint}/{root.name}"
            bundle.data[place] = (env.package, env.fingerprint)
            paths = [root] if root.is_file() else [path for path in root.rglob("*") if path.is_file()]
            self._add(bundle, place, {str(path.relative_to(root)): path for path in paths})
        return bundle
