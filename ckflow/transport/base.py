"""The one way in which anything is executed on a target."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from ckflow.schema.target import Target

TIMED_OUT = 124


@dataclass(frozen=True)
class Completed:
    """The exit code and output of a script that has ended."""

    code: int
    stdout: str
    stderr: str


class Transport(Protocol):
    """A way to run scripts on a target and to copy files. Methods raise LinkError when it stops answering."""

    #: Whether the target sees the host's files, so that nothing need be sent.
    is_local: bool

    def run(self, script: str, timeout: float | None = None) -> Completed:
        """Run POSIX shell text with no input. The code is TIMED_OUT if the host gave up waiting."""

    def start(self, script: str) -> subprocess.Popen[bytes]:
        """Start a short script whose input and output stay connected to the host."""

    def put(self, source: Path, destination: str) -> None:
        """Copy a file to the target, making its folder if need be. It appears whole or not at all."""

    def get(self, source: str, destination: Path) -> None:
        """Copy a file from the target."""

    def close(self) -> None:
        """End the connection."""


@dataclass(frozen=True)
class TransportKind:
    """What an entry point in ckflow.transports names."""

    #: Given a target, whose `address` and `options` say how to reach it.
    connect: Callable[[Target], Transport]
    #: ckflow's folder on a target that names none. Empty for this machine's cache.
    workdir: str = "~/.ckflow"
    #: The keys that a target's `options` may have.
    options: tuple[str, ...] = ()


def start_process(command: Sequence[str]) -> subprocess.Popen[bytes]:
    """Start a process on this machine, in a session of its own."""
    # Its own session keeps a terminal's Ctrl-C from reaching it before ckflow has tidied up.
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    )


def run_process(
    command: Sequence[str],
    timeout: float | None = None,
    stdin: bytes | IO[bytes] = b"",
    stdout: int | IO[bytes] = subprocess.PIPE,
) -> Completed:
    """Run a host process. A timeout or an interruption ends its whole process group."""
    text = stdin if isinstance(stdin, bytes) else None
    source = subprocess.PIPE if isinstance(stdin, bytes) else stdin
    with subprocess.Popen(
        command, stdin=source, stdout=stdout, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            output, errors = process.communicate(text, timeout)
        except BaseException as error:
            # SIGTERM first: it lets the stopwatch end processes that have left the group.
            for number in (signal.SIGTERM, signal.SIGKILL):
                with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                    os.killpg(process.pid, number)
                    process.wait(3)
            if isinstance(error, subprocess.TimeoutExpired):
                return Completed(TIMED_OUT, "", f"no answer within {timeout:g} s")
            raise
    return Completed(process.returncode, (output or b"").decode(errors="replace"), errors.decode(errors="replace"))
