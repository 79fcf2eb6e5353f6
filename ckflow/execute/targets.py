"""The targets that a sweep or a search runs on, and the groups in which they share work."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ckflow.analysis.compare.pairing import differences
from ckflow.board.occupancy import Claim
from ckflow.deps.resolver import Consent, refuse
from ckflow.execute.dispatcher import Dispatcher, TargetSlot
from ckflow.execute.sessions import LocalSession
from ckflow.schema.target import Target, find_targets
from ckflow.util.errors import CkflowError, InputError
from ckflow.util.notices import count, log
from ckflow.util.workspace import Workspace

#: Free targets that share work start together, but wait no longer than this for one that is slow to open.
WAIT_FOR_TARGETS_S = 20


@dataclass(frozen=True)
class DispatchOptions:
    """How work is spread over the targets."""

    consent: Consent = refuse
    #: Whether the targets share the points, and whether unlike ones may.
    split: bool = False
    unlike: bool = False
    scheduler: str = ""
    tls: Mapping[str, str | None] = field(default_factory=dict)
    #: How long to wait for a target that is in use. None is no limit.
    wait_s: float | None = None


@contextlib.contextmanager
def slots_for(workspace: Workspace, names: Sequence[str], options: DispatchOptions) -> Iterator[list[TargetSlot]]:
    """A slot for each target with these names or tags, here or at a scheduler. Ends with a summary of their work."""
    with contextlib.ExitStack() as stack:
        if options.scheduler:
            from ckflow.execute.dask import (
                cluster,  # Dask is optional
                remote,  # Dask is optional
                shipment,  # Dask is optional
            )

            client = stack.enter_context(contextlib.closing(cluster.connect(options.scheduler, options.tls)))
            files = shipment.Shipment(workspace, options.consent)
            names = remote.offered_targets(client, names)
            slots = [TargetSlot(remote.RemoteSession(client, name, files), Target().patience) for name in names]
        else:
            targets = find_targets(workspace, names)
            slots = [TargetSlot(LocalSession(workspace, one, options.consent), one.patience) for one in targets]
        yield slots
    if len(slots) > 1:
        for slot in slots:
            log.info("%s: %s", slot.name, _summary(slot))


def _summary(slot: TargetSlot) -> str:
    parts = [", ".join(f"{points} {status}" for status, points in slot.points_by_status.items()) or "no points"]
    if slot.times_lost:
        parts.append(f"lost {count(slot.times_lost, 'time')}")
    if slot.error:
        parts.append(slot.error.message)
    elif slot.is_silent and not slot.preview:
        parts.append("stopped answering while it was busy" if slot.ahead else "never answered")
    elif slot.ahead and not slot.points_by_status:
        holder = slot.ahead.holder or Claim()
        parts.append(f"busy, held by {Claim(holder.who, holder.purpose)}")  # its times are of the last look
    elif not slot.preview:
        parts.append("not ready before the work was done")
    return "; ".join(parts)


class TargetGroup:
    """Targets among which each request is measured once: a single one, or all those of --split."""

    def __init__(self, dispatcher: Dispatcher, slots: Sequence[TargetSlot], unlike: bool) -> None:
        self._dispatcher, self.slots, self.may_be_unlike = dispatcher, slots, unlike
        self.names = [slot.name for slot in slots]
        self.is_shared = len(slots) > 1
        #: The target that the others must be like. None until the group has started.
        self.first: TargetSlot | None = None
        self._deadline = time.monotonic() + WAIT_FOR_TARGETS_S

    @property
    def is_gone(self) -> bool:
        return all(slot.state == "gone" for slot in self.slots)

    def is_worth_waiting_for(self) -> bool:
        """Whether none of its targets has opened yet, or more may soon. One that is in use joins later."""
        if self.first or self.is_gone:
            return False
        if not any(slot.preview for slot in self.slots):
            return True
        return any(slot.state == "opening" for slot in self.slots) and time.monotonic() < self._deadline

    def start(self) -> bool:
        """Admit the targets that have opened, and say whether there are any."""
        opened = [slot for slot in self.slots if slot.preview]
        if opened and not self.first:
            self.first = opened[0]
            for slot in opened:
                if reason := self._unlikeness(slot):
                    raise InputError(reason, "Leave out --split to measure every point on each, or add --unlike.")
            for slot in opened:
                self._dispatcher.admit(slot)
        return bool(opened)

    def admit_latecomer(self, slot: TargetSlot, *, is_needed: bool) -> None:
        """Let a target that has opened since the start join, unless it would only keep others from their turn."""
        if not self.first or not slot.preview or slot.is_admitted or slot.state == "gone":
            return
        if reason := self._unlikeness(slot):
            log.warning("%s It is left out.", reason)
            slot.error = CkflowError(f"not like {self.first.name}")
            self._dispatcher.dismiss(slot)
        elif slot.ahead and not is_needed:
            self._dispatcher.dismiss(slot)
        else:
            self._dispatcher.admit(slot)

    def ready(self) -> list[TargetSlot]:
        """The targets that can be asked about requests now."""
        assert self.first
        return [slot for slot in self.slots if slot.is_admitted and slot.state == "idle"] or [self.first]

    def _unlikeness(self, slot: TargetSlot) -> str:
        """Targets are alike when a point would have the same identity on both."""
        assert self.first and self.first.preview and slot.preview
        if self.may_be_unlike or self.first.preview.identities == slot.preview.identities:
            return ""
        found = differences(list(zip(self.first.preview.blanks.values(), slot.preview.blanks.values(), strict=True)))
        listed = [f"{key} is {one[0]} and {other[0]}" for key, (one, other) in found.items() if key != "target"]
        reason = "; ".join(listed) or "their clock limits, launchers or dependencies differ"
        return f"{self.first.name} and {slot.name} are not alike: {reason}."
