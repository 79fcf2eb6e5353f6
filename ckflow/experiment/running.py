"""Measuring a sweep's configurations and storing their points."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Sequence

from ckflow.experiment.crew import DispatchOptions, admit_latecomer, log_summary, members_for, wait_for_targets
from ckflow.experiment.crosscheck import CrossCheck
from ckflow.experiment.progress import Progress
from ckflow.experiment.resume_index import Redo, ResumeIndex
from ckflow.experiment.resuming import standing_points
from ckflow.experiment.sweep import Sweep
from ckflow.farm.dispatch import Event, Farm, TargetSlot, Task
from ckflow.farm.sessions import Preview
from ckflow.measure.schedules import Interleaved, one_by_one
from ckflow.model.choices import CONDITIONS
from ckflow.model.errors import LinkError
from ckflow.model.notices import count, log
from ckflow.model.point import Point
from ckflow.model.values import Config
from ckflow.model.workspace import Workspace
from ckflow.store.experiments import Experiment

#: The most points that take turns. Each keeps its data on the target until all are done.
IN_TURN = 100
_ALL = "all boards"


def varying(configs: Sequence[Config]) -> list[str]:
    names = dict.fromkeys(name for config in configs for name in config)
    return [name for name in names if len({config.get(name) for config in configs}) > 1]


def run_sweep(
    workspace: Workspace,
    sweep: Sweep,
    configs: Sequence[Config],
    experiment: Experiment,
    redo: Redo,
    spread: DispatchOptions,
) -> list[Point]:
    """The sweep's points, both those measured now and those that the experiment already held."""
    if not configs:
        return []
    with members_for(workspace, sweep, configs, spread) as members:
        is_shared = spread.split and len(members) > 1
        shown = _representative(sweep, configs) if is_shared and not spread.unlike else configs
        farm = Farm(members, [(config, sweep.method) for config in shown], shared=is_shared)
        with farm, Progress(varying(configs), len(members)) as progress:
            run = _Run(farm, sweep, configs, ResumeIndex(experiment, redo), progress)
            if is_shared:
                run.share(spread.unlike)
            else:
                run.repeat_on_each()
    log_summary(members)

    if not is_shared and (errors := [one.error for one in members if one.error and not one.preview]):
        raise errors[0]
    return [point for _, point in sorted(run.points.items())]


def _representative(sweep: Sweep, configs: Sequence[Config]) -> list[Config]:
    """One for each set of dependencies and clocks. Boards that are alike in these are alike in all."""
    needs = sweep.program.deps.values()
    kinds = {(*(need.for_config(config) for need in needs), *map(config.get, CONDITIONS)): config for config in configs}
    return list(kinds.values())


class _Run:
    def __init__(
        self, farm: Farm, sweep: Sweep, configs: Sequence[Config], index: ResumeIndex, progress: Progress
    ) -> None:
        self._farm, self._sweep, self._configs, self._index, self._progress = farm, sweep, configs, index, progress
        #: By the number of the board, or 0 if the boards share, and then of the configuration.
        self.points: dict[tuple[int, int], Point] = {}
        self._places: dict[Task, tuple[int, Sequence[int]]] = {}
        self._left: Counter[str] = Counter()
        #: For all the configurations, where like boards foresaw only a few.
        self._common: Preview | None = None
        farm.on_start = lambda member, task: progress.doing(member.session.name, task.orders[0][0])

    def repeat_on_each(self) -> None:
        """Each board starts when it is ours and is given back when it is done, so two may share a lock."""
        farm, unplanned = self._farm, list(self._farm.members)
        for event in filter(None, farm.events(lambda: unplanned or farm.unfinished)):
            member = event.member
            assert member
            name = member.session.name
            if event.task:
                self._store(event, member, [name])
            elif member in unplanned and (member.preview or member.state == "gone"):
                unplanned.remove(member)
                if member.preview:
                    self._progress.expect(name, self._plan([member], farm.members.index(member), [name], name))
            if member not in unplanned and not self._left[name]:
                farm.dismiss(member)

    def share(self, unlike: bool) -> None:
        farm, names = self._farm, [member.session.name for member in self._farm.members]
        ready = wait_for_targets(farm, unlike)
        for name in names:
            self._progress.expect(name, None)
        self._common = None if unlike else self._foresee_all(ready)
        missing = self._plan(ready, 0, names)
        self._progress.expect(_ALL, missing)
        checks = CrossCheck(farm, self._index.experiment, missing)
        for event in filter(None, farm.events(lambda: farm.unfinished)):
            if event.member and not event.task:
                admit_latecomer(farm, ready[0], event.member, unlike)
                self._progress.doing(event.member.session.name, {"state": event.member.state}, whole=True)
            elif event.task and not checks.take(event.task, event.points):
                self._store(event, event.member or ready[0], names)
                self._progress.advance(_ALL, len(event.task.orders))
                for order, point in zip(event.task.orders, event.points, strict=False):
                    checks.offer(order, point)
        checks.report()

    def _foresee_all(self, members: Sequence[TargetSlot]) -> Preview:
        orders = [(config, self._sweep.method) for config in self._configs]
        for member in members[:-1]:
            with contextlib.suppress(LinkError):
                return member.session.preview(orders)
        return members[-1].session.preview(orders)

    def _plan(self, members: Sequence[TargetSlot], row: int, names: Sequence[str], board: str = "") -> int:
        """Submit what the experiment lacks, and give the number of points."""
        # Read only now that the board is ours: whoever had it before may have measured some of these.
        self._index.refresh()
        sweep = self._sweep
        boards = [(one.session, self._common or one.preview) for one in members if one.preview]
        numbers = sorted({key: number for number, key in enumerate(boards[0][1].identities)}.values())
        wanted = {number: (self._configs[number], sweep.method) for number in numbers}
        standing = standing_points(self._index, boards, wanted, names, sweep.program.timeout)
        self.points |= {(row, number): point for number, point in standing.items()}
        held, missing = list(standing.values()), [number for number in numbers if number not in standing]
        if held:
            failed = sum(point.status != "ok" for point in held)
            log.info(
                "%s already has %d of these %s%s; measuring %d. --again measures all.",
                self._index.experiment.name, len(held), count(len(held) + len(missing), "point"),
                f" ({failed} failed: --retry-failed tries those again)" * bool(failed), len(missing),
            )  # fmt: skip
        size = min(IN_TURN, -(-len(missing) // len(members))) if sweep.method.interleave and missing else 1
        for start in range(0, len(missing), size):
            numbers = missing[start : start + size]
            orders = [(self._configs[number], sweep.method) for number in numbers]
            task = Task(orders, Interleaved() if sweep.method.interleave else one_by_one, board)
            task.save = lambda points: self._save(points, names)
            self._places[task] = row, numbers
            self._left[board] += 1
            self._farm.submit(task)
        return len(missing)

    def _save(self, points: Sequence[Point], names: Sequence[str]) -> None:
        for point in points:
            self._index.record(point, names)

    def _store(self, event: Event, member: TargetSlot, names: Sequence[str]) -> None:
        assert event.task and member.preview
        row, numbers = self._places.pop(event.task)
        self._left[event.task.board] -= 1
        preview = dataclasses.replace(self._common or member.preview, blank=member.preview.blank)
        for number, point in zip(numbers, event.points or map(preview.lost, numbers), strict=True):
            self.points[row, number] = point
            self._index.record(point, names)
            member.tally[point.status] += 1
            self._progress.finished(point)
