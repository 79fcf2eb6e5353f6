"""A session: one target, held for measuring."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from ckflow.board.waiting import Turn
from ckflow.deps.resolver import Consent
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.measure.locked_target import LockedTarget, lock_target, open_resolver
from ckflow.measure.measurement import Measurement
from ckflow.measure.schedules import Checkpoints, Schedule, points_of
from ckflow.measure.suites import SuiteMeasurement
from ckflow.measure.trial import Setting
from ckflow.reuse.identity import identity_changes
from ckflow.schema.method import Method
from ckflow.schema.point import Point, request_identity
from ckflow.schema.reads import Check, Reads
from ckflow.schema.requests import PointRequest, Preview, ProgramSpec
from ckflow.schema.target import Target
from ckflow.schema.values import Key, key_of
from ckflow.store.contents import ContentStore
from ckflow.util.errors import CkflowError
from ckflow.util.workspace import Workspace

#: Takes the unfinished points of each request.
Save = Callable[[list[list[Point]]], None]
Answer = TypeVar("Answer")
#: A function that is called where the target is held. For a Dask worker, it and its answer are pickled.
Question = Callable[[BoundProgram, ResolvedConfig], Answer]


class GivenBack(Exception):
    """Raised by `measure`, before anything is measured, if an idle target was given back and must be opened again."""


class TargetSession(Protocol):
    """A target here or behind a Dask worker. Its methods raise LinkError when it stops answering."""

    name: str
    #: Holds the output files of the points that `measure` gives, until their experiment takes them.
    outputs: ContentStore

    def open(self, turn: Turn) -> None:
        """Wait for the target and take it, for the first time or after losing it. Each call has the same `turn`."""

    def preview(self, requests: Sequence[PointRequest]) -> Preview:
        """Resolve the requests without building or running anything."""

    def setting(self, request: PointRequest) -> Setting:
        """What the hooks that `tune` calls are given for a request."""

    def ask(self, requests: Sequence[PointRequest], question: Question[Answer]) -> list[Answer]:
        """The answer for each request, which is resolved and not measured."""

    def check(self, requests: Sequence[PointRequest], stored: Sequence[Point]) -> list[Check]:
        """For each request, whether the stored point beside it still stands. It may take an untimed run."""

    def measure(self, requests: Sequence[PointRequest], schedule: Schedule, save: Save) -> list[list[Point]]:
        """The points of each request. Those that take turns or keep going are also given to `save` meanwhile."""

    def abort(self) -> None:
        """End what is running. Another thread calls this."""

    def close(self) -> None:
        """Give the target back."""


@dataclass
class _Binding:
    bound: BoundProgram
    #: Kept, because a bare command may write files that would then pass for its inputs.
    resolved: dict[tuple[Key, Method], ResolvedConfig] = field(default_factory=dict)

    def resolve(self, request: PointRequest) -> ResolvedConfig:
        key = (key_of(request.config), request.method)
        if key not in self.resolved:
            self.resolved[key] = self.bound.resolve(request.config, request.method)
        return self.resolved[key]


class LocalSession:
    """A TargetSession for a target that this host reaches itself."""

    def __init__(self, workspace: Workspace, target: Target, consent: Consent) -> None:
        self.name = target.name
        self.outputs = ContentStore.temporary(workspace.cache / "outputs")
        self._workspace, self._target, self._consent = workspace, target, consent
        self._locked: LockedTarget | None = None
        self._bindings: dict[str, _Binding] = {}
        self._stack = contextlib.ExitStack()
        self._was_aborted = False

    def open(self, turn: Turn) -> None:
        if not self._locked:
            self._locked = self._stack.enter_context(lock_target(self._workspace, self._target, self._consent, turn))
            return
        before = self._locked.platform_key()
        self._locked.retake()
        if self._locked.platform_key() != before:
            for binding in self._bindings.values():
                binding.resolved.clear()

    def _bind(self, spec: ProgramSpec) -> _Binding:
        assert self._locked
        if spec.key not in self._bindings:
            bound = BoundProgram(spec, self._locked)
            self._bindings[spec.key] = _Binding(bound)
        return self._bindings[spec.key]

    def preview(self, requests: Sequence[PointRequest]) -> Preview:
        preview = Preview([], [], {})
        for request in requests:
            binding = self._bind(request.spec)
            resolved = binding.resolve(request)
            preview.identities.append(resolved.identity)
            preview.choices.append(resolved.setting.choices)
            if request.spec.key not in preview.blanks:
                preview.blanks[request.spec.key] = binding.bound.blank_point(resolved)
        return preview

    def setting(self, request: PointRequest) -> Setting:
        setting = self._bind(request.spec).resolve(request).setting
        # Without its functions, it can be sent from a worker.
        return Setting(setting.choices, setting.deps, setting.available, details=setting.details, inputs=setting.inputs)

    def ask(self, requests: Sequence[PointRequest], question: Question[Answer]) -> list[Answer]:
        answers = []
        for request in requests:
            binding = self._bind(request.spec)
            answers.append(question(binding.bound, binding.resolve(request)))
        return answers

    def check(self, requests: Sequence[PointRequest], stored: Sequence[Point]) -> list[Check]:
        checks = []
        for request, point in zip(requests, stored, strict=True):
            binding = self._bind(request.spec)
            resolved = binding.resolve(request)
            if request_identity(point) == resolved.identity:
                fresh_run = functools.partial(self._fresh_reads, request)
                checks.append(binding.bound.reads.check(resolved.given, point, fresh_run))
            else:
                inputs = binding.bound.reads.changed_inputs(resolved.given, point)
                checks.append(Check(identity_changes(point, binding.bound.blank_point(resolved), inputs)))
        return checks

    def _fresh_reads(self, request: PointRequest) -> Reads | None:
        return self._measurement(request).fresh_reads()

    def _measurement(self, request: PointRequest) -> Measurement:
        binding = self._bind(request.spec)
        kind = SuiteMeasurement if request.spec.program.results else Measurement
        if request.method.duration:
            from ckflow.measure.sustained import SustainedMeasurement  # its analysis is slow to import

            kind = SustainedMeasurement
        return kind(binding.bound, binding.resolve(request), self.outputs)

    def measure(self, requests: Sequence[PointRequest], schedule: Schedule, save: Save) -> list[list[Point]]:
        measurements = [self._measurement(request) for request in requests]
        method = requests[0].method
        if method.interleave and not method.purpose:
            Checkpoints(measurements, save)
        if method.duration and not method.purpose:
            (alone,) = measurements
            alone.save = lambda point: save([[point]])
        schedule(measurements)
        for measurement in measurements:
            measurement.take_profiles()
        return points_of(measurements)

    def abort(self) -> None:
        if locked := self._locked:
            self._was_aborted = True
            locked.lease.release()

    def close(self) -> None:
        self._stack.close()
        if self._was_aborted:
            # Without the lease, the clocks could not be put back. Making contact does that.
            with contextlib.suppress(CkflowError), open_resolver(self._workspace, self._target):
                pass
