"""`run`: measuring a sweep's configurations."""

import itertools
from collections.abc import Sequence

from ckflow.experiment.executor import Batching, open_executor
from ckflow.experiment.progress import SweepProgress
from ckflow.experiment.resume_index import Redo, ResumeIndex
from ckflow.experiment.sweep import Sweep
from ckflow.experiment.targets import DispatchOptions, slots_for
from ckflow.farm.requests import PointRequest
from ckflow.measure.schedules import Interleaved
from ckflow.model.point import Point
from ckflow.model.values import Config
from ckflow.model.workspace import Workspace
from ckflow.store.experiments import Experiment

#: The most points that take turns. Each keeps its data on the target until all are done.
IN_TURN = 100


def run_sweep(
    workspace: Workspace,
    sweep: Sweep,
    configs: Sequence[Config],
    experiment: Experiment,
    redo: Redo,
    options: DispatchOptions,
) -> list[Point]:
    """The sweep's points in its order, both those measured now and those that the experiment already held."""
    if not configs:
        return []
    requests = [PointRequest(spec, config, sweep.method) for config, spec in itertools.product(configs, sweep.specs())]
    batching = Batching()
    if sweep.method.interleave:
        # Commits that are named one by one are there to be compared, so a new one takes turns with all the others.
        are_rivals = len(sweep.revisions) > 1 and all(revision.names for revision in sweep.revisions)
        batching = Batching(Interleaved(), IN_TURN, are_rivals and len(requests) <= IN_TURN and not options.split)
    with (
        slots_for(workspace, sweep.targets, options) as slots,
        open_executor(slots, requests, ResumeIndex(experiment, redo), options) as executor,
        SweepProgress([*_varying(configs), *sweep.swept_keys()], len(slots)) as progress,
    ):
        results = sorted(executor.measure(requests, batching, progress, is_last=True), key=lambda result: result.place)
    if error := executor.never_started():
        raise error
    points: dict[str, Point] = {}
    for result in results:
        points |= {point.uid: point for point in result.points}
    return list(points.values())


def _varying(configs: Sequence[Config]) -> list[str]:
    names = dict.fromkeys(name for config in configs for name in config)
    return [name for name in names if len({config.get(name) for config in configs}) > 1]
