"""What ckflow is doing, and how long that may take: bars at a terminal, and elsewhere a line now and then.

Any layer opens a `step` around slow work. One timer thread serves all the steps, and sleeps while there are none.
"""

import contextlib
import math
import os
import sys
import threading
import time
import weakref
from collections.abc import Hashable, Iterable, Iterator
from typing import TYPE_CHECKING

from ckflow.util.notices import log, printable

if TYPE_CHECKING:
    from ckflow.util.bars import Bars

#: Without a terminal, the seconds between two lines.
LINE_EVERY_S = 25.0
#: At a terminal, the seconds between two drawings. Drawing takes CPU time from a timed run, so it is rare in one.
DRAW_EVERY_S, DRAW_IN_TIMED_RUN_S = 1.0, 5.0
#: Steps of this unit are counted in megabytes.
BYTES = "bytes"
#: By the `kind` of a step, the seconds that the last one took.
_durations: dict[Hashable, float] = {}


class Step:
    """A piece of slow work that is going on. `step` makes one."""

    def __init__(self, title: str, total: float | None, unit: str, is_timed: bool) -> None:
        self.title, self.total, self.unit, self.is_timed = title, total, unit, is_timed
        self.done = 0.0
        self.detail = ""
        self.thread = threading.current_thread()
        self.started = self._counted_from = time.monotonic()
        self._ends = -math.inf
        self._is_limit = False

    def advance(self, amount: float = 1) -> None:
        """Count some of the total as done. The pace so far gives the time left."""
        self.done += amount
        if self.total and self.done > 0:
            spent_s = time.monotonic() - self._counted_from
            self.expect(spent_s * (self.total - self.done) / self.done)
        _board.changed()

    def say(self, detail: str) -> None:
        """Show which part of the work is going on."""
        self.detail = detail
        _board.changed()

    def expect(self, seconds: float, *, is_limit: bool = False) -> None:
        """Set the time left, which must come from a measurement. With `is_limit`, the work may end much sooner."""
        self._ends, self._is_limit = time.monotonic() + seconds, is_limit

    def count(self, total: float | None, unit: str) -> None:
        """Count afresh towards a total. The time until now says nothing of the pace."""
        self.total, self.unit, self.done = total, unit, 0
        self._counted_from, self._ends = time.monotonic(), -math.inf
        _board.changed()

    def words(self) -> str:
        """All but the title: how much is done, what is going on, and the time."""
        now = time.monotonic()
        parts = [self._amount(), self.detail]
        if now - self.started >= 1:
            parts.append(f"{duration(now - self.started)} so far")
        # An estimate that has run out was wrong, so none is shown.
        if self._ends - now >= 1:
            parts.append(f"{'up to' if self._is_limit else 'about'} {duration(self._ends - now)} left")
        return printable(", ".join(filter(None, parts))).replace("\n", " ")

    def _amount(self) -> str:
        if not self.total and not self.done:
            return ""
        numbers = [self.done, self.total] if self.total else [self.done]
        if self.unit == BYTES:
            return " of ".join(f"{number / 1e6:,.1f}" for number in numbers) + " MB"
        unit = self.unit.removesuffix("s") if numbers[-1] == 1 else self.unit
        return f"{' of '.join(f'{number:,.0f}' for number in numbers)} {unit}".strip()


def duration(seconds: float) -> str:
    """A time in whole units, such as "45 s", "3 min 20 s" or "2 h 5 min"."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    if minutes >= 10:
        return f"{minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


@contextlib.contextmanager
def step(
    title: str, total: float | None = None, unit: str = "", *, kind: Hashable = None, is_timed: bool = False
) -> Iterator[Step]:
    """Show some slow work for as long as the block lasts.

    A step with a `kind` is expected to take as long as the last of that kind. `is_timed` is for a run whose time is
    being measured on this machine.
    """
    opened = Step(title, total, unit, is_timed)
    if kind in _durations:
        opened.expect(_durations[kind])
    try:
        _board.add(opened)
        yield opened
        if kind is not None:
            _durations[kind] = time.monotonic() - opened.started
    finally:
        _board.remove(opened)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """Show no progress within the block, which asks the user something."""
    _board.pause(1)
    try:
        yield
    finally:
        _board.pause(-1)


def abandon(threads: Iterable[threading.Thread]) -> None:
    """Show no more of these threads' steps. Nobody waits for them, and results may be printed next."""
    _board.abandon(threads)


