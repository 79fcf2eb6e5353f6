"""A worker's copy of what one run of ckflow needs from the user's workspace."""

import contextlib
import dataclasses
import shutil
from collections import defaultdict
from pathlib import Path

import msgspec
from filelock import FileLock

from ckflow.deps.package import find_package
from ckflow.deps.registry import Registry
from ckflow.farm.bundle import FOLDERS, Bundle, place_of
from ckflow.farm.requests import PointRequest, ProgramSpec
from ckflow.measure.locked_target import open_resolver
from ckflow.model.errors import CkflowError
from ckflow.model.target import Target
from ckflow.model.workspace import Workspace


class WorkerWorkspace:
    """A workspace that starts from the worker's own envs, so that compilers and drivers are not looked for again."""

    def __init__(self, home: Workspace, target: str, contents: Path) -> None:
        """`contents` is the folder of the files that have been received, by hash."""
        self._root, self._contents = home.root / ".worker" / target, contents
        self.workspace = Workspace(self._root, home.cache)
        self._specs: dict[str, ProgramSpec] = {}
        self._inputs: dict[str, dict[str, Path]] = defaultdict(dict)
        for folder in FOLDERS:
            shutil.rmtree(self._root / folder, ignore_errors=True)
        with contextlib.suppress(FileNotFoundError), FileLock(home.root / "env" / ".lock"):
            shutil.copytree(home.root / "env", self._root / "env", dirs_exist_ok=True)
        registry = Registry(self.workspace)
        for env in registry.all():
            if self._is_received(env.path):
                registry.remove(env.name)

    def unpack(self, bundle: Bundle) -> None:
        if bundle.replaces:
            shutil.rmtree(self._root / bundle.replaces, ignore_errors=True)
        for place, (digest, is_executable) in bundle.files.items():
            path = self._root / place
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._contents / digest, path)
            path.chmod(0o755 if is_executable else 0o644)
        for name, place in bundle.inputs.items():
            self._inputs[bundle.spec][name] = self._root / place
        for place, (package, fingerprint) in bundle.data.items():
            self._detect(self._root / place, package, fingerprint)

    def own_request(self, request: PointRequest) -> PointRequest:
        """The request, for the worker's copy of its program."""
        spec = request.spec
        if spec.key not in self._specs:
            folder = self._root / place_of(spec)
            folder.mkdir(parents=True, exist_ok=True)
            # Later bundles add to the inputs, so the program gets that very dictionary.
            program = msgspec.structs.replace(
                spec.program,
                folder=folder,
                inputs=dict.fromkeys(spec.program.inputs, folder),
                called_from=[],
                home=None,
                moved_inputs=self._inputs[spec.key],
            )
            self._specs[spec.key] = dataclasses.replace(spec, program=program)
        return dataclasses.replace(request, spec=self._specs[spec.key])

    def _is_received(self, path: str) -> bool:
        return Path(path).is_relative_to(self._root / "data")

    def _detect(self, path: Path, package: str, fingerprint: str) -> None:
        """The user's data takes the place of any that the worker has of the same package."""
        with open_resolver(self.workspace, Target()) as resolver:
            for env in resolver.registry.all():
                if env.package == package and not self._is_received(env.path):
                    resolver.registry.remove(env.name)
            found = resolver.detect(find_package(resolver.packages, package), [str(path)])
        if fingerprint not in [env.fingerprint for env in found]:
            raise CkflowError(f"{path.name} is not whole on the worker.", "Keep its files in one folder.")
