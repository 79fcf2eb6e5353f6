"""Plug-ins: what installed Python distributions add to ckflow through entry points. Its own come the same way."""

import contextlib
import functools
import importlib.metadata
import importlib.util
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Protocol, TypeVar

from ckflow.loading import imported_names
from ckflow.util.errors import CkflowError, InputError, did_you_mean
from ckflow.util.hashing import hash_file, hash_files
from ckflow.util.notices import warn_once

OWN_DISTRIBUTION = "ckflow"
_PREFIX = "ckflow."
Loaded = TypeVar("Loaded")
#: When each module that cannot be imported again had last changed, as this process first saw it.
_first_seen: dict[Path, int] = {}
_importing = threading.RLock()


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
    def kind(self) -> str:
        """Its group's short name, such as suites."""
        return self.entry.group.removeprefix(_PREFIX)

    @property
    def is_bundled(self) -> bool:
        return self.distribution == OWN_DISTRIBUTION

    @functools.cached_property
    def top_modules(self) -> list[str]:
        """The top-level modules and packages of its distribution."""
        distribution = self.entry.dist
        assert distribution
        # An editable install lists none of its files, so the other two sources are needed as well.
        listed = (distribution.read_text("top_level.txt") or "").split()
        for entry in distribution.entry_points:
            if entry.group.startswith(_PREFIX) and entry.pattern.match(entry.value):
                listed.append(entry.module)
        listed += [file.parts[0] for file in distribution.files or [] if file.suffix in (".py", ".so")]
        names = {name.partition(".")[0] for name in listed}
        return sorted(name for name in names if name.isidentifier() and not name.startswith("__"))

    def places(self) -> list[tuple[str, Path]]:
        """The file or folders of each of those."""
        places = []
        for module in self.top_modules:
            spec = importlib.util.find_spec(module)
            if spec and spec.submodule_search_locations is not None:
                places += [(module, Path(folder).resolve()) for folder in spec.submodule_search_locations]
            elif spec and spec.has_location:
                places.append((module, Path(str(spec.origin)).resolve()))
        return places

    def files(self) -> dict[str, Path]:
        """The files in those places, by name."""
        files: dict[str, Path] = {}
        for module, place in self.places():
            if place.is_dir():
                files |= {f"{module}/{name}": path for name, path in code_files(place).items()}
            else:
                files[module] = place
        return files

    def code_hash(self) -> str:
        """A hash of its distribution's files. The version alone would miss an edit after `pip install -e`."""
        files = self.files()
        if not self.is_bundled:
            refuse_if_edited(files.values(), f"the plug-in {self.distribution}")
        return hash_files(files)


def code_files(folder: Path) -> dict[str, Path]:
    """A package's files by relative name, without compiled Python, or the hidden files and backups of editors."""
    files = {}
    for path in sorted(folder.rglob("[!.]*")):
        if path.parent.name != "__pycache__" and not path.name.endswith("~") and path.is_file():
            files[str(path.relative_to(folder))] = path
    return files


def refuse_if_edited(files: Iterable[Path], what: str) -> None:
    """A process that lives on, such as a notebook's, would run the old code under the new one's hash."""
    if _has_changed_since_first_seen(files):
        raise CkflowError(
            f"this process is out of date: {what} has changed since it started.", "Start Python, or the worker, again."
        )


def _has_changed_since_first_seen(files: Iterable[Path]) -> bool:
    has_changed = False
    for path in files:
        if path.suffix in (".py", ".so"):
            changed_at = path.stat().st_mtime_ns if path.exists() else 0
            has_changed |= _first_seen.setdefault(path, changed_at) != changed_at
    return has_changed


@functools.cache
def installed_plugins() -> list[Plugin]:
    """Every plug-in, ckflow's own first. Read once, because that opens a file of every installed distribution."""
    found = importlib.metadata.entry_points()
    metadata_of = functools.cache(lambda distribution: distribution.metadata)
    plugins = []
    for group in found.groups:
        if group.startswith(_PREFIX):
            for entry in found.select(group=group):
                metadata = metadata_of(entry.dist)
                plugins.append(Plugin(entry, str(metadata["Name"]), str(metadata["Version"])))
    for name in {plugin.distribution for plugin in plugins if not plugin.is_bundled}:
        versions = sorted({one.version for one in importlib.metadata.distributions(name=name)})
        if len(versions) > 1:  # as `pip install --target --upgrade` leaves them
            warn_once(f"the plug-in {name} is installed as {' and '.join(versions)}, so its version may be misnamed.")
    return sorted(plugins, key=lambda plugin: (not plugin.is_bundled, plugin.distribution, plugin.kind, plugin.name))


