"""Keeping a job going on a target for a duration, and reading along while the stopwatch reports on it."""

import contextlib
import os
import secrets
import subprocess
import tempfile
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

import msgspec

from ckflow.board.timing import Job, Reading, Run, Stopwatch
from ckflow.util.errors import CkflowError, LinkError


@dataclass(frozen=True)
class Duration:
    """For how long the stopwatch keeps a job going, and how."""

    seconds: float
    #: Whether the command is started once, and keeps its own work going. Otherwise it is run again and again.
    keeps_going: bool
    #: Whether the host has a use for what a run printed, even if that run succeeded.
    needs_logs: bool


class Moment(msgspec.Struct, frozen=True):
    """The gauges' readings since the last moment. The runs and reports that came in between belong to it."""

    #: When it ended, from the start of the work. 0 while a command that keeps going is still loading.
    elapsed_s: float
    length_s: float
    gauges: list[Reading | None]


class Report(msgspec.Struct, frozen=True):
    """A line that a command wrote to $CKFLOW_MOMENTS_FD."""

    #: Whether the line `start` came before it.
    has_begun: bool
    line_hex: str = msgspec.field(name="line")

    @property
    def line(self) -> str:
        return bytes.fromhex(self.line_hex).decode(errors="replace")


class UnreadableRecordError(CkflowError):
    """A whole line that is no record. The link is still there, so trying again would not help."""


Record = Run | Moment | Report
_RECORDS: dict[bytes, type[Record]] = {b"ckflow-run": Run, b"ckflow-moment": Moment, b"ckflow-work": Report}
_ENDED = b"ckflow-ended"
#: For a stopwatch that was told to stop. It gives a process that is stuck in a driver 10 s.
_STOPPING_S = 20


def stream(stopwatch: Stopwatch, job: Job, duration: Duration) -> Generator[Record, None, None]:
    """What the stopwatch reports, as it comes. Closing this ends the job. Raises LinkError if it is cut off."""
    path = f"{stopwatch.scratch}/stream-{secrets.token_hex(4)}"
    stop_file = f"{path}.stop"
    options: list[object] = ["--duration", duration.seconds, "--stop-file", stop_file]
    if duration.keeps_going:
        options.append("--keeps-going")
    if not duration.needs_logs:
        options.append("--quiet")
    process = _start(stopwatch, stopwatch.script("stream", job, options), path)
    try:
        yield from _records(stopwatch, process)
    except (GeneratorExit, UnreadableRecordError):
        # Hanging up is not enough: not every transport passes that on.
        with contextlib.suppress(CkflowError, subprocess.TimeoutExpired):
            stopwatch.link.transport.run(f": > {quote(stop_file)}", _STOPPING_S)
            process.communicate(timeout=_STOPPING_S)
        raise
    finally:
        with process:
            process.kill()


def _start(stopwatch: Stopwatch, script: str, path: str) -> subprocess.Popen[bytes]:
    """A transport starts only short scripts, so this one goes as a file, which removes itself."""
    transport = stopwatch.link.transport
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(os.fsencode(f"rm -f {quote(path)}\n{script}\n"))
        transport.put(Path(file.name), path)
    return transport.start(f"sh {quote(path)} </dev/null || printf '\\n{_ENDED.decode()} %d\\n' $?")


def _records(stopwatch: Stopwatch, process: subprocess.Popen[bytes]) -> Generator[Record, None, None]:
    assert process.stdout
    said = b""
    # A lost link or a killed stopwatch also leaves a broken line, and only what follows shows which it was.
    unreadable: UnreadableRecordError | None = None
    for line in process.stdout:
        mark, _, rest = line.partition(b" ")
        if mark == _ENDED and rest.strip().isdigit():
            stopwatch.check_ending(int(rest), said.decode(errors="replace"))
            if unreadable:
                raise unreadable
            return
        if mark not in _RECORDS:
            said = (said + line.lstrip())[-500:]
            continue
        if unreadable:
            raise unreadable
        try:
            yield msgspec.json.decode(rest, type=_RECORDS[mark])
        except msgspec.DecodeError as error:
            unreadable = UnreadableRecordError(
                f"cannot read what the stopwatch on {stopwatch.link.target.name} reported: {error}.",
                f"Something else may write to the link. The line begins {line[:200].decode(errors='replace')!r}.",
            )
    raise LinkError(f"lost the link to {stopwatch.link.target.name}.")
