"""One of ckflow's own configurations as a contender."""

from collections.abc import Callable, Mapping
from typing import Any

from ckflow.experiment.sweep import Request, make_sweep
from ckflow.measure.bench import Bench
from ckflow.measure.machine import Machine
from ckflow.measure.measurement import Measurement
from ckflow.measure.reuse import Reuse


def contender(
    machine: Machine, program: str, metric: str, tuned: bool, choices: Mapping[str, Any]
) -> Callable[[], float] | None:
    """Each call is one more checked process, exactly as `ckflow run` would take it. None if nothing is tuned."""
    request = Request(program, choices=choices, method={"repetitions": 1000, "tuned": tuned})
    sweep = make_sweep(machine.workspace, request)
    bench = Bench(sweep.program, machine)
    measurement = Measurement(bench, bench.setup(sweep.configs()[0], sweep.method), Reuse(bench))
    if tuned and "tuned" not in measurement.details:
        return None

    def measure() -> float:
        measurement.advance(1)
        if measurement.failure:
            raise measurement.failure
        return measurement.characteristic(metric).samples[-1]

    return measure
