"""Noticing that the measuring of a chosen commit used today's files, from the user's own checkout."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ckflow.reuse.hook_reads import HOOKS_START_PROCESSES
from ckflow.reuse.inputs import Input, installed_in
from ckflow.reuse.packing import files_of
from ckflow.schema.program import Program
from ckflow.schema.reads import Reads, name_some
from ckflow.util.git import checkout_root, git
from ckflow.util.hashing import hash_file
from ckflow.util.notices import warn_once
from ckflow.util.privacy import public_path


def warnings(program: Program, inputs: Sequence[Input], runs: Reads, build: Reads) -> list[str]:
    """What a point must say, given what its runs and its build read."""
    if not program.chosen_commit:
        return []
    if runs.is_partial:
        warn_once(
            "not every run could be observed, so ckflow cannot tell if one read your checkout and not its commit."
        )
    root = checkout_root(program.typed_in)
    found = []
    if root and (names := [*_read_from(root, runs), *_read_from(root, build)]):
        found.append(
            f"own checkout: it read {name_some(names)} from your checkout, and not from the commit. "
            "Use relative paths, and for Python set PYTHONPATH in the command."
        )
    if names := [name for given in inputs for name in _unlike_the_commit(program, given, root)]:
        found.append(
            f"own checkout: an input gives it your {name_some(names)} in place of the commit's. "
            "To measure each commit's own, make inputs only of files that git does not track."
        )
    if root and (names := [name for given in inputs for name in _added_later(program, given, root)]):
        found.append(
            f"own checkout: an input adds {name_some(names)}, from a later commit, to a folder of this one. "
            "To measure each commit's own, make inputs only of files that git does not track."
        )
    if HOOKS_START_PROCESSES in runs.unchecked:
        found.append(
            "own checkout: its hooks start a process, so ckflow cannot tell if that read your checkout. "
            "Have it start its paths from the hooks' own __file__."
        )
    if root and (names := list(_read_by_hooks(program, inputs, runs, root))):
        found.append(
            f"own checkout: a hook read your {name_some(names)} in place of the commit's. "
            "Have it start the path from its own __file__."
        )
    return found


def _read_by_hooks(program: Program, inputs: Sequence[Input], reads: Reads, root: Path) -> Iterator[str]:
    """Hooks run where ckflow was called, so a relative path leads them into the checkout."""
    input_paths = [given.path.resolve() for given in inputs]
    for name in reads.hooks:
        path = Path(os.path.expanduser(name))  # noqa: PTH111 - Path refuses ~nobody
        if path.is_absolute() and path.is_file() and not any(map(path.resolve().is_relative_to, input_paths)):
            yield from _unlike_the_commit(program, Input(name, path, "declared"), root)


def _added_later(program: Program, given: Input, root: Path) -> Iterator[str]:
    """The tracked files of an input folder that the commit's own folder of that name lacks."""
    own = program.folder / program.subfolder / given.name
    if given.is_relative and own.is_dir() and given.path.is_dir() and checkout_root(given.path) == root:
        for name in git(given.path, "ls-files", "-z").split("\0")[:-1]:
            if not os.path.lexists(own / name):
                yield str(Path(given.name, name))


def _read_from(root: Path, reads: Reads) -> Iterator[str]:
    """The checkout's files that were used, as they are after `pip install -e`."""
    prefix = f"{public_path(root)}/"
    for path in reads.regular_files():
        name = path.removeprefix(prefix)
        if path.startswith(prefix) and not installed_in((root / name).parent, root):
            yield name


def _unlike_the_commit(program: Program, given: Input, root: Path | None) -> Iterator[str]:
    """An input's files of which the commit has another version, where they are put or where they come from."""
    places = [given.name] if given.is_relative else []
    if root and Path(os.path.normpath(given.path)).is_relative_to(root):
        places.append(os.path.relpath(given.path, program.typed_in))
    for inner, path in files_of(given.path).items() if places else ():
        versions = [program.folder / program.subfolder / place / inner for place in places]
        if any(version.is_file() and hash_file(version) != hash_file(path) for version in versions):
            yield str(Path(given.name, inner))
