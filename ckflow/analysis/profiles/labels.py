"""What to call a frame where only one text can stand for it."""

from collections import Counter
from collections.abc import Iterable

from ckflow.schema.profile import Frame


def place_of(frame: Frame) -> str:
    """Where a frame's code is: its module, and its file if its name is private to that."""
    return ", ".join(filter(None, [frame.module, frame.file]))


def labels_of(frames: Iterable[Frame]) -> dict[Frame, str]:
    """Each frame's name, with its place or its type where the name alone would not tell it from another."""
    distinct = dict.fromkeys(frames)
    uses = Counter(frame.name for frame in distinct)
    labels = {}
    for frame in distinct:
        detail = ", ".join(filter(None, [place_of(frame), frame.type]))
        needs_detail = frame.is_unresolved or uses[frame.name] > 1
        labels[frame] = f"{frame.name} ({detail})" if detail and needs_detail else frame.name
    return labels
