"""The one loop from requests to stored points. It resumes, dispatches, records and cross-checks."""

import contextlib
import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ckflow.board.waiting import Turn
from ckflow.execute.crosscheck import CrossCheck
from ckflow.execute.dispatcher import Assignment, Dispatcher, Event, TargetSlot
from ckflow.execute.sessions import Answer, Question
from ckflow.execute.tally import Tally
from ckflow.execute.targets import DispatchOptions, TargetGroup
from ckflow.measure.schedules import Schedule, one_by_one
from ckflow.measure.trial import Setting
from ckflow.reuse.resuming import ResumeIndex, Standing, standing_results
from ckflow.schema.choices import CONDITIONS
from ckflow.schema.method import way_to_measure_again
from ckflow.schema.point import Point
from ckflow.schema.profile import NO_PROFILE
from ckflow.schema.requests import PointRequest, Preview
from ckflow.store.outputs import measured_hashes, output_files
from ckflow.util.errors import CkflowError, LinkError
from ckflow.util.notices import warn_once


@dataclass(frozen=True)
class Batching:
    """How requests are put together into tasks, and the order of the runs within a task."""

    schedule: Schedule = one_by_one
    #: The most requests in a task.
    most: int = 1
    #: Whether all the requests make one task, and stored points count only if they all came from one.
    is_indivisible: bool = False
    #: Whether stored points may take the place of measuring.
    resumes: bool = True


@dataclass(frozen=True)
class Result:
    """The points of one request on one group of targets, whether measured now or found in the experiment."""

    #: The numbers of the group and of the request.
    place: tuple[int, int]
    points: list[Point]


@dataclass(frozen=True)
class _Submitted:
    group: TargetGroup
    #: For each of a task's requests, its number and those of any others that resolve to the same.
    numbers: list[list[int]]
    previews: dict[TargetSlot, Preview]


@contextlib.contextmanager
def open_executor(
    slots: Sequence[TargetSlot], requests: Sequence[PointRequest], index: ResumeIndex, options: DispatchOptions
) -> Iterator["Executor"]:
    """Start taking the targets. `requests` are typical of the work: a target that cannot resolve them is left out."""
    is_shared = options.split and len(slots) > 1
    turn = Turn(f"experiment {index.experiment.name}", options.wait_s)
    with Dispatcher(slots, _representative(requests), turn, shared=is_shared) as dispatcher:
        groups = [slots] if is_shared else [[slot] for slot in slots]
        executor = Executor(dispatcher, [TargetGroup(dispatcher, group, options.unlike) for group in groups], index)
        yield executor
        executor.checks.report()


def _representative(requests: Sequence[PointRequest]) -> list[PointRequest]:
    """One for each program, set of dependencies and clocks. Targets that are alike in these are alike in all."""
    kinds: dict[object, PointRequest] = {}
    for request in requests:
        needs = request.spec.program.requirements(request.config).values()
        kinds.setdefault((request.spec.key, *needs, *map(request.config.get, CONDITIONS)), request)
    return list(kinds.values())


def _warn_of_equal_deps(requests: Sequence[PointRequest]) -> None:
    """These requests have one identity, which holds the content of an env and not its name."""
    for role in requests[0].spec.deps:
        names = list(dict.fromkeys(request.spec.deps.get(role, "") for request in requests))
        if len(names) > 1:
            warn_once(
                f"--dep {role}={','.join(names)} gives one point, not {len(names)}: "
                "they have the same content, or the configuration does not use them."
            )


