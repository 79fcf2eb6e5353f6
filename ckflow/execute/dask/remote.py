"""The user's side of a Dask farm: a session whose target is attached to a worker."""

import contextlib
import secrets
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

from distributed import Client
from distributed.scheduler import KilledWorker

from ckflow.execute.dask import worker
from ckflow.execute.dask.cluster import TAG, TARGET
from ckflow.execute.dask.handshake import InstalledCode, check_scheduler, check_worker
from ckflow.execute.dask.shipment import Shipment
from ckflow.execute.sessions import Answer, Question, Save
from ckflow.measure.schedules import Schedule
from ckflow.measure.trial import Setting
from ckflow.schema.point import Point
from ckflow.schema.reads import Check
from ckflow.schema.requests import PointRequest, Preview
from ckflow.store.contents import ContentStore
from ckflow.store.manifests import Manifest
from ckflow.store.outputs import content_hashes
from ckflow.util.errors import InputError, LinkError, did_you_mean
from ckflow.util.notices import log
from ckflow.util.privacy import public_path
from ckflow.util.progress import step

#: Dask warns of a task over 10 MB.
PIECE_BYTES = 8 << 20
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

    def open(self) -> None:
        try:
            address, resources = next(iter(self._workers().items()))
        except (StopIteration, *_BROKEN):
            raise LinkError(f"{self.name} has no worker, or the scheduler does not answer.") from None
        check_worker(self.name, resources)  # another may have taken the place of a lost one
        self._address = address
        InstalledCode.here().check(self._call("installed_code"), self.name)
        self._send_contents([self._shipment.packages])
        if self._call("open", self._run, self._shipment.packages):
            self._sent.clear()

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
            unfinished, progress = self._client.run(worker.look_in, self._run, workers=[self._address])[self._address]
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
                    with contextlib.suppress(*_BROKEN, KeyError):
                        look_in()
                raise
        for sha256 in content_hashes(point for points in results for point in points):
            self._fetch_output(sha256)
        return results

    def _fetch_output(self, sha256: str) -> None:
        content = bytearray()
        while piece := self._call("output_piece", self._run, sha256, len(content), PIECE_BYTES):
            content += piece
        if self.outputs.add(bytes(content)) != sha256:
            raise LinkError(f"the worker of {self.name} was taken by another run before it sent a point's outputs.")

    def abort(self) -> None:
        with contextlib.suppress(*_BROKEN, KeyError):
            self._client.run(worker.abort, self._run, workers=[self._address])

    def close(self) -> None:
        with contextlib.suppress(LinkError):
            if self._address:
                self._call("close", self._run)

    def _workers(self) -> dict[str, dict[str, float]]:
        return {address: own for address, own in _resources(self._client).items() if TARGET + self.name in own}

    def _forward(
        self, method: str, requests: Sequence[PointRequest], *more: object, meanwhile: Callable[[], None] | None = None
    ) -> Any:
        while True:
            needed = self._shipment.manifests_for(requests)
            new = [manifest for key, manifest in needed.items() if key not in self._sent]
            if new:
                self._send_contents(new)
            value = self._call("forward", self._run, new, method, requests, *more, meanwhile=meanwhile)
            if value is not NotImplemented:
                self._sent.update(needed)
                return value
            self.open()

    def _call(self, method: str, *arguments: object, meanwhile: Callable[[], None] | None = None) -> Any:
        gone = LinkError(f"the worker of {self.name} is gone.")
        try:
            # It is bound to one worker, so Dask never runs it again without the dispatcher knowing.
            future = self._client.submit(_Call(method, arguments), workers=[self._address], pure=False)
            done = threading.Event()
            future.add_done_callback(lambda _: done.set())
            # A task that is bound to a dead worker would wait for ever.
            while not done.wait(3):
                if self._address not in self._workers():
                    raise gone
                if meanwhile:
                    meanwhile()
            reply: worker.Reply = future.result()
        except _BROKEN:
            raise gone from None
        for level, message in reply.notices:
            log.log(level, "%s: %s", self.name, message)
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
