"""Handing tasks to boards as they become free, and going on when boards fail."""

import contextlib
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from ckflow.farm.sessions import PointRequest, Preview, Save, TargetSession
from ckflow.measure.schedules import Schedule
from ckflow.model.errors import CkflowError, InputError, LinkError
from ckflow.model.notices import log
from ckflow.model.point import Point

MAX_TRIES = 3
LONGEST_PAUSE_S = 5


@dataclass(eq=False)
class Task:
    orders: Sequence[PointRequest]
    schedule: Schedule
    #: The board that must take it. By default any that has been admitted.
    board: str = ""
    #: Whether to drop it, rather than wait, if its board is lost.
    is_optional: bool = False
    #: Takes unfinished points. It is called in the board's thread, so that it never runs beside a timed run.
    save: Save = lambda _points: None
    #: The boards that were lost while they had it.
    lost_on: list[str] = field(default_factory=list)


@dataclass(eq=False)
class TargetSlot:
    session: TargetSession
    #: How long to wait for it once no other board can do its work.
    patience_s: float
    state: Literal["opening", "idle", "busy", "lost", "gone"] = "opening"
    preview: Preview | None = None
    is_admitted: bool = False
    own: deque[Task] = field(default_factory=deque)
    #: Points by status, and times lost.
    tally: Counter[str] = field(default_factory=Counter)
    error: CkflowError | None = None


@dataclass(frozen=True)
class Event:
    """A board has opened, has left, or has ended a task. A task without points was given up."""

    member: TargetSlot | None
    task: Task | None = None
    points: Sequence[Point] = ()


