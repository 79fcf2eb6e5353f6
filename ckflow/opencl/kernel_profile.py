"""The profile of a plan's kernels, from what the runner recorded in each round."""

import statistics
from collections import Counter
from collections.abc import Sequence

from ckflow.opencl.outcome import Outcome
from ckflow.opencl.sustained import Timed
from ckflow.schema.profile import KERNELS, Frame, Profile, Round, Stack, make_profile
from ckflow.util.errors import CkflowError

#: Shell text that has each `time` step record its launches' own times, and no timing.
PROFILE_SETUP = "export CKFLOW_PROFILE_KERNELS=1\n"
#: Events are in nanoseconds, but a device's clock may step by as much as this.
_TICK_MS = 0.001


def kernel_profile(timed: Sequence[Timed], outcomes: Sequence[Outcome]) -> Profile:
    """The profile of one pass of the first `time` step that names a metric, or else of the first."""
    main = next((step for step in timed if step.metric), timed[0])
    if sum(step.label == main.label for step in timed) > 1:
        raise CkflowError(f"the plan has several timings named {main.label}.", "Give each its own label.")
    warnings = []
    if others := [step.label for step in timed if not set(step.kernels) <= set(main.kernels)]:
        warnings.append(
            f"incomplete: it is of the timing {main.label}, and lacks kernels of {', '.join(others)}. "
            "To profile another timing, make it the first that names a metric."
        )
    rounds = [_round(main, outcome) for outcome in outcomes]
    if not any(ms for times in rounds for ms in times.values()):
        raise CkflowError("the OpenCL driver gave no time for any kernel.", "Use a driver whose events have times.")
    return make_profile(KERNELS, rounds, per="pass", tick_ms=_TICK_MS, metric=main.metric, warnings=warnings)


def _round(step: Timed, outcome: Outcome) -> Round:
    """Each launch's median over the passes. A kernel's later launches are numbered, as in "conv #2"."""
    parts = [outcome, *outcome.cases.values()]
    passes = [launch_ms for part in parts for launch_ms in part.launch_ms.get(step.label, [])]
    if not passes:
        raise CkflowError(f"the plan failed before its timing {step.label}.", "Measure the point again.")
    times: dict[Stack, float] = {}
    launches: Counter[str] = Counter()
    for kernel, values in zip(step.kernels, zip(*passes, strict=True), strict=True):
        launches[kernel] += 1
        name = kernel if launches[kernel] == 1 else f"{kernel} #{launches[kernel]}"
        times[(Frame(name, type=kernel),)] = statistics.median(values)
    return times
