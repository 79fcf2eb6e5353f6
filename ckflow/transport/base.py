"""The one way in which anything is executed on a target, and what the transports share."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Protocol

from ckflow.schema.target import Target
from ckflow.util.errors import CkflowError, LinkError

TIMED_OUT = 124
BEGIN = "ckflow-begin"
_FRAME = re.compile(rf"{BEGIN}\n(.*)\nckflow-end (\d+)\n(.*)", re.DOTALL)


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


def framed(script: str) -> str:
    """The script, wrapped so that `unframed` can find its own output and exit code.

    Login scripts print greetings, ssh's own failure is code 255, and old adb drops codes and merges stderr.
    """
    return (
        f"ckflow_script() (\n{script}\n)\necho {BEGIN}\n"
        "{ errors=$(ckflow_script 2>&1 1>&3 3>&- </dev/null); code=$?; } 3>&1\n"
        "printf '\\nckflow-end %d\\n%s' $code \"$errors\"\n"
    )


def unframed(done: Completed, name: str) -> Completed:
    """A script's own output and exit code, taken from what ssh or adb returned."""
    if frame := _FRAME.search(done.stdout):
        return Completed(int(frame[2]), frame[1], frame[3])
    if done.code == TIMED_OUT:
        return done
    raise LinkError(f"lost the link to {name}. {done.stderr.strip()[-300:]}".strip())


def full_disk(name: str, said: str) -> CkflowError | None:
    """The error for a target's full disk, if what a failed command said shows one."""
    if "No space left" in said or "quota exceeded" in said:
        return CkflowError(f"the disk of {name} is full.", f"Free ckflow's share of it: ckflow clean -t {name}")
    return None


def copy_failed(name: str, path: str, said: str) -> CkflowError:
    """The error for a copy that failed, which names a full disk where that is the cause."""
    return full_disk(name, said) or CkflowError(f"cannot copy {path} on {name}: {said.strip()[-300:]}")
