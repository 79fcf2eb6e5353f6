"""Holding a board, so that only one run at a time uses it."""

import contextlib
import getpass
import os
import socket
import subprocess
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from shlex import join

from ckflow.board.occupancy import Occupancy
from ckflow.transport.link import Link
from ckflow.util.errors import CkflowError, LinkError
from ckflow.util.notices import log
from ckflow.util.progress import step

HEARTBEAT_S = 2
#: After this long without a heartbeat, the board ends the run's processes and frees itself.
PATIENCE_S = 30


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


class Lease:
    """The lock on a board, held for as long as a run uses it."""

    def __init__(self, link: Link, stopwatch: str, wait: bool = True) -> None:
        self.lock = link.lock
        holder = f"{getpass.getuser()}@{socket.gethostname()}, process {os.getpid()}"
        # Locally the pipe closes when ckflow dies, so a paused ckflow need not lose its lease.
        patience = "1e9" if link.transport.is_local else str(PATIENCE_S)
        self._process = link.transport.start(f"exec {join([stopwatch, 'hold', self.lock, holder, patience])}")
        self._released = threading.Event()
        threading.Thread(target=self._beat, daemon=True).start()
        try:
            with step(f"waiting for the lock of {link.target.name}"):
                self.holder_pid = self._wait_for_turn(link, wait)
        except BaseException:
            self.release()
            raise

    def _wait_for_turn(self, link: Link, wait: bool) -> int:
        assert self._process.stdout
        said = []
        for line in self._process.stdout:
            word, _, rest = line.decode(errors="replace").strip().partition(" ")
            if word == "ckflow-held":
                return int(rest)
            if word == "ckflow-waiting":
                if not wait:
                    raise InUse(f"{link.target.name} is in use by {rest}")
                log.info("waiting for %s, which is in use by %s", link.target.name, rest or "another run")
            else:
                said.append(f"{word} {rest}".strip())
        link.transport.run(":")  # says why, if the link is the cause
        reason = " ".join(said).strip()
        raise (CkflowError if reason else LinkError)(f"cannot take {link.target.name}: {reason or 'it hung up'}")

    def _say(self, word: bytes) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):
            os.write(self._process.stdin.fileno(), word)

    def _beat(self) -> None:
        self._say(b".\n")
        while not self._released.wait(HEARTBEAT_S):
            self._say(b".\n")

    @property
    def is_held(self) -> bool:
        return not self._released.is_set() and self._process.poll() is None

    def release(self) -> None:
        """Free the board, and end whatever this run still has going on it. Any thread may call this."""
        if self._released.is_set():
            return
        self._released.set()
        self._say(b"q\n")
        try:
            self._process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
