"""What an experiment already holds, so that a resumed run measures only what is missing."""

import threading
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from ckflow.analysis.commits import chosen_commit
from ckflow.farm.requests import PointRequest
from ckflow.model.point import INTERRUPTED, Point
from ckflow.model.reads import conflicts, reads_of
from ckflow.model.results import request_choices, request_identity, result_uid
from ckflow.model.values import Config
from ckflow.search.space import Key, key_of
from ckflow.store.experiments import Experiment
from ckflow.store.outputs import output_hashes

Redo = Literal["nothing", "failed", "all"]


class ResumeIndex:
    """An experiment's results. A result is the points that one request gave, which is usually one point."""

    def __init__(self, experiment: Experiment, redo: Redo = "nothing") -> None:
        self.experiment, self.redo = experiment, redo
        self._by_identity: dict[str, list[list[Point]]] = defaultdict(list)
        self._by_choices: dict[Key, list[list[Point]]] = defaultdict(list)
        self._seen: set[str] = set()
        self._writing = threading.Lock()

    def refresh(self) -> None:
        """Read the points that are new to it."""
        with self._writing:
            paths = [path for path in self.experiment.files() if Path(path).stem not in self._seen]
            self._seen.update(Path(path).stem for path in paths)
            results: dict[str, list[Point]] = defaultdict(list)
            for point in self.experiment.points(paths):
                results[result_uid(point)].append(point)
            for points in results.values():
                self._by_identity[request_identity(points[0])].append(points)
                self._by_choices[key_of(request_choices(points[0]))].append(points)

    def first_points(self) -> list[Point]:
        """The first point of every result."""
        return [points[0] for results in self._by_identity.values() for points in results]

    def candidates(self, identities: Collection[str], targets: Collection[str], timeout_s: float) -> list[list[Point]]:
        """The results, newest first, that make measuring needless if what they read is unchanged."""
        found = []
        for identity in identities:
            for points in reversed(self._by_identity[identity]):
                point = points[0]
                had_less_time = point.status == "timeout" and point.method.get("timeout", 0) < timeout_s
                has_failed = any(one.status != "ok" for one in points)
                is_redone = self.redo == "all" or (self.redo == "failed" and has_failed)
                is_usable = point.target in targets and _is_finished(points) and not had_less_time and not is_redone
                has_outputs = all(map(self.experiment.outputs.has, output_hashes([point])))
                if is_usable and has_outputs and not self._is_outdated(point):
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
            if is_alike and point.identity and point.method.get("purpose", "") == request.method.purpose:
                return [] if request_identity(point) in identities else [points]
        return []

    def record(self, points: list[Point], targets: Collection[str]) -> None:
        """Store a result, and move those that it replaces on any of the `targets` to superseded/."""
        with self._writing:
            uids = {point.uid for point in points}
            self._seen.update(uids)
            self.experiment.add_together(points)
            earlier = self._by_identity[request_identity(points[0])]
            for old in list(earlier):
                is_its_checkpoint = result_uid(old[0]) == result_uid(points[0])
                if is_its_checkpoint or (old[0].target in targets and _replaces(points, old)):
                    earlier.remove(old)
                    for uid in {point.uid for point in old} - uids:
                        self.experiment.supersede(uid)
            earlier.append(points)

    def _is_outdated(self, point: Point) -> bool:
        """`compare` judges the newest point, so after an edit is undone, the point from before it must not stand."""
        return any(_is_edit_of(later[0], point) for later in self._by_choices[key_of(request_choices(point))])


def _is_finished(points: list[Point]) -> bool:
    is_interrupted = any(point.method.get("stopped") == INTERRUPTED for point in points)
    is_whole = len(points) == points[0].source.get("result", {}).get("points", 1)
    return is_whole and not is_interrupted and points[0].status != "target_lost"


def _is_edit_of(later: Point, point: Point) -> bool:
    if later.created <= point.created or later.status == "target_lost":
        return False
    subjects = [
        (one.program, one.target, one.deps, one.source.get("command"), chosen_commit(one)) for one in (later, point)
    ]
    if subjects[0] != subjects[1]:
        return False
    later_reads, reads = reads_of(later), reads_of(point)
    changed = conflicts(later_reads, reads) if later_reads and reads else []
    is_same_environment = not any(label.startswith("$") for label in changed)
    return is_same_environment and (bool(changed) or later.source.get("hash") != point.source.get("hash"))


def _replaces(new: list[Point], old: list[Point]) -> bool:
    """A figure from other inputs stays beside the new one, as one from other sources does."""
    if new[0].status == "target_lost":
        return old[0].status == "target_lost"
    new_reads, old_reads = reads_of(new[0]), reads_of(old[0])
    has_figures = any(point.status == "ok" for point in old)
    if not has_figures or not _is_finished(old) or new_reads is None or old_reads is None:
        return True
    return not conflicts(new_reads, old_reads)
