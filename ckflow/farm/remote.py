"""The user's side of a Dask farm: a station whose board is attached to a worker."""

import contextlib
import secrets
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from distributed import Client
from distributed.scheduler import KilledWorker

from ckflow.farm import worker
from ckflow.farm.bundle import Bundle
from ckflow.farm.cluster import TAG, TARGET
from ckflow.farm.sessions import PointRequest, Preview, Save
from ckflow.measure.schedules import Schedule
from ckflow.model.errors import InputError, LinkError, did_you_mean
from ckflow.model.notices import log
from ckflow.model.point import Point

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
    labels = {
        name.removeprefix(TARGET): {label.removeprefix(TAG).removeprefix(TARGET) for label in own}
        for own in _resources(client).values()
        for name in own
        if name.startswith(TARGET)
    }
    known = {label for own in labels.values() for label in own}
    fix = "Start one on the board's host: ckflow worker -t TARGET --scheduler ADDRESS"
    for name in sorted(set(wanted) - known):
        raise InputError(f"no worker has the target '{name}'.{did_you_mean(name, known)}", fix)
    if not labels:
        raise InputError("the scheduler has no ckflow workers.", fix)
    return sorted(name for name, own in labels.items() if not wanted or own & set(wanted))


class RemoteSession:
    def __init__(self, client: Client, name: str, bundle: Bundle, contents: Mapping[str, Path], folder: str) -> None:
        """`folder` is the program's on the user's machine, which points must name for `replay`."""
        self.name, self._client, self._bundle, self._contents, self._folder = name, client, bundle, contents, folder
        self._run, self._address = secrets.token_hex(8), ""
        self._save: Save | None = None

    def _workers(self) -> list[str]:
        return [address for address, own in _resources(self._client).items() if TARGET + self.name in own]

    def _call(self, method: str, *arguments: object) -> Any:
        gone = LinkError(f"the worker of {self.name} is gone.")
        try:
            # It is bound to one worker, so Dask never runs it again behind the farm's back.
            future = self._client.submit(_Call(method, arguments), workers=[self._address], pure=False)
            done = threading.Event()
            future.add_done_callback(lambda _: done.set())
            # A task that is bound to a dead worker would wait for ever.
            while not done.wait(3):
                if self._address not in self._workers():
                    raise gone
                if self._save:
                    self._save(
                        self._at_home(self._client.run(worker.take_unfinished, workers=[self._address])[self._address])
                    )
            reply: worker.Reply = future.result()
        except _BROKEN:
            raise gone from None
        for level, message in reply.notices:
            log.log(level, "%s: %s", self.name, message)
        if reply.error:
            raise reply.error
        return reply.value

    def open(self) -> None:
        try:
            self._address = self._workers()[0]
        except (IndexError, *_BROKEN):
            raise LinkError(f"{self.name} has no worker, or the scheduler does not answer.") from None
        for pieces in self._pieces(self._call("lacking", version("ckflow"), [*self._contents])):
            self._call("receive", pieces)
        self._call("open", self._run, self._bundle)

    def _pieces(self, hashes: Sequence[str]) -> Iterator[list[tuple[str, int, bytes, bool]]]:
        pieces, room = [], PIECE_BYTES
        for name in hashes:
            with self._contents[name].open("rb") as file:
                is_last = False
                while not is_last:
                    offset, content = file.tell(), file.read(room)
                    is_last, room = len(content) < room, room - len(content)
                    pieces.append((name, offset, content, is_last))
                    if not room:
                        yield pieces
                        pieces, room = [], PIECE_BYTES
        if pieces:
            yield pieces

    def _forward(self, method: str, *arguments: object) -> Any:
        while (value := self._call("forward", self._run, method, *arguments)) is NotImplemented:
            self.open()
        return value

    def preview(self, orders: Sequence[PointRequest]) -> Preview:
        preview: Preview = self._forward("foresee", orders)
        preview.blank.source["folder"] = self._folder
        return preview

    def changes(self, stored: Sequence[tuple[PointRequest, Point]]) -> list[list[str]]:
        changes: list[list[str]] = self._forward("changes", stored)
        return changes

    def measure(self, orders: Sequence[PointRequest], schedule: Schedule, save: Save) -> list[Point]:
        self._save = save if orders[0][1].interleave else None
        try:
            return self._at_home(self._forward("measure", orders, schedule))
        finally:
            self._save = None

    def _at_home(self, points: list[Point]) -> list[Point]:
        for point in points:
            point.source["folder"] = self._folder
        return points

    def abort(self) -> None:
        with contextlib.suppress(*_BROKEN, KeyError):
            self._client.run(worker.abort, self._run, workers=[self._address])

    def close(self) -> None:
        with contextlib.suppress(LinkError):
            if self._address:
                self._call("close", self._run)


@dataclass(frozen=True)
class _Call:
    """Hides the arguments from Dask, which would search lists and tuples for tasks of its own."""

    method: str
    arguments: tuple[object, ...]

    def __call__(self) -> worker.Reply:
        return worker.call(self.method, *self.arguments)
