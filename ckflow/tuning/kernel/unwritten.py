"""Finding the elements of an output that pass the check only because they started with the right value.

An output that the kernel may read is checked on the user's own values, since a fill could make a right kernel fail.
An element that this launch changes was written. The others get a fill in a launch of their own, which is not judged:
one that still holds the fill was left alone. That is right for a border or an empty bin, so it is said, not refused.
"""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from ckflow.schema.point import Point
from ckflow.schema.values import describe
from ckflow.tuning.kernel.arguments import Array
from ckflow.tuning.kernel.poison import poison_for
from ckflow.tuning.kernel.spare_elements import same_bytes

#: The key of a point's details that says how many elements are not known to have been written.
UNWRITTEN = "unwritten"
PARTLY_UNCHECKED = "partly unchecked"


class DoubtfulElements:
    """The elements of one output that may be right before the launch."""

    def __init__(self, start: Array, matches_answer: Array | None = None) -> None:
        self.start = start
        self._matching = np.zeros(start.size, bool) if matches_answer is None else matches_answer
        #: One array for all candidates, so that a plan holds it once.
        self._usual_fill = self._filled(self._matching)
        #: As bits, what each candidate left unchanged. Another one may use those elements, such as for counters.
        self._unchanged: dict[Hashable, Array] = {}

    def fill_for(self, candidate: Hashable) -> Array | None:
        """The user's values, with others in the doubtful elements. None if there is nothing that may be filled."""
        if candidate not in self._unchanged:
            return self._usual_fill
        return self._filled(np.unpackbits(self._unchanged[candidate], count=self.start.size).astype(bool))

    def unwritten(self, candidate: Hashable, result: Array | None, fill: Array | None, on_fill: Array | None) -> Array:
        """Which elements no launch changed. `result` is from the user's values, if it came back to the host."""
        kept = self._matching
        if result is not None:
            kept = same_bytes(result, self.start)
            self._unchanged[candidate] = np.packbits(kept)
        return kept if fill is None or on_fill is None else kept & same_bytes(on_fill, fill)

    def _filled(self, mask: Array) -> Array | None:
        if not mask.any() or (others := _harmless_fill(self.start)) is None:
            return None
        filled = self.start.copy()
        filled[mask] = others[mask]
        return filled


def far_from(start: Array) -> Array:
    """Finite values, since a NaN may hang a loop or slip through `verify`."""
    return poison_for(start, is_second=start.dtype.kind != "b")


def _harmless_fill(start: Array) -> Array | None:
    """Values that differ from `start` in every element, and that a kernel which reads them can bear."""
    is_first = same_bytes(start, start[:1])
    if is_first.all():
        return far_from(start)
    if start.dtype.kind in "iuV":
        return None  # they may be indices or links, which a kernel would follow out of bounds, or for ever
    return np.asarray(np.where(is_first, start[is_first.argmin()], start[0]))


def unwritten_warning(unwritten: Mapping[int, Array]) -> str:
    """What a point says of the elements that it was not seen to write, which are given by output."""
    places = ", ".join(f"{mask.sum():,} of {mask.size:,} in arguments[{at}]" for at, mask in unwritten.items())
    return (
        f"{PARTLY_UNCHECKED}: some elements start with the right value, and were not seen to be written: {places}. "
        "If that is meant, as for a border, a sum or work in place, list the output in read_write. "
        "If not, start it with wrong values."
    )


def skipped_work_note(winner: Point, others: Sequence[Point]) -> str | None:
    """What to say if another candidate writes more of the outputs than the winner does."""
    fullest = min((point for point in others if point.status == "ok"), key=_unwritten_count, default=winner)
    if (more := _unwritten_count(winner) - _unwritten_count(fullest)) <= 0:
        return None
    return (
        f"unchecked: {describe(fullest.choices)} writes {more:,} more of the outputs' elements than the winner, "
        "which may be faster only by skipping work. It is right only if they start as you gave them."
    )


def _unwritten_count(point: Point) -> int:
    return int(point.details.other.get(UNWRITTEN, 0))
