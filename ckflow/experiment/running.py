"""Measuring a sweep's configurations and storing their points."""

from collections.abc import Sequence

from ckflow.deps.resolver import Consent
from ckflow.experiment.ledger import Ledger, Redo
from ckflow.experiment.progress import Progress
from ckflow.experiment.sweep import Sweep
from ckflow.measure.bench import Bench
from ckflow.measure.machine import open_machine
from ckflow.measure.retrying import Retrier
from ckflow.measure.schedules import Interleaved, one_by_one
from ckflow.model.notices import count, log
from ckflow.model.point import Point
from ckflow.model.target import Target, find_targets
from ckflow.model.values import Config
from ckflow.model.workspace import Workspace
from ckflow.store.experiments import Experiment

#: The most points that take turns. Each keeps its data on the target until all are done.
IN_TURN = 100


def varying(configs: Sequence[Config]) -> list[str]:
    names = dict.fromkeys(name for config in configs for name in config)
    return [name for name in names if len({config.get(name) for config in configs}) > 1]


def run_sweep(
    workspace: Workspace, sweep: Sweep, configs: Sequence[Config], experiment: Experiment, redo: Redo, consent: Consent
) -> list[Point]:
    """The sweep's points, both those measured now and those that the experiment already held."""
    targets = find_targets(workspace, sweep.targets)
    return [
        point for target in targets for point in _run_on(target, workspace, sweep, configs, experiment, redo, consent)
    ]


def _run_on(
    target: Target,
    workspace: Workspace,
    sweep: Sweep,
    configs: Sequence[Config],
    experiment: Experiment,
    redo: Redo,
    consent: Consent,
) -> list[Point]:
    with open_machine(workspace, target, consent) as machine:
        bench = Bench(sweep.program, machine, sweep.device, sweep.deps)
        setups = {setup.identity: setup for config in configs for setup in [bench.setup(config, sweep.method)]}
        # Read only now that the target is ours: whoever had it before may have measured some of these.
        ledger = Ledger(experiment, redo)
        timeout_s = sweep.method.timeout or sweep.program.timeout
        points = {key: point for key in setups if (point := ledger.settled(key, machine.name, timeout_s))}
        missing = [setup for key, setup in setups.items() if key not in points]
        if points:
            failed = sum(point.status != "ok" for point in points.values())
            log.info(
                "%s already has %d of these %s%s; measuring %d. --again measures all.",
                experiment.name, len(points), count(len(setups), "point"),
                f" ({failed} failed: --retry-failed tries those again)" * bool(failed), len(missing),
            )  # fmt: skip
        retrier = Retrier(bench)
        with Progress(varying(configs)) as progress:
            progress.expect(machine.name, len(missing))
            size, schedule = (IN_TURN, Interleaved()) if sweep.method.interleave else (1, one_by_one)
            for start in range(0, len(missing), size):
                progress.doing(machine.name, missing[start].setting.choices)
                for point in retrier.measure(missing[start : start + size], schedule):
                    points[point.identity] = point
                    ledger.record(point)
                    progress.finished(point)
    return [points[key] for key in setups]
