"""Building a sweep's configurations without measuring them."""

from typing import Any

from ckflow.deps.resolver import Consent
from ckflow.experiment.sweep import Sweep
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.measure.locked_target import lock_target
from ckflow.model.errors import BuildFailed
from ckflow.model.notices import log
from ckflow.model.target import find_targets
from ckflow.model.workspace import Workspace


def compile_sweep(workspace: Workspace, sweep: Sweep, consent: Consent) -> list[dict[str, Any]]:
    """A row for each distinct build."""
    configs, rows = sweep.configs(), []
    spec = sweep.spec()
    for target in find_targets(workspace, sweep.targets):
        with lock_target(workspace, target, consent) as locked:
            bound = BoundProgram(spec.program, locked, spec.device, spec.deps)
            resolved_configs = [bound.resolve(config, sweep.method) for config in configs]
            distinct = {resolved.recipe and resolved.recipe.key: resolved for resolved in resolved_configs}
            rows += [{"target": locked.name, **_build(bound, resolved)} for resolved in distinct.values()]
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
