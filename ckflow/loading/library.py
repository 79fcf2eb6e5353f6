"""Which parts of ckflow/nn a program imports, so that they can count as its source."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

from ckflow.compat.imports import KEPT_LIBRARY_FILES, kept_library_files, moved_library_imports
from ckflow.loading.plugins import code_files
from ckflow.util.hashing import hash_files

LIBRARY = Path(__file__).resolve().parents[1] / "nn"
#: Raise it when a knob of the library comes to mean something else. That ends the kernel winners of every program
#: that imports the library.
SETTINGS_VERSION = 1

#: The group is the part. It is empty where the text names the library as a whole.
_MENTION = re.compile(r"\bckflow(?:\.nn\b(?:\.(\w+))?|\s+import\b[\w\s,(]*?\bnn\b)")
#: The hash of the library as this process imported it. Empty before that.
_imported_hash = ""


def library_files(modules: Iterable[Path], programs_folder: Path) -> dict[str, Path]:
    """The files, by name, of every part that some Python files import, directly or through other parts.

    `programs_folder` holds the program's own folder and those that it shares.
    """
    waiting: set[str] = set()
    files: dict[str, Path] = {}
    for module in modules:
        text = module.read_text("utf-8-sig", "replace")
        text = " ".join([text, *moved_library_imports(text, programs_folder)])
        waiting |= _parts_named(text)
        files |= kept_library_files(text)
    for path in files.values():
        waiting |= _parts_named(path.read_text("utf-8"))
    done: set[str] = set()
    while waiting:
        part = waiting.pop()
        done.add(part)
        for path in code_files(LIBRARY / part).values():
            files[f"ckflow/nn/{path.relative_to(LIBRARY)}"] = path
            if path.suffix == ".py":
                waiting |= _parts_named(path.read_text("utf-8")) - done
    return dict(sorted(files.items()))


def library_hash() -> str:
    """A hash of the whole library, which tells whether it has been edited or differs between two machines."""
    return hash_files(code_files(LIBRARY) | KEPT_LIBRARY_FILES)


def forget_edited_library() -> None:
    """Have the library imported afresh if it has been edited.

    Otherwise a process that lives on, such as a notebook's, would run the old code under the new one's hash.
    """
    global _imported_hash
    current = library_hash()
    if _imported_hash not in ("", current):
        for name in list(sys.modules):
            file = getattr(sys.modules[name], "__file__", None) if name.startswith("ckflow.") else None
            if name.split(".")[:2] == ["ckflow", "nn"] or (file and Path(file) in KEPT_LIBRARY_FILES.values()):
                del sys.modules[name]
        vars(sys.modules["ckflow"]).pop("nn", None)
    _imported_hash = current


def _parts_named(text: str) -> set[str]:
    """The parts that a text names. `from ckflow import nn` and its like could reach any, so they name all.

    Any mention counts, where `imported_names` would miss a name that is put together at run time.
    """
    parts = set(_MENTION.findall(text))
    if "" in parts:
        return {path.parent.name for path in LIBRARY.glob("*/__init__.py")}
    return parts
