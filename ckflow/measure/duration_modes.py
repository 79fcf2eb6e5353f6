"""The two ways to fill a duration: run after run, or one process that keeps its own work going."""

import re
import time
from abc import ABC, abstractmethod
from typing import Protocol

from msgspec.structs import replace

from ckflow.board.streaming import Report
from ckflow.board.timing import Run
from ckflow.measure.conditions import Conditions
from ckflow.measure.counted import CountedRuns
from ckflow.measure.metrics import checked_values
from ckflow.measure.recording import MOST_TIMELINES, Recording
from ckflow.measure.samples import Samples, Values
from ckflow.measure.trial import Trial
from ckflow.schema.method import Method
from ckflow.schema.program import Program
from ckflow.schema.values import as_number
from ckflow.util.errors import WrongResult
from ckflow.util.notices import count

#: The time between runs that is worth a warning: a share of the duration, beyond what it takes to start each.
_GAPS_SHARE, _STARTING_S = 0.05, 0.0005
#: How much sooner than the duration a program may end, which counts by its own clock.
_EARLY_SHARE, _EARLY_S = 0.01, 0.25
#: The stopwatch cuts a longer line, as in its moments.c.
_LONGEST_REPORT = 1 << 16


class Judge(Protocol):
    """What a mode needs of its measurement. Each call raises PointError for a run that failed or is wrong."""

    program: Program
    method: Method
    trial: Trial
    counted: CountedRuns

    def values_of(self, run: Run, *, checks: bool) -> Values:
        """A run's figures. `checks` says whether the `check` hook gets it."""

    def check_late(self, run: Run) -> Values:
        """The figures that the `check` hook gives for a run which did not go through it."""


class Mode(ABC):
    """Takes what the stopwatch reports in one duration, and turns it into counted runs."""

    #: Whether the `check` hook comes only at the end, and so never for an interrupted point.
    puts_off_check: bool

    def __init__(self, judge: Judge, recording: Recording) -> None:
        self._judge, self._recording, self._counted = judge, recording, judge.counted
        self._began_s = time.time()
        self._has_wall_time = judge.counted.samples.has_wall_time
        #: What is measured once, such as an accuracy.
        self._once = checked_values(judge.trial.metrics, "")

    @abstractmethod
    def take(self, record: Run | Report) -> None:
        """Take a record as it comes."""

    @abstractmethod
    def finish(self) -> list[str]:
        """Judge the whole, once the duration is over. Gives warnings."""

    @abstractmethod
    def energies(self, measured: Values) -> Values:
        """The energies of one run, from those of the counted runs' readings."""

    def gather(self) -> None:
        """Let each part of the duration stand for one run."""
        counted, parts = self._counted, self._recording.parts()
        counted.samples = self._new_samples()
        self._recording.fill(counted.samples)
        counted.samples.set_once(self._once)
        counted.readings = [part.span.readings() for part in parts]
        counted.starts = [self._began_s + part.start_s for part in parts]

    def _new_samples(self) -> Samples:
        method = self._judge.method
        samples = Samples(self._judge.program.metrics, counters=method.counters, exact=method.exact)
        samples.has_wall_time = self._has_wall_time
        return samples


