"""Going on with a search whose checks are Python functions. Nothing shows that those are what they were."""

from collections.abc import Callable, Sequence

from ckflow.analysis.ranking import Objective, best_first
from ckflow.schema.point import Point
from ckflow.schema.values import Config, key_of
from ckflow.util.notices import count, log


def check_again(
    stored: Sequence[Point],
    objectives: Sequence[Objective],
    leaders: int,
    default: Config | None,
    may_be_outdated: Callable[[Point], bool],
    measure: Callable[[Sequence[Config]], list[Point]],
) -> tuple[list[Point], list[Point]]:
    """The trials to go on from, whose leaders were all measured now, and the stored ones that no longer stand."""
    kept = {key_of(point.choices): point for point in stored}
    fresh: list[Point] = []
    # The default is first, as in a new search: a verify may take the first outputs that it sees as the right ones.
    due = [point for point in stored if point.choices == default and point.status == "ok"]
    due += [point for point in stored if may_be_outdated(point)]
    due += best_first(stored, objectives)[:leaders]
    batch = leaders
    while due:
        before = [kept.pop(key) for key in dict.fromkeys(key_of(point.choices) for point in due)]
        after = measure([point.choices for point in before])
        fresh += after
        if any(old.status == "ok" != new.status for old, new in zip(before, after, strict=True)):
            doubtful = [point for point in kept.values() if point.status == "ok"]
            log.warning("a candidate that passed before now fails, so no earlier pass is kept.")
            return [*fresh, *(point for point in kept.values() if point.status != "ok")], doubtful
        # New times can make leaders of others. Doubling keeps the rounds few where all have become slower.
        due, batch = [], 2 * batch
        if any(key_of(point.choices) in kept for point in best_first([*fresh, *kept.values()], objectives)[:leaders]):
            due = best_first(list(kept.values()), objectives)[:batch]
    if passed := sum(point.status == "ok" for point in kept.values()):
        log.info("kept %s that did not lead, with the verdict of an earlier call", count(passed, "trial"))
    return [*fresh, *kept.values()], []
