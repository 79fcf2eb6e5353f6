"""Telling the user how a sweep is going: a line for each point, and at a terminal a bar for each target."""

from collections.abc import Collection, Mapping
from types import TracebackType

from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bars

from ckflow.model.notices import log, printable, stderr_console
from ckflow.model.point import Point
from ckflow.model.values import describe


class Progress:
    def __init__(self, varying: Collection[str], boards: int = 1) -> None:
        self._varying, self._boards = varying, boards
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

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if not self._bars.disable:
            self._bars.stop()

    def expect(self, target: str, total: int | None) -> None:
        self._tasks[target] = self._bars.add_task(target, total=total, doing="")

    def doing(self, target: str, choices: Mapping[str, object], *, whole: bool = False) -> None:
        label = describe(choices) if whole else self._label(choices)
        if target in self._tasks:
            self._bars.update(self._tasks[target], doing=printable(label)[:50], refresh=True)

    def advance(self, target: str, points: int = 1) -> None:
        self._bars.advance(self._tasks[target], points)

    def finished(self, point: Point, metric: str = "") -> None:
        self.advance(point.target)
        label = " ".join(filter(None, [point.target if self._boards > 1 else "", self._label(dict(point.choices))]))
        if point.status == "ok":
            name = metric if metric in point.characteristics else next(iter(point.characteristics))
            main = point.characteristics[name]
            log.info("%s: %s %.5g %s", label or point.program, name, main.median, main.unit)
        else:
            last_lines = "".join(f"\n  {line}" for line in point.log.strip().splitlines()[-5:])
            log.warning("%s: %s: %s%s", label or point.program, point.status, point.message, last_lines)

    def _label(self, choices: Mapping[str, object]) -> str:
        return describe({name: value for name, value in choices.items() if name in self._varying})
