"""Handing tasks to targets as they become free, and going on when targets fail."""

import contextlib
import functools
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ckflow.board.occupancy import Occupancy
from ckflow.board.waiting import InUse, Turn
from ckflow.execute.sessions import GivenBack, Save, TargetSession
from ckflow.measure.schedules import Schedule
from ckflow.schema.point import Point
from ckflow.schema.requests import PointRequest, Preview
from ckflow.util.errors import CkflowError, InputError, LinkError
from ckflow.util.notices import log
from ckflow.util.progress import abandon, step

MAX_TRIES = 3
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 5
#: How long the end waits for a slot that has nothing to put back. One that gets no answer may wait for long.
_TO_END_S = {"opening": 1, "lost": 1, "queued": 5}


@dataclass(eq=False)
class Assignment:
    """Requests that one target measures in one go."""

    requests: Sequence[PointRequest]
    schedule: Schedule
    #: The target that must take it. By default any that has been admitted.
    target: str = ""
    #: Whether to drop it, rather than wait, if its target is lost.
    is_optional: bool = False
    #: Takes unfinished points. It is called in the target's thread, so that it never runs beside a timed run.
    save: Save = lambda _points: None
    #: The targets that were lost while they had it.
    lost_on: list[str] = field(default_factory=list)


@dataclass(eq=False)
class TargetSlot:
    """A session, and where the dispatcher stands with it."""

    session: TargetSession
    #: How long to wait for it once no other target can do its work.
    patience_s: float
    #: It goes from opening to idle, and then between idle, busy and lost. While it opens or is lost, it is queued if
    #: another command has the target. From any state it can be gone for good.
    state: Literal["opening", "queued", "idle", "busy", "lost", "gone"] = "opening"
    #: Those who were ahead when it was last queued.
    ahead: Occupancy | None = None
    #: Set to take it out of its target's queue.
    leave: threading.Event = field(default_factory=threading.Event)
    #: Whether the last attempt to take its target got no answer.
    is_silent: bool = False
    #: Of the dispatcher's sample requests. None until it has opened.
    preview: Preview | None = None
    #: Whether it may take tasks that name no target.
    is_admitted: bool = False
    #: The tasks that name it.
    own: deque[Assignment] = field(default_factory=deque)
    points_by_status: Counter[str] = field(default_factory=Counter)
    times_lost: int = 0
    error: CkflowError | None = None

    @property
    def name(self) -> str:
        return self.session.name

    @property
    def is_working(self) -> bool:
        return self.state in ("idle", "busy")


@dataclass(frozen=True)
class Event:
    """A target has opened, is in use, has left, or has ended a task."""

    slot: TargetSlot | None
    task: Assignment | None = None
    #: The points of each of the task's requests. None if it was given up.
    results: Sequence[list[Point]] | None = None


