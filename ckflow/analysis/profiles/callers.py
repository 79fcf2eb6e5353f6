"""Through which callers a frame's time changed. A slower `memcpy` says little until one knows who called it."""

import re
from collections import defaultdict

from ckflow.analysis.profiles.changes import ProfileChanges
from ckflow.analysis.profiles.rounds import mean_times
from ckflow.schema.profile import UNKNOWN_CALLER, Frame, Profile, Stack

_SHARED_LIBRARY = re.compile(r"\.so(\.|$)")


def callers_of(before: Profile, after: Profile, changes: ProfileChanges) -> dict[Frame, Stack]:
    """For each frame that changed, the caller under which over half of its change lies, if there is one.

    Where that caller is in a shared library, the nearest one outside the library follows, by the same rule.
    """
    by_callers: dict[Frame, dict[Stack, float]] = {row.frame: defaultdict(float) for row in changes.listed}
    if not by_callers:
        return {}
    for profile, sign in ((before, -1), (after, 1)):
        for stack, ms in mean_times(profile).items():
            counted = changes.matching.as_counted(stack)
            if counted[-1] in by_callers:
                callers = _telling_callers(counted)
                for depth in range(1, len(callers) + 1):
                    by_callers[counted[-1]][callers[:depth]] += sign * ms
    found = {}
    for row in changes.listed:
        shares = {callers: ms / row.change.value for callers, ms in by_callers[row.frame].items()}
        most = [callers for callers, share in shares.items() if share > 0.5]
        found[row.frame] = max(most, key=lambda callers: (len(callers), shares[callers]), default=())
    return found


def _telling_callers(stack: Stack) -> Stack:
    """The running frame's caller, and the nearest one outside that caller's shared library."""
    callers = [frame for frame in reversed(stack) if frame not in (stack[-1], UNKNOWN_CALLER)]
    if callers and _SHARED_LIBRARY.search(callers[0].module) and stack[-1].module in ("", callers[0].module):
        return (callers[0], *[frame for frame in callers if frame.module != callers[0].module][:1])
    return tuple(callers[:1])
