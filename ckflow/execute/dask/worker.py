"""The worker's side of a Dask farm: it unpacks programs into a workspace, and passes calls on to a LocalSession."""

import contextlib
import dataclasses
import logging
import logging.handlers
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock

from ckflow.board.occupancy import Claim, Occupancy
from ckflow.board.waiting import InUse, Turn
from ckflow.deps.package import find_package
from ckflow.deps.registry import Registry
from ckflow.execute.dask.handshake import InstalledCode
from ckflow.execute.dask.run_queue import RunQueue, Visitor
from ckflow.execute.dask.shipment import place_of
from ckflow.execute.sessions import LocalSession
from ckflow.measure.locked_target import open_resolver
from ckflow.schema.point import Point
from ckflow.schema.requests import PointRequest, ProgramSpec
from ckflow.schema.target import Target
from ckflow.store.contents import ContentStore
from ckflow.store.manifests import Manifest
from ckflow.util.errors import CkflowError
from ckflow.util.notices import log
from ckflow.util.progress import latest_words
from ckflow.util.workspace import Workspace

#: A run that was killed says no goodbye, so its board is given back after this long without a call.
IDLE_S = 20
#: The user's side looks in on a duration every few seconds. After this long without that, or twice it, the work ends.
FORGOTTEN_S = 60


@dataclass(frozen=True)
class Reply:
    """What a call on a worker gave, and what it logged."""

    value: Any
    #: Returned and not raised, or Dask would treat the task as a fault of its own.
    error: CkflowError | None
    notices: list[tuple[int, str]]


