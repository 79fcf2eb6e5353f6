"""The boards that one search runs on."""

from collections.abc import Iterator, Sequence

from ckflow.experiment.crew import admit_latecomer, muster, subject_of
from ckflow.experiment.crosscheck import CrossCheck
from ckflow.experiment.ledger import Ledger
from ckflow.experiment.progress import Progress
from ckflow.experiment.resuming import standing_points
from ckflow.experiment.sweep import Sweep
from ckflow.farm.dispatch import Farm, Task
from ckflow.farm.stations import LocalStation, Order
from ckflow.measure.bench import Bench
from ckflow.model.errors import LinkError
from ckflow.model.point import Point


class Team:
    def __init__(self, farm: Farm, ledger: Ledger, unlike: bool) -> None:
        self._farm, self.ledger, self._unlike = farm, ledger, unlike
        self._first = muster(farm, unlike)[0]
        self._stations = {one: one.station for one in farm.members if isinstance(one.station, LocalStation)}
        self.names = [member.station.name for member in farm.members]
        self.checks = CrossCheck(farm, ledger.experiment, 0)
        ledger.refresh()

    def take_up(self, sweep: Sweep) -> Bench:
        """Gives the first board's bench, which stands for all. It sees the winners found so far."""
        for station in self._stations.values():
            station.take_up(subject_of(sweep))
        return self._stations[self._first].bench

    def standing(self, orders: Sequence[Order]) -> dict[int, Point]:
        """By the order's number, the stored points that need not be measured again."""
        if not orders:
            return {}
        first = self._stations[self._first]
        outlook = first.foresee(orders)
        ready = [one.station for one in self._farm.members if one.is_admitted and one.state == "idle"]
        boards = [(station, outlook) for station in ready or [first]]
        return standing_points(self.ledger, boards, dict(enumerate(orders)), self.names, first.bench.program.timeout)

    def measure(self, tasks: Sequence[Task], progress: Progress) -> Iterator[Point]:
        """The points come in no order, but those of one task stay in theirs."""
        farm = self._farm
        farm.on_start = lambda member, task: progress.doing(member.station.name, task.orders[0][0])
        for task in tasks:
            farm.submit(task)
        for event in filter(None, farm.events(lambda: farm.unfinished)):
            if event.member and not event.task:
                admit_latecomer(farm, self._first, event.member, self._unlike)
            elif event.task and not self.checks.take(event.task, event.points):
                member, orders = event.member or self._first, event.task.orders
                points = event.points or map(self._stations[member].foresee(orders).lost, range(len(orders)))
                for order, point in zip(orders, points, strict=True):
                    member.tally[point.status] += 1
                    if not self._unlike and not order[1].interleave:
                        self.checks.offer(order, point)
                    yield point
        if all(member.state == "gone" for member in farm.members):
            name = self.ledger.experiment.name
            raise LinkError(f"{', '.join(self.names)} stopped answering.", f"Go on later with -e {name}")
