"""The files that make up a program."""

import os
from pathlib import Path

from ckflow.model.errors import InputError
from ckflow.model.git import git
from ckflow.model.hashing import hash_file, hash_of
from ckflow.model.workspace import Workspace

MAX_FILES = 20_000
MAX_BYTES = 2 << 30
#: Files that mark a folder as some tool's product.
_PRODUCT_MARKS = {"CMakeCache.txt", "pyvenv.cfg", "CACHEDIR.TAG"}


def folder_files(root: Path, workspace: Workspace) -> dict[str, Path]:
    """A folder's files by relative name, without hidden files, ckflow's own folders and other tools' products."""
    ours = _own_folders(workspace)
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


def tree_files(root: Path, workspace: Workspace) -> dict[str, Path]:
    """The files that a bare command is built from: in a checkout, all that git does not ignore, hidden ones too."""
    if (root / ".git").exists():
        tracked = git(root, "ls-files", "-z", "--recurse-submodules").split("\0")
        others = git(root, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
        names = [*tracked, *(name for name in others if not _is_product(root / name, root, workspace))]
        return {name: root / name for name in sorted(names) if (root / name).is_file()}
    if not root.is_relative_to(workspace.cache) and not root.is_relative_to(workspace.root / ".worker"):
        return folder_files(root, workspace)
    return {str(path.relative_to(root)): path for path in sorted(root.rglob("*")) if path.is_file()}


def _own_folders(workspace: Workspace) -> set[Path]:
    return {workspace.cache, *(workspace.root / name for name in ("env", "experiments", "targets", "tuned"))}


def _is_product(path: Path, root: Path, workspace: Workspace) -> bool:
    ours = _own_folders(workspace)
    for folder in path.parents[: len(path.relative_to(root).parts) - 1] if path != root else ():
        if folder in ours or folder.name == "__pycache__" or any((folder / mark).exists() for mark in _PRODUCT_MARKS):
            return True
    return False


def hash_files(files: dict[str, Path]) -> str:
    """One hash of the names and contents of files."""
    return hash_of({ascii(name): hash_file(path) for name, path in files.items()})