class Host:
    """The state of a worker, which serves one run of ckflow at a time, in the order that they came."""

    def __init__(self, workspace: Workspace, target: Target, agreed: bool) -> None:
        self._home, self._target, self._agreed = workspace, target, agreed
        self._contents = ContentStore(workspace.cache / "received", is_cache=True)
        InstalledCode.here()  # from now on, the loader refuses a plug-in that changes
        self._run = ""
        #: The points that are taking turns or being kept going, until the user's side fetches them.
        self._unfinished: list[list[Point]] = []
        self._looked_in = threading.Event()
        self._session: LocalSession | None = None
        self._calling, self._timer = threading.RLock(), threading.Timer(IDLE_S, self.close)
        self._notices = logging.handlers.BufferingHandler(1000)
        self.runs = RunQueue(IDLE_S)
        #: How the run that is served waits for the board, and those who are ahead of it there while it does.
        self._turn = Turn()
        self._ahead: Occupancy | None = None

    def call(self, method: str, *arguments: object) -> Reply:
        self._timer.cancel()
        with self._calling, self.runs.serving():
            log.addHandler(self._notices)
            try:
                value, error = getattr(self, method)(*arguments), None
            except CkflowError as caught:
                value, error = None, caught
            except OSError as caught:
                value, error = None, CkflowError(f"the worker of {self._target.name} failed: {caught}")
            finally:
                log.removeHandler(self._notices)
            self._timer = threading.Timer(IDLE_S, self.close)
            self._timer.daemon = True
            self._timer.start()
        return Reply(value, error, self._take_notices())

    def _take_notices(self) -> list[tuple[int, str]]:
        records, self._notices.buffer = self._notices.buffer, []
        return [(record.levelno, record.getMessage()) for record in records]

    def ask_turn(self, visitor: Visitor, gone: Sequence[str]) -> tuple[Occupancy | None, list[str]]:
        """Those who are ahead of a run, if any, and their Dask clients. `gone` are clients that have disconnected."""
        for run in self.runs.drop_clients(gone):
            self.abort(run)
        ahead = self.runs.join(visitor)
        if not ahead:
            return None, []
        claims: list[Claim | None] = [claim for _, claim in ahead]
        if at_board := self._ahead:  # the first of them is itself waiting for the board
            claims = [at_board.holder, *at_board.waiters, *claims]
        return Occupancy(claims[0], tuple(filter(None, claims[1:]))), [client for client, _ in ahead]

    def installed_code(self) -> InstalledCode:
        return InstalledCode.here()

    def lacking(self, hashes: Sequence[str]) -> list[str]:
        return [name for name in hashes if not self._contents.is_whole(name)]

    def receive(self, pieces: Sequence[tuple[str, int, bytes, bool]]) -> None:
        """Each is a hash, an offset, the bytes there, and whether they are the last."""
        for piece in pieces:
            self._contents.add_piece(*piece)

    def open(self, run: str, packages: Manifest, purpose: str, wait_s: float | None) -> bool | None:
        """Take the target for a run of ckflow. True if the workspace is new, and so has none of its files.

        None if it is no longer that run's turn.
        """
        if not self.runs.is_first(run):
            return None
        self._unfinished = []
        is_new = run != self._run or not self._session
        if is_new:
            self.close()
            self._turn = Turn(purpose, wait_s, self._note_ahead)
            self._copy = WorkerWorkspace(self._home, self._target.name, self._contents)
            self._copy.unpack([packages])
            self._run = run
            self._session = LocalSession(self._copy.workspace, self._target, lambda _: self._agreed)
        assert self._session
        try:
            with self._ending_if_forgotten(self._turn.leave.set, IDLE_S):
                self._session.open(self._turn)
        except InUse:
            self.close(run)
            if self._turn.leave.is_set():  # a run that was only paused will queue again
                return None
            raise
        finally:
            self._ahead = None
        return is_new

    def _note_ahead(self, ahead: Occupancy) -> None:
        self._ahead = ahead

    def look_at_board(self, run: str) -> tuple[Occupancy | None, list[tuple[int, str]]]:
        if run != self._run:
            return None, []
        self._looked_in.set()
        return self._ahead, self._take_notices()

    def forward(
        self, run: str, manifests: Sequence[Manifest], method: str, requests: Sequence[PointRequest], *more: Any
    ) -> Any:
        """Call the session. NotImplemented if the target has been given back, or to another run, meanwhile."""
        if not self._session or run != self._run:
            return NotImplemented
        self._copy.unpack(manifests, requests)
        own = [self._copy.own_request(request) for request in requests]
        if method == "setting":
            return self._session.setting(own[0])
        if method != "measure":
            return getattr(self._session, method)(own, *more)
        self._session.outputs.clear()  # those of the last task have been fetched
        is_long = own[0].method.duration
        with self._ending_if_forgotten(self.abort, FORGOTTEN_S) if is_long else contextlib.nullcontext():
            results = self._session.measure(own, more[0], self._keep_unfinished)
        self._unfinished = []  # the results take their place
        return results

    @contextlib.contextmanager
    def _ending_if_forgotten(self, end: Callable[[], None], period_s: float) -> Iterator[None]:
        """A duration or a wait may last for days, so it ends if the user's side stops looking in, as when killed."""
        has_ended = threading.Event()

        def watch() -> None:
            while not has_ended.wait(period_s):
                if not self._looked_in.is_set():
                    end()
                self._looked_in.clear()

        self._looked_in.clear()
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            has_ended.set()

    def output_piece(self, run: str, sha256: str, offset: int, size: int) -> bytes:
        """Part of an output file of the last task. Empty past its end, or if the target has been given back."""
        if not self._session or run != self._run:
            return b""
        with (self._session.outputs.folder / sha256).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    def _keep_unfinished(self, results: list[list[Point]]) -> None:
        self._unfinished = results

    def look_in(self, run: str) -> tuple[list[list[Point]], str]:
        if run != self._run:
            return [], "serving another run"
        self._looked_in.set()
        points, self._unfinished = self._unfinished, []
        return points, latest_words()

    def abort(self, run: str = "") -> None:
        if (session := self._session) and run in ("", self._run):
            self._turn.leave.set()
            session.abort()

    def close(self, run: str = "") -> None:
        with self._calling:
            if self._session and run in ("", self._run):
                session, self._session = self._session, None
                session.close()
            self.runs.leave(run)

    def is_serving(self, run: str) -> bool:
        return self._session is not None and run == self._run and self.runs.is_first(run)


#: A worker process serves one target.
hosts: list[Host] = []


def call(method: str, *arguments: object) -> Reply:
    """The function that every Dask task of ckflow's runs."""
    return hosts[0].call(method, *arguments)


