"""The boards that a sweep runs on."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from ckflow.analysis.differences import differences
from ckflow.deps.resolver import Consent, refuse
from ckflow.experiment.sweep import Sweep
from ckflow.farm.dispatch import Farm, TargetSlot
from ckflow.farm.sessions import LocalSession, ProgramSpec
from ckflow.measure.bound_program import public_folder
from ckflow.model.errors import InputError
from ckflow.model.notices import count, log
from ckflow.model.target import Target, find_targets
from ckflow.model.values import Config
from ckflow.model.workspace import Workspace

#: Boards that share work start together, but wait no longer than this for one that is in use.
MUSTER_S = 20


@dataclass(frozen=True)
class DispatchOptions:
    """How work is spread over the targets."""

    consent: Consent = refuse
    #: Whether the boards share the points, and whether unlike ones may.
    split: bool = False
    unlike: bool = False
    scheduler: str = ""
    tls: Mapping[str, str | None] = field(default_factory=dict)


def subject_of(sweep: Sweep) -> ProgramSpec:
    return ProgramSpec(sweep.program, sweep.device, sweep.deps)


def local_members(workspace: Workspace, sweep: Sweep, consent: Consent) -> list[TargetSlot]:
    targets = find_targets(workspace, sweep.targets)
    return [TargetSlot(LocalSession(workspace, one, subject_of(sweep), consent), one.patience) for one in targets]


@contextlib.contextmanager
def members_for(
    workspace: Workspace, sweep: Sweep, configs: Sequence[Config], spread: DispatchOptions
) -> Iterator[list[TargetSlot]]:
    if not spread.scheduler:
        yield local_members(workspace, sweep, spread.consent)
        return
    from ckflow.farm import bundle, cluster, remote  # Dask is optional

    with contextlib.closing(cluster.connect(spread.scheduler, spread.tls)) as client:
        names = remote.offered_targets(client, sweep.targets)
        packed = bundle.pack(workspace, subject_of(sweep), configs, spread.consent)
        folder = public_folder(sweep.program.folder)
        yield [TargetSlot(remote.RemoteSession(client, name, *packed, folder), Target().patience) for name in names]


def wait_for_targets(farm: Farm, unlike: bool) -> list[TargetSlot]:
    """Wait for the boards that will share the work, and admit them. At least one has opened."""
    deadline = time.monotonic() + MUSTER_S

    def is_pending() -> bool:
        states = {member.state for member in farm.members}
        if any(member.preview for member in farm.members):
            return farm.has_news or ("opening" in states and time.monotonic() < deadline)
        return farm.has_news or states != {"gone"}

    for _ in farm.events(is_pending):
        pass
    if not (ready := [member for member in farm.members if member.preview]):
        raise next(member.error for member in farm.members if member.error)
    for member in ready:
        if not unlike and (reason := unlikeness(ready[0], member)):
            raise InputError(reason, "Leave out --split to measure every point on each, or add --unlike.")
    for member in ready:
        farm.admit(member)
    return ready


def admit_latecomer(farm: Farm, first: TargetSlot, member: TargetSlot, unlike: bool) -> None:
    if member.preview and not member.is_admitted and member.state != "gone":
        if not unlike and (reason := unlikeness(first, member)):
            log.warning("%s It is left out.", reason)
            farm.dismiss(member)
        else:
            farm.admit(member)


def unlikeness(first: TargetSlot, other: TargetSlot) -> str:
    """Boards are alike when a point would have the same identity on both."""
    assert first.preview and other.preview
    if first.preview.identities == other.preview.identities:
        return ""
    found = differences([(first.preview.blank, other.preview.blank)])
    listed = "; ".join(f"{key} is {a[0]} and {b[0]}" for key, (a, b) in found.items() if key != "target")
    reason = listed or "their clock limits, launchers or dependencies differ"
    return f"{first.session.name} and {other.session.name} are not alike: {reason}."


def log_summary(members: Sequence[TargetSlot]) -> None:
    for member in members if len(members) > 1 else []:
        done = [f"{times} {status}" for status, times in member.tally.items() if status != "lost"]
        lost = [f"lost {count(member.tally['lost'], 'time')}"] * bool(member.tally["lost"])
        fate = [member.error.message] if member.error else ["never answered"] * (not member.preview)
        log.info("%s: %s", member.session.name, "; ".join([", ".join(done) or "no points", *lost, *fate]))
