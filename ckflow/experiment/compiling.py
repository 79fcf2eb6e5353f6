"""Building a sweep's configurations without measuring them."""

from typing import Any

from ckflow.deps.resolver import Consent
from ckflow.experiment.sweep import Sweep
from ckflow.measure.bench import Bench, Setup
from ckflow.measure.machine import open_machine
from ckflow.model.errors import BuildFailed
from ckflow.model.notices import log
from ckflow.model.target import find_targets
from ckflow.model.workspace import Workspace


def compile_sweep(workspace: Workspace, sweep: Sweep, consent: Consent) -> list[dict[str, Any]]:
    """A row for each distinct build."""
    configs, rows = sweep.configs(), []
    for target in find_targets(workspace, sweep.targets):
        with open_machine(workspace, target, consent) as machine:
            bench = Bench(sweep.program, machine, sweep.device, sweep.deps)
            setups = [bench.setup(config, sweep.method) for config in configs]
            distinct = {setup.recipe and setup.recipe.key: setup for setup in setups}
            rows += [{"target": machine.name, **_build(bench, setup)} for setup in distinct.values()]
    return rows


def _build(bench: Bench, setup: Setup) -> dict[str, Any]:
    if not setup.recipe:
        if setup.setting.offer and bench.program.hooks:
            log.info("the runner is built; the driver compiles %s's kernels when they run", bench.program.name)
            return {"status": "built", "binary": bench.machine.runner}
        return {"status": "nothing to build"}
    row = {"flags": " ".join(setup.recipe.flags)}
    try:
        built = bench.build(setup)
    except BuildFailed as failure:
        log.warning("%s\n%s", failure.message, failure.log.rstrip())
        return {**row, "status": failure.status}
    assert built
    status = "cached" if built.was_cached else "built"
    return {**row, "status": status, "build_s": built.seconds, "binary": built.binary or built.folder}
