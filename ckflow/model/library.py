"""Which parts of ckflow/nn a program imports, so that they can count as its source."""

import ast
import re
from collections.abc import Iterable
from pathlib import Path

from ckflow.model.hashing import hash_file, hash_of

LIBRARY = Path(__file__).resolve().parents[1] / "nn"

#: Release 0.1.0 kept these modules beside the bundled programs, where hooks imported them as `..FOLDER.MODULE`.
MOVED_MODULES = {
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
MOVED_FOLDERS = {name.partition(".")[0] for name in MOVED_MODULES}

#: The group is the part. It is empty where the text names the library as a whole.
_MENTION = re.compile(r"\bckflow(?:\.nn\b(?:\.(\w+))?|\s+import\b[\w\s,(]*?\bnn\b)")
_MENTION_OF_MOVED = re.compile(rf"\.\.\s*({'|'.join(sorted(MOVED_FOLDERS))})\b")


def library_files(modules: Iterable[Path], programs_folder: Path) -> dict[str, Path]:
    """The files, by name, of every part that some Python files import, directly or through other parts.

    `programs_folder` holds the program's own folder and those that it shares.
    """
    waiting: set[str] = set()
    for module in modules:
        text = module.read_text("utf-8-sig", "replace")
        waiting |= _parts_named(text)
        waiting |= _parts_named(" ".join(_moved_imports(text, programs_folder)))
    files: dict[str, Path] = {}
    done: set[str] = set()
    while waiting:
        part = waiting.pop()
        done.add(part)
        for path in _files_under(LIBRARY / part):
            files[f"ckflow/nn/{path.relative_to(LIBRARY)}"] = path
            if path.suffix == ".py":
                waiting |= _parts_named(path.read_text("utf-8")) - done
    return dict(sorted(files.items()))


def library_hash() -> str:
    """A hash of the whole library, which tells whether it has been edited or differs between two machines."""
    return hash_of({str(path.relative_to(LIBRARY)): hash_file(path) for path in _files_under(LIBRARY)})


def _files_under(folder: Path) -> list[Path]:
    """All but compiled Python, and the hidden files and backups that editors leave."""
    files = []
    for path in folder.rglob("[!.]*[!~]"):
        if path.parent.name != "__pycache__" and path.is_file():
            files.append(path)
    return files


def _parts_named(text: str) -> set[str]:
    """The parts that a text names. `from ckflow import nn` and its like could reach any, so they name all."""
    parts = set(_MENTION.findall(text))
    if "" in parts:
        return {path.parent.name for path in LIBRARY.glob("*/__init__.py")}
    return parts


def _moved_imports(text: str, programs_folder: Path) -> list[str]:
    """The present names of the moved modules that Python source imports. The user's own copy of one comes first."""
    if not _MENTION_OF_MOVED.search(text):
        return []
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return []  # loading the hooks reports it, unless the file is meant for the target's Python
    imported = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.level >= 2 and node.module:
            imported.add(node.module)
            imported.update(f"{node.module}.{alias.name}" for alias in node.names)
    moved = []
    for name in imported & MOVED_MODULES.keys():
        if not (programs_folder / f"{name.replace('.', '/')}.py").exists():
            moved.append(MOVED_MODULES[name])
    return moved
