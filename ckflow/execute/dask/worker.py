"""The worker's side of a Dask farm: it unpacks bundles into a workspace, and passes calls on to a LocalSession."""

import contextlib
import dataclasses
import functools
import logging
import logging.handlers
import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from ckflow.deps.package import find_package
from ckflow.deps.registry import Registry
from ckflow.execute.dask.bundle import FOLDERS, Bundle, place_of
from ckflow.execute.sessions import LocalSession
from ckflow.loading.library import library_hash
from ckflow.measure.locked_target import open_resolver
from ckflow.schema.point import Point
from ckflow.schema.requests import PointRequest, ProgramSpec
from ckflow.schema.target import Target
from ckflow.util.errors import CkflowError
from ckflow.util.hashing import hash_file
from ckflow.util.notices import log
from ckflow.util.version import VERSION
from ckflow.util.workspace import Workspace

#: A run that was killed says no goodbye, so its board is given back after this long without a call.
IDLE_S = 20


@functools.cache
def release() -> str:
    """This ckflow's version, with a hash of ckflow/nn, whose kernels are not sent to workers."""
    return f"{VERSION} ({library_hash()[:8]})"


@dataclass(frozen=True)
class Reply:
    """What a call on a worker gave, and what it logged."""

    value: Any
    #: Returned and not raised, or Dask would treat the task as a fault of its own.
    error: CkflowError | None
    notices: list[tuple[int, str]]


class Host:
    """The state of a worker, which serves one run of ckflow at a time."""

    def __init__(self, workspace: Workspace, target: Target, agreed: bool) -> None:
        self._home, self._target, self._agreed = workspace, target, agreed
        self._contents = workspace.cache / "received"
        self._run = ""
        #: The finished rounds of the points that are taking turns, until the user's side fetches them.
        self.unfinished: list[list[Point]] = []
        self._session: LocalSession | None = None
        self._turn, self._timer = threading.RLock(), threading.Timer(IDLE_S, self.close)

    def call(self, method: str, *arguments: object) -> Reply:
        self._timer.cancel()
        notices = logging.handlers.BufferingHandler(1000)
        with self._turn:
            log.addHandler(notices)
            try:
                value, error = getattr(self, method)(*arguments), None
            except CkflowError as caught:
                value, error = None, caught
            except OSError as caught:
                value, error = None, CkflowError(f"the worker of {self._target.name} failed: {caught}")
            finally:
                log.removeHandler(notices)
            self._timer = threading.Timer(IDLE_S, self.close)
            self._timer.daemon = True
            self._timer.start()
        return Reply(value, error, [(record.levelno, record.getMessage()) for record in notices.buffer])

    def lacking(self, users_release: str, hashes: Sequence[str]) -> list[str]:
        if users_release != release():
            raise CkflowError(f"its worker has ckflow {release()}, not {users_release}.", "Install the same one.")
        return [name for name in hashes if not (self._contents / name).exists()]

    def receive(self, pieces: Sequence[tuple[str, int, bytes, bool]]) -> None:
        """Each is a hash, an offset, the bytes there, and whether they are the last."""
        self._contents.mkdir(parents=True, exist_ok=True)
        for name, offset, content, is_last in pieces:
            partial = self._contents / f".{name}.{os.getpid()}"
            with partial.open("ab" if offset else "wb") as file:
                file.write(content)
            if is_last and hash_file(partial) != name:
                raise CkflowError("a file changed while it was being sent.", "Run again.")
            if is_last:
                partial.replace(self._contents / name)

    def open(self, run: str, packages: Bundle) -> bool:
        """Take the target for a run of ckflow. True if the workspace is new, and so has none of its bundles."""
        is_new = run != self._run or not self._session
        if is_new:
            self.close()
            self._copy = WorkerWorkspace(self._home, self._target.name, self._contents)
            self._copy.unpack(packages)
            self._run = run
            self._session = LocalSession(self._copy.workspace, self._target, lambda _: self._agreed)
        assert self._session
        self._session.open()
        return is_new

    def forward(
        self, run: str, bundles: Sequence[Bundle], method: str, requests: Sequence[PointRequest], *more: Any
    ) -> Any:
        """Call the session. NotImplemented if the target has been given back, or to another run, meanwhile."""
        if not self._session or run != self._run:
            return NotImplemented
        for bundle in bundles:
            self._copy.unpack(bundle)
        own = [self._copy.own_request(request) for request in requests]
        if method == "setting":
            return self._session.setting(own[0])
        if method == "measure":
            self.unfinished = []
            self._session.outputs.clear()  # those of the last task have been fetched
            more = (*more, self._keep_unfinished)
        return getattr(self._session, method)(own, *more)

    def output_piece(self, run: str, sha256: str, offset: int, size: int) -> bytes:
        """Part of an output file of the last task. Empty past its end, or if the target has been given back."""
        if not self._session or run != self._run:
            return b""
        with (self._session.outputs.folder / sha256).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def _keep_unfinished(self, results: list[list[Point]]) -> None:
        self.unfinished = results

    def abort(self, run: str = "") -> None:
        if (session := self._session) and run in ("", self._run):
            session.abort()

    def close(self, run: str = "") -> None:
        with self._turn:
            if self._session and run in ("", self._run):
                session, self._session = self._session, None
                session.close()


#: A worker process serves one target.
hosts: list[Host] = []


def call(method: str, *arguments: object) -> Reply:
    """The function that every Dask task of ckflow's runs."""
    return hosts[0].call(method, *arguments)


def take_unfinished() -> list[list[Point]]:
    """The rounds that have ended since the last call. It runs beside the worker's task."""
    points, hosts[0].unfinished = hosts[0].unfinished, []
    return points


def abort(run: str) -> None:
    """End what a run has going. It runs beside the worker's task."""
    hosts[0].abort(run)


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