class Farm:
    """A thread serves each board. All else, such as storing points, happens in the caller's thread."""

    def __init__(self, members: Sequence[TargetSlot], orders: Sequence[PointRequest], *, shared: bool) -> None:
        """Each board foresees `orders` when it opens."""
        self.members, self._orders, self._is_shared = members, orders, shared
        self.on_start: Callable[[TargetSlot, Task], None] = lambda _member, _task: None
        self._waiting: deque[Task] = deque()
        self._events: queue.SimpleQueue[Event | BaseException] = queue.SimpleQueue()
        self._change = threading.Condition()
        self._threads = [threading.Thread(target=self._serve, args=[member], daemon=True) for member in members]
        self.unfinished = 0

    def __enter__(self) -> "Farm":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        states = [member.state for member in self.members]
        for member in self.members:
            self.dismiss(member)
        for member, state in zip(self.members, states, strict=True):
            if state == "busy":
                member.session.abort()
        # One that is waiting for its board holds nothing, and may wait for long.
        deadline = time.monotonic() + 1
        for thread, state in zip(self._threads, states, strict=True):
            thread.join(max(deadline - time.monotonic(), 0) if state in ("opening", "lost") else 30)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._change:
            yield
            self._change.notify_all()

    def admit(self, member: TargetSlot) -> None:
        with self._changing():
            member.is_admitted = True

    def dismiss(self, member: TargetSlot) -> None:
        """It gives its board back."""
        with self._changing():
            member.state = "gone"

    def submit(self, task: Task) -> None:
        with self._changing():
            self.unfinished += 1
            self._queue_of(task).append(task)
            self._give_up_orphans()

    def _queue_of(self, task: Task) -> deque[Task]:
        return next((member.own for member in self.members if member.session.name == task.board), self._waiting)

    @property
    def has_news(self) -> bool:
        return not self._events.empty()

    def events(self, goes_on: Callable[[], object]) -> Iterator[Event | None]:
        """None is a second without news. A board takes its next task only once its last has been dealt with."""
        while goes_on():
            try:
                event = self._events.get(timeout=1)
            except queue.Empty:
                yield None
                continue
            if isinstance(event, BaseException):
                raise event
            self.unfinished -= event.task is not None
            yield event
            with self._changing():
                if event.points and event.member and event.member.state == "busy":
                    event.member.state = "idle"

    def _serve(self, member: TargetSlot) -> None:
        try:
            with contextlib.closing(member.session):
                while self._reach(member):
                    self._work(member)
        except BaseException as error:
            if isinstance(error, CkflowError) and not isinstance(error, InputError) and len(self.members) > 1:
                log.warning("%s is left out: %s", member.session.name, error)
                member.error = error
            else:
                self._events.put(error)
        with self._changing():
            member.state = "gone"
            self._events.put(Event(member))
            self._give_up_orphans()

    def _reach(self, member: TargetSlot) -> bool:
        """Whether it has its board. A lost one is tried for as long as others keep the work going."""
        deadline, pause_s = time.monotonic() + member.patience_s, 0.25
        while member.state != "gone":
            try:
                member.session.open()
                is_new = member.preview is None
                member.preview = member.preview or member.session.preview(self._orders)
                return self._join(member, is_new)
            except LinkError as error:
                is_first = member.state == "opening"
                if is_first and not (self._is_shared and len(self.members) > 1):
                    raise
                if is_first:
                    self._set_aside(member, error)
                others = {other.state for other in self.members if other is not member} if self._is_shared else set()
                has_hope = member.tally["lost"] or "opening" in others
                if not others & {"idle", "busy"} and (time.monotonic() > deadline or not has_hope):
                    log.warning("%s", error)
                    member.error = error
                    return False
            with self._change:
                self._change.wait_for(lambda: member.state == "gone", pause_s)
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
        return False

    def _join(self, member: TargetSlot, is_new: bool) -> bool:
        with self._changing():
            if member.state == "gone":
                return False
            if member.state == "lost":
                log.info("%s answers again", member.session.name)
            member.state = "idle"
            if is_new:
                self._events.put(Event(member))
            return True

    def _set_aside(self, member: TargetSlot, error: LinkError) -> None:
        with self._changing():
            if member.state != "gone":
                waiting = "The others go on." if self._is_shared else f"Waiting up to {member.patience_s:g} s for it."
                log.warning("%s %s", error.message, waiting)
                member.state = "lost"
                self._events.put(Event(member))
                self._give_up_orphans()

    def _work(self, member: TargetSlot) -> None:
        """Until the board is lost or dismissed. Each try starts afresh, so no point mixes runs from two boots."""
        while task := self._next(member):
            self.on_start(member, task)
            try:
                points = member.session.measure(task.orders, task.schedule, task.save)
            except CkflowError as error:
                self._hand_back(member, task)
                if not isinstance(error, LinkError):
                    raise
                member.tally["lost"] += 1
                self._set_aside(member, error)
                return
            self._events.put(Event(member, task, points))

    def _next(self, member: TargetSlot) -> Task | None:
        def tasks() -> deque[Task]:
            return member.own or (self._waiting if member.is_admitted else member.own)

        with self._change:
            self._change.wait_for(lambda: member.state == "gone" or (member.state == "idle" and tasks()))
            if member.state == "gone":
                return None
            member.state = "busy"
            return tasks().popleft()

    def _hand_back(self, member: TargetSlot, task: Task) -> None:
        """To the back of the queue: if it is what takes boards down, all else is done before it strikes again."""
        with self._changing():
            task.lost_on.append(member.session.name)
            left = sum(other.state in ("idle", "busy") for other in self.members if other is not member)
            spares_the_last = not task.board and len(set(task.lost_on)) > 1 and left <= 1
            if len(task.lost_on) >= MAX_TRIES or spares_the_last:
                self._events.put(Event(member, task))
            else:
                self._queue_of(task).append(task)

    def _give_up_orphans(self) -> None:
        gone = [member for member in self.members if member.state == "gone"]
        for member in self.members:
            while member.own and (member in gone or (member.state == "lost" and member.own[0].is_optional)):
                self._events.put(Event(member, member.own.popleft()))
        while self._waiting and len(gone) == len(self.members):
            self._events.put(Event(None, self._waiting.popleft()))
