"""The worker's side of a Dask farm: it unpacks a parcel, and is then a station like any other."""

import contextlib
import logging
import logging.handlers
import os
import shutil
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from ckflow.deps.package import find_package
from ckflow.farm.bundle import Bundle
from ckflow.farm.sessions import LocalSession, ProgramSpec
from ckflow.measure.locked_target import open_resolver
from ckflow.model.errors import CkflowError
from ckflow.model.hashing import hash_file
from ckflow.model.notices import log
from ckflow.model.point import Point
from ckflow.model.program import bare_command, read_program
from ckflow.model.target import Target
from ckflow.model.workspace import Workspace

#: A run that was killed says no goodbye, so its board is given back after this long without a call.
IDLE_S = 20


@dataclass(frozen=True)
class Reply:
    value: Any
    #: Returned and not raised, or Dask would treat the task as a fault of its own.
    error: CkflowError | None
    notices: list[tuple[int, str]]


class Host:
    def __init__(self, workspace: Workspace, target: Target, agreed: bool) -> None:
        self._home, self._target, self._agreed = workspace, target, agreed
        self._contents = workspace.cache / "received"
        self._run = ""
        #: The finished rounds of the points that are taking turns, until the user's side fetches them.
        self.unfinished: list[Point] = []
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

    def lacking(self, release: str, hashes: Sequence[str]) -> list[str]:
        if release != version("ckflow"):
            raise CkflowError(f"its worker has ckflow {version('ckflow')}, not {release}.", "Install the same one.")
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

    def open(self, run: str, bundle: Bundle) -> None:
        if run != self._run or not self._session:
            self.close()
            workspace = self._unpack(bundle)
            folder = workspace.root / bundle.folder
            program = bare_command(bundle.command, bundle.choices, folder) if bundle.command else read_program(folder)
            moved = {name: workspace.root / place for name, place in bundle.inputs.items()}
            declared = dict.fromkeys(bundle.declared_inputs, folder)
            program = msgspec.structs.replace(program, inputs=declared, moved_inputs=moved)
            subject = ProgramSpec(program, bundle.device, bundle.deps)
            self._run, self._session = run, LocalSession(workspace, self._target, subject, lambda _: self._agreed)
        self._session.open()

    def forward(self, run: str, method: str, *arguments: object) -> Any:
        """NotImplemented if the board has been given back, or to another run, since that one opened it."""
        if not self._session or run != self._run:
            return NotImplemented
        if method == "measure":
            self.unfinished = []
            arguments = (*arguments, self._keep_unfinished)
        return getattr(self._session, method)(*arguments)

    def _keep_unfinished(self, points: list[Point]) -> None:
        self.unfinished = points

    def abort(self, run: str = "") -> None:
        if (session := self._session) and run in ("", self._run):
            session.abort()

    def close(self, run: str = "") -> None:
        with self._turn:
            if self._session and run in ("", self._run):
                session, self._session = self._session, None
                session.close()

    def _unpack(self, bundle: Bundle) -> Workspace:
        """It starts from this host's own envs, so that compilers and drivers are not looked for again."""
        root = self._home.root / ".worker" / self._target.name
        for kind in ("programs", "packages", "tuned", "data", "inputs"):
            shutil.rmtree(root / kind, ignore_errors=True)
        (root / bundle.folder).mkdir(parents=True)
        for place, (name, is_executable) in bundle.files.items():
            (root / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._contents / name, root / place)
            (root / place).chmod(0o755 if is_executable else 0o644)
        with contextlib.suppress(FileNotFoundError), FileLock(self._home.root / "env" / ".lock"):
            shutil.copytree(self._home.root / "env", root / "env", dirs_exist_ok=True)
        workspace = Workspace(root, self._home.cache)
        with open_resolver(workspace, Target()) as resolver:
            for env in resolver.registry.all():
                is_replaced = env.package in {package for package, _ in bundle.data.values()}
                if is_replaced or Path(env.path).is_relative_to(root / "data"):
                    resolver.registry.remove(env.name)
            for place, (package, fingerprint) in bundle.data.items():
                found = resolver.detect(find_package(resolver.packages, package), [str(root / place)])
                if fingerprint not in [env.fingerprint for env in found]:
                    raise CkflowError(
                        f"{Path(place).name} is not whole on the worker.", "Keep its files in one folder."
                    )
        return workspace


#: A worker process serves one target.
hosts: list[Host] = []


def call(method: str, *arguments: object) -> Reply:
    return hosts[0].call(method, *arguments)


def take_unfinished() -> list[Point]:
    points, hosts[0].unfinished = hosts[0].unfinished, []
    return points


def abort(run: str) -> None:
    hosts[0].abort(run)
