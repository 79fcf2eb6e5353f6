"""How measured commits descend from each other, and which of them lie on one line.

The parents come from the points and from the repository, if that is still there. Where neither joins two commits,
their times and numbers stand in, and the commit is marked as assumed.
"""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from ckflow.analysis.history.ancestry import checkouts_of
from ckflow.schema.point import Point
from ckflow.schema.point_parts import CommitFacts
from ckflow.util.git import GitError, abandoned_commits, parents_of_ancestors

Parents = dict[str, list[str]]


@dataclass(frozen=True)
class Commit:
    """A measured commit. Others are named by their places in the graph, where ancestors come first."""

    hash: str
    subject: str
    #: The nearest measured commit among its first parents, and how many commits back that is, if known.
    previous: int | None
    distance: int | None
    #: Whether it only follows `previous` by its time and number.
    is_assumed: bool
    #: Where two cannot be on one line, the lower rank stays.
    rank: int
    #: A bit for the place of each commit of a lower rank that is neither its ancestor nor its descendant.
    rivals: int


class CommitGraph:
    """The commits of some points."""

    def __init__(self, points: Iterable[Point]) -> None:
        by_age = sorted((point for point in points if point.source.commit), key=lambda point: point.created)
        facts = _facts_by_commit(by_age)
        measured_at = {point.source.commit: point.created for point in by_age}
        oldest_first = sorted(facts, key=lambda commit: (facts[commit].time, facts[commit].number, measured_at[commit]))
        parents, abandoned = _known_parents(facts, {point.source.folder for point in by_age})
        order = _ancestors_first(oldest_first, parents)
        for commit in facts:
            if not facts[commit].time and not facts[commit].number and not measured_at[commit]:
                parents.setdefault(commit, [])  # nothing gives it a place, as for a Go file, so none is assumed
        links = _link_first_parents(order, facts, parents)

        self.places = {commit: place for place, commit in enumerate(one for one in order if one in facts)}
        ancestors = _ancestor_bits(order, parents, self.places)
        preferred = sorted(oldest_first, key=lambda commit: commit not in abandoned)[::-1]
        ranked = _ranked(preferred, links, ancestors, self.places)
        rivals = _rival_bits(ranked, order, parents, ancestors, self.places)
        ranks = {commit: rank for rank, commit in enumerate(ranked)}
        self.commits: list[Commit] = []
        for commit in self.places:
            link = links[commit]
            self.commits.append(
                Commit(
                    hash=commit,
                    subject=facts[commit].subject,
                    previous=self.places.get(link.previous),
                    distance=link.distance,
                    is_assumed=link.is_assumed,
                    rank=ranks[commit],
                    rivals=rivals[commit],
                )
            )

    def place_of(self, point: Point) -> int:
        return self.places[point.source.commit]

    def line(self, places: Iterable[int]) -> list[int]:
        """As many of some commits as can be added, by rank, to a line in which each descends from the one before."""
        kept, kept_bits = [], 0
        for place in sorted(set(places), key=lambda place: self.commits[place].rank):
            if not self.commits[place].rivals & kept_bits:
                kept.append(place)
                kept_bits |= 1 << place
        return sorted(kept)

    def distance(self, earlier: int, later: int) -> int | None:
        """How many first parents lead from one commit back to another. None if none do, or if that is unknown."""
        total = 0
        while later != earlier:
            commit = self.commits[later]
            if commit.previous is None or commit.distance is None:
                return None
            total += commit.distance
            later = commit.previous
        return total


@dataclass(frozen=True)
class _Link:
    previous: str = ""
    distance: int | None = None
    is_assumed: bool = False


def _facts_by_commit(points: Sequence[Point]) -> dict[str, CommitFacts]:
    """Of each commit, what the point that knew most says."""
    facts: dict[str, CommitFacts] = {}
    for point in points:
        own = point.source.revision or CommitFacts()
        other = facts.setdefault(point.source.commit, own)
        if (own.parents is not None, own.number) > (other.parents is not None, other.number):
            facts[point.source.commit] = own
    return facts


def _known_parents(facts: Mapping[str, CommitFacts], folders: Iterable[str]) -> tuple[Parents, set[str]]:
    """The parents of every commit whose parents are known, and the commits that no branch has any longer."""
    parents = {commit: list(own.parents) for commit, own in facts.items() if own.parents is not None}
    abandoned: set[str] = set()
    if len({own[0] for own in parents.values() if own and own[0] in facts}) >= len(facts) - 1:
        return parents, abandoned  # they form one line, so git has nothing to add
    for root in checkouts_of(folders):
        with contextlib.suppress(GitError):  # then the order is assumed, and that is said
            parents = parents_of_ancestors(root, facts) | parents
            abandoned |= abandoned_commits(root, facts)
    return parents, abandoned


