"""The boards that one search runs on."""

from collections.abc import Iterator, Sequence

from ckflow.experiment.crew import admit_latecomer, subject_of, wait_for_targets
from ckflow.experiment.crosscheck import CrossCheck
from ckflow.experiment.progress import Progress
from ckflow.experiment.resume_index import ResumeIndex
from ckflow.experiment.resuming import standing_points
from ckflow.experiment.sweep import Sweep
from ckflow.farm.dispatch import Farm, Task
from ckflow.farm.sessions import LocalSession, PointRequest
from ckflow.measure.bound_program import BoundProgram
from ckflow.model.errors import LinkError
from ckflow.model.point import Point


class Team:
    def __init__(self, farm: Farm, index: ResumeIndex, unlike: bool) -> None:
        self._farm, self.index, self._unlike = farm, index, unlike
        self._first = wait_for_targets(farm, unlike)[0]
        self._sessions = {one: one.session for one in farm.members if isinstance(one.session, LocalSession)}
        self.names = [member.session.name for member in farm.members]
        self.checks = CrossCheck(farm, index.experiment, 0)
        index.refresh()

    def take_up(self, sweep: Sweep) -> BoundProgram:
        """Gives the first board's bench, which stands for all. It sees the winners found so far."""
        for session in self._sessions.values():
            session.take_up(subject_of(sweep))
        return self._sessions[self._first].bound

    def standing(self, orders: Sequence[PointRequest]) -> dict[int, Point]:
        """By the order's number, the stored points that need not be measured again."""
        if not orders:
            return {}
        first = self._sessions[self._first]
        preview = first.preview(orders)
        ready = [one.session for one in self._farm.members if one.is_admitted and one.state == "idle"]
        boards = [(session, preview) for session in ready or [first]]
        return standing_points(self.index, boards, dict(enumerate(orders)), self.names, first.bound.program.timeout)

    def measure(self, tasks: Sequence[Task], progress: Progress) -> Iterator[Point]:
        """The points come in no order, but those of one task stay in theirs."""
        farm = self._farm
        farm.on_start = lambda member, task: progress.doing(member.session.name, task.orders[0][0])
        for task in tasks:
            farm.submit(task)
        for event in filter(None, farm.events(lambda: farm.unfinished)):
            if event.member and not event.task:
                admit_latecomer(farm, self._first, event.member, self._unlike)
            elif event.task and not self.checks.take(event.task, event.points):
                member, orders = event.member or self._first, event.task.orders
                points = event.points or map(self._sessions[member].preview(orders).lost, range(len(orders)))
                for order, point in zip(orders, points, strict=True):
                    member.tally[point.status] += 1
                    if not self._unlike and not order[1].interleave:
                        self.checks.offer(order, point)
                    yield point
        if all(member.state == "gone" for member in farm.members):
            name = self.index.experiment.name
            raise LinkError(f"{', '.join(self.names)} stopped answering.", f"Go on later with -e {name}")
