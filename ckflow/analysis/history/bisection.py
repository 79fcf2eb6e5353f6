"""Finding the first bad commit of a line, from noisy comparisons."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ckflow.analysis.stats.ratio import Shift

#: A comparison that leaves doubt is made again with the next number of rounds.
ROUNDS = (8, 20, 50)
#: Gives the change from one commit to another, by their places in the line, over some rounds. None if one failed.
Compare = Callable[[int, int, int], Shift | None]
Judgement = Literal["good", "bad", "unsure", "failed"]


@dataclass(frozen=True)
class Bisected:
    """The change lies after `last_good`, and no later than `first_bad`."""

    last_good: int
    first_bad: int
    #: Between those two. None if measuring them against each other did not confirm one.
    change: Shift | None


def sure_change(compare: Compare, before: int, after: int) -> Shift | None:
    """The change between two commits, if any number of rounds shows one."""
    for rounds in ROUNDS:
        shift = compare(before, after, rounds)
        if shift is None or shift.exceeds(0) or shift.times(-1).exceeds(0):
            return shift
    return None


def judge(compare: Compare, place: int, gap: float) -> Judgement:
    """Whether a commit is like the good end, which is at place 0, or like the bad end, which is `gap` from it."""
    for rounds in ROUNDS:
        shift = compare(0, place, rounds)
        if shift is None:
            return "failed"
        share = shift.times(1 / gap)
        if share.value > 0.5 and share.exceeds(0):
            return "bad"
        if share.value <= 0.5 and share.high is not None and share.high < 1:
            return "good"
    return "unsure"


def still_open(candidates: list[int], judged: int, judgement: Judgement) -> list[int]:
    """The places that may yet have to be judged, once one of them has been."""
    if judgement == "good":
        return [place for place in candidates if place > judged]
    if judgement == "bad":
        return [place for place in candidates if place < judged]
    return [place for place in candidates if place != judged]


def bisect(compare: Compare, last: int, gap: float, report: Callable[[int, Judgement], None]) -> Bisected:
    """Narrow the places from 0 to `last`, stepping over the commits that fail or leave doubt."""
    good, bad = 0, last
    candidates = list(range(1, last))
    while candidates:
        place = candidates[len(candidates) // 2]
        judgement = judge(compare, place, gap)
        report(place, judgement)
        if judgement == "good":
            good = place
        elif judgement == "bad":
            bad = place
        candidates = still_open(candidates, place, judgement)
    # One wrong judgement on the way would lead to two commits that do not differ.
    change = sure_change(compare, good, bad)
    if change is None or change.value * gap <= 0:
        return Bisected(0, last, None)
    return Bisected(good, bad, change)