class Dispatcher:
    """Serves each target in a thread of its own. All else, such as storing points, happens in the caller's thread."""

    def __init__(
        self, slots: Sequence[TargetSlot], samples: Sequence[PointRequest], turn: Turn, *, shared: bool
    ) -> None:
        """Each target previews `samples` when it opens. `shared` says whether one can do another's work."""
        self.slots, self._samples, self._turn, self._is_shared = slots, samples, turn, shared
        #: Gives the words under which a task's progress is shown.
        self.title_of: Callable[[TargetSlot, Assignment], str] = lambda slot, _task: slot.name
        #: The tasks that were submitted, and whose events have not been taken.
        self.unfinished = 0
        self._waiting: deque[Assignment] = deque()
        self._events: queue.SimpleQueue[Event | BaseException] = queue.SimpleQueue()
        self._change = threading.Condition()
        self._threads = [threading.Thread(target=self._serve, args=[slot], daemon=True) for slot in slots]

    def __enter__(self) -> "Dispatcher":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        abandon(self._threads)
        with self._changing():
            states = [slot.state for slot in self.slots]
            for slot in self.slots:
                slot.state = "gone"
                slot.leave.set()
        for slot, state in zip(self.slots, states, strict=True):
            if state == "busy":
                slot.session.abort()
        ended = time.monotonic()
        for thread, state in zip(self._threads, states, strict=True):
            thread.join(max(ended + _TO_END_S[state] - time.monotonic(), 0) if state in _TO_END_S else 30)

    def admit(self, slot: TargetSlot) -> None:
        with self._changing():
            slot.is_admitted = True

    def dismiss(self, slot: TargetSlot) -> None:
        """Have a slot give its target back."""
        with self._changing():
            slot.state = "gone"
            slot.leave.set()

    def submit(self, task: Assignment) -> None:
        with self._changing():
            self.unfinished += 1
            self._queue_of(task).append(task)
            self._give_up_orphans()

    @property
    def has_shared_work(self) -> bool:
        """Whether a task is waiting that any target may take."""
        return bool(self._waiting)

    @property
    def has_events(self) -> bool:
        return not self._events.empty()

    @contextlib.contextmanager
    def next_event(self) -> Iterator[Event | None]:
        """The next event, or None after a second without one.

        A target takes its next task only when the block ends, so storing its points never disturbs its runs.
        """
        try:
            event = self._events.get(timeout=1)
        except queue.Empty:
            event = None
        if isinstance(event, BaseException):
            raise event
        if event and event.task:
            self.unfinished -= 1
        yield event
        with self._changing():
            if event and event.results is not None and event.slot and event.slot.state == "busy":
                event.slot.state = "idle"

    @contextlib.contextmanager
    def _changing(self) -> Iterator[None]:
        with self._change:
            yield
            self._change.notify_all()

    def _queue_of(self, task: Assignment) -> deque[Assignment]:
        for slot in self.slots:
            if slot.name == task.target:
                return slot.own
        return self._waiting

    def _serve(self, slot: TargetSlot) -> None:
        turn = replace(self._turn, on_busy=functools.partial(self._note_queued, slot), leave=slot.leave)
        try:
            with contextlib.closing(slot.session):
                while True:
                    with step(f"{'preparing' if slot.state == 'opening' else 'waiting for'} {slot.name}"):
                        if not self._reach(slot, turn):
                            break
                    self._work(slot)
        except BaseException as error:
            if isinstance(error, InUse) and slot.leave.is_set():
                pass  # it was told to leave the queue
            elif isinstance(error, CkflowError) and not isinstance(error, InputError) and len(self.slots) > 1:
                log.warning("%s is left out: %s", slot.name, error)
                slot.error = error
            else:
                self._events.put(error)
        with self._changing():
            slot.state = "gone"
            self._events.put(Event(slot))
            self._give_up_orphans()

    def _reach(self, slot: TargetSlot, turn: Turn) -> bool:
        """Whether the slot has its target. A lost one is tried for as long as others keep the work going."""
        deadline = time.monotonic() + slot.patience_s
        pause_s = FIRST_PAUSE_S
        while slot.state != "gone":
            try:
                slot.session.open(turn)
                slot.is_silent = False
                return self._join(slot, slot.preview or slot.session.preview(self._samples))
            except LinkError as error:
                slot.is_silent = True
                if slot.state == "opening" and not slot.preview and not self._is_shared:
                    raise
                if slot.state in ("opening", "queued"):
                    # However long it was in the queue, it has only now stopped answering.
                    deadline = time.monotonic() + slot.patience_s
                    self._set_aside(slot, error)
                if self._is_hopeless(slot, deadline):
                    log.warning("%s", error)
                    slot.error = error
                    return False
            with self._change:
                self._change.wait_for(lambda: slot.state == "gone", pause_s)
            pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
        return False

    def _note_queued(self, slot: TargetSlot, ahead: Occupancy) -> None:
        with self._changing():
            if slot.state == "gone":
                return
            if ahead.holder or not slot.ahead:  # between two holders there is none
                slot.ahead = ahead
            if slot.state == "lost":
                log.info("%s answers again", slot.name)
            if slot.state != "queued":
                self._events.put(Event(slot))
            slot.state, slot.is_silent = "queued", False
            self._give_up_orphans()

    def _is_hopeless(self, slot: TargetSlot, deadline: float) -> bool:
        with self._change:
            others = [other for other in self.slots if other is not slot and self._is_shared]
            if slot.state == "gone" or any(other.is_working or other.state == "queued" for other in others):
                return False
            # One that has never answered is waited for only while another may still open.
            has_answered = slot.preview is not None or slot.ahead is not None
            is_awaited = has_answered or any(other.state == "opening" for other in others)
            return not is_awaited or time.monotonic() > deadline

    def _join(self, slot: TargetSlot, preview: Preview) -> bool:
        with self._changing():
            if slot.state == "gone":
                return False
            if slot.state == "lost":
                log.info("%s answers again", slot.name)
            elif slot.state == "queued" and self._is_shared:
                log.info("%s is free now", slot.name)
            slot.state = "idle"
            if slot.preview is None:
                slot.preview = preview
                self._events.put(Event(slot))
            return True

    def _set_aside(self, slot: TargetSlot, error: LinkError) -> None:
        with self._changing():
            if slot.state == "gone":
                return
            waiting = "The others go on." if self._is_shared else f"Waiting up to {slot.patience_s:g} s for it."
            log.warning("%s %s", error.message, waiting)
            slot.state = "lost"
            self._events.put(Event(slot))
            self._give_up_orphans()

    def _work(self, slot: TargetSlot) -> None:
        """For as long as the slot has its target. Each try starts afresh, so no point mixes runs from two boots."""
        while task := self._next_task(slot):
            try:
                with step(self.title_of(slot, task)):
                    results = slot.session.measure(task.requests, task.schedule, task.save)
            except GivenBack:
                self._take_again(slot, task)
                return
            except CkflowError as error:
                self._hand_back(slot, task)
                if not isinstance(error, LinkError):
                    raise
                slot.times_lost += 1
                self._set_aside(slot, error)
                return
            self._events.put(Event(slot, task, results))

    def _next_task(self, slot: TargetSlot) -> Assignment | None:
        def tasks() -> deque[Assignment]:
            return self._waiting if slot.is_admitted and not slot.own else slot.own

        with self._change:
            self._change.wait_for(lambda: slot.state == "gone" or (slot.state == "idle" and tasks()))
            if slot.state == "gone":
                return None
            slot.state = "busy"
            return tasks().popleft()

    def _take_again(self, slot: TargetSlot, task: Assignment) -> None:
        """The task has not begun, and must not wait with a slot that may now be far back in its target's queue."""
        with self._changing():
            self._queue_of(task).appendleft(task)
            if slot.state != "gone":
                slot.state = "opening"

    def _hand_back(self, slot: TargetSlot, task: Assignment) -> None:
        """To the back of the queue: if it is what takes targets down, all else is done before it does so again."""
        with self._changing():
            task.lost_on.append(slot.name)
            others_working = sum(other.is_working for other in self.slots if other is not slot)
            endangers_the_last = not task.target and len(set(task.lost_on)) > 1 and others_working <= 1
            if len(task.lost_on) >= MAX_TRIES or endangers_the_last:
                self._events.put(Event(slot, task))
            else:
                self._queue_of(task).append(task)

    def _give_up_orphans(self) -> None:
        """Give up the tasks that no target is left to take."""
        for slot in self.slots:
            is_away = slot.state in ("lost", "queued")
            while slot.own and (slot.state == "gone" or (is_away and slot.own[0].is_optional)):
                self._events.put(Event(slot, slot.own.popleft()))
        while self._waiting and all(slot.state == "gone" for slot in self.slots):
            self._events.put(Event(None, self._waiting.popleft()))
