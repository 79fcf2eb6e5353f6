"""Telling the user how measuring is going: a line for each point, and at a terminal a bar for each target."""

import math
from collections.abc import Collection, Mapping, Sequence

from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

from ckflow.analysis.history.commits import COMMIT, SHORT_COMMIT
from ckflow.schema.point import Point, request_choices
from ckflow.schema.values import describe
from ckflow.util.notices import count, log, printable, stderr_console

_ALL = "all boards"


class Progress:
    """The progress of a search, which says itself how many trials to expect."""

    def __init__(self, varying: Collection[str], targets: int = 1, metric: str = "") -> None:
        """A line names the `varying` choices, and gives `metric` or else the point's first."""
        self._varying, self._targets, self._metric = varying, targets, metric
        console = stderr_console()
        self._bars = Bars(
            TextColumn("{task.description}", markup=False), BarColumn(20), MofNCompleteColumn(),
            TimeRemainingColumn(), TextColumn("{task.fields[doing]}", markup=False),
            console=console, transient=True, disable=not console.is_terminal,
            # Redrawing on a timer would compete with the program being measured.
            auto_refresh=False,
        )  # fmt: skip
        self._tasks: dict[str, TaskID] = {}

    def __enter__(self) -> "Progress":
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def expect(self, targets: Sequence[str], requests: float) -> None:
        """Add the bars for targets that share this many requests."""
        total = None if math.isinf(requests) else requests
        totals = {targets[0]: total} if len(targets) == 1 else {**dict.fromkeys(targets), _ALL: total}
        for name, own in totals.items():
            self._tasks[name] = self._bars.add_task(name, total=own, doing="")

    def planned(self, experiment: str, targets: Sequence[str], kept: Sequence[list[Point]], missing: int) -> None:
        """Called when the executor knows what some targets have to measure."""

    def doing(self, target: str, choices: Mapping[str, object]) -> None:
        self.state(target, self._label(choices))

    def state(self, target: str, text: str) -> None:
        if target in self._tasks:
            self._bars.update(self._tasks[target], doing=printable(text)[:50], refresh=True)

    def finished(self, points: Sequence[Point]) -> None:
        """Report the points of one request."""
        first = points[0]
        for name in (first.target, _ALL):
            if name in self._tasks:
                self._bars.advance(self._tasks[name])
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
            metric = self._metric if self._metric in first.characteristics else next(iter(first.characteristics))
            figure = first.characteristics[metric]
            log.info("%s: %s %.5g %s", label, metric, figure.median, figure.unit)
        for point in points:
            if point.status != "ok":
                own = {name: value for name, value in point.choices.items() if name not in request_choices(point)}
                last_lines = "".join(f"\n  {line}" for line in point.log.strip().splitlines()[-5:])
                log.warning("%s: %s: %s%s", f"{label} {describe(own)}".strip(), point.status, point.message, last_lines)

    def _label(self, choices: Mapping[str, object]) -> str:
        return describe({name: value for name, value in choices.items() if name in self._varying})


class SweepProgress(Progress):
    """The progress of a sweep, whose size is known once the experiment has been read."""

    def planned(self, experiment: str, targets: Sequence[str], kept: Sequence[list[Point]], missing: int) -> None:
        self.expect(targets, missing)
        if not kept:
            return
        failed = sum(any(point.status != "ok" for point in points) for points in kept)
        retry = f" ({failed} failed: --retry-failed tries those again)" if failed else ""
        total = count(len(kept) + missing, "point" if all(len(points) == 1 for points in kept) else "configuration")
        log.info(
            "%s already has %d of these %s%s; measuring %d. --again measures all.",
            experiment, len(kept), total, retry, missing,
        )  # fmt: skip
