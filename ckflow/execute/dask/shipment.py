"""What a Dask worker needs from the user's machine: programs, packages, tuned settings, inputs and data."""

import os
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from pathlib import Path

from ckflow.deps.env import Env
from ckflow.deps.resolver import Consent
from ckflow.measure.locked_target import open_resolver
from ckflow.reuse.inputs import Input, inputs_of
from ckflow.reuse.listing import folder_files
from ckflow.reuse.packing import Packer, files_of, folder_place, levels_up, lies_beside, program_files
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.program import Program
from ckflow.schema.requests import PointRequest, ProgramSpec
from ckflow.schema.requirement import Requirement
from ckflow.schema.target import Target
from ckflow.store.manifests import Manifest
from ckflow.util.hashing import sha256_of
from ckflow.util.workspace import Workspace


class Shipment:
    """The manifests of one run. Each is made once, for all the workers."""

    def __init__(self, workspace: Workspace, consent: Consent) -> None:
        self.workspace, self._consent = workspace, consent
        #: The file that has each content, by hash.
        self.contents: dict[str, Path] = {}
        #: The user's own env for each set of data that was packed, by fingerprint.
        self.envs: dict[str, Env] = {}
        self._made: dict[Hashable, Manifest] = {}
        self._turn = threading.Lock()
        packer = Packer("packages", self._take)
        packer.add("packages", folder_files(workspace.root / "packages", workspace))
        self.packages = packer.manifest

    def manifests_for(self, requests: Sequence[PointRequest]) -> dict[Hashable, Manifest]:
        """All that some requests need, each under a key that stays the same for the run."""
        wanted: dict[Hashable, Callable[[], Manifest]] = {}
        for request in requests:
            spec = request.spec
            wanted[spec] = partial(self._pack_program, spec)
            for role, requirement in spec.program.requirements(request.config).items():
                named = spec.deps.get(role, "")
                wanted[named, requirement] = partial(self._pack_data, named, requirement)
            for given in self.inputs(request):
                wanted[spec, given] = partial(self._pack_input, spec, given)
        with self._turn:
            for key, pack in wanted.items():
                if key not in self._made:
                    self._made[key] = pack()
        return {key: self._made[key] for key in wanted}

    def inputs(self, request: PointRequest) -> list[Input]:
        """Without a bare command's absolute paths, which are the board's own files."""
        inputs = inputs_of(request.spec.program, request.config)
        return [given for given in inputs if given.origin != "command" or given.is_relative]

    def _take(self, path: Path, _is_included: bool) -> str:
        sha256 = sha256_of(path)
        self.contents[sha256] = path
        return sha256

    def _pack_program(self, spec: ProgramSpec) -> Manifest:
        program, workspace = spec.program, self.workspace
        packer = Packer(place_of(spec), self._take, program.subfolder)
        sources = ProgramSources(program, workspace)
        files = program_files(sources)
        packer.add(place_of(spec), files)
        packer.keep_time_order(place_of(spec), files)
        packer.add_links(place_of(spec), sources.tree)
        winners = folder_files(workspace.root / "tuned", workspace)
        packer.add("tuned", winners)
        if winners and program.hooks:
            # Winners are kept under the sources of the program that was tuned, which may be another.
            packer.add("programs", folder_files(workspace.root / "programs", workspace))
        return packer.manifest

    def _pack_input(self, spec: ProgramSpec, given: Input) -> Manifest:
        packer = Packer(place_of(spec), self._take)
        is_beside = lies_beside(spec.program, given) and not _overlaps_sources(spec.program, given.path)
        is_beside = is_beside and levels_up(given.name) < len(spec.program.folder.parts)
        packer.add(packer.place_input(given, is_beside=is_beside), files_of(given.path))
        return packer.manifest

    def _pack_data(self, named: str, need: Requirement) -> Manifest:
        """The data that the user's machine would choose. Tools and drivers are found on each worker's own target."""
        packer = Packer("envs", self._take)
        with open_resolver(self.workspace, Target(), self._consent) as resolver:
            on_host = [package for package in resolver.packages.values() if package.where == "host"]
            if "compiler" in need.tags or not any(set(package.tags) & set(need.tags) for package in on_host):
                return packer.manifest
            envs = [resolver.named(named, need)] if named else resolver.matches(need)
        if envs:
            self.envs[envs[0].fingerprint] = envs[0]
            packer.add_env(envs[0])
        return packer.manifest


def place_of(spec: ProgramSpec) -> str:
    """Where a program's folder is on a worker. It has all its parents, since any later input may lie beside one."""
    return folder_place(f"specs/{spec.key}", spec.program.folder, len(spec.program.folder.parts) - 1)


def _overlaps_sources(program: Program, path: Path) -> bool:
    """Whether an input could pass for a source on a worker, which lacks what tells them apart, such as .gitignore."""
    if not program.has_sources:
        return False
    path = Path(os.path.normpath(path))
    folders = [program.folder, *(program.folder.parent / name for name in program.shares)]
    return any(path.is_relative_to(folder) or folder.is_relative_to(path) for folder in folders)
