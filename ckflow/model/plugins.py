"""Loading the Python files that programs and packages bring."""

import importlib
import importlib.abc
import inspect
import re
import sys
import traceback
from collections.abc import Iterable
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from ckflow.model.errors import InputError
from ckflow.model.hashing import hash_of
from ckflow.model.library import MOVED_FOLDERS, MOVED_MODULES, library_hash

#: The start of the name of every module that `load_plugin` imports.
PLUGIN_PREFIX = "ckflow_plugin_"


class _LibraryImporter(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Gives plugins the modules of ckflow/nn as they are on disk now, and under their names of release 0.1.0 too."""

    def __init__(self) -> None:
        self._loaded_hash = ""

    def prepare(self) -> None:
        """Join Python's import system, and have the library imported afresh if it has been edited.

        Otherwise a process that lives on, such as a notebook's, would run the old code under the new one's hash.
        """
        if self not in sys.meta_path:
            sys.meta_path.append(self)  # last, so that the user's own files come first
        current = library_hash()
        if self._loaded_hash not in ("", current):
            for name in list(sys.modules):
                if name.split(".")[:2] == ["ckflow", "nn"]:
                    del sys.modules[name]
            vars(sys.modules["ckflow"]).pop("nn", None)
        self._loaded_hash = current

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        outer, _, name = fullname.partition(".")
        if outer.startswith(PLUGIN_PREFIX) and (name in MOVED_MODULES or name in MOVED_FOLDERS):
            return ModuleSpec(fullname, self, is_package=name in MOVED_FOLDERS)
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__.partition(".")[2]
        if name in MOVED_MODULES:
            sys.modules[module.__name__] = importlib.import_module(MOVED_MODULES[name])


_library_importer = _LibraryImporter()


def load_plugin(path: Path, version: str = "") -> ModuleType:
    """Import a file so that relative imports reach its own folder (.name) and those beside it (..folder)."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    _library_importer.prepare()
    outer = f"{PLUGIN_PREFIX}{hash_of(str(path.parent), version)}"
    for name, folder in ((outer, path.parent.parent), (f"{outer}.own", path.parent)):
        sys.modules.setdefault(name, ModuleType(name)).__path__ = [str(folder)]
    try:
        return importlib.import_module(f"{outer}.own.{path.stem}")
    except Exception as error:
        raise InputError(f"cannot load {path}: {explain_exception(error, path.parent)}") from error


def call_problem(function: object, arguments: int) -> str:
    """Why ckflow cannot call a plugin's function with this many arguments. Empty if it can."""
    if not callable(function):
        return f"it is of type {type(function).__name__}, not a function"
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        return "it is async, so its body would not run"
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:
        return ""  # some built-in functions do not state theirs
    try:
        signature.bind(*[None] * arguments)
    except TypeError:
        return f"it takes ({', '.join(signature.parameters)})"
    return ""


def defines_function(path: Path, names: Iterable[str]) -> bool:
    """Whether a Python file exists and defines one of these functions at its top level. It is not run."""
    definition = rf"^(\xef\xbb\xbf)?def +({'|'.join(names)}) *\(".encode()
    return path.is_file() and re.search(definition, path.read_bytes(), re.MULTILINE) is not None


def explain_exception(error: Exception, folder: Path) -> str:
    """One line for an exception in a plugin: what it was, and the last place in the plugin's own files."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if folder in Path(frame.filename).parents]
    text = f"{type(error).__name__}: {error}"
    if frames:
        text += f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})"
    return text