def latest_words() -> str:
    """The innermost step in words, for a process whose progress another one shows."""
    return _board.latest_words()


def _has_terminal() -> bool:
    """FORCE_COLOR does not make one: a log cannot be drawn over."""
    try:
        return sys.stderr.isatty() and os.environ.get("TERM") not in ("dumb", "unknown")
    except (AttributeError, ValueError):  # there is no stderr, or it is closed
        return False


def _words_of(one: Step) -> str:
    return f"{one.title}: {one.words()}".removesuffix(": ")


class _Board:
    """The open steps, and the timer that shows them."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._steps: list[Step] = []
        self._abandoned: weakref.WeakSet[threading.Thread] = weakref.WeakSet()
        self._pauses = 0
        self._bars: Bars | None = None
        #: Set to end the timer. None while there is no timer.
        self._ending: threading.Event | None = None
        self._drawn_at = 0.0
        self._has_news = False

    def add(self, opened: Step) -> None:
        with self._lock:
            if opened.thread not in self._abandoned:
                self._steps.append(opened)
                self._start_or_stop()

    def remove(self, closed: Step) -> None:
        with self._lock:
            if closed in self._steps:
                self._steps.remove(closed)
                self._start_or_stop()

    def pause(self, change: int) -> None:
        with self._lock:
            self._pauses += change
            self._start_or_stop()

    def abandon(self, threads: Iterable[threading.Thread]) -> None:
        with self._lock:
            self._abandoned.update(threads)
            self._steps = [one for one in self._steps if one.thread not in self._abandoned]
            self._start_or_stop()

    def latest_words(self) -> str:
        with self._lock:
            return _words_of(self._steps[-1]) if self._steps else ""

    def changed(self) -> None:
        """Draw if it is time to. The caller is between its runs, so this is the best moment."""
        with self._lock:
            self._has_news = True
            if time.monotonic() - self._drawn_at >= DRAW_EVERY_S / 2:
                self._draw()

    def _start_or_stop(self) -> None:
        is_wanted = bool(self._steps) and not self._pauses
        if is_wanted and not self._ending:
            if _has_terminal():
                from ckflow.util.bars import Bars  # rich is slow to import

                self._bars, self._drawn_at = Bars(), 0.0
            self._ending = threading.Event()
            period_s = DRAW_EVERY_S if self._bars else LINE_EVERY_S
            threading.Thread(target=self._keep_time, args=[self._ending, period_s], daemon=True).start()
        elif not is_wanted and self._ending:
            self._ending.set()
            bars, self._bars, self._ending = self._bars, None, None
            if bars:
                bars.close()
        self.changed()

    def _keep_time(self, ending: threading.Event, period_s: float) -> None:
        while not ending.wait(period_s):
            with self._lock:
                if ending.is_set():
                    return
                if not self._bars:
                    log.info("%s", self._line())
                elif self._is_due():
                    self._draw()

    def _is_due(self) -> bool:
        waited_s = time.monotonic() - self._drawn_at
        if not any(one.is_timed for one in self._steps):
            return waited_s >= DRAW_EVERY_S / 2
        # Short runs are drawn between. News that has waited this long came before a long one.
        return waited_s >= (DRAW_EVERY_S if self._has_news else DRAW_IN_TIMED_RUN_S)

    def _by_thread(self) -> list[Step]:
        """Each thread's steps together, the outer ones first."""
        threads = list(dict.fromkeys(one.thread for one in self._steps))
        return sorted(self._steps, key=lambda one: threads.index(one.thread))

    def _line(self) -> str:
        return "; ".join(map(_words_of, self._by_thread()))

    def _draw(self) -> None:
        if self._bars:
            self._drawn_at, self._has_news = time.monotonic(), False
            rows = [(printable(one.title), one.done, one.total, one.words()) for one in self._by_thread()]
            self._bars.draw(rows)


_board = _Board()
