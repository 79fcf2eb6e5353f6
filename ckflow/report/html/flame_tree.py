"""A profile's stacks as the boxes of a flame graph, cut down to a number that a page can hold."""

import heapq
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ckflow.analysis.profiles.rounds import mean_times
from ckflow.schema.profile import Frame, Profile

#: Stands for the callees that got no box. Without it, their time would look like their caller's own.
SMALLER = Frame("[smaller ones]")
#: Keeps a type apart from an operator that is named after its type.
_ALL_OF_TYPE = "[type]"


class Box(NamedTuple):
    """One frame under one chain of callers. Its time includes its callees'."""

    depth: int
    frame: Frame
    ms: float


@dataclass
class _Call:
    ms: float = 0
    callees: dict[Frame, "_Call"] = field(default_factory=dict)
    has_box: bool = False


def boxes_of(profile: Profile, most: int) -> list[Box]:
    """The `most` widest boxes, each before its callees. Those are in order of name, so that two graphs line up."""
    root = _merged(profile)
    _choose_widest(root, most)
    boxes: list[Box] = []
    # No recursion, since a stack may be deeper than Python's own.
    waiting = [(0, frame, call) for frame, call in reversed(_drawn_callees(root))]
    while waiting:
        depth, frame, call = waiting.pop()
        boxes.append(Box(depth, frame, call.ms))
        waiting += [(depth + 1, frame, callee) for frame, callee in reversed(_drawn_callees(call))]
    return boxes


def type_frame(frame: Frame) -> Frame:
    """The box that holds all operators or kernels of a frame's type."""
    return Frame(frame.type, module=_ALL_OF_TYPE, type=frame.type)


def _merged(profile: Profile) -> _Call:
    """The tree of calls, with each one's mean time over the rounds."""
    root = _Call()
    for stack, ms in mean_times(profile).items():
        frames = list(stack)
        if len(frames) == 1 and frames[0].type:
            frames.insert(0, type_frame(frames[0]))
        call = root
        for frame in frames:
            if frame not in call.callees:
                call.callees[frame] = _Call()
            call = call.callees[frame]
            call.ms += ms
    return root


def _choose_widest(root: _Call, most: int) -> None:
    order = itertools.count()
    candidates: list[tuple[float, int, _Call]] = []

    def offer(calls: Iterable[_Call]) -> None:
        for call in calls:
            heapq.heappush(candidates, (-call.ms, next(order), call))

    offer(root.callees.values())
    for _ in range(most):
        if not candidates:
            return
        call = heapq.heappop(candidates)[2]
        call.has_box = True
        offer(call.callees.values())


def _drawn_callees(call: _Call) -> list[tuple[Frame, _Call]]:
    drawn = [(frame, callee) for frame, callee in call.callees.items() if callee.has_box]
    drawn.sort(key=lambda pair: (pair[0].name, pair[0].module, pair[0].file))
    if rest_ms := sum(callee.ms for callee in call.callees.values() if not callee.has_box):
        drawn.append((SMALLER, _Call(rest_ms)))
    return drawn
