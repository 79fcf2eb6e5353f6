"""A profile: where the time of a point's work went. Functions, operators and kernels all take this one form."""

from collections.abc import Mapping, Sequence
from typing import Annotated

import msgspec

#: The kinds that ckflow's own profilers give. A plug-in may add others.
FUNCTIONS, PYTHON, OPERATORS, KERNELS = "functions", "python", "operators", "kernels"
#: Starts the warning of a point that lacks a profile which was asked for.
NO_PROFILE = "no profile"
Kind = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9_-]{0,39}$(?!\n)")]
_Ms = Annotated[float, msgspec.Meta(ge=0, le=1e15)]
_Place = Annotated[int, msgspec.Meta(ge=0)]


class Frame(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A function, an operator or a kernel. It holds no address, line or build folder, so it is equal across builds."""

    name: str
    #: What holds it: a binary's file name, or a Python module's path within its package.
    module: str = ""
    #: The file name of its source, only for a function whose name is private to that file.
    file: str = ""
    #: An operator's or a kernel's type, by which times are totalled.
    type: str = ""
    #: Whether it stands for all the code of its module that has no symbol.
    is_unresolved: bool = False


#: The name of each module's frame that `is_unresolved`.
UNRESOLVED = "[unresolved]"
#: Time in the operating system, on top of the stack that called it.
OS_KERNEL = Frame("[kernel]")
#: The start of a stack that could not be followed to its root.
UNKNOWN_CALLER = Frame("[unknown caller]")
#: CPU time that no sample stands for. It may be that of any function.
NOT_SAMPLED = Frame("[not sampled]")

#: The outermost caller is first, and the frame that was running is last.
Stack = tuple[Frame, ...]
#: The milliseconds in each stack, for one unit of work.
Round = Mapping[Stack, float]


class Profile(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The time in each stack, in several rounds. Rounds share no process, so their spread gives the intervals."""

    kind: Kind
    #: The unit of work that the times are for, such as a run, an iteration or an inference.
    per: str = "run"
    #: The point's metric that times the same work, and so that the profile should add up to. A run needs none.
    metric: str = ""
    #: Whether the times are CPU time, added up over all threads. Otherwise they are elapsed time.
    is_cpu_time: bool = False
    frames: list[Frame]
    #: Each is a list of places in `frames`.
    stacks: list[list[_Place]]
    #: For each round, the milliseconds by place in `stacks`. A stack that is absent took none.
    rounds: list[dict[_Place, _Ms]]
    #: What one sample adds to a time in a round, or 0 if the times were measured and not sampled.
    sample_ms: _Ms = 0
    #: The step of the clock that measured each frame. Rounds that agree are no surer than that.
    tick_ms: _Ms = 0
    #: How much of any frame's time may be untimed work, or be missing. A change within that is never a finding.
    doubt_ms: _Ms = 0
    #: What limits it, each as "kind: explanation", with the way to mend that.
    warnings: list[str] = []


def make_profile(
    kind: str,
    rounds: Sequence[Round],
    *,
    per: str = "run",
    metric: str = "",
    is_cpu_time: bool = False,
    sample_ms: float = 0,
    tick_ms: float = 0,
    warnings: Sequence[str] = (),
) -> Profile:
    """The profile of some rounds, with each frame and each stack listed once."""
    frames: dict[Frame, int] = {}
    stacks: dict[Stack, int] = {}
    numbered = []
    for times in rounds:
        numbered.append({stacks.setdefault(stack, len(stacks)): ms for stack, ms in times.items()})
    places = [[frames.setdefault(frame, len(frames)) for frame in stack] for stack in stacks]
    return Profile(
        kind=kind,
        per=per,
        metric=metric,
        is_cpu_time=is_cpu_time,
        frames=list(frames),
        stacks=places,
        rounds=numbered,
        sample_ms=sample_ms,
        tick_ms=tick_ms,
        warnings=list(warnings),
    )


def rounds_of(profile: Profile) -> list[dict[Stack, float]]:
    """The rounds that `make_profile` was given."""
    stacks = [tuple(profile.frames[place] for place in stack) for stack in profile.stacks]
    rounds = []
    for times in profile.rounds:
        by_stack: dict[Stack, float] = {}
        for place, ms in times.items():
            # Masking a secret in their names can make two stacks equal.
            by_stack[stacks[place]] = by_stack.get(stacks[place], 0) + ms
        rounds.append(by_stack)
    return rounds
