"""Holding a board, so that only one run at a time uses it."""

import contextlib
from collections.abc import Callable
from shlex import join, quote

from ckflow.board.conversation import Conversation
from ckflow.board.first_visit import while_free
from ckflow.board.keeper import Build, has_keeper, install_keeper, keeper_path
from ckflow.board.occupancy import Claim, Occupancy, one_line
from ckflow.board.waiting import Turn, Wait, this_process
from ckflow.transport.link import Link
from ckflow.util.errors import CkflowError, LinkError
from ckflow.util.progress import step

HEARTBEAT_S = 2
#: After this long without a heartbeat, the board ends the run's processes and frees itself.
PATIENCE_S = 30


class Lease:
    """The lock on a board, held for as long as a run uses it."""

    def __init__(self, link: Link, words: list[str], wait: Wait, on_queued: Callable[[], None] = lambda: None) -> None:
        """Run the stopwatch with these words, and wait until it holds the board."""
        self.lock = link.lock
        self._keeper = Conversation(link.transport, f"exec {join(words)}", HEARTBEAT_S)
        try:
            self.holder_pid = self._wait_for_turn(link, wait, on_queued)
        except BaseException:
            self.release()
            raise

    def _wait_for_turn(self, link: Link, wait: Wait, on_queued: Callable[[], None]) -> int:
        said = []
        for line in wait.lines(self._keeper):
            word, _, rest = line.strip().partition(" ")
            match word:
                case "ckflow-held":
                    return int(rest)
                case "ckflow-queued":
                    on_queued()
                    self._keeper.say("y")  # any first-time user that the board still sees is another
                case "ckflow-turn":
                    wait.forget()
                    self._keeper.say("y")
                case "ckflow-waiting":
                    wait.see(Occupancy(Claim(one_line(rest))))
                case _:
                    said.append(line.strip())
        link.transport.run(":")  # says why, if the link is the cause
        reason = " ".join(said).strip()
        raise (CkflowError if reason else LinkError)(f"cannot take {link.target.name}: {reason or 'it hung up'}")

    @property
    def is_held(self) -> bool:
        return self._keeper.is_going

    def lasts_its_time(self) -> bool:
        """Wait for the end of a lease that was taken for a time. False if it was lost before then."""
        with contextlib.suppress(EOFError):
            while (self._keeper.hear(None) or "").strip() != "ckflow-ended":
                pass
            return True
        return False

    def release(self) -> None:
        """Free the board, and end whatever this run still has going on it. Any thread may call this."""
        self._keeper.end()


def _queue_words(keeper: str, link: Link, wait: Wait, for_s: float) -> list[str]:
    where = "local" if link.transport.is_local else "remote"
    asked = [this_process(), PATIENCE_S, where, one_line(wait.turn.purpose), f"{wait.waited_s:.3f}", for_s]
    return [keeper, "queue", link.lock, *map(str, asked)]


def take_board(link: Link, turn: Turn, build: Build, for_s: float = 0) -> Lease:
    """Wait in a board's queue, and take it. With `for_s`, the board ends the lease after that long."""
    with step(f"waiting for the lock of {link.target.name}") as progress, contextlib.ExitStack() as first_visit:
        wait, keeper = Wait(link.target.name, turn, progress), keeper_path(link)
        if not has_keeper(link):
            first_visit.enter_context(while_free(link, wait))
            keeper = install_keeper(link, build)
        return Lease(link, _queue_words(keeper, link, wait, for_s), wait, first_visit.close)


def take_without_building(link: Link, turn: Turn) -> Lease | None:
    """Take a board with whichever release's stopwatch is in ckflow's folder there. None if there is none."""
    with step(f"waiting for the lock of {link.target.name}") as progress:
        wait = Wait(link.target.name, turn, progress)
        if has_keeper(link):
            return Lease(link, _queue_words(keeper_path(link), link, wait, 0), wait)
        tools = quote(f"{link.file_cache.root}/tools")
        listing = f'for f in {tools}/stopwatch-????????????????; do [ -x "$f" ] && echo "$f"; done'
        found = link.transport.run(listing).stdout.splitlines()
        return Lease(link, [found[0], "hold", link.lock, this_process(), str(PATIENCE_S)], wait) if found else None
