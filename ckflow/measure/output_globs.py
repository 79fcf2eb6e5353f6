"""Finding the files on a target that globs match. Matching happens on the host, so no shell sees a glob."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from glob import has_magic
from pathlib import PurePosixPath
from shlex import join

from ckflow.board.inspection import Inspector
from ckflow.measure.locked_target import LockedTarget

MAX_SEARCHED = 20_000
#: A glob, and those of its parts that are still to be matched below some path.
_Rest = tuple[str, tuple[str, ...]]


class TooManyNamesError(Exception):
    """The globs lead to more than MAX_SEARCHED files and folders."""


def find_files(locked: LockedTarget, folder: str, globs: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each glob, the stamps of its files by their paths within `folder`. A folder stands for all that it holds."""
    # A new inspector, because the shared one remembers listings.
    inspector = Inspector(locked.link, locked.stopwatch.path)
    found: dict[str, dict[str, str]] = {glob: {} for glob in globs}
    level: dict[str, set[_Rest]] = defaultdict(set)
    for glob in globs:
        _descend(level, folder, (glob, PurePosixPath(glob).parts))
    searched = 0
    while level:
        searched += len(level)
        if searched > MAX_SEARCHED:
            raise TooManyNamesError
        folders = {}
        for path, state in inspector.stamps(level).items():
            if state.stamp[0] == "d":
                folders[path] = level[path]
            elif state.stamp[0] in "fF":
                for glob, parts in level[path]:
                    if parts in ((), ("**",)):
                        found[glob][path.removeprefix(f"{folder}/")] = state.stamp
        links = links_among(locked, list(folders))
        level = defaultdict(set)
        for path, state in inspector.states(folders).items():
            names = [name for name in state.names if name not in (".", "..")]
            for rest in folders[path]:
                # A link may lead back to a folder above it.
                if rest[1][:1] != ("**",) or path not in links:
                    _match_entries(level, path, names, rest)
    return found


def _descend(level: dict[str, set[_Rest]], path: str, rest: _Rest) -> None:
    """Note that `rest` is to be matched below a path. Parts without wildcards need no listing."""
    glob, parts = rest
    while parts and not has_magic(parts[0]):
        path, parts = f"{path}/{parts[0]}", parts[1:]
    level[path].add((glob, parts))


def _match_entries(level: dict[str, set[_Rest]], folder: str, names: Sequence[str], rest: _Rest) -> None:
    glob, parts = rest
    parts = parts or ("**",)
    if parts[0] == "**" and parts[1:]:
        _match_entries(level, folder, names, (glob, parts[1:]))
    for name in names:
        if name.startswith(".") and not parts[0].startswith("."):
            continue
        if parts[0] == "**":
            level[f"{folder}/{name}"].add((glob, parts))
        elif fnmatchcase(name, parts[0]):
            _descend(level, f"{folder}/{name}", (glob, parts[1:]))


def links_among(locked: LockedTarget, paths: Sequence[str]) -> set[str]:
    """Those of the target's paths that are symbolic links."""
    if not paths:
        return set()
    script = f'for path in {join(paths)}; do if [ -L "$path" ]; then echo link; else echo other; fi; done'
    kinds = locked.link.file_cache.must(script, f"look at the files of {locked.name}").split()
    return {path for path, kind in zip(paths, kinds, strict=True) if kind == "link"}