def outside_plugins() -> list[Plugin]:
    """Those that are not bundled. One whose files cannot be found cannot be loaded either, and costs one warning."""
    plugins = []
    for plugin in installed_plugins():
        if plugin.is_bundled:
            continue
        try:
            plugin.places()
        except Exception as error:
            warn_once(
                f"the files of the plug-in {plugin.distribution} cannot be found: {one_line(error)}. "
                f"Mend it, or remove it: pip uninstall {plugin.distribution}"
            )
        else:
            plugins.append(plugin)
    return plugins


def one_line(error: BaseException) -> str:
    """An exception in a plug-in, for a message that names the plug-in."""
    said = error.message if isinstance(error, CkflowError) else f"{type(error).__name__}: {error}"
    return " ".join(said.split()).rstrip(".")


class PluginGroup(Generic[Loaded]):
    """One kind of plug-in. Each is imported only when it is asked for, so a broken one costs the others nothing.

    A group names itself in the entry points `ckflow.groups`, by which `ckflow show plugins` finds it.
    """

    def __init__(self, group: str, noun: str, check: Callable[[object], Loaded]) -> None:
        """`check` is given what an entry point names. It raises TypeError, with the cause, if that will not do."""
        self.group, self.noun, self._check = group, noun, check

    @property
    def plugins(self) -> list[Plugin]:
        """ckflow's own first."""
        plugins = [plugin for plugin in installed_plugins() if plugin.entry.group == self.group]
        if not any(plugin.is_bundled for plugin in plugins):
            raise CkflowError(
                f"ckflow's own entry points in {self.group} are not installed.",
                "Install it again. In a checkout: pip install -e .",
            )
        return plugins

    def names(self) -> list[str]:
        """The names of all, whether they work or not."""
        return list(dict.fromkeys(plugin.name for plugin in self.plugins))

    def plugin(self, name: str) -> Plugin:
        """The one with this name."""
        namesakes = [plugin for plugin in self.plugins if plugin.name == name]
        if not namesakes:
            raise InputError(
                f"there is no {self.noun} '{name}'.{did_you_mean(name, self.names())}",
                f"There are: {', '.join(self.names())}",
            )
        for plugin in namesakes:
            if clash := self._clash(plugin, name, namesakes):
                if not namesakes[0].is_bundled:
                    raise clash
                _warn(clash)
        return namesakes[0]

    def _clash(self, plugin: Plugin, name: str, namesakes: Sequence[Plugin]) -> BrokenPluginError | None:
        """ckflow's own keep their names, and no guess is made between two others."""
        if len(namesakes) == 1 or plugin.is_bundled:
            return None
        if namesakes[0].is_bundled:
            return BrokenPluginError(
                f"{self.title(plugin, name)} is not used: ckflow has one of that name.", "Give it another name."
            )
        return BrokenPluginError(
            f"{namesakes[0].distribution} and {namesakes[1].distribution} both add the {self.noun} '{name}'.",
            "Uninstall one of them.",
        )

    def title(self, plugin: Plugin, name: str = "") -> str:
        """What messages call a plug-in."""
        return f"the {self.noun} '{name or plugin.name}' of {plugin.distribution}"

    def load(self, plugin: Plugin) -> Loaded:
        """What a plug-in names."""
        with self._blaming(plugin):
            if not plugin.entry.pattern.match(plugin.entry.value):
                raise ValueError(f"'{plugin.entry.value}' is not of the form package.module:name")
            if plugin.is_bundled:
                return self._check(plugin.entry.load())
            _has_changed_since_first_seen(plugin.files().values())  # notes the code that is about to be imported
            # A greeting that it prints must not land in ckflow's JSON.
            with _importing, contextlib.redirect_stdout(sys.stderr):
                return self._check(plugin.entry.load())

    @contextlib.contextmanager
    def _blaming(self, plugin: Plugin, name: str = "") -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise BrokenPluginError(
                f"{self.title(plugin, name)} is broken: {one_line(error)}.",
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
                _warn(error)
        return loaded

    def faults(self, plugin: Plugin) -> list[BrokenPluginError]:
        """Why a plug-in, or a part of it, cannot be used."""
        namesakes = [other for other in self.plugins if other.name == plugin.name]
        if clash := self._clash(plugin, plugin.name, namesakes):
            return [clash]
        try:
            self.load(plugin)
        except BrokenPluginError as error:
            return [error]
        return []


class _Named(Protocol):
    @property
    def name(self) -> str: ...


class FolderGroup(PluginGroup[list[Path]]):
    """A group whose entry points each name a Python package. Its sub-folders that have a certain file are the items."""

    def __init__(
        self, group: str, noun: str, file: str, read: Callable[[Path], _Named], listed_name: Callable[[Path], str]
    ) -> None:
        """`read` raises an error for a broken folder. `listed_name` names a bundled one, and may be quicker."""
        super().__init__(group, noun, self._sub_folders)
        self._file, self._listed_name = file, listed_name
        self._read_name = functools.cache(lambda folder, _content: read(folder).name)

    def _sub_folders(self, package: object) -> list[Path]:
        if not isinstance(package, ModuleType) or not hasattr(package, "__path__"):
            raise TypeError("it must name a Python package")
        folders = []
        for root in dict.fromkeys(package.__path__):
            folders += [path.parent.resolve() for path in sorted(Path(root).glob(f"*/{self._file}"))]
        if not folders:
            raise TypeError(f"{package.__name__} has no sub-folder with a {self._file}")
        return folders

    def title(self, plugin: Plugin, name: str = "") -> str:
        if name:
            return super().title(plugin, name)
        return f"the plug-in '{plugin.name}' of {plugin.distribution} for {self.noun}s"

    def folders(self) -> dict[str, Path]:
        """Every item's folder, by name. A broken one is left out, with one warning."""
        folders, faults = self._survey()
        for _, fault in faults:
            _warn(fault)
        return folders

    def faults(self, plugin: Plugin) -> list[BrokenPluginError]:
        return [fault for culprit, fault in self._survey()[1] if culprit is plugin]

    def _survey(self) -> tuple[dict[str, Path], list[tuple[Plugin, BrokenPluginError]]]:
        offers: dict[str, list[tuple[Plugin, Path]]] = defaultdict(list)
        faults = []
        for plugin in self.plugins:
            try:
                own_folders = self.load(plugin)
            except BrokenPluginError as error:
                faults.append((plugin, error))
                continue
            for folder in own_folders:
                try:
                    offers[self._name_of(plugin, folder)].append((plugin, folder))
                except BrokenPluginError as error:
                    faults.append((plugin, error))
        folders = {}
        for name, offered in offers.items():
            namesakes = [plugin for plugin, _ in offered]
            for plugin, folder in offered:
                if clash := self._clash(plugin, name, namesakes):
                    faults.append((plugin, clash))
                else:
                    folders[name] = folder
        return folders, faults

    def _name_of(self, plugin: Plugin, folder: Path) -> str:
        with self._blaming(plugin, folder.name):
            if plugin.is_bundled:
                return self._listed_name(folder)
            return self._read_name(folder, hash_file(folder / self._file))


def _warn(error: BrokenPluginError) -> None:
    warn_once(f"{error.message} {error.fix}")


def _check_group(offered: object) -> PluginGroup[Any]:
    if not isinstance(offered, PluginGroup):
        raise TypeError("it must name a PluginGroup")
    return offered


GROUPS = PluginGroup("ckflow.groups", "group of plug-ins", _check_group)


def examine_plugins() -> list[tuple[Plugin, list[BrokenPluginError]]]:
    """Every plug-in, with its faults, each of which is also a warning. This imports them all."""
    groups = {group.group: group for group in [GROUPS, *GROUPS.working().values()]}
    examined = []
    for plugin in installed_plugins():
        name = plugin.entry.group
        if name in groups:
            faults = groups[name].faults(plugin)
        else:
            message = f"'{plugin.name}' of {plugin.distribution} is not used: there is no group {name}."
            hint = did_you_mean(plugin.kind, [known.removeprefix(_PREFIX) for known in groups])
            faults = [BrokenPluginError(message + hint, f"There are: {', '.join(groups)}")]
        for fault in faults:
            _warn(fault)
        examined.append((plugin, faults))
    return examined


def plugins_reached(modules: Sequence[Path]) -> list[Plugin]:
    """A plug-in for each outside distribution that holds one of these Python files, or that one of them imports.

    The distribution's whole code counts, since a module that has been imported already is not seen to be read.
    """
    outside = {plugin.distribution: plugin for plugin in outside_plugins()}
    reached = []
    for plugin in outside.values():
        places = {place for _, place in plugin.places()}
        for module in modules:
            if places.intersection(module.resolve().parents) or _imports_any(module, plugin.top_modules):
                reached.append(plugin)
                break
    return reached


def _imports_any(path: Path, top_modules: Sequence[str]) -> bool:
    """Whether a Python file imports from these, by a statement or by a name in quotes."""
    text = path.read_bytes()
    if not any(name.encode() in text for name in top_modules):
        return False  # spares the parsing
    return any(name.partition(".")[0] in top_modules for name in imported_names(text))
