"""Where a policy's accepted regressions lie in a history, and which steps they accept.

report/html/web/record_text.js has `accepts` for the page, and a test holds the two equal.
"""

import bisect
import functools
from collections.abc import Iterable, Sequence

from ckflow.analysis.history.ancestry import Ancestry
from ckflow.analysis.history.graph import CommitGraph
from ckflow.analysis.history.record import Record
from ckflow.analysis.history.series import Series, Step
from ckflow.analysis.policy import AMBIGUOUS, Policy
from ckflow.schema.settings import Accepted

#: A figure beside a step may be of the new level if it has gone this share of the way there.
PART_OF_THE_WAY = 0.25
#: Why an entry has no place: a sentence's end, and then the fix.
UNKNOWN = (
    "neither the points nor a checkout show where it joins these commits. If it is newer, measure it. In a shallow "
    "clone, run git fetch --unshallow, or name a measured commit. After a squash or a rebase, write the new hash."
)


class Acceptances:
    """The accepted regressions of a policy, on the line of commits that some series form."""

    def __init__(self, policy: Policy, record: Record, every: Iterable[Series]) -> None:
        self._policy, self._record, self._every = policy, record, every
        self._places: dict[tuple[CommitGraph, str], int | str] = {}
        self._entering: dict[CommitGraph, dict[str, int]] = {}
        #: The entries that were asked for and have no place, each with the reason.
        self.unplaced: dict[Accepted, str] = {}

    def of(self, series: Series) -> list[tuple[int, Accepted]]:
        """The entries that match a series, oldest first, each with the first measured commit that has its commit."""
        found = []
        for entry in self._policy.accepted_for(series.points[-1], series.metric):
            key = series.graph, entry.commit
            if key not in self._places:
                self._places[key] = self._place(series.graph, entry)
            place = self._places[key]
            if isinstance(place, str):
                self.unplaced[entry] = place
            else:
                found.append((place, entry))
        return sorted(found, key=lambda item: item[0])

    def of_step(self, step: Step) -> list[Accepted]:
        """The entries that accept a step."""
        entries = self.of(step.series) if step.verdict != "better" else []
        places = step.series.places() if entries else []
        return [entry for place, entry in entries if accepts(step, bisect.bisect_left(places, place))]

    @functools.cached_property
    def lines(self) -> dict[CommitGraph, list[int]]:
        """The places on each program's line."""
        places: dict[CommitGraph, set[int]] = {}
        for series in self._every:
            places.setdefault(series.graph, set()).update(series.places())
        return {graph: graph.line(own) for graph, own in places.items()}

    @functools.cached_property
    def _ancestry(self) -> Ancestry:
        return Ancestry.of(self._record.current.points)

    def _place(self, graph: CommitGraph, entry: Accepted) -> int | str:
        """The place of the first commit on the line that has an entry's commit, or else why that is unknown."""
        line = self.lines[graph]
        hashes = [graph.commits[place].hash for place in line]
        measured = [place for place, commit in enumerate(graph.commits) if entry.is_at(commit.hash)]
        if len(measured) > 1:
            return AMBIGUOUS
        # It may lie among the line's commits without a figure, as when it failed.
        if measured and measured[0] <= line[-1] and graph.line([*line, *measured]) == sorted({*line, *measured}):
            return measured[0]
        if graph not in self._entering:
            self._entering[graph] = self._ancestry.entering("", hashes)
        found = [commit for commit in self._entering[graph] if entry.is_at(commit)]
        if len(found) != 1:
            return AMBIGUOUS if found else UNKNOWN
        index = self._entering[graph][found[0]]
        return line[index] if self._is_new_at(hashes, index, found[0]) else UNKNOWN

    def _is_new_at(self, hashes: Sequence[str], index: int, commit: str) -> bool:
        """Whether the measured commit before surely lacks `commit`. A parent is new, even if its own are unknown."""
        if index == 0 or commit in self._ancestry.parents_of(hashes[index]):
            return True
        return self._ancestry.surely_lacks(hashes[index - 1], commit)


def accepts(step: Step, index: int) -> bool:
    """Whether a step is the one that an accepted commit made. `index` is of the first point at or after that commit.

    Noise can move a step by one commit, or make an outlier of its first figure.
    """
    last_before, first_after = int(step.shift.before[-1]), int(step.shift.after[0])
    reach = int(step.shift.is_place_unsure)
    if not max(last_before - reach, 0) < index <= min(first_after + reach, int(step.shift.after[-1])):
        return False
    moved = step.series.figures[index].median - step.before
    return index >= first_after or moved / (step.after - step.before) > PART_OF_THE_WAY
