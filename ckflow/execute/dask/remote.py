"""The user's side of a Dask farm: a session whose target is attached to a worker."""

import contextlib
import secrets
import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from typing import Any

from distributed import Client
from distributed.scheduler import KilledWorker

from ckflow.board.occupancy import Occupancy
from ckflow.board.waiting import Turn, Wait, this_process
from ckflow.execute.dask import worker
from ckflow.execute.dask.cluster import TAG, TARGET
from ckflow.execute.dask.handshake import InstalledCode, check_scheduler, check_worker
from ckflow.execute.dask.run_queue import Visitor
from ckflow.execute.dask.shipment import Shipment
from ckflow.execute.sessions import Answer, GivenBack, Question, Save
from ckflow.measure.schedules import Schedule
from ckflow.measure.trial import Setting
from ckflow.schema.point import Point
from ckflow.schema.reads import Check
from ckflow.schema.requests import PointRequest, Preview
from ckflow.store.contents import ContentStore
from ckflow.store.manifests import Manifest
from ckflow.store.outputs import measured_hashes
from ckflow.util.errors import InputError, LinkError, did_you_mean
from ckflow.util.notices import log
from ckflow.util.privacy import public_path
from ckflow.util.progress import step

#: Dask warns of a task over 10 MB.
PIECE_BYTES = 8 << 20
#: The seconds between two looks at a worker, which may share its machine with a timed run, and before the first.
LOOK_EVERY_S, FIRST_LOOK_S = 3, 0.25
_BROKEN = (OSError, KilledWorker, RuntimeError, CancelledError)


def _resources(client: Client) -> dict[str, dict[str, float]]:
    if not client.scheduler:
        raise ConnectionError("the scheduler is gone")
    workers = client.sync(client.scheduler.identity)["workers"]
    return {address: facts["resources"] for address, facts in workers.items()}


def offered_targets(client: Client, wanted: Sequence[str]) -> list[str]:
    """The workers' targets that have the wanted names or tags. With none wanted, all."""
    check_scheduler(client)
    labels, announced = {}, {}
    for resources in _resources(client).values():
        for resource in resources:
            if resource.startswith(TARGET):
                own_labels = {label.removeprefix(TAG).removeprefix(TARGET) for label in resources}
                labels[resource.removeprefix(TARGET)] = own_labels
                announced[resource.removeprefix(TARGET)] = resources
    known = {label for own in labels.values() for label in own}
    fix = "Start one on the board's host: ckflow worker -t TARGET --scheduler ADDRESS"
    if unknown := sorted(set(wanted) - known):
        raise InputError(f"no worker has the target '{unknown[0]}'.{did_you_mean(unknown[0], known)}", fix)
    if not labels:
        raise InputError("the scheduler has no ckflow workers.", fix)
    names = sorted(name for name, own in labels.items() if not wanted or own & set(wanted))
    for name in names:
        check_worker(name, announced[name])
    return names


