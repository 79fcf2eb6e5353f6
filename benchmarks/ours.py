"""One of ckflow's own configurations as a contender."""

from collections.abc import Callable, Mapping
from typing import Any

from ckflow.measure.bound_program import BoundProgram
from ckflow.measure.locked_target import LockedTarget
from ckflow.measure.measurement import Measurement
from ckflow.store.contents import ContentStore
from ckflow.sweep.request import Request
from ckflow.sweep.sweep import make_sweep


def contender(
    locked: LockedTarget, program: str, metric: str, tuned: bool, choices: Mapping[str, Any], **method: object
) -> Callable[[], float] | None:
    """Each call is one more checked process, exactly as `ckflow run` would take it. None if nothing is tuned."""
    request = Request(program=program, choices=choices, method={"repetitions": 1000, "tuned": tuned, **method})
    sweep = make_sweep(locked.workspace, request)
    bound = BoundProgram(sweep.spec(), locked)
    measurement = Measurement(
        bound,
        bound.resolve(sweep.configs()[0], sweep.method),
        ContentStore(locked.workspace.cache / "outputs"),
    )
    if tuned and "tuned" not in measurement.details:
        return None

    def measure() -> float:
        measurement.advance(1)
        if measurement.failure:
            raise measurement.failure
        return measurement.samples.characteristic(metric).samples[-1]

    return measure
