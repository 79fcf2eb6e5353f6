"""Checking which libraries an observed run really loaded. A loader passes over a missing one, and takes the next."""

import os.path
import posixpath
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ckflow.build.elf import read_dynamic
from ckflow.build.libraries import is_for
from ckflow.deps.libraries import C_LIBRARY
from ckflow.reuse.inputs import Input, system_folder
from ckflow.reuse.observing import Seen
from ckflow.transport.link import Link
from ckflow.util.errors import InputError
from ckflow.util.hashing import hash_file

_LIBRARY = re.compile(r".+\.so(\.\d+)*")
_NOT_PRELOADED = re.compile(r"object '(.+)' from LD_PRELOAD cannot be preloaded \(cannot open shared")


class LoadedLibraries:
    """The libraries that one run used."""

    def __init__(self, seen: Seen, link: Link, inputs: Sequence[Input]) -> None:
        self._link, self._inputs = link, inputs
        self._missed = sorted(filter(_is_library, seen.missed))
        #: By their names, the paths of those that ckflow had sent or built, and the path of each other one.
        self._ours: dict[str, list[str]] = {}
        self._targets: dict[str, str] = {}
        for path in sorted(filter(_is_library, seen.used - seen.missed)):
            if self._is_in_cache(path):
                self._ours.setdefault(posixpath.basename(path), []).append(path)
            else:
                self._targets[posixpath.basename(path)] = path

    def passed_over(self, built: Collection[str]) -> list[str]:
        """A warning for each library that was given or `built`, where the run took another of its name."""
        whose = dict.fromkeys(built, "its build made")
        if not self._link.transport.is_local:
            whose |= {given.path.name: "you gave" for given in self._inputs if not _is_spare_driver(given)}
        warnings = []
        for name in sorted(whose.keys() & self._targets.keys() - self._ours.keys()):
            warnings.append(
                f"other library: it loaded {self._targets[name]}, and not the {name} that {whose[name]}. "
                "For that one, set LD_LIBRARY_PATH in the command."
            )
        return warnings

    def check_missed(self, folder: str, host_folder: Path, judged: Collection[str]) -> list[str]:
        """Warn of each library that a board's run looked for in vain where the host has it. Refuse if it took another.

        The working `folder` stands for `host_folder`. `judged` names those for which a build accepts the board's.
        """
        unsent: dict[str, list[str]] = {}
        for missed in [] if self._link.transport.is_local else self._missed:
            name, path = posixpath.basename(missed), self._on_host(missed, folder, host_folder)
            if name not in judged and path and not self._was_loaded(path, folder, host_folder):
                unsent.setdefault(name, []).append(str(path))
        warnings = []
        for name, paths in unsent.items():
            problem = f"it looked for {' or '.join(paths)}, which was not sent to {self._link.target.name}"
            fix = "Give the one that you mean to --input, and let the command name it by the same path."
            if name in self._targets or name in self._ours:
                raise InputError(f"{problem}, and loaded {self._targets.get(name, 'another')} instead.", fix)
            warnings.append(f"missing library: {problem}. {fix}")
        return warnings

    def _is_in_cache(self, path: str) -> bool:
        return path.startswith(f"{self._link.file_cache.root}/")

    def _on_host(self, missed: str, folder: str, host_folder: Path) -> Path | None:
        """The library that the same run would have found on the host, if the board could use it."""
        if missed.startswith(f"{self._link.file_cache.root}/scratch/"):
            path = Path(os.path.normpath(host_folder / posixpath.relpath(missed, folder)))
        elif self._is_in_cache(missed) or system_folder(missed):
            return None
        else:
            path = Path(missed)
        file = read_dynamic(path)
        return path if file and is_for(file, self._link) and not file.is_driver else None

    def _was_loaded(self, path: Path, folder: str, host_folder: Path) -> bool:
        """Whether the run found it in the place to which ckflow had sent it."""
        if path.name not in self._ours:
            return False
        for loaded in self._ours[path.name]:
            original = self._on_host(loaded, folder, host_folder)
            if original and hash_file(original) != hash_file(path):
                return False  # it took another of the user's copies
        given = [one.path for one in self._inputs if one.path.name == path.name and one.path.is_file()]
        return not given or hash_file(path) in map(hash_file, given)


def _is_spare_driver(given: Input) -> bool:
    """One that a RUNPATH leads to is meant only for a board that has none."""
    file = read_dynamic(given.path) if given.origin == "library" else None
    return bool(file and file.is_driver)


def _is_library(path: str) -> bool:
    name = posixpath.basename(path)
    return bool(_LIBRARY.fullmatch(name)) and not C_LIBRARY.fullmatch(name)


def preload_warnings(log: str) -> list[str]:
    """glibc's loader only complains of a missing preload, in a log that nobody reads after a run that worked."""
    names = dict.fromkeys(_NOT_PRELOADED.findall(log))
    return [f"missing library: it ran without {name}, which LD_PRELOAD names and the target lacks." for name in names]
