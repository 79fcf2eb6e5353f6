"""Measuring many configurations of an OpenCL program in one runner process."""

import signal
import statistics
from collections.abc import Sequence
from shlex import quote
from typing import TYPE_CHECKING

from ckflow.board.timing import Run
from ckflow.measure.drivers import unchecked_by
from ckflow.measure.measurement import Measurement
from ckflow.measure.trial import Output
from ckflow.opencl.execution import new_folder
from ckflow.opencl.outcome import Outcome, read_outcome
from ckflow.util.errors import PointError, TimedOut
from ckflow.util.notices import count
from ckflow.util.progress import step

if TYPE_CHECKING:
    from ckflow.opencl.plan import Plan, Timing  # brings NumPy, which is slow to import

#: The runner frees a case's buffers but not its kernels, and has room for 65,536 of each.
MAX_CASES = 200


def take_round(measurements: Sequence[Measurement]) -> None:
    """One more run of each, for a contest."""
    from ckflow.opencl.plan import Timing

    _advance_together(measurements, Timing(samples=10, budget_ms=60, warmup_ms=10, burst_ms=1), keeps_binaries=True)


def take_brief_round(measurements: Sequence[Measurement], give_up_ms: float) -> list[float]:
    """One more run of each, cut short where it is slower than `give_up_ms`. Gives the successes' times in ms."""
    from ckflow.opencl.plan import Timing

    timing = Timing(samples=7, budget_ms=40, warmup_ms=4, burst_ms=0.5, give_up_ms=give_up_ms)
    return _advance_together(measurements, timing, keeps_binaries=False)


def _advance_together(measurements: Sequence[Measurement], timing: "Timing", *, keeps_binaries: bool) -> list[float]:
    """The measurements must share a device and conditions."""
    from ckflow.opencl.plan import Plan

    waiting = [measurement for measurement in measurements if not measurement.stopped]
    times = []
    while waiting:
        batch, waiting = waiting[:MAX_CASES], waiting[MAX_CASES:]
        locked = batch[0].locked
        folder = new_folder(locked.stopwatch.scratch)
        plan = Plan(batch[0].resolved.setting.device, keeps_binaries=keeps_binaries)
        run, whole, saved = _run_cases(batch, plan, timing, folder)
        for number, measurement in enumerate(batch):
            outcome = whole.cases.get(str(number))
            if measurement.stopped:
                continue
            if outcome is None and not whole.failure:
                waiting.append(measurement)  # an earlier case ended the process
                continue
            outcome = outcome or whole
            with measurement.catching_failure():
                if outcome.failure:
                    raise outcome.failure
                outcome.saved = {name: measurement.trial.fetch(f"{folder}/{name}") for name in saved[number]}
                measurement.take_shared_run(run, Output(run.log, outcome))
                if outcome.timings:
                    times.append(statistics.median(next(iter(outcome.timings.values()))))
            outcome.saved = {}  # they may be large
        locked.link.transport.run(f"rm -rf {quote(folder)}")
    return times


def _run_cases(
    batch: Sequence[Measurement], plan: "Plan", timing: "Timing", folder: str
) -> tuple[Run, Outcome, list[set[str]]]:
    """Also gives the names of the files that each case saves."""
    first, locked = batch[0], batch[0].locked
    saved = []
    for number, measurement in enumerate(batch):
        plan.case(str(number), measurement.timeout_s)
        earlier = set(plan.saved)
        with measurement.catching_failure():
            measurement.bound.hooks.call("steps", measurement.new_trial(locked.stopwatch.scratch), plan, timing)
            measurement.note_plan(plan)
        measurement.unchecked = unchecked_by(plan)
        saved.append(plan.saved - earlier)
    first.cool_down()
    with step(f"running {count(len(batch), 'kernel')}", is_timed=locked.link.transport.is_local):
        run = first.trial.run_job(first.trial.plan_job(plan, folder, first.timeout_s * (len(batch) + 1)))
    stopped: PointError | None = run.failure()
    if run.signal == signal.SIGALRM:
        stopped = TimedOut(f"still running after {first.timeout_s:.3g} s; raise the limit with --timeout", run.log_end)
    return run, read_outcome(plan, run.result or b"", stopped), saved
