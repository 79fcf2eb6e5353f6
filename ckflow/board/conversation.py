"""A process on a board that the host keeps in touch with: it sends heartbeats, and reads the process's lines."""

import contextlib
import os
import selectors
import subprocess
import threading

from ckflow.transport.base import Transport


class Conversation:
    """A script that gets a heartbeat on its input until it is ended, and then the line `q`."""

    def __init__(self, transport: Transport, script: str, heartbeat_s: float) -> None:
        self._process = transport.start(script)
        self._ended = threading.Event()
        self._unread = b""
        # Once a pipe is closed, its number may be another file's.
        self._writing = threading.Lock()
        assert self._process.stdin
        os.set_blocking(self._process.stdin.fileno(), False)
        threading.Thread(target=self._beat, args=[heartbeat_s], daemon=True).start()

    def say(self, word: str) -> None:
        """Send a line, if the process still listens."""
        assert self._process.stdin
        with self._writing, contextlib.suppress(OSError, ValueError):
            os.write(self._process.stdin.fileno(), f"{word}\n".encode())

    def _beat(self, period_s: float) -> None:
        self.say(".")
        while not self._ended.wait(period_s):
            self.say(".")

    def hear(self, timeout_s: float | None) -> str | None:
        """The next line, or None if none came in time. Raises EOFError once the process has hung up."""
        assert self._process.stdout
        while b"\n" not in self._unread:
            with selectors.DefaultSelector() as selector:
                selector.register(self._process.stdout, selectors.EVENT_READ)
                if not selector.select(timeout_s):
                    return None
            more = os.read(self._process.stdout.fileno(), 1 << 16)
            if not more and not self._unread:
                raise EOFError
            self._unread += more or b"\n"
        line, _, self._unread = self._unread.partition(b"\n")
        return line.decode(errors="replace").rstrip("\r")

    @property
    def is_going(self) -> bool:
        return not self._ended.is_set() and self._process.poll() is None

    def end(self) -> None:
        """Say goodbye, and wait for the process. Any thread may call this."""
        if self._ended.is_set():
            return
        self._ended.set()
        self.say("q")
        with self._writing:
            try:
                self._process.communicate(timeout=5)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
