"""Giving each program's hooks the user's modules that a new process would give them.

Python keeps one module of a name for as long as it runs. A notebook, a worker or a sweep over commits would
otherwise run a module from before an edit, or another program's, under the digest of the present file.
"""

import contextlib
import functools
import importlib.machinery
import os
import site
import sys
import threading
import weakref
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from ckflow.loading import LOADED_PREFIX, imported_names
from ckflow.loading.library import LIBRARY
from ckflow.loading.plugins import outside_plugins, refuse_if_edited
from ckflow.util.errors import CkflowError

STANDARD_LIBRARY = f"{Path(os.__file__).parent}/"
Modules = dict[str, ModuleType]


class _Process:
    """What the hooks of all programs share."""

    turn = threading.Condition()
    #: Whose hooks are running, and in which threads.
    owner: "UserImports | None" = None
    threads: ClassVar[set[int]] = set()
    #: What hooks have left in sys.modules and sys.path, for the functions that they hand back.
    modules: ClassVar[weakref.WeakSet[ModuleType]] = weakref.WeakSet()
    path: ClassVar[list[str]] = []


class UserImports:
    """The user's modules that one version of a program's hooks has imported, and what it has added to sys.path."""

    def __init__(self, sources: Iterable[Path]) -> None:
        """`sources` are the program's Python files."""
        self._names = top_names(path for path in sources if not path.is_relative_to(LIBRARY))
        # With sys or importlib, any name may come to mean a module of the user's.
        self._is_needed = bool(self._names & {"sys", "importlib"}) or not all(map(_is_library, self._names))
        self._modules: Modules = {}
        self._path_start: list[str] = []
        self._path_end: list[str] = []
        self._noted: set[Path] = set()
        self._swap = contextlib.ExitStack()

    @contextlib.contextmanager
    def in_effect(self, note_read: Callable[[Path], None]) -> Iterator[None]:
        """Let hooks run. `note_read` is given the files that they use though Python may not open them again."""
        thread = threading.get_ident()
        if not self._is_needed or thread in _Process.threads:
            yield
            return
        with _Process.turn:
            _Process.turn.wait_for(lambda: _Process.owner in (None, self))
            if not _Process.owner:
                self._swap.enter_context(self._own_path())
                self._swap.enter_context(self._own_modules())
            _Process.owner = self
            _Process.threads.add(thread)
        try:
            yield
        finally:
            with _Process.turn:
                _Process.threads.remove(thread)
                if not _Process.threads:
                    _Process.owner = None
                    _Process.turn.notify_all()
                    self._swap.close()
                self._check_lasting(note_read)

    @contextlib.contextmanager
    def _own_path(self) -> Iterator[None]:
        for entry in _Process.path:
            if entry in sys.path:
                sys.path.remove(entry)
        outer = Counter(sys.path)
        sys.path[:] = [*self._path_start, *sys.path, *self._path_end]
        yield
        added = _Process.path = list((Counter(sys.path) - outer).elements())
        last = max((place for place, entry in enumerate(sys.path) if entry not in added), default=0)
        self._path_start = [entry for entry in sys.path[:last] if entry in added]
        self._path_end = [entry for entry in sys.path[last:] if entry in added]

    @contextlib.contextmanager
    def _own_modules(self) -> Iterator[None]:
        others = _renewable_modules()
        for name in others:
            sys.modules.pop(name, None)
        sys.modules.update(self._modules)
        # Compiled Python is dated to the second, so it would outlive a quick edit.
        writes_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        yield
        sys.dont_write_bytecode = writes_none
        own = _renewable_modules()
        self._names |= top_names(_files(own[name] for name in own.keys() - self._modules.keys()))
        self._modules = own
        callers = {name: module for name, module in others.items() if module not in _Process.modules}
        _Process.modules.update(own.values())
        for name in own:
            if name.partition(".")[0] in callers:
                sys.modules.pop(name, None)
        sys.modules.update(callers)

    def _check_lasting(self, note_read: Callable[[Path], None]) -> None:
        """Refuse a module that cannot be imported again, if it is not the one that a new process would get."""
        for name, modules in _user_packages().items():
            files = _files(modules.values())
            if name not in self._names or _is_renewable(name, files):
                continue
            refuse_if_edited(files, f"the module {name}")
            found = importlib.machinery.PathFinder.find_spec(name)
            if found and found.origin and not {*map(os.path.realpath, files)} & {os.path.realpath(found.origin)}:
                raise CkflowError(
                    f"the hooks import {found.origin}, but this process has another module {name}: {files[0]}.",
                    "Give one of them another name, or measure each in a process of its own.",
                )
            for path in set(files) - self._noted:
                note_read(path)
            self._noted.update(files)


@functools.cache
def site_folders() -> tuple[str, ...]:
    """The folders of installed libraries."""
    return tuple(f"{folder}/" for folder in [*site.getsitepackages(), site.getusersitepackages()])


def top_names(sources: Iterable[Path]) -> set[str]:
    """The first part of each name that some Python files import."""
    texts = [path.read_bytes() for path in sources if path.is_file()]
    return {name.partition(".")[0] for text in texts for name in imported_names(text)}


@functools.cache
def _is_reserved(name: str) -> bool:
    """Whether it is Python's, ckflow's or a plug-in's, each of which is accounted for in its own way."""
    if name in ("", "ckflow", "__main__", "__mp_main__") or name in sys.stdlib_module_names:
        return True
    return name.startswith(LOADED_PREFIX) or any(name in plugin.top_modules for plugin in outside_plugins())


def _is_library(name: str) -> bool:
    if _is_reserved(name):
        return True
    found = importlib.machinery.PathFinder.find_spec(name)
    return bool(found and found.origin and found.origin.startswith(site_folders()))


def _user_packages() -> dict[str, Modules]:
    """The user's modules that are imported, by the first part of their names."""
    libraries = (STANDARD_LIBRARY, *site_folders())
    packages: dict[str, Modules] = defaultdict(dict)
    for name, module in sys.modules.copy().items():
        top = name.partition(".")[0]
        if not _is_reserved(top) and issubclass(type(module), ModuleType):
            packages[top][name] = module
    users = {}
    for name, modules in packages.items():
        first = next(filter(None, map(_file_of, modules.values())), "")
        if first and not first.startswith(libraries):
            users[name] = modules
    return users


def _renewable_modules() -> Modules:
    renewable: Modules = {}
    for name, modules in _user_packages().items():
        if _is_renewable(name, _files(modules.values())):
            renewable |= modules
    return renewable


def _is_renewable(name: str, files: list[Path]) -> bool:
    """Compiled code cannot be imported twice, and what pip has installed may be in use by ckflow itself."""
    return all(path.suffix == ".py" for path in files) and not _is_installed(name, files[0])


@functools.cache
def _is_installed(name: str, file: Path) -> bool:
    top = next((folder for folder in file.parents if folder.name == name), file)
    return any(top.parent.glob("*.dist-info"))


def _files(modules: Iterable[ModuleType]) -> list[Path]:
    return [Path(file) for file in map(_file_of, modules) if file]


def _file_of(module: ModuleType) -> str:
    # Asking a lazy module in the usual way would load it.
    file = object.__getattribute__(module, "__dict__").get("__file__")
    return file if isinstance(file, str) else ""
