"""What the runs that count have given so far."""

from dataclasses import dataclass, field

from ckflow.board.instruments import Readings
from ckflow.board.paging import Paging
from ckflow.board.timing import Run
from ckflow.measure.samples import Samples, Values


@dataclass
class CountedRuns:
    """A measurement adds to it, and its point is made from it. Warm-up runs are not in it."""

    samples: Samples
    #: For each run of the samples, what the gauges read and when it started.
    readings: list[Readings] = field(default_factory=list)
    starts: list[float] = field(default_factory=list)
    spent_s: float = 0
    others_cpu_s: float = 0
    paging: Paging = field(default_factory=Paging)
    log_is_cut: bool = False
    #: False while the samples are means, which have no tails.
    has_single_values: bool = True

    def add(self, run: Run, values: Values, readings: Readings, *, is_cold: bool) -> None:
        """Count a run as one sample."""
        self.note_load(run, is_cold=is_cold)
        self.samples.add_run(values)
        self.readings.append(readings)
        self.starts.append(run.start_s)

    def note_load(self, run: Run, *, is_cold: bool) -> None:
        """Note the time that a run took, and what else the machine did meanwhile."""
        self.paging.add(run, is_cold=is_cold)
        self.spent_s += run.wall_s
        self.others_cpu_s += run.busy_s - run.cpu_s
        self.log_is_cut |= run.log_is_cut