def look_in(run: str) -> tuple[list[list[Point]], str]:
    """The unfinished points, if they are new, and the progress in words. It runs beside the worker's task."""
    return hosts[0].look_in(run)


def ask_turn(visitor: Visitor, gone: Sequence[str]) -> tuple[Occupancy | None, list[str]]:
    """Join the worker's queue or stay in it, and see who is ahead. It runs beside the worker's task."""
    return hosts[0].ask_turn(visitor, gone)


def leave_queue(run: str) -> None:
    """Leave the worker's queue. It runs beside the worker's task."""
    hosts[0].runs.leave(run)


def look_at_board(run: str) -> tuple[Occupancy | None, list[tuple[int, str]]]:
    """Those who are ahead in the board's own queue, and what has been logged. It runs beside the worker's task."""
    return hosts[0].look_at_board(run)


def is_serving(run: str) -> bool:
    """Whether a run still has the target. It runs beside the worker's task."""
    return hosts[0].is_serving(run)


def gone_clients(clients: Sequence[str], dask_scheduler: Any) -> list[str]:
    """Those of some Dask clients that have disconnected. It runs on the scheduler."""
    return [client for client in clients if client not in dask_scheduler.clients]


def abort(run: str) -> None:
    """End what a run has going. It runs beside the worker's task."""
    hosts[0].abort(run)


class WorkerWorkspace:
    """A workspace that starts from the worker's own envs, so that compilers and drivers are not looked for again."""

    def __init__(self, home: Workspace, target: str, contents: ContentStore) -> None:
        """`contents` holds the files that have been received."""
        self._root, self._contents = home.root / ".worker" / target, contents
        self.workspace = Workspace(self._root, home.cache)
        self._specs: dict[str, ProgramSpec] = {}
        self._inputs: dict[str, dict[str, Path]] = defaultdict(dict)
        for folder in self._root.glob("*"):
            if folder.name != "env":
                shutil.rmtree(folder, ignore_errors=True)
        with contextlib.suppress(FileNotFoundError), FileLock(home.root / "env" / ".lock"):
            shutil.copytree(home.root / "env", self._root / "env", dirs_exist_ok=True)
        registry = Registry(self.workspace)
        for env in registry.all():
            if self._is_received(env.path):
                registry.remove(env.name)

    def unpack(self, manifests: Sequence[Manifest], requests: Sequence[PointRequest] = ()) -> None:
        if any(request.spec.key not in self._specs for request in requests):
            shutil.rmtree(self._root / "tuned", ignore_errors=True)  # each new spec brings all the winners
        for manifest in manifests:
            manifest.unpack(self._root, self._contents, {}, fix="Run again, which sends it to the worker again.")
            for name, place in manifest.inputs.items():
                self._inputs[manifest.folder][name] = self._root / place
            for place, package in manifest.envs.items():
                self._detect(self._root / place, package)

    def own_request(self, request: PointRequest) -> PointRequest:
        """The request, for the worker's copy of its program."""
        spec = request.spec
        if spec.key not in self._specs:
            folder = self._root / place_of(spec)
            # Later manifests add to the inputs, so the program gets that very dictionary.
            program = msgspec.structs.replace(
                spec.program,
                folder=folder,
                inputs=dict.fromkeys(spec.program.inputs, folder),
                called_from=[],
                home=None,
                moved_inputs=self._inputs[place_of(spec)],
            )
            self._specs[spec.key] = dataclasses.replace(spec, program=program)
        return dataclasses.replace(request, spec=self._specs[spec.key])

    def _is_received(self, path: str) -> bool:
        return Path(path).is_relative_to(self._root) and not Path(path).is_relative_to(self._root / "env")

    def _detect(self, path: Path, package: str) -> None:
        """The user's data takes the place of any that the worker has of the same package."""
        with open_resolver(self.workspace, Target()) as resolver:
            for env in resolver.registry.all():
                if env.package == package and not self._is_received(env.path):
                    resolver.registry.remove(env.name)
            found = resolver.detect(find_package(resolver.packages, package), [str(path)])
        if path.parent.name not in [env.fingerprint for env in found]:
            raise CkflowError(f"{path.name} is not whole on the worker.", "Keep its files in one folder.")
