"""Finding the parameters that tune nothing, whose winning value would be chance."""

import itertools
import random
import re
from collections.abc import Callable, Collection, Iterator

from ckflow.opencl.source_text import without_comments
from ckflow.schema.values import Config
from ckflow.tuning.space import Space

#: How many candidates have each parameter changed, to see whether that changes anything.
SAMPLE = 40


def macros_read(source: str, other_text: str, names: Collection[str]) -> set[str]:
    """The names that can reach the compiled code. `other_text` has the options and the macros' values."""
    code = without_comments(source)
    words = set(re.findall(r"\w+", f"{code} {other_text}"))
    read = {name for name in names if name in words and not _is_redefined(name, code)}
    if "##" in code or "##" in other_text:
        read |= {name for name in names if name not in words and _can_be_pasted(name, words)}
    return read


def _is_redefined(name: str, code: str) -> bool:
    """Whether the source's first mention of a name is a #define of its own, outside any #if."""
    first = re.search(rf"(#\s*define\s+)?\b{name}\b", code)
    if not first or not first[1]:
        return False
    before = code[: first.start()]
    return len(re.findall(r"#\s*if", before)) == len(re.findall(r"#\s*endif", before))


def _can_be_pasted(name: str, words: Collection[str]) -> bool:
    ends = {0}
    for end in range(1, len(name) + 1):
        if any(name[start:end] in words for start in ends):
            ends.add(end)
    return len(name) in ends


def idle_parameters(space: Space, effect: Callable[[Config], object]) -> list[str]:
    """The parameters whose other values leave a candidate's `effect` as it is, for each of a sample of candidates."""
    sample = list(itertools.islice(space.at_random(random.Random(0)), SAMPLE))
    idle = []
    for name in space.axes:
        alike = (effect(one) == effect(other) for one, other in _pairs(space, sample, name))
        # With no pair, the other parameters decide this one, and it has no winner of its own.
        if next(alike, False) and all(alike):
            idle.append(name)
    return idle


def _pairs(space: Space, sample: list[Config], name: str) -> Iterator[tuple[Config, Config]]:
    """Allowed candidates that differ only in one parameter."""
    for number, candidate in enumerate(sample):
        values = space.axes[name] if number == 0 else space.axes[name][:SAMPLE]
        for value in values:
            if value != candidate[name] and (other := space.admit({**candidate, name: value})):
                yield candidate, other


def idle_warning(name: str) -> str:
    """What the user and each point are told."""
    return (
        f"no effect: {name} changes neither the kernel's code, its sizes nor its arguments, so the times of its "
        "values differ only by chance. Check its spelling, and that the source does not #define it. "
        "If it is a work-group's size, list it in block_size_names."
    )