class Executor:
    """Measures each request once on each group of targets, unless the experiment holds points that still stand."""

    def __init__(self, dispatcher: Dispatcher, groups: Sequence[TargetGroup], index: ResumeIndex) -> None:
        self._dispatcher, self.groups, self.index = dispatcher, groups, index
        self.checks = CrossCheck(dispatcher, index.experiment)
        self._submitted: dict[Assignment, _Submitted] = {}
        self._tasks_left: dict[TargetGroup, int] = defaultdict(int)

    def measure(
        self, requests: Sequence[PointRequest], batching: Batching, tally: Tally, *, is_last: bool = False
    ) -> Iterator[Result]:
        """The results, in no order. With `is_last`, each target is given back when done, so two may share a lock."""
        dispatcher = self._dispatcher
        dispatcher.title_of = lambda slot, task: tally.task_title(slot.name, [one.config for one in task.requests])
        unplanned = list(self.groups)
        while True:
            for group in self.groups:
                if group in unplanned and not self._is_opening(group):
                    unplanned.remove(group)
                    if group.start():
                        yield from self._plan(group, requests, batching, tally)
                if is_last and not group.is_shared and group not in unplanned and not self._tasks_left[group]:
                    dispatcher.dismiss(group.slots[0])
            if not unplanned and not dispatcher.unfinished:
                return
            with dispatcher.next_event() as event:
                results = self._handle(event, tally, is_last) if event else []
                self.checks.submit()
            yield from results

    def never_started(self) -> CkflowError | None:
        """Why a group measured nothing, if one did."""
        for group in self.groups:
            for slot in group.slots:
                if slot.error and not group.first:
                    return slot.error
        return None

    def standing(self, requests: Sequence[PointRequest]) -> dict[int, list[Point]]:
        """By the number of each request, its stored points that still stand on the first group."""
        group = self._started_group()
        standing = self._standing(group, requests, self._previews(group, requests))
        self.index.keep(standing.values())
        return {number: result.points for number, result in standing.items()}

    def setting(self, request: PointRequest) -> Setting:
        """A request as the first group resolves it."""
        return self._started_group().ready()[0].session.setting(request)

    def ask(self, request: PointRequest, question: Question[Answer]) -> Answer:
        """The first group's answer to a question about a request."""
        return self._started_group().ready()[0].session.ask([request], question)[0]

    def _is_opening(self, group: TargetGroup) -> bool:
        # An event that is still in the queue may be the error that explains why a target is gone.
        return group.is_worth_waiting_for() or (not group.first and group.is_gone and self._dispatcher.has_events)

    def _started_group(self) -> TargetGroup:
        group = self.groups[0]
        while self._is_opening(group):
            with self._dispatcher.next_event():
                pass
        if not group.start():
            raise self.never_started() or LinkError(f"{', '.join(group.names)} did not answer.")
        return group

    def _previews(self, group: TargetGroup, requests: Sequence[PointRequest]) -> dict[TargetSlot, Preview]:
        """For each target that is ready. One of like targets speaks for all."""
        ready, previews = group.ready(), {}
        for slot in ready:
            try:
                previews[slot] = slot.session.preview(requests)
            except LinkError:
                if slot is ready[-1] and not previews:
                    raise
                continue
            if not group.may_be_unlike:
                return dict.fromkeys(ready[ready.index(slot) :], previews[slot])
        return previews

    def _standing(
        self, group: TargetGroup, requests: Sequence[PointRequest], previews: dict[TargetSlot, Preview]
    ) -> dict[int, Standing]:
        # Read only now that the target is ours: whoever had it before may have measured some of these.
        self.index.refresh()
        sessions = {slot.session: preview for slot, preview in previews.items()}
        return standing_results(self.index, sessions, requests, group.names)

    def _plan(
        self, group: TargetGroup, requests: Sequence[PointRequest], batching: Batching, tally: Tally
    ) -> Iterator[Result]:
        """Submit what the experiment lacks, and give what it has."""
        previews = self._previews(group, requests)
        self.index.refresh()  # also so that new points replace those that they are measured in place of
        standing = self._standing(group, requests, previews) if batching.resumes else {}
        if batching.is_indivisible:
            turns = {result.points[0].method.turn for result in standing.values()}
            if len(standing) < len(requests) or len(turns) > 1:
                standing = {}
        self.index.keep(standing.values())
        alike: dict[str, list[int]] = defaultdict(list)
        for number, identity in enumerate(next(iter(previews.values())).identities):
            alike[identity].append(number)
        for numbers in alike.values():
            _warn_of_equal_deps([requests[number] for number in numbers])
        missing = [numbers for numbers in alike.values() if numbers[0] not in standing]
        kept = [standing[numbers[0]].points for numbers in alike.values() if numbers[0] in standing]
        tally.planned(self.index.experiment.name, kept, len(missing))
        self.checks.expect(len(missing))
        size = len(missing) if batching.is_indivisible else min(batching.most, math.ceil(len(missing) / len(previews)))
        for start in range(0, len(missing), max(size, 1)):
            share = missing[start : start + size]
            task = Assignment([requests[numbers[0]] for numbers in share], batching.schedule)
            task.target = "" if group.is_shared else group.names[0]
            task.save = functools.partial(self._record, task, group)
            self._submitted[task] = _Submitted(group, share, previews)
            self._tasks_left[group] += 1
            self._dispatcher.submit(task)
        for number, result in standing.items():
            yield Result((self.groups.index(group), number), result.points)

    def _handle(self, event: Event, tally: Tally, is_last: bool) -> list[Result]:
        if event.task is None:
            for group in self.groups:
                if event.slot in group.slots and event.slot:
                    group.admit_latecomer(event.slot, is_needed=not is_last or self._dispatcher.has_shared_work)
            return []
        if event.slot and event.results:
            self._keep_contents(event.slot, event.results)
        if self.checks.take(event.task, event.results or []):
            return []
        submitted = self._submitted.pop(event.task)
        group = submitted.group
        self._tasks_left[group] -= 1
        slot = event.slot or next(iter(submitted.previews))
        measured = event.results or _lost_points(event.task, submitted, slot)
        self._record(event.task, group, measured)
        results = []
        for request, numbers, points in zip(event.task.requests, submitted.numbers, measured, strict=True):
            slot.points_by_status.update(point.status for point in points)
            tally.finished(points)
            if group.is_shared:
                self.checks.offer(request, points)
            results += [Result((self.groups.index(group), number), points) for number in numbers]
        return results

    def _keep_contents(self, slot: TargetSlot, results: Sequence[list[Point]]) -> None:
        """Move output files and profiles into the experiment, before the points that name them are stored."""
        points = [point for points in results for point in points]
        hashes = measured_hashes(points)
        if not hashes:
            return
        lacking = set(self.index.experiment.contents.copy_from(slot.session.outputs, hashes))
        slot.session.outputs.remove(set(hashes) - lacking)
        for point in points:
            for name, file in output_files(point).items():
                if file.sha256 in lacking:
                    point.warnings.append(
                        f"output lost: {name!r} was missing, damaged or too large when it was to be stored. "
                        f"Measure the point again with {way_to_measure_again(point.method.purpose)}."
                    )
            for kind, sha256 in list(point.source.profiles.items()):
                if sha256 in lacking:
                    del point.source.profiles[kind]
                    point.warnings.append(f"{NO_PROFILE}: that of its {kind} was lost before it was stored. Run again.")

    def _record(self, task: Assignment, group: TargetGroup, results: Sequence[list[Point]]) -> None:
        for request, points in zip(task.requests, results, strict=True):
            for point in points:
                point.method.objectives = dict(request.objectives)
            if request.judge:
                points[:] = map(request.judge, points)
            self.index.record(points, group.names)


def _lost_points(task: Assignment, submitted: _Submitted, slot: TargetSlot) -> list[list[Point]]:
    preview = submitted.previews.get(slot) or next(iter(submitted.previews.values()))
    pairs = zip(submitted.numbers, task.requests, strict=True)
    return [[preview.lost_point(numbers[0], request, slot.name)] for numbers, request in pairs]
