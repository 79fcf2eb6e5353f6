"""The file that `result.write` and `export --winners` write: winners for a user's own host program."""

from typing import Literal

from msgspec import Struct

from ckflow.schema.launches import BufferUsed, LaunchUsed
from ckflow.schema.point_parts import Gain
from ckflow.schema.values import Scalar


class ShippedWinner(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The winner of one problem on one device."""

    program: str
    device: str
    problem: str
    driver: str
    #: For `tune_kernel`: the arrays' types and shapes and the other arguments, which tell problems of one size apart.
    inputs: str = ""
    parameters: dict[str, Scalar]
    #: The flags of a compiled program.
    compiler_flags: list[str]
    #: What was sought, and the winner's median of it in the final rounds.
    metric: str
    median: float
    #: Over the default. None if that failed or was ruled out.
    gain: Gain | None
    #: The id of the point that confirmed it.
    point: str
    #: Whatever is in doubt about it, such as that its output was not checked.
    notes: list[str]
    buffers: list[BufferUsed]
    launches: list[LaunchUsed]

    @property
    def key(self) -> tuple[str, str, str]:
        """A file has one winner for each."""
        return (self.program, self.device, self.problem)

    @property
    def title(self) -> str:
        """What messages call it."""
        return f"{self.program}{f' ({self.problem})' if self.problem else ''} on {self.device}"


class WinnerFile(Struct, frozen=True, forbid_unknown_fields=True):
    """All the winners of one file."""

    format: Literal["ckflow-winners 1"]
    winners: list[ShippedWinner]
