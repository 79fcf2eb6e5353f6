"""Matching the frames of two builds, where a function was inlined, split off or renamed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from ckflow.schema.profile import Frame, Round, Stack

#: A running frame, after its nearest caller that both profiles have.
_Call = tuple[Frame | None, Frame]
#: A change of at least this share of another, in the other direction, is taken to be the same time in a new place.
_OFFSET = 0.5
#: Frames that came are taken to replace those that went if either took this share of the time of the others.
_REPLACED = 0.2


@dataclass(frozen=True)
class Matching:
    """The frame that each stack's time is counted under."""

    common: set[Frame]
    #: The calls whose time is not counted under the running frame.
    moved: dict[_Call, Frame]

    def owner(self, stack: Stack) -> Frame:
        return self.moved.get(_call_of(stack, self.common), stack[-1])

    def as_counted(self, stack: Stack) -> Stack:
        """A stack that ends with its owner, and so has the owner's callers."""
        owner = self.owner(stack)
        if owner not in stack:
            return (*stack[:-1], owner)
        return stack[: len(stack) - stack[::-1].index(owner)]

    def counted_with(self, owner: Frame) -> tuple[Frame, ...]:
        """The other frames that have time counted under one."""
        return tuple(dict.fromkeys(frame for (_, frame), own in self.moved.items() if own == owner != frame))


def match(before: Sequence[Round], after: Sequence[Round], least_ms: float) -> Matching:
    """Count time that only went from one frame to another under one of them. Less than `least_ms` stays where it is."""
    common = _frames_of(before) & _frames_of(after)
    old, new = _time_of_calls(before, common), _time_of_calls(after, common)
    changes = {call: new.get(call, 0) - old.get(call, 0) for call in {**old, **new}}
    of_frames: dict[Frame | None, float] = defaultdict(float)
    for (_, frame), change in changes.items():
        of_frames[frame] += change

    # For each caller, the calls that only one profile has.
    unmatched: dict[Frame | None, dict[Frame, float]] = defaultdict(dict)
    for call, change in changes.items():
        caller, frame = call
        if (call in old and call in new) or abs(change) <= least_ms:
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
            owners = _replacements(callees)
        moved |= {(caller, frame): owner for frame, owner in owners.items()}
    return Matching(common, moved)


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


def _frames_of(rounds: Sequence[Round]) -> set[Frame]:
    return {frame for times in rounds for stack, ms in times.items() if ms for frame in stack}


def _call_of(stack: Stack, common: set[Frame]) -> _Call:
    callers = (frame for frame in reversed(stack) if frame in common and frame != stack[-1])
    return next(callers, None), stack[-1]


def _time_of_calls(rounds: Sequence[Round], common: set[Frame]) -> dict[_Call, float]:
    totals: dict[_Call, float] = defaultdict(float)
    for times in rounds:
        for stack, ms in times.items():
            if ms:
                totals[_call_of(stack, common)] += ms / len(rounds)
    return totals
