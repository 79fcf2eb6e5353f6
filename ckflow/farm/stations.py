"""A station: one board, ready to measure one program."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec

from ckflow.deps.resolver import Consent
from ckflow.measure.bench import Bench, Setup
from ckflow.measure.checkpoints import Checkpoints, points_of
from ckflow.measure.machine import Machine, open_machine, open_resolver
from ckflow.measure.measurement import Measurement
from ckflow.measure.reuse import Reuse, identity_changes
from ckflow.measure.schedules import Schedule
from ckflow.model.errors import CkflowError
from ckflow.model.method import Method
from ckflow.model.point import Point, new_uid, now
from ckflow.model.program import Program
from ckflow.model.target import Target
from ckflow.model.values import Config, Scalar
from ckflow.model.workspace import Workspace
from ckflow.search.space import Key, key_of

Order = tuple[Config, Method]
Save = Callable[[list[Point]], None]


@dataclass(frozen=True)
class Subject:
    program: Program
    device: str
    deps: Mapping[str, str]


@dataclass(frozen=True)
class Outlook:
    """What some orders would be on a board."""

    identities: list[str]
    choices: list[dict[str, Scalar]]
    #: The first order's point, as it would be were the board lost.
    blank: Point

    def lost(self, number: int) -> Point:
        own = {"identity": self.identities[number], "choices": self.choices[number]}
        return msgspec.structs.replace(self.blank, uid=new_uid(), created=now(), deps={}, details={}, **own)


class Station(Protocol):
    """Methods raise LinkError when the board stops answering."""

    name: str

    def open(self) -> None:
        """Wait for the board and take it, for the first time or after losing it."""

    def foresee(self, orders: Sequence[Order]) -> Outlook: ...

    def changes(self, stored: Sequence[tuple[Order, Point]]) -> list[list[str]]:
        """For each stored point, what has changed since it was measured for that order."""

    def measure(self, orders: Sequence[Order], schedule: Schedule, save: Save) -> list[Point]:
        """Points that take turns are also given to `save` as their rounds end."""

    def abort(self) -> None:
        """End what is running. Another thread calls this."""

    def close(self) -> None: ...


class LocalStation:
    """A board that this host reaches itself."""

    def __init__(self, workspace: Workspace, target: Target, subject: Subject, consent: Consent) -> None:
        self.name, self._subject = target.name, subject
        self._place, self._consent = (workspace, target), consent
        self._machine: Machine | None = None
        self._bench: Bench | None = None
        self._setups: dict[tuple[Key, Method], Setup] = {}
        self._stack, self._was_aborted = contextlib.ExitStack(), False

    def open(self) -> None:
        if not self._machine:
            self._machine = self._stack.enter_context(open_machine(*self._place, self._consent))
            return
        before = self.bench.platform_key()
        self._machine.retake()
        if self.bench.platform_key() != before:
            self._setups.clear()

    def take_up(self, subject: Subject) -> None:
        self._subject, self._bench, self._setups = subject, None, {}

    @property
    def bench(self) -> Bench:
        assert self._machine
        subject = self._subject
        if not self._bench:
            self._bench = Bench(subject.program, self._machine, subject.device, subject.deps)
            self._reuse = Reuse(self._bench)
        return self._bench

    def _setup(self, order: Order) -> Setup:
        """Kept, because a bare command may write files that would then pass for its inputs."""
        config, method = order
        if (key := (key_of(config), method)) not in self._setups:
            self._setups[key] = self.bench.setup(config, method)
        return self._setups[key]

    def foresee(self, orders: Sequence[Order]) -> Outlook:
        setups = [*map(self._setup, orders)]
        blank = Measurement(self.bench, setups[0], self._reuse).point(lost=True)
        return Outlook([setup.identity for setup in setups], [setup.setting.choices for setup in setups], blank)

    def changes(self, stored: Sequence[tuple[Order, Point]]) -> list[list[str]]:
        changes = []
        for order, point in stored:
            setup = self._setup(order)
            if point.identity == setup.identity:
                changes.append(self._reuse.changes(setup, point))
            else:
                changes.append(identity_changes(point, Measurement(self.bench, setup, self._reuse).point(lost=True)))
        return changes

    def measure(self, orders: Sequence[Order], schedule: Schedule, save: Save) -> list[Point]:
        measurements = [Measurement(self.bench, self._setup(order), self._reuse) for order in orders]
        if orders[0][1].interleave and not orders[0][1].purpose:
            Checkpoints(measurements, save)
        schedule(measurements)
        return points_of(measurements)

    def abort(self) -> None:
        if machine := self._machine:
            self._was_aborted = True
            machine.lease.release()

    def close(self) -> None:
        self._stack.close()
        if self._was_aborted:
            # Without the lease, the clocks could not be put back. Making contact does that.
            with contextlib.suppress(CkflowError), open_resolver(*self._place):
                pass
