"""How release 0.1.0 listed and hashed a program's files. Points and winners on users' disks hold these hashes.

It followed every link, and took no note of links or executable bits. Never change it to follow today's listing.
"""

import os
from pathlib import Path

from ckflow.loading.library import library_files
from ckflow.schema.program import Program
from ckflow.util.git import git
from ckflow.util.hashing import hash_files, hash_of
from ckflow.util.workspace import Workspace

#: It refused a folder with more files than this. Counting folders against it too ends a walk through loops of links.
_MOST_ENTRIES = 20_000
_PRODUCT_MARKS = {"CMakeCache.txt", "pyvenv.cfg", "CACHEDIR.TAG"}


def released_files(program: Program, workspace: Workspace) -> list[dict[str, Path]]:
    """The files of a program's own folder, and then those of each folder that it shares."""
    own: dict[str, Path] = {}
    if program.has_sources:
        own = (_tree_files if program.is_copied else _folder_files)(program.folder, workspace)
    return [own, *(_folder_files(program.folder.parent / share, workspace) for share in program.shares)]


def released_hash(program: Program, workspace: Workspace) -> str:
    """The hash that 0.1.0 gave a program's sources, if they were as they are now."""
    parts = released_files(program, workspace)
    modules = [path for part in parts for path in part.values() if path.suffix == ".py"]
    if program.hooks and (library := library_files(modules, program.folder.parent)):
        parts.append(library)
    return hash_of([hash_files(part) for part in parts])


def _folder_files(root: Path, workspace: Workspace) -> dict[str, Path]:
    ours, files = _own_folders(workspace), {}
    for folders, (parent, children, names) in enumerate(os.walk(root, followlinks=True)):
        folder = Path(parent)
        if folder != root and (folder in ours or _PRODUCT_MARKS & set(names)):
            children.clear()
            continue
        children[:] = [name for name in children if name[0] != "." and name not in ("__pycache__", "CMakeFiles")]
        for name in names:
            if name[0] != "." and name[-1] != "~" and name not in _PRODUCT_MARKS and (folder / name).is_file():
                files[str((folder / name).relative_to(root))] = folder / name
        if max(folders, len(files)) > _MOST_ENTRIES:
            break
    return files


def _tree_files(root: Path, workspace: Workspace) -> dict[str, Path]:
    """What a bare command was built from."""
    if (root / ".git").exists():
        names = git(root, "ls-files", "-z", "--recurse-submodules").split("\0")
        for name in git(root, "ls-files", "-z", "--others", "--exclude-standard").split("\0"):
            if not any(_is_product(root / folder, workspace) for folder in Path(name).parents[:-1]):
                names.append(name)
    elif root.is_relative_to(workspace.cache):
        names = [str(path.relative_to(root)) for path in root.rglob("*")]
    else:
        return _folder_files(root, workspace)
    return {name: root / name for name in names if (root / name).is_file()}


def _own_folders(workspace: Workspace) -> set[Path]:
    return {workspace.cache, *(workspace.root / name for name in ("env", "experiments", "targets", "tuned"))}


def _is_product(folder: Path, workspace: Workspace) -> bool:
    is_marked = any((folder / mark).exists() for mark in _PRODUCT_MARKS)
    return is_marked or folder.name == "__pycache__" or folder in _own_folders(workspace)
