"""Who holds a board, and who waits for it."""

import msgspec

from ckflow.util.notices import printable
from ckflow.util.progress import duration


class Claim(msgspec.Struct, frozen=True):
    """One command that holds a board or waits for it. Its texts are another user's, and any may be empty."""

    #: Such as "ann@laptop, process 12".
    who: str = ""
    #: Such as "experiment nightly", or "work by hand".
    purpose: str = ""
    #: How long it has held the board or waited, by the board's steady clock. An earlier release does not say.
    age_s: float | None = None
    #: For `ckflow hold`, the time until it ends.
    left_s: float | None = None

    @property
    def name(self) -> str:
        """Who it is, even if that is not known."""
        return self.who or "another run"

    def __str__(self) -> str:
        parts = [
            self.purpose,
            "" if self.age_s is None else f"since {duration(self.age_s)} ago",
            "" if self.left_s is None else f"{duration(self.left_s)} left",
        ]
        details = ", ".join(filter(None, parts))
        return self.name + (f" ({details})" if details else "")


class Occupancy(msgspec.Struct, frozen=True):
    """A board's holder, if any, and its waiters in the order that they will be served."""

    holder: Claim | None = None
    waiters: tuple[Claim, ...] = ()


#: Stands for all who wait without a ticket, as they have yet to build the stopwatch.
NEWCOMER = Claim("a first-time user")


def one_line(text: str) -> str:
    """A user's text, made safe for the lock file and for a terminal."""
    return " ".join(printable(text).split())
