"""A station: one board, ready to measure one program."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import msgspec

from ckflow.deps.resolver import Consent
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.measure.checkpoints import Checkpoints, points_of
from ckflow.measure.locked_target import LockedTarget, lock_target, open_resolver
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

PointRequest = tuple[Config, Method]
Save = Callable[[list[Point]], None]


@dataclass(frozen=True)
class ProgramSpec:
    program: Program
    device: str
    deps: Mapping[str, str]


@dataclass(frozen=True)
class Preview:
    """What some orders would be on a board."""

    identities: list[str]
    choices: list[dict[str, Scalar]]
    #: The first order's point, as it would be were the board lost.
    blank: Point

    def lost(self, number: int) -> Point:
        own = {"identity": self.identities[number], "choices": self.choices[number]}
        return msgspec.structs.replace(self.blank, uid=new_uid(), created=now(), deps={}, details={}, **own)


class TargetSession(Protocol):
    """Methods raise LinkError when the board stops answering."""

    name: str

    def open(self) -> None:
        """Wait for the board and take it, for the first time or after losing it."""

    def preview(self, orders: Sequence[PointRequest]) -> Preview: ...

    def changes(self, stored: Sequence[tuple[PointRequest, Point]]) -> list[list[str]]:
        """For each stored point, what has changed since it was measured for that order."""

    def measure(self, orders: Sequence[PointRequest], schedule: Schedule, save: Save) -> list[Point]:
        """Points that take turns are also given to `save` as their rounds end."""

    def abort(self) -> None:
        """End what is running. Another thread calls this."""

    def close(self) -> None: ...


class LocalSession:
    """A board that this host reaches itself."""

    def __init__(self, workspace: Workspace, target: Target, subject: ProgramSpec, consent: Consent) -> None:
        self.name, self._subject = target.name, subject
        self._place, self._consent = (workspace, target), consent
        self._locked: LockedTarget | None = None
        self._bound: BoundProgram | None = None
        self._resolved: dict[tuple[Key, Method], ResolvedConfig] = {}
        self._stack, self._was_aborted = contextlib.ExitStack(), False

    def open(self) -> None:
        if not self._locked:
            self._locked = self._stack.enter_context(lock_target(*self._place, self._consent))
            return
        before = self.bound.platform_key()
        self._locked.retake()
        if self.bound.platform_key() != before:
            self._resolved.clear()

    def take_up(self, subject: ProgramSpec) -> None:
        self._subject, self._bound, self._resolved = subject, None, {}

    @property
    def bound(self) -> BoundProgram:
        assert self._locked
        subject = self._subject
        if not self._bound:
            self._bound = BoundProgram(subject.program, self._locked, subject.device, subject.deps)
            self._reuse = Reuse(self._bound)
        return self._bound

    def _setup(self, order: PointRequest) -> ResolvedConfig:
        """Kept, because a bare command may write files that would then pass for its inputs."""
        config, method = order
        if (key := (key_of(config), method)) not in self._resolved:
            self._resolved[key] = self.bound.resolve(config, method)
        return self._resolved[key]

    def preview(self, orders: Sequence[PointRequest]) -> Preview:
        resolved_configs = [*map(self._setup, orders)]
        blank = Measurement(self.bound, resolved_configs[0], self._reuse).point(lost=True)
        return Preview(
            [resolved.identity for resolved in resolved_configs],
            [resolved.setting.choices for resolved in resolved_configs],
            blank,
        )

    def changes(self, stored: Sequence[tuple[PointRequest, Point]]) -> list[list[str]]:
        changes = []
        for order, point in stored:
            resolved = self._setup(order)
            if point.identity == resolved.identity:
                changes.append(self._reuse.changes(resolved, point))
            else:
                changes.append(identity_changes(point, Measurement(self.bound, resolved, self._reuse).point(lost=True)))
        return changes

    def measure(self, orders: Sequence[PointRequest], schedule: Schedule, save: Save) -> list[Point]:
        measurements = [Measurement(self.bound, self._setup(order), self._reuse) for order in orders]
        if orders[0][1].interleave and not orders[0][1].purpose:
            Checkpoints(measurements, save)
        schedule(measurements)
        return points_of(measurements)

    def abort(self) -> None:
        if locked := self._locked:
            self._was_aborted = True
            locked.lease.release()

    def close(self) -> None:
        self._stack.close()
        if self._was_aborted:
            # Without the lease, the clocks could not be put back. Making contact does that.
            with contextlib.suppress(CkflowError), open_resolver(*self._place):
                pass
