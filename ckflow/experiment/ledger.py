"""What an experiment already holds, so that a resumed run measures only what is missing."""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from ckflow.model.point import Point
from ckflow.store.experiments import Experiment

Redo = Literal["nothing", "failed", "all"]


class Ledger:
    def __init__(self, experiment: Experiment, redo: Redo = "nothing") -> None:
        self.experiment, self.redo = experiment, redo
        self._by_identity: dict[str, list[Point]] = defaultdict(list)
        self._seen: set[str] = set()

    def refresh(self) -> None:
        """Read the points that are new to it."""
        paths = [path for path in self.experiment.files() if Path(path).stem not in self._seen]
        self._seen.update(Path(path).stem for path in paths)
        for point in self.experiment.points(paths):
            self._by_identity[point.identity].append(point)

    def points(self) -> list[Point]:
        return [point for points in self._by_identity.values() for point in points]

    def settled(self, identity: str, targets: Collection[str], timeout_s: float) -> Point | None:
        """The stored point that makes measuring needless. Failures count, unless trying again might help."""
        for point in reversed(self._by_identity[identity]):
            had_less_time = point.status == "timeout" and point.method.get("timeout", 0) < timeout_s
            is_redone = self.redo == "all" or (self.redo == "failed" and point.status != "ok")
            if point.target in targets and point.status != "target_lost" and not had_less_time and not is_redone:
                return point
        return None

    def record(self, point: Point, targets: Collection[str]) -> None:
        """It supersedes its like on any of the `targets`, which share their work."""
        self._seen.add(point.uid)
        self.experiment.add(point)
        earlier = self._by_identity[point.identity]
        for old in list(earlier):
            if old.target in targets and (old.status == "target_lost" or point.status != "target_lost"):
                self.experiment.supersede(old.uid)
                earlier.remove(old)
        earlier.append(point)
