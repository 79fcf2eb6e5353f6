"""Measuring many configurations of an OpenCL program in one runner process."""

import signal
import statistics
from collections.abc import Sequence
from shlex import quote

from ckflow.measure.measurement import Measurement
from ckflow.model.errors import PointError, TimedOut
from ckflow.opencl.execution import new_folder
from ckflow.opencl.outcome import read_outcome
from ckflow.opencl.plan import Plan, Timing

#: The runner frees a case's buffers but not its kernels, and has room for 65,536 of each.
MAX_CASES = 200


def advance_together(measurements: Sequence[Measurement], timing: Timing) -> list[float]:
    """One more run of each. They must share a device and conditions. Gives each success's first timing, in ms."""
    waiting, times = [measurement for measurement in measurements if not measurement.stopped], []
    while waiting:
        batch, waiting = waiting[:MAX_CASES], waiting[MAX_CASES:]
        first, locked = batch[0], batch[0].locked
        trial = first.trial(locked.stopwatch.scratch)
        plan = Plan(trial.device)
        for number, measurement in enumerate(batch):
            plan.case(str(number), measurement.timeout_s)
            measurement.add_steps(plan, timing)
        folder = new_folder(locked.stopwatch.scratch)
        first.cool_down()
        run = trial.run_job(trial.plan_job(plan, folder, first.timeout_s * (len(batch) + 1)))
        locked.link.transport.run(f"rm -rf {quote(folder)}")
        hung = TimedOut(f"still running after {first.timeout_s:.3g} s; raise the limit with --timeout", run.log_end)
        stopped: PointError | None = hung if run.signal == signal.SIGALRM else run.failure()
        whole = read_outcome(plan, run.result or b"", stopped)
        for number, measurement in enumerate(batch):
            if measurement.stopped:
                continue
            if outcome := whole.cases.get(str(number)) or (whole if whole.failure else None):
                measurement.take_case(run, outcome)
                if not measurement.failure:
                    times += [statistics.median(values) for values in outcome.timings.values()][:1]
            else:
                waiting.append(measurement)  # an earlier case ended the process
    return times
