"""Through which callers a frame's time changed. A slower `memcpy` says little until one knows who called it."""

import re
from collections import defaultdict
from collections.abc import Sequence

from ckflow.analysis.profiles.changes import FrameChange
from ckflow.schema.profile import UNKNOWN_CALLER, Frame, Profile, Stack, rounds_of

_SHARED_LIBRARY = re.compile(r"\.so(\.|$)")


def callers_of(before: Profile, after: Profile, rows: Sequence[FrameChange]) -> dict[Frame, Stack]:
    """For each row's frame, the caller under which over half of its change lies, if there is one.

    Where that caller is in a shared library, the nearest one outside the library follows, by the same rule.
    """
    changes: dict[Frame, dict[Stack, float]] = {row.frame: defaultdict(float) for row in rows}
    for profile, sign in ((before, -1), (after, 1)) if rows else ():
        for times in rounds_of(profile):
            for stack, ms in times.items():
                if stack[-1] in changes:
                    callers = _telling_callers(stack)
                    for depth in range(1, len(callers) + 1):
                        changes[stack[-1]][callers[:depth]] += sign * ms / len(profile.rounds)
    found = {}
    for row in rows:
        shares = {callers: ms / row.change.value for callers, ms in changes[row.frame].items() if row.change.value}
        most = [callers for callers, share in shares.items() if share > 0.5]
        found[row.frame] = max(most, key=lambda callers: (len(callers), shares[callers]), default=())
    return found


def _telling_callers(stack: Stack) -> Stack:
    """The running frame's caller, and the nearest one outside that caller's shared library."""
    callers = [frame for frame in reversed(stack) if frame not in (stack[-1], UNKNOWN_CALLER)]
    if callers and _SHARED_LIBRARY.search(callers[0].module) and stack[-1].module in ("", callers[0].module):
        return (callers[0], *[frame for frame in callers if frame.module != callers[0].module][:1])
    return tuple(callers[:1])
