"""Listing the tree of a folder or of a checkout: which of its files and links a copy gets."""

import contextlib
import os
from pathlib import Path

from ckflow.schema.reads import name_some
from ckflow.util.errors import InputError
from ckflow.util.git import GitError, checkout_root, git, submodule_warning
from ckflow.util.trees import Tree, names_under, way_out
from ckflow.util.workspace import Workspace

MAX_FILES = 20_000
MAX_BYTES = 2 << 30
#: Files that mark a folder as some tool's product.
_PRODUCT_MARKS = {"CMakeCache.txt", "pyvenv.cfg", "CACHEDIR.TAG"}


def folder_files(root: Path, workspace: Workspace) -> dict[str, Path]:
    """The files of `folder_tree`, with those that its links lead to."""
    return folder_tree(root, workspace, keeps_links=False).files


def folder_tree(root: Path, workspace: Workspace, *, keeps_links: bool = True) -> Tree:
    """A folder without ckflow's own folders, other tools' products, and hidden files that git does not track.

    A link to something that a copy would lack is replaced by that thing.
    """
    ours = _own_folders(workspace)
    tree, size = Tree(), 0
    for parent, children, names in os.walk(root, followlinks=True):
        folder = Path(parent)
        is_product = folder != root and (folder in ours or _PRODUCT_MARKS & set(names))
        if is_product:
            children.clear()
            continue
        children[:] = sorted(filter(_is_source_name, children))
        for path in [folder / name for name in sorted([*filter(_is_source_name, names), *children])]:
            name = str(path.relative_to(root))
            text = _kept_link(root, path, ours, keeps_links=keeps_links) if path.is_symlink() else None
            if text is not None:
                tree.links[name] = text
                if not path.exists() and way_out(root, name) is not None:
                    tree.outside.add(name)
                if path.name in children:
                    children.remove(path.name)
            elif path.is_file():
                if not name.endswith("~"):
                    tree.files[name] = path
                    size += path.stat().st_size
            elif path.is_symlink() and not path.is_dir():  # to a device
                tree.add_link(name, root, name)
            elif path.is_dir() and not any(path.iterdir()):
                tree.empty_folders.append(name)
        _check_size(root, len(tree.files), size)
    if keeps_links:
        tree.add(Tree.read(root, _tracked_hidden_names(root, workspace, tree)))
    return tree


def _tracked_hidden_names(root: Path, workspace: Workspace, visible: Tree) -> list[str]:
    """A commit's tree, and a copy that was sent or unpacked, hold no others."""
    names: list[str] = []
    if copy_root(root, workspace):
        names = list(names_under(root))
    elif not root.is_relative_to(workspace.cache):
        with contextlib.suppress(GitError):  # each point says so, as it has no commit
            names = git(root, "ls-files", "-z").split("\0") if checkout_root(root) else []
    hidden = [name for name in names if "/." in f"/{name}" and not _is_product(root / name, root, set())]
    return [name for name in hidden if not visible.links_on_the_way(name)]


def whole_tree(root: Path, workspace: Workspace, warnings: list[str]) -> Tree:
    """What a bare command is built from."""
    if (root / ".git").exists() or copy_root(root, workspace):
        return Tree.read(root, _whole_names(root, workspace, warnings))
    return folder_tree(root, workspace)


def rest_of_repository(folder: Path, workspace: Workspace, warnings: list[str]) -> Tree:
    """What its repository holds outside the program's folder, by path from that folder."""
    around = Tree()
    root = copy_root(folder, workspace)
    if root is None and not folder.is_relative_to(workspace.cache):
        root = checkout_root(folder)
    if root is None or root == folder:
        return around
    own = str(folder.relative_to(root))
    try:
        names = _whole_names(root, workspace, warnings)
        tree = Tree.read(root, [name for name in names if not f"{name}/".startswith(f"{own}/")])
        _check_size(root, len(tree.files), sum(path.stat().st_size for path in tree.files.values()))
    except InputError as error:
        warnings.append(f"incomplete tree: its build has only its own folder. {error.message} {error.fix}")
        return around
    around.add(tree, lambda name: os.path.relpath(f"/{name}", f"/{own}"))
    return around


