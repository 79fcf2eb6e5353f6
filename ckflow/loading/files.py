"""Loading the Python files that programs and packages bring."""

import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

from ckflow.loading import LOADED_PREFIX
from ckflow.loading.library import forget_edited_library
from ckflow.loading.plugins import outside_plugins
from ckflow.util.errors import InputError
from ckflow.util.hashing import hash_of


def load_file(path: Path, version: str = "") -> ModuleType:
    """Import a file so that relative imports reach its own folder (.name) and those beside it (..folder)."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    forget_edited_library()
    outer = f"{LOADED_PREFIX}{hash_of(str(path.parent), version)}"
    for name, folder in ((outer, path.parent.parent), (f"{outer}.own", path.parent)):
        sys.modules.setdefault(name, ModuleType(name)).__path__ = [str(folder)]
    try:
        return importlib.import_module(f"{outer}.own.{path.stem}")
    except (Exception, SystemExit) as error:
        raise InputError(f"cannot load {path}: {explain_exception(error, path.parent)}") from error


def forget_loaded_files() -> None:
    """Have `load_file` run each file again."""
    for name in [name for name in sys.modules if name.startswith(LOADED_PREFIX)]:
        del sys.modules[name]


def call_problem(function: object, arguments: int) -> str:
    """Why ckflow cannot call a loaded function with this many arguments. Empty if it can."""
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


def explain_exception(error: BaseException, folder: Path) -> str:
    """One line for an exception in loaded code: what it was, and the last place in `folder` or in a plug-in."""
    text = f"{type(error).__name__}: {error}"
    owners = {place: plugin.distribution for plugin in outside_plugins() for _, place in plugin.places()}
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        path = Path(frame.filename)
        if folder in path.parents:
            return f"{text} ({path.name}, line {frame.lineno})"
        for place, distribution in owners.items():
            if path.resolve().is_relative_to(place):
                return f"{text} ({path.name}, line {frame.lineno}, in the plug-in {distribution})"
    return text
