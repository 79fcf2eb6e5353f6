"""Deciding which stored points still stand, and telling the user why the others do not."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ckflow.experiment.resume_index import ResumeIndex
from ckflow.farm.sessions import PointRequest, Preview, TargetSession
from ckflow.model.notices import count, log
from ckflow.model.point import Point
from ckflow.model.reads import name_some, reads_of

#: Naming what changed costs a little for each point, and a few are enough to learn it from.
_MOST_EXPLAINED = 50


def standing_points(
    index: ResumeIndex,
    boards: Sequence[tuple[TargetSession, Preview]],
    orders: dict[int, PointRequest],
    targets: Collection[str],
    default_timeout_s: float,
) -> dict[int, Point]:
    """For each order, by its number in the outlooks, the stored point that makes measuring it needless."""
    questions: dict[TargetSession, list[tuple[int, Point]]] = defaultdict(list)
    explained = 0
    for number, (_, method) in orders.items():
        identities = {preview.identities[number] for _, preview in boards}
        candidates = index.candidates(identities, targets, method.timeout or default_timeout_s)
        if not candidates and explained < _MOST_EXPLAINED:
            candidates = index.with_other_identity(boards[0][1].choices[number], method, identities, targets)
            explained += len(candidates)
        for point in candidates:
            able = [session for session, preview in boards if preview.identities[number] == point.identity]
            own = [session for session, _ in boards if session.name == point.target]
            questions[[*own, *able, boards[0][0]][0]].append((number, point))
    standing: dict[int, Point] = {}
    changes: dict[int, list[str]] = {}
    for session, asked in questions.items():
        answers = session.changes([(orders[number], point) for number, point in asked])
        for (number, point), changed in zip(asked, answers, strict=True):
            if changed:
                changes.setdefault(number, changed)
            else:
                standing.setdefault(number, point)
    _report([changed for number, changed in changes.items() if number not in standing], standing.values())
    return standing


def _report(changes: Sequence[Sequence[str]], standing: Collection[Point]) -> None:
    if changes:
        log.info("measuring again, because of a change to %s", name_some(what for some in changes for what in some))
    unchecked: dict[str, int] = defaultdict(int)
    for point in standing:
        if reads := reads_of(point):
            for what in reads.unchecked:
                unchecked[what] += 1
    for what, points in list(unchecked.items())[:5]:
        log.warning("kept %s, but could not check %s. --again measures all.", count(points, "point"), what)
