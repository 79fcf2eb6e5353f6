"""Matching frames by name, where a function's binary, source file or number is another in the second profile."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Hashable, Mapping

from msgspec.structs import replace

from ckflow.schema.profile import Frame

#: The numbers that compilers give to functions with no name of their own, by their order in the source.
_POSITION = re.compile(
    r"""
    (?:(?<=\.func)|(?<=\.gowrap)|(?<=\.deferwrap)|(?<=-range))\d+(?:\.\d+)*\b  # Go's closures and wrappers
    | (?<=\.init)\.\d+\b                                                       # Go's init functions
    | \#\d+(?=})                                                               # {lambda()#2}, Rust's {closure#0}
    | (?:(?<='lambda)|(?<='unnamed))\d+(?=')                                   # the same, as LLVM words them
    | (?<=\$_)\d+\b                                                            # Clang's local lambdas
    | (?<=_block_invoke)_\d+\b                                                 # Clang's blocks
    """,
    re.VERBOSE,
)


def _stem(frame: Frame) -> str:
    """A module's file name without its version."""
    return re.sub(r"[\d.]", "", frame.module.rpartition("/")[2])


#: What can tell frames of one name apart, the surest first.
_CLUES: tuple[Callable[[Frame], Hashable], ...] = (
    lambda frame: (_stem(frame), frame.file),
    lambda frame: frame.module,
    lambda frame: frame.file,
    _stem,
)


def match_names(old: Mapping[Frame, float], new: Mapping[Frame, float], least_ms: float) -> dict[Frame, Frame]:
    """For frames that have another place in the other profile, the one frame that stands for them in both.

    `old` and `new` hold each frame of a profile, with its own time. Namesakes that cannot be told apart become one,
    and so do names that differ only in a position, since adding one such function renumbers the others.
    """
    unnumbered = {frame: _POSITION.sub("", frame.name) for frame in {**old, **new} if not frame.type}
    names = {name: frame.name for frame, name in unnumbered.items()}
    folded = {
        frame: replace(frame, name=names[name]) for frame, name in unnumbered.items() if names[name] != frame.name
    }
    matched = _match_places(_totals(old, folded), _totals(new, folded), least_ms)
    return matched | {frame: matched.get(one, one) for frame, one in folded.items()}


def _totals(times: Mapping[Frame, float], folded: Mapping[Frame, Frame]) -> dict[Frame, float]:
    totals: dict[Frame, float] = defaultdict(float)
    for frame, ms in times.items():
        totals[folded.get(frame, frame)] += ms
    return dict(totals)


def _match_places(old: Mapping[Frame, float], new: Mapping[Frame, float], least_ms: float) -> dict[Frame, Frame]:
    by_name: dict[tuple[str, str], list[Frame]] = defaultdict(list)
    for frame in {**old, **new}:
        by_name[frame.name, frame.type].append(frame)

    def direction(frames: Collection[Frame]) -> int:
        change = sum(new.get(frame, 0) - old.get(frame, 0) for frame in frames)
        return (change > least_ms) - (change < -least_ms)

    matched: dict[Frame, Frame] = {}
    for namesakes in by_name.values():
        guessed = _guess([frame for frame in namesakes if (frame in old) != (frame in new)], old)
        exact = [[frame] for frame in namesakes if frame in old and frame in new]
        # Time that went between namesakes casts doubt on the guess, as when one became part of another.
        signs = {direction(frames) for frames in guessed} - {0}
        doubted = [frames for frames in exact if -direction(frames) in signs]
        if doubted or len(signs) == 2:
            joined = [frame for frames in [*filter(direction, guessed), *doubted] for frame in frames]
            guessed = [*(frames for frames in guessed if not direction(frames)), joined]
        for frames in guessed:
            if len(frames) > 1:
                matched |= dict.fromkeys(frames, frames[-1])
    return matched


def _guess(namesakes: list[Frame], old: Container[Frame]) -> list[list[Frame]]:
    """Which belong together, of some frames that each are in one profile only. A pair ends with the new one."""
    found: list[list[Frame]] = []
    for clue in _CLUES:
        alike: dict[Hashable, list[Frame]] = defaultdict(list)
        for frame in namesakes:
            alike[clue(frame)].append(frame)
        pairs = {key: frames for key, frames in alike.items() if [frame in old for frame in frames] == [True, False]}
        found += pairs.values()
        namesakes = [frame for frame in namesakes if clue(frame) not in pairs]
    if len({frame in old for frame in namesakes}) == 2:
        return [*found, namesakes]
    return [*found, *([frame] for frame in namesakes)]
