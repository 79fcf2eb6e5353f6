"""Running a package's detection and recording what it finds."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from ckflow.deps.env import Env, Found
from ckflow.deps.package import Package, detector_hash
from ckflow.deps.registry import Registry, stamp
from ckflow.deps.search import Search
from ckflow.loading.files import call_problem, defines_function, explain_exception, load_file
from ckflow.schema.templates import placeholders
from ckflow.util.errors import CkflowError, InputError, did_you_mean
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.notices import warn_once


def detect_package(package: Package, search: Search, registry: Registry) -> list[Env]:
    """Run a package's detection, and return the envs that it adds to the registry."""
    return [registry.add(env) for env in find_envs(package, search)]


def find_envs(package: Package, search: Search) -> list[Env]:
    """Run a package's detection, and record nothing."""
    try:
        found = list(_find(package, search))
    except (CkflowError, OSError):
        raise
    except (Exception, SystemExit) as error:
        raise CkflowError(f"{package.name} failed to detect: {explain_exception(error, package.folder)}") from error
    return [_complete(item, package, search) for item in found]


def _find(package: Package, search: Search) -> Iterable[Found]:
    if package.detect:
        return _run_detect(package.folder / package.detect, search)
    if defines_function(unnamed := package.folder / "detect.py", ["detect"]):
        warn_once(f"{unnamed} is never called. Add to package.yaml: detect: detect.py")
    return [
        Found(
            name=package.name,
            path=str(path),
            version=package.version,
            fingerprint=hash_file(path),
            variables={package.variable: str(path)} if package.variable else {},
        )
        for path in search.files(package.file)
    ]


def _run_detect(path: Path, search: Search) -> list[Found]:
    module = load_file(path)
    fix = "Write def detect(search), and yield a Found for each thing that it finds."
    if not hasattr(module, "detect"):
        close = [name for name in vars(module) if did_you_mean(name, ["detect"])]
        hint = f" Is '{close[0]}' misspelt?" if close else ""
        raise InputError(f"{path} has no function 'detect'.{hint}", fix)
    if problem := call_problem(module.detect, 1):
        raise InputError(f"{path}: cannot call detect: {problem}.", fix)
    result = module.detect(search)
    found = list(result) if isinstance(result, Iterable) else [result]
    for item in found:
        if not isinstance(item, Found):
            raise InputError(f"{path}: detect gave {repr(item)[:60]}, not a Found.", fix)
    return found


def _complete(found: Found, package: Package, search: Search) -> Env:
    layers = [*search.deps.values(), found]
    search_paths: dict[str, list[str]] = {}
    for layer in layers:
        for name, folders in layer.search_paths.items():
            search_paths[name] = folders + search_paths.get(name, [])
    # Watching its dependencies' files too makes an env stale when they are.
    watched = [path for env in search.deps.values() for path in (env.path, *env.watched)]
    found = msgspec.structs.replace(
        found,
        tags=tuple(dict.fromkeys([*(tag for tag in package.tags if not placeholders(tag)), *found.tags])),
        variables={name: value for layer in layers for name, value in layer.variables.items()},
        search_paths=search_paths,
        watched=(*found.watched, *watched),
        fingerprint=hash_of([layer.fingerprint for layer in layers]),
    )
    return Env(
        **msgspec.structs.asdict(found),
        package=package.name,
        target=search.link.target.name,
        stamp=stamp(found, search.link.transport),
        detector=detector_hash(package),
        deps={role: env.name for role, env in search.deps.items()},
    )
