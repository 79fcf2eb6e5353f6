"""Plug-ins: what installed Python distributions add to ckflow through entry points. Its own come the same way."""

import functools
import importlib.metadata
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from ckflow.util.errors import CkflowError, InputError, did_you_mean
from ckflow.util.hashing import hash_file, hash_of
from ckflow.util.notices import warn_once

OWN_DISTRIBUTION = "ckflow"
Loaded = TypeVar("Loaded")


class BrokenPluginError(InputError):
    """A plug-in cannot be imported, or is not what its group asks for."""


@dataclass(frozen=True)
class Plugin:
    """One entry point. Nothing of it has been imported."""

    entry: importlib.metadata.EntryPoint
    distribution: str
    version: str

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def is_bundled(self) -> bool:
        return self.distribution == OWN_DISTRIBUTION

    def code_hash(self) -> str:
        """A hash of the Python package that holds it. Its version alone would miss an edit after `pip install -e`."""
        spec = importlib.util.find_spec(self.entry.module.partition(".")[0])
        assert spec
        if spec.submodule_search_locations is None:
            return hash_file(Path(str(spec.origin)))
        hashes = {}
        for folder in map(Path, spec.submodule_search_locations):
            for name, path in code_files(folder).items():
                hashes[name] = hash_file(path)
        return hash_of(hashes)


def code_files(folder: Path) -> dict[str, Path]:
    """A package's files by relative name, without compiled Python, or the hidden files and backups of editors."""
    files = {}
    for path in sorted(folder.rglob("[!.]*[!~]")):
        if path.parent.name != "__pycache__" and path.is_file():
            files[str(path.relative_to(folder))] = path
    return files


@functools.cache
def _installed() -> importlib.metadata.EntryPoints:
    """Read once, because that opens a file of every installed distribution."""
    found = importlib.metadata.entry_points()
    return importlib.metadata.EntryPoints(
        entry for group in found.groups if group.startswith("ckflow.") for entry in found.select(group=group)
    )


class PluginGroup(Generic[Loaded]):
    """One kind of plug-in. Each is imported only when it is asked for, so a broken one costs the others nothing."""

    def __init__(self, group: str, noun: str, check: Callable[[object], Loaded]) -> None:
        """`check` is given what an entry point names. It raises TypeError, with the cause, if that will not do."""
        self.group, self.noun, self._check = group, noun, check

    @functools.cached_property
    def plugins(self) -> list[Plugin]:
        """ckflow's own first."""
        plugins = []
        for entry in _installed().select(group=self.group):
            assert entry.dist
            plugins.append(Plugin(entry, entry.dist.name, entry.dist.version))
        if not any(plugin.is_bundled for plugin in plugins):
            raise CkflowError(
                f"ckflow's own entry points in {self.group} are not installed.",
                "Install it again. In a checkout: pip install -e .",
            )
        return sorted(plugins, key=lambda plugin: (not plugin.is_bundled, plugin.distribution))

    def names(self) -> list[str]:
        """The names of all, whether they work or not."""
        return list(dict.fromkeys(plugin.name for plugin in self.plugins))

    def plugin(self, name: str) -> Plugin:
        """The one with this name. ckflow's own keep their names, and no guess is made between two others."""
        namesakes = [plugin for plugin in self.plugins if plugin.name == name]
        if not namesakes:
            raise InputError(
                f"there is no {self.noun} '{name}'.{did_you_mean(name, self.names())}",
                f"There are: {', '.join(self.names())}",
            )
        first, *others = namesakes
        if others and not first.is_bundled:
            raise BrokenPluginError(
                f"{first.distribution} and {others[0].distribution} both add the {self.noun} '{name}'.",
                "Uninstall one of them.",
            )
        for other in others:
            warn_once(f"the {self.noun} '{name}' of {other.distribution} is not used: ckflow has one of that name.")
        return first

    def load(self, plugin: Plugin) -> Loaded:
        """What a plug-in names."""
        try:
            return self._check(plugin.entry.load())
        except (Exception, SystemExit) as error:
            raise BrokenPluginError(
                f"the {self.noun} '{plugin.name}' of {plugin.distribution} is broken: {type(error).__name__}: {error}",
                f"Mend it, or remove it: pip uninstall {plugin.distribution}",
            ) from error

    def get(self, name: str) -> Loaded:
        """What the plug-in with this name offers. If it is unknown or broken, an error."""
        return self.load(self.plugin(name))

    def working(self) -> dict[str, Loaded]:
        """What each offers, by name. A broken one is left out, with one warning."""
        loaded = {}
        for name in self.names():
            try:
                loaded[name] = self.get(name)
            except BrokenPluginError as error:
                warn_once(f"{error.message} {error.fix}")
        return loaded
