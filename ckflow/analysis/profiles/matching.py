"""Matching the frames of two builds, where a function was moved, inlined, split off or renamed.

Frames whose times cannot be told apart form a group, which has a frame of its own, so that no member is blamed.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.analysis.profiles.namesakes import match_names
from ckflow.schema.profile import NOT_SAMPLED, Frame, Round, Stack

#: A running frame, after its nearest caller that both profiles have.
_Call = tuple[Frame | None, Frame]
#: A change of at least this share of another, in the other direction, is taken to be the same time in a new place.
_OFFSET = 0.5
#: Frames that came are taken to replace those that went if either took this share of the time of the others.
_REPLACED = 0.2
#: Starts the name of a group, where cutting a long name cannot hide it.
_TOGETHER = "[together]"
_MOST_NAMED = 3


@dataclass(frozen=True)
class Matching:
    """The frame that each stack's time is counted under."""

    #: As `match_names` gives them. The other fields hold the frames that those lead to.
    by_name: dict[Frame, Frame]
    common: set[Frame]
    #: The calls whose time is not counted under the running frame.
    moved: dict[_Call, Frame]
    #: The group's frame, for each frame that has the time of others too.
    groups: dict[Frame, Frame]
    #: For each owner, the frames that have time counted under it, as the two profiles have them.
    members: dict[Frame, tuple[Frame, ...]]

    def owner(self, stack: Stack) -> Frame:
        return self.as_counted(stack)[-1]

    def as_counted(self, stack: Stack) -> Stack:
        """A stack that ends with its owner, and so has the owner's callers."""
        stack = _renamed(stack, self.by_name)
        owner = self.moved.get(_call_of(stack, self.common), stack[-1])
        callers = stack[: len(stack) - 1 - stack[::-1].index(owner)] if owner in stack else stack[:-1]
        return (*(frame for frame in callers if frame != owner), self.groups.get(owner, owner))

    def counted_with(self, owner: Frame) -> tuple[Frame, ...]:
        """The members of a group. A frame that stands alone has none."""
        return self.members[owner] if owner.name.startswith(_TOGETHER) and owner in self.members else ()


def match(before: Sequence[Round], after: Sequence[Round], least_ms: float) -> Matching:
    """Match frames by name, and group those between which time only moved. Less than `least_ms` stays where it is."""
    old, new = _own_times(before), _own_times(after)
    by_name = match_names(old, new, least_ms)
    common = {by_name.get(frame, frame) for frame in old} & {by_name.get(frame, frame) for frame in new}
    old_calls, new_calls = (_time_of_calls(side, by_name, common) for side in (before, after))
    moved = _moved_calls(old_calls, new_calls, common, least_ms)

    originals: dict[Frame, list[Frame]] = defaultdict(list)
    for frame in {**new, **old}:
        originals[by_name.get(frame, frame)].append(frame)
    owned = {frame: {frame: None} for frame in originals}
    for (_, frame), owner in moved.items():
        owned[owner][frame] = None
    groups = {}
    members: dict[Frame, tuple[Frame, ...]] = {}
    for owner, frames in owned.items():
        own = [original for frame in frames for original in originals[frame]]
        # The largest first, as a group's name has room for only a few.
        own.sort(key=lambda frame: (new.get(frame, 0), old.get(frame, 0)), reverse=True)
        if len(frames) > 1 or any(sum(frame in side for frame in own) > 1 for side in (old, new)):
            groups[owner] = _group_of(own)
        shown = groups.get(owner, owner)
        members[shown] = tuple(dict.fromkeys([*members.get(shown, ()), *own]))
    return Matching(by_name, common, moved, groups, members)


def _group_of(members: Sequence[Frame]) -> Frame:
    """A frame that names its members, and has only the place and type that they agree on."""

    def shared(values: set[str]) -> str:
        return values.pop() if len(values) == 1 else ""

    names = list(dict.fromkeys(frame.name for frame in members))
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"{len(names) - _MOST_NAMED} more"]
    return Frame(
        f"{_TOGETHER} {' + '.join(names)}",
        module=shared({frame.module for frame in members}),
        file=shared({frame.file for frame in members}),
        type=shared({frame.type for frame in members}),
    )


def _moved_calls(
    old: dict[_Call, float], new: dict[_Call, float], common: set[Frame], least_ms: float
) -> dict[_Call, Frame]:
    changes = {call: new.get(call, 0) - old.get(call, 0) for call in {**old, **new}}
    of_frames: dict[Frame | None, float] = defaultdict(float)
    for (_, frame), change in changes.items():
        of_frames[frame] += change

    # For each caller, the calls that only one profile has.
    unmatched: dict[Frame | None, dict[Frame, float]] = defaultdict(dict)
    for call, change in changes.items():
        caller, frame = call
        if (call in old and call in new) or abs(change) <= least_ms or frame == NOT_SAMPLED:
            continue
        # A function that only has another caller has kept its time.
        if of_frames[frame] / change >= _OFFSET:
            unmatched[caller][frame] = change

    moved: dict[_Call, Frame] = {}
    for caller, callees in unmatched.items():
        net = sum(callees.values())
        if caller is not None and abs(net) > least_ms and -of_frames[caller] / net >= _OFFSET:
            owners = dict.fromkeys(callees, caller)  # inlined into it, or split off from it
        else:
            owners = _replacements({frame: change for frame, change in callees.items() if frame not in common})
        moved |= {(caller, frame): owner for frame, owner in owners.items()}
    return moved


def _replacements(changes: dict[Frame, float]) -> dict[Frame, Frame]:
    """Frames that came and went under one caller, each with the largest that came. Which became which is unknown."""
    by_type: dict[str, dict[Frame, float]] = defaultdict(dict)
    for frame, change in changes.items():
        by_type[frame.type][frame] = change
    replaced = [group for group in by_type.values() if _is_replacement(group)]
    # Fusing operators changes their types.
    rest = {frame: change for frame, change in changes.items() if by_type[frame.type] not in replaced}
    if _is_replacement(rest):
        replaced.append(rest)
    return {frame: max(group, key=group.__getitem__) for group in replaced for frame in group}


def _is_replacement(changes: dict[Frame, float]) -> bool:
    came = sum(change for change in changes.values() if change > 0)
    went = -sum(change for change in changes.values() if change < 0)
    return min(came, went) > _REPLACED * max(came, went)


def _own_times(rounds: Sequence[Round]) -> dict[Frame, float]:
    """Each frame that took time, with its mean own time. That is 0 for one that only called others."""
    totals = {frame: 0.0 for times in rounds for stack, ms in times.items() if ms for frame in stack}
    for times in rounds:
        for stack, ms in times.items():
            if ms:
                totals[stack[-1]] += ms / len(rounds)
    return totals


def _renamed(stack: Stack, by_name: dict[Frame, Frame]) -> Stack:
    return tuple(by_name.get(frame, frame) for frame in stack) if by_name else stack


def _call_of(stack: Stack, common: set[Frame]) -> _Call:
    callers = (frame for frame in reversed(stack) if frame in common and frame != stack[-1])
    return next(callers, None), stack[-1]


def _time_of_calls(rounds: Sequence[Round], by_name: dict[Frame, Frame], common: set[Frame]) -> dict[_Call, float]:
    totals: dict[_Call, float] = defaultdict(float)
    for times in rounds:
        for stack, ms in times.items():
            if ms:
                totals[_call_of(_renamed(stack, by_name), common)] += ms / len(rounds)
    return totals