def _ancestors_first(commits: Sequence[str], parents: Parents) -> list[str]:
    """The commits in the order given, but each after all its ancestors, which are listed too."""
    order: list[str] = []
    seen: set[str] = set()
    stack = [(commit, False) for commit in reversed(commits)]
    while stack:
        commit, has_parents_listed = stack.pop()
        if has_parents_listed:
            order.append(commit)
        elif commit not in seen:
            seen.add(commit)
            stack.append((commit, True))
            stack += [(parent, False) for parent in parents.get(commit, ())]
    return order


def _trusted_numbers(facts: Mapping[str, CommitFacts]) -> dict[str, int]:
    """The numbers that count from the first commit, and not from the edge of a shallow clone."""
    # Earlier releases did not record shallowness. There, all clones of one depth share the highest number.
    unmarked = [own.number for own in facts.values() if own.parents is None]
    highest = max(unmarked, default=0)
    depths = {number for number in (1, highest) if unmarked.count(number) > 1}
    numbers = {}
    for commit, own in facts.items():
        if own.number and not own.shallow and (own.parents is not None or own.number not in depths):
            numbers[commit] = own.number
    return numbers


def _link_first_parents(order: Sequence[str], facts: Mapping[str, CommitFacts], parents: Parents) -> dict[str, _Link]:
    """Link each measured commit to the one before it. Each link that is assumed is added to `parents`."""
    numbers = _trusted_numbers(facts)
    positions = {commit: position for position, commit in enumerate(order)}
    links: dict[str, _Link] = {}
    assumed: set[str] = set()
    for commit in filter(facts.__contains__, order):
        reached, distance, is_assumed = commit, 0, False
        while reached == commit or reached not in facts:
            if reached not in parents:
                # The latest commit that could be an ancestor. A number is above those of all first parents.
                parents[reached] = []
                for other in reversed(links):
                    is_too_high = commit in numbers and numbers.get(other, -1) >= numbers[commit] - distance
                    if positions[other] < positions[reached] and not is_too_high:
                        parents[reached] = [other]
                        assumed.add(reached)
                        break
            # Only a damaged point names a parent that is not listed before it.
            if not parents[reached] or positions[parents[reached][0]] >= positions[reached]:
                break
            is_assumed |= reached in assumed
            reached, distance = parents[reached][0], distance + 1
        if reached == commit or reached not in facts:
            links[commit] = _Link()
        elif not is_assumed:
            links[commit] = _Link(reached, distance)
        elif numbers.get(commit, 0) > numbers.get(reached, 0) > 0:
            links[commit] = _Link(reached, numbers[commit] - numbers[reached], is_assumed=True)
        else:
            links[commit] = _Link(reached, is_assumed=True)
    return links


def _ancestor_bits(order: Sequence[str], parents: Parents, places: Mapping[str, int]) -> dict[str, int]:
    """For each commit, a bit for each measured one among itself and its ancestors."""
    bits: dict[str, int] = {}
    for commit in order:
        bits[commit] = 1 << places[commit] if commit in places else 0
        for parent in parents.get(commit, ()):
            bits[commit] |= bits.get(parent, 0)
    return bits


def _ranked(
    preferred: Sequence[str], links: Mapping[str, _Link], ancestors: Mapping[str, int], places: Mapping[str, int]
) -> list[str]:
    """The first parents of the preferred tip, then its other ancestors, and then the same for each other tip."""
    with_descendants = 0
    for commit, place in places.items():
        with_descendants |= ancestors[commit] & ~(1 << place)
    tips = [commit for commit in preferred if not with_descendants >> places[commit] & 1]
    ranked: dict[str, None] = {}
    for tip in tips:
        for start in reversed(list(places)):
            commit = start
            while commit and commit not in ranked and ancestors[tip] >> places[commit] & 1:
                ranked[commit] = None
                commit = links[commit].previous
    return list(ranked)


def _rival_bits(
    ranked: Sequence[str],
    order: Sequence[str],
    parents: Parents,
    ancestors: Mapping[str, int],
    places: Mapping[str, int],
) -> dict[str, int]:
    descendants = {commit: 1 << place for commit, place in places.items()}
    for commit in reversed(order):
        for parent in parents.get(commit, ()):
            descendants[parent] = descendants.get(parent, 0) | descendants.get(commit, 0)
    rivals, earlier = {}, 0
    for commit in ranked:
        rivals[commit] = earlier & ~(ancestors[commit] | descendants[commit])
        earlier |= 1 << places[commit]
    return rivals
