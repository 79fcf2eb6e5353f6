"""Resuming: which stored points still stand, so that a run measures only what is missing, and why the others do not."""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol, TypeVar

from ckflow.analysis.history.commits import SHORT_COMMIT, chosen_commit
from ckflow.compat.points import has_rounded_integers
from ckflow.schema.method import way_to_measure_again
from ckflow.schema.point import INTERRUPTED, NO_ROOM, Point, request_choices, request_identity, result_uid
from ckflow.schema.reads import Check, conflicts, name_some
from ckflow.schema.requests import PointRequest, Preview
from ckflow.schema.values import Config, Key, key_of
from ckflow.store.experiments import Experiment
from ckflow.store.outputs import content_hashes
from ckflow.store.storable import as_stored
from ckflow.util.notices import count, log
from ckflow.util.privacy import known_secrets

Redo = Literal["nothing", "failed", "all"]
#: Naming what changed costs a little for each point, and a few are enough to learn it from.
_MOST_EXPLAINED = 50
_MOST_WARNINGS = 5
_IMPORTED = "that its figures are true, because it was imported"


class _Judge(Protocol):
    """A target that can say what has changed since a point was measured."""

    name: str

    def check(self, requests: Sequence[PointRequest], stored: Sequence[Point]) -> list[Check]: ...


Judge = TypeVar("Judge", bound=_Judge)


@dataclass(frozen=True)
class Standing:
    """Stored points that make measuring their request needless."""

    points: list[Point]
    #: What could not be shown to be the same.
    unchecked: Sequence[str]


class ResumeIndex:
    """An experiment's results. A result is the points that one request gave, which is usually one point."""

    def __init__(self, experiment: Experiment, redo: Redo = "nothing") -> None:
        self.experiment, self.redo = experiment, redo
        self._by_identity: dict[str, list[list[Point]]] = defaultdict(list)
        self._by_choices: dict[Key, list[list[Point]]] = defaultdict(list)
        self._seen: set[str] = set()
        self._writing = threading.Lock()
        #: For each point that was kept, and not measured now, what was not checked. By id.
        self.kept: dict[str, Sequence[str]] = {}
        self._measured_now: set[str] = set()
        self._imported: set[str] = set()
        self._has_superseded = False

    def refresh(self) -> None:
        """Read the points that are new to it."""
        with self._writing:
            paths = [path for path in self.experiment.files() if Path(path).stem not in self._seen]
            self._seen.update(Path(path).stem for path in paths)
            results: dict[str, list[Point]] = defaultdict(list)
            if paths:
                self._imported = self.experiment.imported()
            for point in self.experiment.points(paths):
                results[result_uid(point)].append(point)
            for points in results.values():
                self._by_identity[request_identity(points[0])].append(points)
                self._by_choices[key_of(request_choices(points[0]))].append(points)

    def first_points(self) -> list[Point]:
        """The first point of every result that was not imported."""
        firsts = [points[0] for results in self._by_identity.values() for points in results]
        return [point for point in firsts if point.uid not in self._imported]

    def is_imported(self, points: Sequence[Point]) -> bool:
        return any(point.uid in self._imported for point in points)

    def candidates(self, identities: Collection[str], targets: Collection[str], timeout_s: float) -> list[list[Point]]:
        """The results, newest first, that make measuring needless if what they read is unchanged."""
        found = []
        for identity in identities:
            for points in reversed(self._by_identity[identity]):
                point = points[0]
                had_less_time = point.status == "timeout" and (point.method.timeout or 0) < timeout_s
                has_failed = any(one.status != "ok" for one in points)
                is_redone = self.redo == "all" or (self.redo == "failed" and has_failed)
                is_usable = point.target in targets and _is_finished(points) and not had_less_time and not is_redone
                has_contents = all(map(self.experiment.contents.has, content_hashes(points)))
                if is_usable and has_contents and not self._is_outdated(point):
                    found.append(points)
        return found

    def with_other_identity(
        self, request: PointRequest, choices: Config, identities: Collection[str], targets: Collection[str]
    ) -> list[list[Point]]:
        """The latest result with these choices, if it has another identity. It shows what has changed."""
        if self.redo == "all":
            return []
        for points in reversed(self._by_choices[key_of(choices)]):
            point = points[0]
            is_alike = point.program == request.spec.program.name and point.target in targets
            is_alike = is_alike and (chosen_commit(point) or "") == request.spec.program.chosen_commit
            if is_alike and point.identity and point.method.purpose == request.method.purpose:
                return [] if request_identity(point) in identities else [points]
        return []

    def record(self, points: list[Point], targets: Collection[str]) -> None:
        """Store a result, and move those that it replaces on any of the `targets` to superseded/."""
        with self._writing:
            uids = {point.uid for point in points}
            self._seen.update(uids)
            self._measured_now.update(uids - self.kept.keys())
            self.experiment.add_together(points)
            earlier = self._by_identity[request_identity(points[0])]
            for old in list(earlier):
                is_its_checkpoint = result_uid(old[0]) == result_uid(points[0])
                if is_its_checkpoint or (old[0].target in targets and _replaces(points, old)):
                    earlier.remove(old)
                    if not is_its_checkpoint and self.redo != "all" and _has_figures(old):
                        self._note_superseded()
                    for uid in {point.uid for point in old} - uids:
                        self.experiment.supersede(uid)
            earlier.append(points)

    def _note_superseded(self) -> None:
        if not self._has_superseded:
            log.info("an earlier point moves to superseded/, as no column could tell it from the new one")
        self._has_superseded = True

    def amend(self, point: Point) -> None:
        """Store a point again under its uid, as when a search has judged it otherwise."""
        with self._writing:
            self.experiment.add(point)
            for points in self._by_identity[request_identity(point)]:
                points[:] = [point if old.uid == point.uid else old for old in points]

    def discard(self, points: Iterable[Point]) -> None:
        """Move results of one point each to superseded/, as they no longer stand."""
        with self._writing:
            for point in points:
                for results in self._by_identity[request_identity(point)], self._by_choices[key_of(point.choices)]:
                    results[:] = [result for result in results if result[0].uid != point.uid]
                self.kept.pop(point.uid, None)
                self.experiment.supersede(point.uid)

    def keep(self, results: Iterable[Standing]) -> None:
        """Note that stored points take the place of measuring, and warn of what was not checked for them."""
        unchecked: Counter[tuple[str, str]] = Counter()
        for result in results:
            new = [point.uid for point in result.points if point.uid not in self.kept]
            if new and new[0] not in self._measured_now:
                self.kept |= dict.fromkeys(new, result.unchecked)
                way = way_to_measure_again(result.points[0].method.purpose)
                unchecked.update({(what, way): len(new) for what in result.unchecked})
        for (what, way), number in unchecked.most_common(_MOST_WARNINGS):
            log.warning("kept %s. Not checked: %s. To measure all, give %s.", count(number, "point"), what, way)

    def _is_outdated(self, point: Point) -> bool:
        """`compare` judges the newest point, so after an edit is undone, the point from before it must not stand."""
        return any(_is_edit_of(later[0], point) for later in self._by_choices[key_of(request_choices(point))])


