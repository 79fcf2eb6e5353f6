"""Measuring a sweep's configurations, or only building them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ckflow.board.waiting import Turn
from ckflow.deps.resolver import Consent
from ckflow.execute.executor import Batching, open_executor
from ckflow.execute.tally import SweepTally
from ckflow.execute.targets import DispatchOptions, slots_for
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.measure.locked_target import lock_target
from ckflow.measure.schedules import Interleaved
from ckflow.reuse.resuming import ResumeIndex
from ckflow.schema.point import Point
from ckflow.schema.requests import PointRequest
from ckflow.schema.target import find_targets
from ckflow.schema.values import Config
from ckflow.store.experiments import Store
from ckflow.sweep.request import Request
from ckflow.sweep.sweep import Sweep, make_sweep
from ckflow.util.errors import BuildFailed
from ckflow.util.notices import log
from ckflow.util.progress import step
from ckflow.util.workspace import Workspace

#: The most points that take turns. Each keeps its data on the target until all are done.
IN_TURN = 100


@dataclass(frozen=True)
class Measured:
    """What a request to run gave."""

    experiment: str
    #: In the sweep's order, both those measured now and those that the experiment already held.
    points: list[Point]
    #: The columns that an experiment file asks for.
    columns: list[str]
    #: For each point that the experiment already held, what was not checked. By id.
    kept: Mapping[str, Sequence[str]]


def run_request(workspace: Workspace, request: Request, consent: Consent) -> Measured:
    """Measure what a request asks for, and store the points."""
    share, options = request.share(), request.dispatch(consent)
    sweep = make_sweep(workspace, request)
    configs = sweep.configs()[share]
    with Store(workspace).writing(request.experiment, sweep.name, sweep.columns) as stored:
        index = ResumeIndex(stored, request.redo)
        points = run_sweep(workspace, sweep, configs, index, options)
    return Measured(stored.name, points, sweep.columns, index.kept)


def run_sweep(
    workspace: Workspace,
    sweep: Sweep,
    configs: Sequence[Config],
    index: ResumeIndex,
    options: DispatchOptions,
) -> list[Point]:
    """The sweep's points in its order, both those measured now and those that the experiment already held."""
    if not configs:
        return []
    requests = [PointRequest(spec, config, sweep.method) for config, spec in itertools.product(configs, sweep.specs())]
    batching, options = Batching(), sweep.with_wait(options)
    if sweep.method.interleave:
        # Commits that are named one by one are there to be compared, so a new one takes turns with all the others.
        are_rivals = len(sweep.revisions) > 1 and all(revision.names for revision in sweep.revisions)
        batching = Batching(Interleaved(), IN_TURN, are_rivals and len(requests) <= IN_TURN and not options.split)
    with (
        slots_for(workspace, sweep.targets, options) as slots,
        SweepTally([*_varying(configs), *sweep.swept_keys()], len(slots)) as tally,
        open_executor(slots, requests, index, options) as executor,
    ):
        results = sorted(executor.measure(requests, batching, tally, is_last=True), key=lambda result: result.place)
    if error := executor.never_started():
        raise error
    points: dict[str, Point] = {}
    for result in results:
        points |= {point.uid: point for point in result.points}
    return list(points.values())


def _varying(configs: Sequence[Config]) -> list[str]:
    names = dict.fromkeys(name for config in configs for name in config)
    return [name for name in names if len({config.get(name) for config in configs}) > 1]


def compile_sweep(workspace: Workspace, sweep: Sweep, consent: Consent) -> list[dict[str, Any]]:
    """A row for each distinct build."""
    configs, rows = sweep.configs(), []
    spec = sweep.spec()
    for target in find_targets(workspace, sweep.targets):
        with lock_target(workspace, target, consent, Turn(f"compiling {sweep.program.name}", sweep.wait_s)) as locked:
            bound = BoundProgram(spec, locked)
            resolved_configs = [bound.resolve(config, sweep.method) for config in configs]
            distinct = {resolved.recipe and resolved.recipe.key: resolved for resolved in resolved_configs}
            with step(f"compiling for {locked.name}", len(distinct), "builds") as compiling:
                for resolved in distinct.values():
                    rows.append({"target": locked.name, **_build(bound, resolved)})
                    compiling.advance()
    return rows


def _build(bound: BoundProgram, resolved: ResolvedConfig) -> dict[str, Any]:
    if not resolved.recipe:
        if resolved.setting.available and bound.program.hooks:
            log.info("the runner is built; the driver compiles %s's kernels when they run", bound.program.name)
            return {"status": "built", "binary": bound.locked.runner}
        return {"status": "nothing to build"}
    row = {"flags": " ".join(resolved.recipe.flags)}
    try:
        built = bound.build(resolved)
    except BuildFailed as failure:
        log.warning("%s\n%s", failure.message, failure.log.rstrip())
        return {**row, "status": failure.status}
    assert built
    status = "cached" if built.was_cached else "built"
    return {**row, "status": status, "build_s": built.seconds, "binary": built.binary or built.folder}
