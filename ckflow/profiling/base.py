"""What a profiler is, and what it is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from ckflow.schema.profile import Profile, Round


class ProfiledCommand(Protocol):
    """A point's command on its target, after the timed runs."""

    #: The command, for a profiler to put its own words in front of.
    words: Sequence[str]
    #: The name of the target, for messages.
    target_name: str
    #: An empty folder on the target for the profiler's files. It is removed afterwards.
    scratch: str
    #: What the profilers before this one found.
    earlier: Sequence[Profile]
    #: Whether a suite's format asks for this profiler, which therefore suits the command.
    is_asked_for: bool

    def run(self, words: Sequence[str], times: int = 1) -> None:
        """Run words in the point's folder, with its variables, CPUs and clocks. Raises PointError if a run fails."""

    def shell(self, script: str) -> str:
        """The output of a script on the target."""

    def fetch(self, path: str) -> Path | None:
        """A host file, only to be read, with what is now at a path on the target. None if that cannot be read."""

    def build_tool(self, name: str, sources: Sequence[Path]) -> str:
        """The path on the target of a program built from C files on the host. It is built once, and may be static."""

    def dependency(self, *tags: str) -> str:
        """The path on the target of a dependency, which is found or installed, and sent if need be."""


class Recorder(Protocol):
    """A profiler at work on one command."""

    #: Whether its times are CPU time, added up over all threads. Otherwise they are elapsed time.
    is_cpu_time: bool

    @property
    def sample_ms(self) -> float:
        """The milliseconds that one sample stands for, or 0 if it does not sample. It is read after the last round."""

    def record(self, runs: int) -> Round:
        """Call the command's `run` once, for this many runs, and give the time in each stack over them all."""

    def warnings(self) -> list[str]:
        """What limits the rounds so far, each as "kind: explanation", with the way to mend that."""


@runtime_checkable
class WarnsOfShares(Protocol):
    """A recorder with warnings that give a share of the time. A suite's profile keeps only a part of its rounds."""

    def share_warnings(self, rounds: Sequence[Round]) -> list[str]:
        """The warnings on the rounds as they are stored."""


@dataclass(frozen=True)
class Profiler:
    """What an entry point of `ckflow.profilers` names. Its name is the kind of its profiles."""

    #: Gives None for a command that it does not suit. Raises CkflowError, with the cause and the fix, if it suits
    #: the command but cannot work on this target.
    start: Callable[[ProfiledCommand], Recorder | None]
