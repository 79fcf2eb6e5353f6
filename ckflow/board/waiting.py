"""A command's wait for a busy board: how long it may last, and what the user is told meanwhile."""

import getpass
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ckflow.board.conversation import Conversation
from ckflow.board.lock_file import LOOK_BEGINS, LOOK_ENDS, read_look
from ckflow.board.occupancy import NEWCOMER, Claim, Occupancy, one_line
from ckflow.util.errors import CkflowError
from ckflow.util.notices import count, log
from ckflow.util.progress import Step, duration

#: How soon a waiter notices that it is to leave. The host may be the board, so this is not often.
_LEAVE_WITHIN_S = 0.5


class InUse(CkflowError):
    """The error when another run holds the board."""


@dataclass(frozen=True)
class Turn:
    """How a command waits for its turn on a board."""

    #: What the others are told that it is for, such as "experiment nightly".
    purpose: str = ""
    #: After this long in the queue, InUse is raised. None is no limit.
    wait_s: float | None = None
    #: Called from the waiting thread, when the board is found busy and at each change, with those who are ahead.
    on_busy: Callable[[Occupancy], None] = lambda _: None
    #: Any thread may set this to leave the queue. The waiting thread then gets InUse.
    leave: threading.Event = field(default_factory=threading.Event)


def _this_user() -> str:
    return one_line(f"{getpass.getuser()}@{socket.gethostname()}")


def this_process() -> str:
    """The name under which others see this command."""
    return f"{_this_user()}, process {os.getpid()}"


class Wait:
    """One wait for one board, from the command's arrival until its turn."""

    def __init__(self, board: str, turn: Turn, progress: Step) -> None:
        self.turn, self._board, self._progress = turn, board, progress
        self._arrived = self._seen_at = time.monotonic()
        #: None unless the board is known to be busy.
        self._ahead: Occupancy | None = None
        self._told: object = None

    @property
    def waited_s(self) -> float:
        return time.monotonic() - self._arrived

    @property
    def is_held(self) -> bool:
        """Whether the board had a holder at the last look."""
        return bool(self._ahead and self._ahead.holder)

    def forget(self) -> None:
        """The last look no longer counts."""
        self._ahead = None

    def lines(self, conversation: Conversation, *, has_ticket: bool = True) -> Iterator[str]:
        """What the board says until it hangs up, less its looks at the queue. Raises InUse when the wait is over."""
        look: list[str] | None = None
        while True:
            try:
                line = conversation.hear(self.check())
            except EOFError:
                return
            if line == LOOK_BEGINS:
                look = []
            elif line == LOOK_ENDS and look is not None:
                seen = read_look(look).occupancy
                self.see(seen if has_ticket else self._ahead_in(seen))
                look = None
            elif line and look is not None:
                look.append(line)
            elif line:
                yield line

    def _ahead_in(self, queue: Occupancy) -> Occupancy:
        """A look at the whole queue, less those who came later. The look took some time to get here."""
        came_first = (one for one in queue.waiters if one.age_s is None or one.age_s >= self.waited_s - 0.5)
        return Occupancy(queue.holder, tuple(came_first))

    def check(self) -> float:
        """Raise InUse if the wait is over, and else give the seconds until the next check."""
        if self.turn.leave.is_set():
            raise InUse(f"left the queue for {self._board}.")
        if not self._ahead or self.turn.wait_s is None:
            return _LEAVE_WITHIN_S
        left_s = self.turn.wait_s - self.waited_s
        if left_s > 0:
            return min(left_s, _LEAVE_WITHIN_S)
        waited = f" Gave up after {duration(self.turn.wait_s)}." if self.turn.wait_s else ""
        others = f", and {count(len(self._ahead.waiters), 'other')} came first" if self._ahead.waiters else ""
        raise InUse(
            f"{self._board} is {self._state()}{others}.{waited}",
            self._own_hold() or "Try again later, or give a longer --wait.",
        )

    def see(self, ahead: Occupancy) -> None:
        """Take note of who is ahead, and tell the user if that is news."""
        if not ahead.holder and not ahead.waiters:
            self.forget()
            return
        self._ahead, self._seen_at = ahead, time.monotonic()
        self.turn.on_busy(ahead)
        place = f"place {len(ahead.waiters) + 1}{' or later' if NEWCOMER in ahead.waiters else ''} in the queue"
        self._progress.say(place)
        holder = ahead.holder and (ahead.holder.who, ahead.holder.purpose)
        # The moment between two holders is no news.
        if self.turn.wait_s == 0 or (self._told and not holder) or self._told == (holder, place):
            return
        self._told = (holder, place)
        log.info("waiting for %s, which is %s: %s", self._board, self._state(), place)
        if advice := self._own_hold():
            log.warning("%s", advice)

    def _state(self) -> str:
        assert self._ahead
        holder, since_s = self._ahead.holder, time.monotonic() - self._seen_at
        if not holder:
            return f"kept for {self._ahead.waiters[0].name}"
        age_s = None if holder.age_s is None else holder.age_s + since_s
        left_s = None if holder.left_s is None else max(holder.left_s - since_s, 0)
        return f"in use by {Claim(holder.who, holder.purpose, age_s, left_s)}"

    def _own_hold(self) -> str:
        holder = self._ahead and self._ahead.holder
        user, _, process = holder.who.rpartition(", process ") if holder else ("", "", "")
        if not holder or holder.left_s is None or user != _this_user() or not process.isdecimal():
            return ""
        return (
            f"Your own `ckflow hold` has {self._board}, and keeps out your runs too. "
            f"To end it now, press Ctrl-C in its terminal. It is process {process}."
        )