class RunAfterRun(Mode):
    """The command is started again and again. Each run is a piece of work."""

    def __init__(self, judge: Judge, recording: Recording, *, puts_off_check: bool) -> None:
        super().__init__(judge, recording)
        self.puts_off_check = puts_off_check
        self._last_run: Run | None = None

    def take(self, record: Run | Report) -> None:
        assert isinstance(record, Run)  # it has nowhere to write reports
        judge, recording = self._judge, self._recording
        self._last_run = record
        values = judge.values_of(record, checks=not self.puts_off_check)
        if not recording.count:
            self._follow_main_metrics(values)
        for name in judge.program.metrics.keys() & values.keys():
            recording.follow(name)
        self._counted.note_load(record, is_cold=not judge.method.warmup and not recording.count)
        recording.add_work(1, values, record.wall_s)

    def _follow_main_metrics(self, values: Values) -> None:
        """Where there are too many to follow, the declared ones and wall_s come first."""
        first = self._new_samples()
        first.add_run(values)
        main = first.main_metrics()
        for name in dict.fromkeys([*main[: MOST_TIMELINES - 1], *({"wall_s"} & {*main}), *main]):
            self._recording.follow(name)

    def gather(self) -> None:
        super().gather()
        self._counted.spent_s = self._recording.elapsed_s  # other work was counted between the runs too

    def finish(self) -> list[str]:
        assert self._last_run
        checked: Values = {}
        warnings = []
        if self.puts_off_check:
            checked = self._judge.check_late(self._last_run)
            warnings.append(self._checked_once(checked))
        self._once = {**checked, **checked_values(self._judge.trial.metrics, self._last_run.log_end)}
        self.gather()
        return warnings + self._gap_warnings()

    def _checked_once(self, checked: Values) -> str:
        cause = "needs files that the next run overwrites"
        if not self._judge.method.warmup:
            cause = "may need each run's files, which only a warm-up run can show"
        runs = count(self._recording.count, "run")
        text = f"checked once: its check hook {cause}, so it got only the last of {runs}."
        if checked:
            text += f" These have no timeline, and are from that run alone: {', '.join(checked)[:200]}."
        return text

    def _gap_warnings(self) -> list[str]:
        recording = self._recording
        idle_s = recording.elapsed_s - sum(part.wall_s for part in recording.parts())
        if idle_s - _STARTING_S * recording.count <= _GAPS_SHARE * recording.elapsed_s:
            return []
        return [
            f"gaps: no run was going for {idle_s / recording.elapsed_s:.0%} of the time, so the target could cool. "
            "The link or the host may not have kept up with the runs' output. Print less, or make a run longer."
        ]

    def energies(self, measured: Values) -> Values:
        return {name: self._recording.energy_of_a_run(joules) for name, joules in measured.items()}


class OneProcess(Mode):
    """The command is started once, and reports on its own work. At the end it is one run, with its own result."""

    puts_off_check = True

    def __init__(self, judge: Judge, recording: Recording, conditions: Conditions) -> None:
        super().__init__(judge, recording)
        self._conditions = conditions
        self._run: Run | None = None
        self._is_finished = False
        # Until its result comes, there are only the means in its reports.
        self._has_wall_time = self._counted.has_single_values = False

    def take(self, record: Run | Report) -> None:
        if isinstance(record, Run):
            self._run = record
            return
        if not record.has_begun:
            raise WrongResult(f"it wrote {record.line[:60]!r} to $CKFLOW_MOMENTS_FD before the line 'start'")
        pieces, values = read_report(record.line)
        for name in values:
            self._recording.follow(name)
        if pieces:
            self._recording.add_work(pieces, values)

    def finish(self) -> list[str]:
        assert self._run
        counted, recording = self._counted, self._recording
        run = replace(self._run, gauges=self._conditions.in_order(recording.whole.readings()), start_s=self._began_s)
        counted.samples, counted.readings, counted.starts = self._new_samples(), [], []
        values = self._judge.values_of(run, checks=True)
        counted.add(run, values, self._conditions.readings(run), is_cold=not self._judge.method.warmup)
        self._is_finished = counted.has_single_values = True
        self._require_work_to_the_end(run)
        return []

    def _require_work_to_the_end(self, run: Run) -> None:
        recording = self._recording
        if not recording.latest:
            raise WrongResult(
                "it keeps going, but wrote no line 'start' and no figures to $CKFLOW_MOMENTS_FD", run.log_end
            )
        if recording.worked_s < (1 - _EARLY_SHARE) * recording.duration_s - _EARLY_S:
            raise WrongResult(
                f"its last work ended at {recording.worked_s:.3g} s, "
                f"and $CKFLOW_DURATION_S is {recording.duration_s:g}",
                run.log_end,
            )

    def energies(self, measured: Values) -> Values:
        return measured if self._is_finished else {}  # they are of the whole process


def read_report(line: str) -> tuple[int, Values]:
    """The count and the figures in a line of the form COUNT NAME=VALUE NAME=VALUE..."""
    wrong = WrongResult(
        f"it wrote {line[:60]!r} to $CKFLOW_MOMENTS_FD, and not COUNT NAME=VALUE... with finite numbers"
    )
    pieces, *pairs = line.split() or [""]
    if not re.fullmatch(r"[0-9]{1,18}", pieces) or len(line.encode()) >= _LONGEST_REPORT:
        raise wrong
    figures = {}
    for pair in pairs:
        name, _, text = pair.rpartition("=")
        if not name or name in figures or as_number(text) is None:
            raise wrong
        figures[name] = float(text)
    if figures and not int(pieces):
        raise WrongResult(
            f"it wrote {line[:60]!r} to $CKFLOW_MOMENTS_FD: figures of no work. Report once a piece is done"
        )
    return int(pieces), checked_values(figures, "")