def _is_finished(points: list[Point]) -> bool:
    is_interrupted = any(point.method.stopped == INTERRUPTED for point in points)
    is_whole = len(points) == (points[0].source.result.points if points[0].source.result else 1)
    is_whole = is_whole and not any(map(has_rounded_integers, points))
    had_no_room = points[0].status == "unsupported" and points[0].message.startswith(f"{NO_ROOM}:")
    return is_whole and not is_interrupted and not had_no_room and points[0].status != "target_lost"


def _has_figures(points: list[Point]) -> bool:
    return _is_finished(points) and any(point.status == "ok" for point in points)


def _is_edit_of(later: Point, point: Point) -> bool:
    if later.created <= point.created or later.status == "target_lost":
        return False
    subjects = [(one.program, one.target, one.deps, one.source.command, chosen_commit(one)) for one in (later, point)]
    if subjects[0] != subjects[1]:
        return False
    later_reads, reads = later.source.reads, point.source.reads
    changed = conflicts(later_reads, reads) if later_reads and reads else []
    is_same_environment = not any(label.startswith("$") for label in changed)
    has_other_code = later.source.hash != point.source.hash or later.source.plugins != point.source.plugins
    return is_same_environment and (bool(changed) or has_other_code)


def _replaces(new: list[Point], old: list[Point]) -> bool:
    """A figure from other inputs, or of another commit, stays beside the new one, as one from other sources does."""
    if new[0].status == "target_lost":
        return old[0].status == "target_lost"
    if new[0].timeline and not _is_finished(new):
        return False  # the first seconds of another try must not take the place of hours
    new_reads, old_reads = new[0].source.reads, old[0].source.reads
    if not _has_figures(old) or new_reads is None or old_reads is None:
        return True
    before, after = old[0].source, new[0].source
    is_of_another_commit = before.commit and not before.dirty and (after.commit != before.commit or after.dirty)
    return not is_of_another_commit and not conflicts(new_reads, old_reads)


