"""Examining a workspace and its targets."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from shlex import quote

import msgspec

from ckflow.build.tools import C_COMPILER, build_tool
from ckflow.deps.env import Env, shell_text
from ckflow.deps.package import read_package
from ckflow.deps.registry import stamp
from ckflow.deps.resolver import Resolver
from ckflow.measure.locked_target import open_resolver
from ckflow.opencl import execution
from ckflow.opencl.probing import Prober
from ckflow.opencl.selection import available_devices
from ckflow.schema.program_file import read_program
from ckflow.schema.target import LOCAL, Target, find_targets, read_target
from ckflow.store.experiments import Store
from ckflow.store.points import read_point
from ckflow.sweep.request import Request
from ckflow.sweep.sweep import make_sweep
from ckflow.util.errors import CkflowError
from ckflow.util.notices import count
from ckflow.util.workspace import Workspace

LEAST_FREE_MB = 50


@dataclass(frozen=True)
class Finding:
    """One line of `ckflow check`."""

    what: str
    state: str
    #: Empty where all is well.
    fix: str = ""


def _attempt(what: str, examine: Callable[[], object], fix: str) -> Finding:
    try:
        state = examine()
    except CkflowError as error:
        return Finding(what, error.message, " ".join(error.fix.split()) or fix)
    except (OSError, msgspec.DecodeError) as error:
        return Finding(what, str(error), fix)
    return Finding(what, state if isinstance(state, str) else "ok")


def examine(workspace: Workspace, targets: Sequence[str]) -> Iterator[Finding]:
    """With no targets named, all of them."""
    for what, folder in (("workspace", workspace.root), ("cache", workspace.cache)):
        yield _attempt(what, partial(_room, folder), f"Mend that, or set CKFLOW_{what.upper()} to another folder.")
    readers: dict[str, Callable[[Path], object]] = {
        "programs/*/program.yaml": lambda path: read_program(path.parent),
        "packages/*/package.yaml": lambda path: read_package(path.parent),
        "experiments/*.y*ml": lambda path: make_sweep(workspace, Request(program=str(path))),
        "targets/*.yaml": read_target,
        "env/*/meta.json": lambda path: msgspec.json.decode(path.read_bytes(), type=Env),
    }
    for pattern, read in readers.items():
        paths, kind = sorted(workspace.root.glob(pattern)), pattern.partition("/")[0]
        fix = "Delete its folder, and run: ckflow detect" if kind == "env" else "Edit the file."
        yield from _files(kind, "file", [partial(read, path) for path in paths], fix)
    points = [partial(read_point, path) for stored in Store(workspace).all() for path in stored.files()]
    yield from _files("points", "point", points, "Restore it, or delete it. A run with the same -e measures it again.")
    names = targets or [LOCAL, *(path.stem for path in sorted(workspace.root.glob("targets/*.yaml")))]
    for name in names:
        found: list[Finding] = []
        overall = _attempt(f"target {name}", partial(_targets, workspace, name, found), "Mend that, and check again.")
        yield from [overall, *found]


def _room(folder: Path) -> str:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder):
        free = shutil.disk_usage(folder).free >> 20
    if free < LEAST_FREE_MB:
        raise CkflowError(f"the disk of {folder} has only {free} MB free.", "Free some. For the cache: ckflow clean")
    return f"{folder}, with {free:,} MB free"


def _files(kind: str, noun: str, reads: Sequence[Callable[[], object]], fix: str) -> list[Finding]:
    faults = [finding for read in reads if (finding := _attempt(kind, read, fix)).fix]
    if faults or not reads:
        return faults
    return [Finding(kind, f"{count(len(reads), noun)} read")]


def _targets(workspace: Workspace, name: str, found: list[Finding]) -> str:
    for target in find_targets(workspace, [name]):
        with open_resolver(workspace, target) as resolver:
            compiler = resolver.resolve(C_COMPILER)
            found += _envs(resolver, target, compiler)
    return f"answers, and builds with {compiler.name}"


def _envs(resolver: Resolver, target: Target, compiler: Env) -> Iterator[Finding]:
    for env in resolver.registry.all():
        if env.target != target.name:
            continue
        if stamp(env, resolver.link.transport) != env.stamp:
            again = f"ckflow detect --path {quote(env.path)} -t {quote(target.name)}"
            fix = f"Run: {again}, or: ckflow remove env {quote(env.name)}"
            yield Finding(f"env {env.name}", f"its files changed or vanished: {env.path}", fix)
            continue
        for available in available_devices([env]):
            runner = build_tool(execution.SOURCES, compiler, resolver.link, resolver.host, loads_libraries=True)
            fault = Prober(resolver.link, runner, env.path, shell_text([env])).fault(available.device)
            fix = f"Mend the driver, then run: ckflow detect opencl -t {quote(target.name)}"
            what = f"device {available.device.name}"
            yield Finding(what, fault.message, fix) if fault else Finding(what, "builds and runs a kernel")
