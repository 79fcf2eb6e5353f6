"""Which commits lead to which, as far as the stored points and the checkout can prove it."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ckflow.schema.point import Point
from ckflow.util.git import GitError, checkout_root, parents_of_ancestors


def checkouts_of(folders: Iterable[str]) -> list[Path]:
    """The checkouts that these folders and the current one are in."""
    roots = set()
    for folder in [*folders, "."]:
        with contextlib.suppress(OSError, RuntimeError):  # it may be another machine's, or another user's
            roots.add(checkout_root(Path(folder).expanduser().absolute()))
    return sorted(filter(None, roots))


class Ancestry:
    """The known parents of commits. Unlike `CommitGraph`, it never guesses an order from dates."""

    def __init__(self, parents: Mapping[str, Sequence[str]]) -> None:
        self._parents = parents
        self._ancestors: dict[str, set[str]] = {}

    @classmethod
    def of(cls, points: Sequence[Point], *others: str) -> "Ancestry":
        """The ancestry of these points' commits, and of some others."""
        parents: dict[str, list[str]] = {}
        for point in points:
            if point.source.revision and point.source.revision.parents is not None:
                parents[point.source.commit] = point.source.revision.parents
        commits = {*others, *(point.source.commit for point in points)}
        for root in checkouts_of({point.source.folder for point in points}):
            with contextlib.suppress(GitError):  # then less is known, and that is said where it matters
                parents |= parents_of_ancestors(root, commits)
        return cls(parents)

    def parents_of(self, commit: str) -> Sequence[str]:
        """Empty if they are unknown."""
        return self._parents.get(commit, ())

    def ancestors(self, commit: str) -> set[str]:
        """A commit and all that are known to lead to it."""
        if commit not in self._ancestors:
            self._ancestors[commit] = self._reached(commit, set())
        return self._ancestors[commit]

    def _reached(self, commit: str, excluded: set[str]) -> set[str]:
        found, waiting = set(), [commit]
        while waiting:
            own = waiting.pop()
            if own not in found and own not in excluded:
                found.add(own)
                waiting += self._parents.get(own, ())
        return found

    def open_ends(self, commits: Iterable[str]) -> set[str]:
        """Those of the commits whose parents are unknown, as at the edge of a shallow clone."""
        return {commit for commit in commits if commit not in self._parents}

    def surely_lacks(self, tip: str, commit: str) -> bool:
        """Whether `commit` cannot lead to `tip`: it is not in what is known, and all that is unknown is older."""
        known = self.ancestors(tip)
        return commit not in known and self.open_ends(known) <= self.ancestors(commit)

    def line(self, old: str, new: str) -> list[str]:
        """The line of first parents that `new` adds to `old`, oldest first."""
        line: dict[str, None] = {}
        commit = new
        while commit and commit not in line and commit not in self.ancestors(old):
            line[commit] = None
            commit = next(iter(self._parents.get(commit, ())), "")
        return [*reversed(line)]

    def entering(self, old: str, line: Sequence[str]) -> dict[str, int]:
        """For each commit that a `line` adds to `old`, the place on it of the first commit that has it."""
        seen = set(self.ancestors(old))
        places: dict[str, int] = {}
        for place, commit in enumerate(line):
            fresh = self._reached(commit, seen)
            places |= dict.fromkeys(fresh, place)
            seen |= fresh
        return places