def standing_results(
    index: ResumeIndex,
    previews: Mapping[Judge, Preview],
    requests: Sequence[PointRequest],
    targets: Collection[str],
) -> dict[int, Standing]:
    """By the number of each request, the stored points that still stand."""
    standing: dict[int, Standing] = {}
    changes: dict[int, Sequence[str]] = {}
    # For a request whose stored points are all of other commits, what they differ in.
    of_other_commits: dict[int, Sequence[str]] = {}
    commit = ""
    for session, candidates in _candidates(index, previews, requests, targets).items():
        asked = [requests[number] for number, _ in candidates]
        checks = session.check(asked, [points[0] for _, points in candidates])
        for (number, points), check in zip(candidates, checks, strict=True):
            source, revision = points[0].source, requests[number].spec.program.revision
            changed = check.changed
            if not changed and source.dirty and revision and not revision.dirty:
                changed = ["the checkout, which is now clean"]  # or its commit would have no point
            is_of_other_commit = bool(revision and source.commit and source.commit != revision.commit)
            # A point from elsewhere stands only for its own commit, or a job's commit would have none to judge.
            if not changed and not (is_of_other_commit and index.is_imported(points)):
                doubts = [_IMPORTED] if index.is_imported(points) else []
                standing.setdefault(number, Standing(points, [*check.unchecked, *doubts]))
            elif revision and is_of_other_commit:
                of_other_commits.setdefault(number, check.changed)
                commit = revision.commit[:SHORT_COMMIT]
            else:
                changes.setdefault(number, changed)
    causes: list[str] = []
    for number, changed in changes.items():
        if number not in standing:
            causes += changed
    if causes:
        log.info("measuring again, because of a change to %s", name_some(causes))
    new = of_other_commits.keys() - standing.keys() - changes.keys()
    if new:
        differences = [cause for number in sorted(new) for cause in of_other_commits[number]]
        differing = f", and differs in {name_some(differences)}" if differences else ""
        log.info("measuring at commit %s. What is stored is of another commit%s", commit, differing)
    return standing


def _candidates(
    index: ResumeIndex,
    previews: Mapping[Judge, Preview],
    requests: Sequence[PointRequest],
    targets: Collection[str],
) -> dict[Judge, list[tuple[int, list[Point]]]]:
    """The stored results to ask each session about, with the numbers of their requests."""
    found = defaultdict(list)
    first = next(iter(previews.values()))
    explained = unprofiled = 0
    for number, request in enumerate(requests):
        identities = {session: preview.identities[number] for session, preview in previews.items()}
        results = index.candidates(set(identities.values()), targets, request.timeout_s)
        if request.method.profile and results:
            results = list(filter(_needs_no_profile, results))
            unprofiled += not results
        elif not results and explained < _MOST_EXPLAINED:
            results = index.with_other_identity(request, first.choices[number], identities.values(), targets)
            explained += len(results)
        choices = [preview.choices[number] for preview in previews.values()]
        for points in results:
            if index.is_imported(points) and not _may_stand_for(points, request, choices):
                continue
            found[_judge_of(points[0], identities)].append((number, points))
    if unprofiled:
        log.info("measuring %s again, because what is stored has no profile", count(unprofiled, "configuration"))
    return found


def _needs_no_profile(points: list[Point]) -> bool:
    """Whether a result has been profiled, or has failed and so has nothing to profile."""
    return any(point.source.profiles for point in points) or all(point.status != "ok" for point in points)


def _may_stand_for(imported: Sequence[Point], request: PointRequest, choices: Sequence[Config]) -> bool:
    """A stranger can give any choices any identity. They must never be run, or decide what `tune` keeps."""
    asked = known_secrets().masked(as_stored(choices))
    return not request.method.purpose and all(request_choices(point) in asked for point in imported)


def _judge_of(point: Point, identities: Mapping[Judge, str]) -> Judge:
    """The target that measured a point if it is there, and otherwise one that is like it."""
    own = [session for session in identities if session.name == point.target]
    alike = [session for session, identity in identities.items() if identity == request_identity(point)]
    return [*own, *alike, *identities][0]
