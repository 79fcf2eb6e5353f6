"""Counting the points of a sweep or a search as they end, with a line for each."""

import contextlib
import math
from collections.abc import Collection, Mapping, Sequence
from typing import TypeVar

from ckflow.analysis.history.commits import COMMIT, SHORT_COMMIT
from ckflow.schema.point import Point, is_setting, request_choices
from ckflow.schema.values import describe
from ckflow.util.notices import count, log
from ckflow.util.progress import Step, step

_Tally = TypeVar("_Tally", bound="Tally")


class Tally:
    """The tally of a search, which says itself how many trials to expect."""

    def __init__(self, varying: Collection[str], targets: int = 1, metric: str = "", title: str = "measuring") -> None:
        """A line names the `varying` choices, and gives `metric` or else the point's first."""
        self._varying, self._targets, self._metric, self._title = varying, targets, metric, title
        self._stack = contextlib.ExitStack()
        self._step: Step | None = None
        #: The number of requests that have been measured.
        self.measured = 0

    def __enter__(self: _Tally) -> _Tally:
        self._step = self._stack.enter_context(step(self._title))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def expect(self, requests: float, unit: str) -> None:
        """Count afresh, towards this many requests."""
        if self._step:
            self._step.count(None if math.isinf(requests) else requests, unit)

    def planned(self, experiment: str, kept: Sequence[list[Point]], missing: int) -> None:
        """Called when the executor knows what some targets have to measure."""

    def task_title(self, target: str, configs: Sequence[Mapping[str, object]]) -> str:
        """The words for a target's work on these configurations."""
        label = self._label(configs[0]) if len(configs) == 1 else count(len(configs), "configuration")
        return f"{label or 'working'} on {target}"

    def finished(self, points: Sequence[Point]) -> None:
        """Report the points of one request."""
        first = points[0]
        self.measured += 1
        if self._step:
            self._step.advance()
        label = self._label(
            {
                COMMIT: first.source.commit[:SHORT_COMMIT],
                **{role: dep.get("name") for role, dep in first.deps.items()},
                **request_choices(first),
            }
        )
        if self._targets > 1:
            label = f"{first.target} {label}".strip()
        label = label or first.program
        if len(points) > 1:
            log.info("%s: %s", label, count(len(points), "result"))
        elif first.status == "ok":
            names = [name for name, measured in first.characteristics.items() if not is_setting(measured)]
            if first.timeline:  # what lasts comes first
                names = first.method.main or names
            metric = self._metric if self._metric in first.characteristics else (names or [*first.characteristics])[0]
            figure = first.characteristics[metric]
            log.info("%s: %s %s%.5g %s", label, metric, ">" if figure.at_least else "", figure.median, figure.unit)
        for point in points:
            if point.status != "ok":
                own = {name: value for name, value in point.choices.items() if name not in request_choices(point)}
                last_lines = "".join(f"\n  {line}" for line in point.log.strip().splitlines()[-5:])
                log.warning("%s: %s: %s%s", f"{label} {describe(own)}".strip(), point.status, point.message, last_lines)

    def _label(self, choices: Mapping[str, object]) -> str:
        return describe({name: value for name, value in choices.items() if name in self._varying})


class SweepTally(Tally):
    """The tally of a sweep, whose size is known once the experiment has been read."""

    def planned(self, experiment: str, kept: Sequence[list[Point]], missing: int) -> None:
        if self._step and self._step.total:
            self._step.total += missing  # those of one more target
        else:
            self.expect(missing, "points")
        if not kept:
            return
        failed = sum(any(point.status != "ok" for point in points) for points in kept)
        retry = f" ({failed} failed: --retry-failed tries those again)" if failed else ""
        total = count(len(kept) + missing, "point" if all(len(points) == 1 for points in kept) else "configuration")
        held = f"{len(kept)} of these {total}" if len(kept) + missing > 1 else f"this {total.removeprefix('1 ')}"
        log.info("%s already has %s%s; measuring %d. --again measures all.", experiment, held, retry, missing)
