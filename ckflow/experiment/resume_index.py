"""What an experiment already holds, so that a resumed run measures only what is missing."""

import threading
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from ckflow.model.method import Method
from ckflow.model.point import INTERRUPTED, Point
from ckflow.model.reads import conflicts, reads_of
from ckflow.model.values import Config
from ckflow.search.space import Key, key_of
from ckflow.store.experiments import Experiment

Redo = Literal["nothing", "failed", "all"]


class ResumeIndex:
    def __init__(self, experiment: Experiment, redo: Redo = "nothing") -> None:
        self.experiment, self.redo = experiment, redo
        self._by_identity: dict[str, list[Point]] = defaultdict(list)
        self._by_choices: dict[Key, list[Point]] = defaultdict(list)
        self._writing = threading.Lock()
        self._seen: set[str] = set()

    def refresh(self) -> None:
        """Read the points that are new to it."""
        paths = [path for path in self.experiment.files() if Path(path).stem not in self._seen]
        self._seen.update(Path(path).stem for path in paths)
        for point in self.experiment.points(paths):
            self._by_identity[point.identity].append(point)
            self._by_choices[key_of(point.choices)].append(point)

    def points(self) -> list[Point]:
        return [point for points in self._by_identity.values() for point in points]

    def candidates(self, identities: Collection[str], targets: Collection[str], timeout_s: float) -> list[Point]:
        """The points, newest first, that make measuring needless if what they read is unchanged."""
        found = []
        for identity in identities:
            for point in reversed(self._by_identity[identity]):
                had_less_time = point.status == "timeout" and point.method.get("timeout", 0) < timeout_s
                is_redone = self.redo == "all" or (self.redo == "failed" and point.status != "ok")
                is_usable = point.target in targets and _is_finished(point) and not had_less_time and not is_redone
                if is_usable and not self._is_outdated(point):
                    found.append(point)
        return found

    def _is_outdated(self, point: Point) -> bool:
        """`compare` judges the newest point, so after an edit is undone, the point from before it must not stand."""
        return any(_is_edit_of(later, point) for later in self._by_choices[key_of(point.choices)])

    def with_other_identity(
        self, choices: Config, method: Method, identities: Collection[str], targets: Collection[str]
    ) -> list[Point]:
        """The latest point with these choices, if it has another identity. It shows what has changed."""
        for point in reversed(self._by_choices[key_of(choices)] if self.redo != "all" else []):
            if point.target in targets and point.method.get("purpose", "") == method.purpose and point.identity:
                return [] if point.identity in identities else [point]
        return []

    def record(self, point: Point, targets: Collection[str]) -> None:
        """Store the point, and move those that it replaces on any of the `targets` to superseded/."""
        with self._writing:
            self._seen.add(point.uid)
            self.experiment.add(point)
            earlier = self._by_identity[point.identity]
            for old in list(earlier):
                if old.uid == point.uid:
                    earlier.remove(old)
                elif old.target in targets and _replaces(point, old):
                    self.experiment.supersede(old.uid)
                    earlier.remove(old)
            earlier.append(point)


def _is_finished(point: Point) -> bool:
    return point.status != "target_lost" and point.method.get("stopped") != INTERRUPTED


def _is_edit_of(later: Point, point: Point) -> bool:
    if later.created <= point.created or later.status == "target_lost":
        return False
    subjects = [(one.program, one.target, one.deps, one.source.get("command")) for one in (later, point)]
    if subjects[0] != subjects[1]:
        return False
    later_reads, reads = reads_of(later), reads_of(point)
    changed = conflicts(later_reads, reads) if later_reads and reads else []
    is_same_environment = not any(label.startswith("$") for label in changed)
    return is_same_environment and (bool(changed) or later.source.get("hash") != point.source.get("hash"))


def _replaces(new: Point, old: Point) -> bool:
    """A figure from other inputs stays beside the new one, as one from other sources does."""
    if new.status == "target_lost":
        return old.status == "target_lost"
    new_reads, old_reads = reads_of(new), reads_of(old)
    if old.status != "ok" or not _is_finished(old) or new_reads is None or old_reads is None:
        return True
    return not conflicts(new_reads, old_reads)
