"""The import paths of earlier releases."""

import importlib
import re
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import CodeType, ModuleType

from ckflow.loading import LOADED_PREFIX, imported_names

#: Hooks and packages imported these before `ckflow.hooks` and `ckflow.detect` held their names.
_MOVED = {
    "ckflow.model.abi": "ckflow.util.abi",
    "ckflow.model.device": "ckflow.schema.device",
    "ckflow.model.errors": "ckflow.util.errors",
    "ckflow.model.files": "ckflow.util.files",
    "ckflow.model.hashing": "ckflow.util.hashing",
    "ckflow.model.notices": "ckflow.util.notices",
    "ckflow.model.schemas": "ckflow.schema.json_schema",
    "ckflow.model.values": "ckflow.schema.values",
    "ckflow.nn.network.device_network": "ckflow.compat.networks",
    "ckflow.search.space": "ckflow.tuning.space",
}
#: The code that one of those runs, and times, though it lies here; and the words by which Python reaches it.
KEPT_LIBRARY_FILES = {"ckflow/compat/networks.py": Path(__file__).with_name("networks.py")}
_MENTION_OF_KEPT = re.compile(r"\b(device_network|compat\.networks)\b")
_MOVED_PACKAGES = {name.rpartition(".")[0] for name in _MOVED}

#: These lay beside the bundled programs, where hooks imported them as `..FOLDER.MODULE`.
_MOVED_LIBRARY = {
    "common.knobs": "ckflow.nn.kernels.knobs",
    "common.product": "ckflow.nn.kernels.product",
    "common.rules": "ckflow.nn.kernels.rules",
    "common.sources": "ckflow.nn.kernels.sources",
    "common.tiling": "ckflow.nn.kernels.tiling",
    "gemm.operands": "ckflow.nn.kernels.operands",
    "mobilenets.generated": "ckflow.nn.mobilenets.generated",
    "mobilenets.graph": "ckflow.nn.graph.layers",
    "mobilenets.images": "ckflow.nn.tasks.images",
    "mobilenets.knobs": "ckflow.nn.network.knobs",
    "mobilenets.layers": "ckflow.nn.network.device_layer",
    "mobilenets.network": "ckflow.nn.network.device_network",
    "mobilenets.reference": "ckflow.nn.graph.reference",
    "mobilenets.scoring": "ckflow.nn.tasks.scoring",
    "mobilenets.trained": "ckflow.nn.formats.tflite_import",
    "mobilenets.workload": "ckflow.nn.mobilenets.workload",
    "mobilenets.writing": "ckflow.nn.formats.tflite_export",
}
_LIBRARY_FOLDERS = {name.partition(".")[0] for name in _MOVED_LIBRARY}
_MENTION_OF_MOVED = re.compile(rf"\.\.\s*({'|'.join(sorted(_LIBRARY_FOLDERS))})\b")


class _MovedModules:
    """A finder and loader for Python's import system, which gives a moved module under its old name."""

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        is_package = fullname in _MOVED_PACKAGES or _relative_name(fullname) in _LIBRARY_FOLDERS
        if is_package or _present_name(fullname):
            return ModuleSpec(fullname, self, is_package=is_package)  # type: ignore[arg-type]  # importlib.abc is slow
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if present := _present_name(module.__name__):
            sys.modules[module.__name__] = importlib.import_module(present)

    def get_code(self, fullname: str) -> CodeType:
        """What `python -m` runs."""
        script = f"import runpy; runpy.run_module({_present_name(fullname)!r}, run_name='__main__', alter_sys=True)"
        return compile(script, fullname, "exec")


def keep_old_imports() -> None:
    """Join Python's import system, in the last place, so that the user's own files come first."""
    sys.meta_path.append(_MovedModules())


def _relative_name(fullname: str) -> str:
    """FOLDER.MODULE, for what a hook imports as `..FOLDER.MODULE`. Otherwise empty."""
    outer, _, name = fullname.partition(".")
    return name if outer.startswith(LOADED_PREFIX) else ""


def _present_name(fullname: str) -> str | None:
    return _MOVED.get(fullname) or _MOVED_LIBRARY.get(_relative_name(fullname))


def moved_library_imports(text: str, programs_folder: Path) -> list[str]:
    """The present names of the moved modules that Python source imports. The user's own copy of one comes first."""
    if not _MENTION_OF_MOVED.search(text):
        return []
    imported = {name.lstrip(".") for name in imported_names(text) if name.startswith("..")}
    moved = []
    for name in imported & _MOVED_LIBRARY.keys():
        if not (programs_folder / f"{name.replace('.', '/')}.py").exists():
            moved.append(_MOVED_LIBRARY[name])
    return moved


def kept_library_files(text: str) -> dict[str, Path]:
    """The files here, by name, that count as part of ckflow/nn for Python source that names them."""
    return KEPT_LIBRARY_FILES if _MENTION_OF_KEPT.search(text) else {}