def _is_source_name(name: str) -> bool:
    return not name.startswith(".") and name not in ("__pycache__", "CMakeFiles", *_PRODUCT_MARKS)


def _kept_link(root: Path, link: Path, ours: set[Path], *, keeps_links: bool) -> str | None:
    """What the copy of a link holds. None if the copy has what it leads to in its place."""
    if not link.exists():
        return os.readlink(link)  # noqa: PTH115 - Path would tidy the text
    end, real_root = link.resolve(), root.resolve()
    for folder in link.parents[: len(link.relative_to(root).parts)]:
        if folder.resolve() == end:  # following it would never end
            return os.path.relpath(folder, link.parent)
    if not keeps_links or way_out(root, str(link.relative_to(root))) is not None:
        return None
    text = os.readlink(link)  # noqa: PTH115
    first_step = Path(os.path.normpath(link.parent.resolve() / text))
    for path in (first_step, end):
        if not all(map(_is_source_name, Path(os.path.relpath(path, real_root)).parts)) or path.name.endswith("~"):
            return None
    is_copied = not _is_product(end / "any", real_root, ours) and (
        end.is_file() or any(map(Path.is_file, end.rglob("*")))
    )
    is_in_copied_link = link.parent.resolve() != real_root / link.parent.relative_to(root)
    return text if is_copied and not is_in_copied_link else None


def _check_size(root: Path, files: int, size: int) -> None:
    if files > MAX_FILES or size > MAX_BYTES:
        raise InputError(
            f"{root} holds more than {MAX_FILES:,} files or {MAX_BYTES >> 30} GB.",
            "Give the program a folder of its own, and make large data a package.",
        )


def copy_root(folder: Path, workspace: Workspace) -> Path | None:
    """The top of the commit's tree, or of what was unpacked from an archive or on a worker, that a folder is in."""
    for parent in (folder, *folder.parents):
        if parent.parent == workspace.cache / "commits":
            return parent
        if parent.name == "source" and parent.parent.parent == workspace.cache / "replays":
            return parent
        if parent.parent.name == "specs" and parent.is_relative_to(workspace.root / ".worker"):
            return parent
    return None


def _whole_names(root: Path, workspace: Workspace, warnings: list[str]) -> list[str]:
    """All that is in a copy, or in a checkout and not ignored by git. What a checkout lacks is added to `warnings`."""
    if (root / ".git").exists():
        return _checkout_names(root, "", _own_folders(workspace), warnings)
    return list(names_under(root))


def _checkout_names(root: Path, start: str, ours: set[Path], warnings: list[str]) -> list[str]:
    listed, left_out = [], []
    for entry in git(root / start, "ls-files", "-z", "--stage", "-t").split("\0")[:-1]:
        facts, _, name = entry.partition("\t")
        tag, mode, *_ = facts.split()
        path = root / start / name
        if tag == "S" and not os.path.lexists(path):
            left_out.append(start + name)
        elif mode == "160000" and not (path / ".git").exists():
            warnings.append(submodule_warning(start + name))
            listed += [f"{start}{name}/{inner}" for inner in names_under(path)] or [start + name]
        elif mode == "160000" or path.is_symlink() or not path.is_dir():
            listed.append(start + name)
    if left_out:
        warnings.append(f"incomplete tree: the sparse checkout lacks {name_some(left_out)}. Try --commits HEAD.")
    for name in git(root / start, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]:
        if not _is_product(root / start / name, root, ours):
            listed.append(start + name.rstrip("/"))
    names = []
    for name in listed:
        if (root / name / ".git").exists() and not (root / name).is_symlink():
            names += _checkout_names(root, f"{name}/", ours, warnings) or [name]
        else:
            names.append(name)
    return names


def _own_folders(workspace: Workspace) -> set[Path]:
    return {workspace.cache, *(workspace.root / name for name in ("env", "experiments", "targets", "tuned"))}


def _is_product(path: Path, root: Path, ours: set[Path]) -> bool:
    for folder in path.parents[: len(path.relative_to(root).parts) - 1] if path != root else ():
        if folder in ours or folder.name == "__pycache__" or any((folder / mark).exists() for mark in _PRODUCT_MARKS):
            return True
    return False