class RemoteSession:
    """A TargetSession that forwards each call to the LocalSession of a worker, after sending what that needs."""

    def __init__(self, client: Client, name: str, shipment: Shipment) -> None:
        self.name, self._client, self._shipment = name, client, shipment
        self.outputs = ContentStore.temporary(shipment.workspace.cache / "outputs")
        self._run = secrets.token_hex(8)
        self._address = ""
        self._sent: set[Hashable] = set()
        self._turn = Turn()

    def open(self, turn: Turn) -> None:
        self._turn = turn
        try:
            address, resources = next(iter(self._workers().items()))
        except (StopIteration, *_BROKEN):
            raise LinkError(f"{self.name} has no worker, or the scheduler does not answer.") from None
        check_worker(self.name, resources)  # another may have taken the place of a lost one
        self._address = address
        who = this_process()
        visitor = Visitor(self._run, self._client.id, who, turn.purpose)
        wait_s, is_new = turn.wait_s, None
        while is_new is None:
            wait_s = self._wait_for_worker(visitor, replace(turn, wait_s=wait_s))
            InstalledCode.here().check(self._call("installed_code"), self.name)
            self._send_contents([self._shipment.packages])
            # The board's lock names the worker's process, which would not tell a colleague whom to ask.
            arguments = (self._run, self._shipment.packages, f"{turn.purpose}, for {who}", wait_s)
            is_new = self._call("open", *arguments, meanwhile=self._look_at_board, first_look_s=FIRST_LOOK_S)
        if is_new:
            self._sent.clear()

    def _wait_for_worker(self, visitor: Visitor, turn: Turn) -> float | None:
        """Wait until the runs that came to the worker earlier have left. Gives what is left of the time to wait."""
        with step(f"waiting for the worker of {self.name}") as progress:
            wait, pause_s = Wait(self.name, turn, progress), FIRST_LOOK_S
            wait.check()
            while ahead := self._ahead_at_worker(visitor):
                wait.see(ahead)
                next_look = time.monotonic() + pause_s
                while (left_s := next_look - time.monotonic()) > 0:
                    turn.leave.wait(min(wait.check(), left_s))
                pause_s = min(2 * pause_s, LOOK_EVERY_S)
            if turn.wait_s is None or not wait.is_held:
                return turn.wait_s
            return max(turn.wait_s - wait.waited_s, 0)

    def _ahead_at_worker(self, visitor: Visitor) -> Occupancy | None:
        """A run that was killed says no goodbye, but the scheduler knows that its client is gone."""
        gone: list[str] = []
        while True:
            answer: tuple[Occupancy | None, list[str]] = self._beside(worker.ask_turn, visitor, gone)
            ahead, clients = answer
            with self._expecting_answer():
                gone = self._client.run_on_scheduler(worker.gone_clients, clients) if clients else []
            if not gone:
                return ahead

    def _look_at_board(self) -> None:
        ahead, notices = self._beside(worker.look_at_board, self._run)
        self._log(notices)
        if ahead:
            self._turn.on_busy(ahead)
        if self._turn.leave.is_set():
            self.abort()

    def _beside(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Call a function on the worker at once. A task would wait for the one that it has, which may be another's."""
        with self._expecting_answer():
            return self._client.run(function, *arguments, workers=[self._address])[self._address]

    @contextlib.contextmanager
    def _expecting_answer(self) -> Iterator[None]:
        try:
            yield
        except (*_BROKEN, KeyError):
            raise LinkError(f"the worker of {self.name} is gone.") from None

    def _log(self, notices: Sequence[tuple[int, str]]) -> None:
        for level, message in notices:
            log.log(level, "%s: %s", self.name, message)

    def preview(self, requests: Sequence[PointRequest]) -> Preview:
        preview: Preview = self._forward("preview", requests)
        for request in requests:
            _name_users_folder([preview.blanks[request.spec.key]], request)
        return preview

    def setting(self, request: PointRequest) -> Setting:
        setting: Setting = self._forward("setting", [request])
        setting.deps = {role: self._shipment.envs.get(env.fingerprint, env) for role, env in setting.deps.items()}
        setting.inputs = {given.name: given.path for given in self._shipment.inputs(request)}
        return setting

    def ask(self, requests: Sequence[PointRequest], question: Question[Answer]) -> list[Answer]:
        answers: list[Answer] = self._forward("ask", requests, question)
        return answers

    def check(self, requests: Sequence[PointRequest], stored: Sequence[Point]) -> list[Check]:
        checks: list[Check] = self._forward("check", requests, stored)
        return checks

    def measure(self, requests: Sequence[PointRequest], schedule: Schedule, save: Save) -> list[list[Point]]:
        def at_home(results: list[list[Point]]) -> list[list[Point]]:
            for request, points in zip(requests, results, strict=True):
                _name_users_folder(points, request)
            return results

        def look_in() -> None:
            unfinished, progress = self._beside(worker.look_in, self._run)
            if unfinished:
                save(at_home(unfinished))
            if shown:
                shown.say(progress)

        method = requests[0].method
        meanwhile = look_in if method.interleave or method.duration else None
        with step("the worker") if method.duration else contextlib.nullcontext() as shown:
            try:
                results = at_home(self._forward("measure", requests, schedule, meanwhile=meanwhile))
            except LinkError:
                if method.duration:  # the worker has kept what it measured until then
                    with contextlib.suppress(LinkError):
                        look_in()
                raise
        for sha256 in measured_hashes([point for points in results for point in points]):
            self._fetch_output(sha256)
        return results

    def _fetch_output(self, sha256: str) -> None:
        content = bytearray()
        while piece := self._call("output_piece", self._run, sha256, len(content), PIECE_BYTES):
            content += piece
        if self.outputs.add(bytes(content)) != sha256:
            raise LinkError(f"the worker of {self.name} was taken by another run before it sent a point's outputs.")

    def abort(self) -> None:
        with contextlib.suppress(LinkError):
            self._beside(worker.abort, self._run)

    def close(self) -> None:
        with contextlib.suppress(LinkError):
            if self._address and self._beside(worker.is_serving, self._run):
                self._call("close", self._run)
            elif self._address:
                self._beside(worker.leave_queue, self._run)

    def _workers(self) -> dict[str, dict[str, float]]:
        return {address: own for address, own in _resources(self._client).items() if TARGET + self.name in own}

    def _forward(
        self, method: str, requests: Sequence[PointRequest], *more: object, meanwhile: Callable[[], None] | None = None
    ) -> Any:
        while True:
            needed = self._shipment.manifests_for(requests)
            if self._beside(worker.is_serving, self._run):
                new = [manifest for key, manifest in needed.items() if key not in self._sent]
                if new:
                    self._send_contents(new)
                value = self._call("forward", self._run, new, method, requests, *more, meanwhile=meanwhile)
                if value is not NotImplemented:
                    self._sent.update(needed)
                    return value
            if method == "measure":
                raise GivenBack
            # The slot is idle, and its thread would not see this wait end. So it is not told of it.
            self.open(replace(self._turn, on_busy=lambda _: None))

    def _call(
        self,
        method: str,
        *arguments: object,
        meanwhile: Callable[[], None] | None = None,
        first_look_s: float = LOOK_EVERY_S,
    ) -> Any:
        with self._expecting_answer():
            # It is bound to one worker, so Dask never runs it again without the dispatcher knowing.
            future = self._client.submit(_Call(method, arguments), workers=[self._address], pure=False)
            done = threading.Event()
            future.add_done_callback(lambda _: done.set())
            # A task that is bound to a dead worker would wait for ever.
            pause_s = first_look_s
            while not done.wait(pause_s):
                if self._address not in self._workers():
                    raise ConnectionError
                if meanwhile:
                    meanwhile()
                pause_s = min(2 * pause_s, LOOK_EVERY_S)
            reply: worker.Reply = future.result()
        self._log(reply.notices)
        if reply.error:
            raise reply.error
        return reply.value

    def _send_contents(self, manifests: Sequence[Manifest]) -> None:
        hashes = {file.sha256 for manifest in manifests for file in manifest.files.values()}
        for pieces in self._pieces(self._call("lacking", sorted(hashes))):
            self._call("receive", pieces)

    def _pieces(self, hashes: Sequence[str]) -> Iterator[list[tuple[str, int, bytes, bool]]]:
        pieces, room = [], PIECE_BYTES
        for name in hashes:
            with self._shipment.contents[name].open("rb") as file:
                is_last = False
                while not is_last:
                    offset, content = file.tell(), file.read(room)
                    is_last = len(content) < room
                    room -= len(content)
                    pieces.append((name, offset, content, is_last))
                    if not room:
                        yield pieces
                        pieces, room = [], PIECE_BYTES
        if pieces:
            yield pieces


def _name_users_folder(points: Sequence[Point], request: PointRequest) -> None:
    """`replay` needs the program's folder on the user's machine, and not its copy on the worker."""
    for point in points:
        point.source.folder = public_path(request.spec.program.typed_in)


@dataclass(frozen=True)
class _Call:
    """Hides the arguments from Dask, which would search lists and tuples for tasks of its own."""

    method: str
    arguments: tuple[object, ...]

    def __call__(self) -> worker.Reply:
        return worker.call(self.method, *self.arguments)
