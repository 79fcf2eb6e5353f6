"""Deciding which stored points still stand, and telling the user why the others do not."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from ckflow.experiment.resume_index import ResumeIndex
from ckflow.farm.requests import PointRequest, Preview
from ckflow.farm.sessions import TargetSession
from ckflow.model.notices import count, log
from ckflow.model.point import Point
from ckflow.model.reads import name_some, reads_of
from ckflow.model.results import request_identity

#: Naming what changed costs a little for each point, and a few are enough to learn it from.
_MOST_EXPLAINED = 50
_MOST_WARNINGS = 5


def standing_results(
    index: ResumeIndex,
    previews: Mapping[TargetSession, Preview],
    requests: Sequence[PointRequest],
    targets: Collection[str],
) -> dict[int, list[Point]]:
    """By the number of each request, the stored points that make measuring it needless."""
    standing: dict[int, list[Point]] = {}
    changes: dict[int, list[str]] = {}
    for session, candidates in _candidates(index, previews, requests, targets).items():
        asked = [requests[number] for number, _ in candidates]
        answers = session.changes(asked, [points[0] for _, points in candidates])
        for (number, points), changed in zip(candidates, answers, strict=True):
            if changed:
                changes.setdefault(number, changed)
            else:
                standing.setdefault(number, points)
    causes = []
    for number, changed in changes.items():
        if number not in standing:
            causes += changed
    if causes:
        log.info("measuring again, because of a change to %s", name_some(causes))
    _warn_of_unchecked(standing.values())
    return standing


def _candidates(
    index: ResumeIndex,
    previews: Mapping[TargetSession, Preview],
    requests: Sequence[PointRequest],
    targets: Collection[str],
) -> dict[TargetSession, list[tuple[int, list[Point]]]]:
    """The stored results to ask each session about, with the numbers of their requests."""
    found = defaultdict(list)
    first = next(iter(previews.values()))
    explained = 0
    for number, request in enumerate(requests):
        identities = {session: preview.identities[number] for session, preview in previews.items()}
        results = index.candidates(set(identities.values()), targets, request.timeout_s)
        if not results and explained < _MOST_EXPLAINED:
            results = index.with_other_identity(request, first.choices[number], identities.values(), targets)
            explained += len(results)
        for points in results:
            found[_judge_of(points[0], identities)].append((number, points))
    return found


def _judge_of(point: Point, identities: Mapping[TargetSession, str]) -> TargetSession:
    """The target that measured a point if it is there, and otherwise one that is like it."""
    own = [session for session in identities if session.name == point.target]
    alike = [session for session, identity in identities.items() if identity == request_identity(point)]
    return [*own, *alike, *identities][0]


def _warn_of_unchecked(results: Iterable[list[Point]]) -> None:
    unchecked: Counter[str] = Counter()
    for points in results:
        if reads := reads_of(points[0]):
            unchecked.update(dict.fromkeys(reads.unchecked, len(points)))
    for what, number in unchecked.most_common(_MOST_WARNINGS):
        log.warning("kept %s, but could not check %s. --again measures all.", count(number, "point"), what)
