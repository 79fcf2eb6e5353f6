"""The files that make up a program, with the hashes that its points are kept under."""

import functools
import os
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ckflow.loading.library import library_files
from ckflow.reuse.listing import copy_root, folder_files, folder_tree, rest_of_repository, whole_tree
from ckflow.schema.point_parts import Source
from ckflow.schema.program import Program
from ckflow.schema.reads import name_some
from ckflow.util.files import write_atomically
from ckflow.util.git import GitError, checkout_root, git, lfs_warnings
from ckflow.util.hashing import hash_file, hash_files, hash_of
from ckflow.util.trees import Tree
from ckflow.util.workspace import Workspace

#: A point names each source, so that an edit can be named later, if there are at most this many.
_MOST_LISTED = 100
#: `..` as a part of a path, or after an option such as -I.
_PARENT = re.compile(r"(?:(?<![\w.])|(?<=-[A-Za-z]))\.\.(?![\w.])", re.ASCII)
_LARGEST_SEARCHED = 1 << 20


class ProgramSources:
    """The files of a program's folder, of those that it shares, and of the parts of ckflow/nn that its hooks import.

    A bare command has none, unless it has a build or commits.
    """

    def __init__(self, program: Program, workspace: Workspace) -> None:
        self.program = program
        self._warnings = list(program.tree_warnings)
        self._is_on_worker = program.folder.is_relative_to(workspace.root / ".worker")
        own = Tree()
        if program.is_copied:
            own = whole_tree(program.folder, workspace, self._warnings)
        elif program.has_sources:
            own = folder_tree(program.folder, workspace)
        #: The files of its own folder, by relative name.
        self.own = own.files
        self.all = dict(self.own)
        hashes = [hash_files(self.own)]
        for share in program.shares:
            shared = folder_files(program.folder.parent / share, workspace)
            self.all |= {f"../{share}/{name}": path for name, path in shared.items()}
            hashes.append(hash_files(shared))
        #: Its own files and those that it shares.
        self.without_library = dict(self.all)
        if program.hooks and (library := library_files(self.with_suffix(".py"), program.folder.parent)):
            self.all |= library
            hashes.append(hash_files(library))
        #: What a copy of it holds, by path from its folder.
        self.tree = Tree()
        self.tree.add(own)
        if _build_leaves_folder(program, self.own):
            around = rest_of_repository(program.folder, workspace, self._warnings)
            if unshared := {name: path for name, path in around.files.items() if name not in self.all}:
                hashes.append(hash_files(unshared))
            self.all |= around.files
            self.tree.add(around)
        hashes += self.tree.shape()
        if program.tree_changes and not program.is_copied:  # its compiler and hooks may read any file of the commit
            hashes.append(program.tree_changes)
        #: Part of each point's identity.
        self.hash = hash_of(hashes)
        names = [*self.tree.files, *self.tree.links, *self.tree.empty_folders]
        levels = max((name.split("/").count("..") for name in names), default=0)
        start = "/".join(program.folder.parts[len(program.folder.parts) - levels :])
        #: Where its folder lies in a copy.
        self.start = start
        #: `tree` by path from the top of a copy, and where in that its commands run.
        self.copy, self.subfolder = Tree(), start or program.subfolder
        self.copy.add(self.tree, lambda name: os.path.normpath(Path(start, name)))
        if not program.chosen_commit:
            self._warnings += lfs_warnings(self.tree.files)
        self._workspace = workspace

    def keep_hashes(self, source_hash: str) -> dict[str, str]:
        """The short hash of each file, for a point with this hash to hold. A long list goes to the cache instead."""
        if len(self.all) <= _MOST_LISTED:
            return self._hashes
        path = _listing_path(self._workspace, source_hash)
        if not path.exists():
            write_atomically(path, msgspec.json.encode(self._hashes))
        return {}

    @functools.cached_property
    def _hashes(self) -> dict[str, str]:
        """By each name that leads to a file."""
        named = self.all | self.tree.files_through_links()
        return {name: hash_file(path)[:8] for name, path in named.items() if name.isprintable()}

    def commit_tree(self) -> Path | None:
        """The top of the chosen commit's files, all of which hooks can read."""
        return copy_root(self.program.folder, self._workspace) if self.program.chosen_commit else None

    def ignored_by_git(self, names: Iterable[str]) -> list[str]:
        """Those of some sources that git ignores. Only a program's own folder brings such files."""
        folder = self.program.folder
        if self.program.is_copied or folder.is_relative_to(self._workspace.cache) or not checkout_root(folder):
            return []
        try:
            ignored = git(folder, "ls-files", "-z", "--others", "--ignored", "--exclude-standard").split("\0")
            is_tracked = git(folder, "ls-files", "--", "program.yaml")
        except GitError:  # each point says so, as it has no commit
            return []
        return sorted(set(names).intersection(ignored)) if is_tracked else []

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """The sources whose names end in one of the suffixes."""
        return [path for path in self.all.values() if path.suffix in suffixes]

    def warnings(self, inputs: Iterable[str], *, is_local: bool) -> list[str]:
        """What each point must say of the files that it was measured with, on this machine or on another."""
        sent = {os.path.normpath(Path(self.subfolder, name)) for name in inputs}
        links = sorted(self.copy.portable().outside - sent)
        if not links or (is_local and not self._is_on_worker):
            return self._warnings
        return [
            *self._warnings,
            f"outside link: {name_some(links)} leads out of the program's files, so the target has its own there, "
            "or nothing. To send yours, give it to --input.",
        ]


def listed_for(source: Source, workspace: Workspace) -> dict[str, str]:
    """The short hash of each file that a point was measured from. Empty if that is no longer known."""
    path = _listing_path(workspace, source.hash)
    if source.files or not path.is_file():
        return source.files
    return msgspec.json.decode(path.read_bytes(), type=dict[str, str])


def _listing_path(workspace: Workspace, source_hash: str) -> Path:
    return workspace.cache / "listings" / f"{hash_of(source_hash)}.json"


def _build_leaves_folder(program: Program, files: dict[str, Path]) -> bool:
    """Whether a program has a `build.command` that may reach beyond its folder, because it or a file has `..`."""
    if program.is_copied or not program.build or not program.build.command:
        return False
    texts = map(searched_text, files.values())  # program.yaml is one
    return any("\0" not in text and _PARENT.search(text) for text in texts)


def searched_text(path: Path) -> str:
    """A file's text, to look for paths in. A large file is data, and has none."""
    is_searched = path.is_file() and path.stat().st_size <= _LARGEST_SEARCHED
    return path.read_text("utf-8", "replace") if is_searched else ""
