"""What the measuring loop needs to know about a kind of program."""

from typing import Any, Protocol

from ckflow.board.timing import Job, Run
from ckflow.measure.trial import Output


class Driver(Protocol):
    """A prepared job, and the way to read its runs. There is one for commands and one for OpenCL plans."""

    job: Job
    #: Whether the files that the job reads are found by observing a warm-up run.
    is_observed: bool
    #: Whether the whole process's time says something about the program.
    has_wall_time: bool
    #: Whether a `check` hook may read files that the next run would overwrite.
    leaves_files: bool
    #: What the job reads that ckflow cannot check.
    unchecked: list[str]

    def parse(self, run: Run) -> tuple[dict[str, Any], Output]:
        """The metrics that a run reported, and what its `check` hook gets. Raises PointError if it failed."""

    def clean_up(self) -> None:
        """Remove the job's files from the target."""
