"""Errors meant for users: each names its cause and, where there is one, the fix."""

from collections.abc import Iterable
from typing import ClassVar, Literal

Status = Literal["ok", "build_failed", "crashed", "timeout", "wrong_result", "invalid", "unsupported", "target_lost"]


class CkflowError(Exception):
    """A run, build or check failed."""

    exit_code: ClassVar[int] = 1

    def __init__(self, message: str, fix: str = "") -> None:
        super().__init__(message, fix)
        self.message = message
        self.fix = fix

    def __str__(self) -> str:
        return "\n  ".join([self.message, *self.fix.splitlines()])


class InputError(CkflowError):
    """The user's command or file is wrong."""

    exit_code = 2


class LinkError(CkflowError):
    """The target stopped answering. Unlike other errors, this may pass."""


class PointError(CkflowError):
    """One configuration failed. It is stored as a point and the sweep goes on."""

    status: ClassVar[Status]

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


class BuildFailed(PointError):
    """The program did not compile or link."""

    status = "build_failed"


class Crashed(PointError):
    """The program ended with an error or a signal."""

    status = "crashed"


class TimedOut(PointError):
    """A run took longer than its limit."""

    status = "timeout"


class WrongResult(PointError):
    """The program ran, but its result failed a check."""

    status = "wrong_result"


class Invalid(PointError):
    """The result may be right, but the benchmark's own rules say that its figures do not count."""

    status = "invalid"


class Unsupported(PointError):
    """This configuration cannot run on this target."""

    status = "unsupported"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the known name closest to `word`, or "" if none is close."""
    import difflib  # kept out of --help's start-up

    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean '{by_lower_case[close[0]]}'?" if close else ""
