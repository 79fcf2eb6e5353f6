"""Loading the Python files that programs and packages bring."""

import importlib
import sys
import traceback
from pathlib import Path
from types import ModuleType

from ckflow.model.errors import InputError
from ckflow.model.hashing import hash_of


def load_plugin(path: Path, version: str = "") -> ModuleType:
    """Import a file so that relative imports reach its own folder (.name) and those beside it (..folder)."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    outer = f"ckflow_plugin_{hash_of(str(path.parent), version)}"
    for name, folder in ((outer, path.parent.parent), (f"{outer}.own", path.parent)):
        sys.modules.setdefault(name, ModuleType(name)).__path__ = [str(folder)]
    try:
        return importlib.import_module(f"{outer}.own.{path.stem}")
    except Exception as error:
        raise InputError(f"cannot load {path}: {explain_exception(error, path.parent)}") from error


def explain_exception(error: Exception, folder: Path) -> str:
    """One line for an exception in a plugin: what it was, and the last place in the plugin's own files."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if folder in Path(frame.filename).parents]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
