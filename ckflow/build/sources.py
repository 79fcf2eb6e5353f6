"""The files that make up a program."""

import os
from pathlib import Path

from ckflow.model.errors import InputError
from ckflow.model.hashing import hash_file, hash_of
from ckflow.model.workspace import Workspace

MAX_FILES = 20_000
MAX_BYTES = 2 << 30
#: Files that mark a folder as some tool's product.
_PRODUCT_MARKS = {"CMakeCache.txt", "pyvenv.cfg"}


def folder_files(root: Path, workspace: Workspace) -> dict[str, Path]:
    """A folder's files by relative name, without hidden files, ckflow's own folders and other tools' products."""
    ours = {workspace.cache, *(workspace.root / name for name in ("env", "experiments", "targets", "tuned"))}
    files, size = {}, 0
    for parent, children, names in os.walk(root, followlinks=True):
        folder = Path(parent)
        is_product = folder != root and (folder in ours or _PRODUCT_MARKS & set(names))
        if is_product:
            children.clear()
            continue
        children[:] = sorted(name for name in children if name[0] != "." and name not in ("__pycache__", "CMakeFiles"))
        visible = [folder / name for name in sorted(names) if not name.startswith(".")]
        for path in visible:
            if path.is_file() and path.name not in _PRODUCT_MARKS and not path.name.endswith("~"):
                files[str(path.relative_to(root))] = path
                size += path.stat().st_size
        if len(files) > MAX_FILES or size > MAX_BYTES:
            raise InputError(
                f"{root} holds more than {MAX_FILES:,} files or {MAX_BYTES >> 30} GB.",
                "Give the program a folder of its own, and make large data a package.",
            )
    return files


def hash_files(files: dict[str, Path]) -> str:
    """One hash of the names and contents of files."""
    return hash_of({ascii(name): hash_file(path) for name, path in files.items()})
