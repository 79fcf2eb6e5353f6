"""Which of a program's own files were opened, and which only looked at. That decides what `export` packs."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath

from ckflow.reuse.inputs import system_folder
from ckflow.reuse.observing import Seen
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.program import Program
from ckflow.schema.reads import Reads
from ckflow.util.git import GitError, git
from ckflow.util.trees import Tree

#: Python's cache of a module. The groups are the source's folder, perhaps after $PYTHONPYCACHEPREFIX, and its stem.
CACHED_MODULE = re.compile(r"(.*?)(?:/__pycache__)?/([^/.]+)\.[^/]+\.pyc")
#: A copy lies about this deep in ckflow's own folder. Further up are paths that a run may name for other reasons.
_MOST_LEVELS_UP = 3


def note_own_files(reads: Reads, sources: ProgramSources, top: str, runs: Sequence[Seen]) -> None:
    """Fill in `opened` and `looked_at`, for runs in a copy of the program whose top folder is `top`."""
    used, really_opened = _used_and_opened(runs)
    opened, looked_at = _sort_out(sources.copy, lambda name: f"{top}/{name}", used, really_opened)
    folders = {str(folder) for name in sources.copy.files for folder in PurePosixPath(name).parents}
    folders.update(sources.copy.empty_folders)
    used.update(posixpath.dirname(path) for seen in runs for path in seen.written)
    opened.update(name for name in folders if f"{top}/{name}" in used)
    if any(top in seen.listed for seen in runs):
        opened.add(".")
    reads.opened = sorted(posixpath.relpath(f"/{name}", f"/{sources.start}") for name in opened)
    reads.looked_at = sorted(posixpath.relpath(f"/{name}", f"/{sources.start}") for name in looked_at)
    if sources.program.has_sources:
        reads.lacking = _lacking(sources, top, runs)
        reads.listed_short = _listed_short(sources, top, runs, opened)


def sources_looked_at(sources: ProgramSources, top: str, runs: Sequence[Seen]) -> set[str]:
    """The files of a copy that runs looked at, as for their times, and did not open."""
    return _sort_out(sources.copy, lambda name: f"{top}/{name}", *_used_and_opened(runs))[1]


def _lacking(sources: ProgramSources, top: str, runs: Sequence[Seen]) -> list[str]:
    """What the runs missed in the copy, and would have found in the program's folder or beside it.

    A cache is made again, and no copy has a .git, which tools such as Go look for unasked.
    """
    program, names = sources.program, []
    near = f"{posixpath.normpath(top + '/..' * _MOST_LEVELS_UP)}/"
    for path in sorted({path for seen in runs for path in seen.missed}):
        if not path.startswith(near) or not path.isprintable():
            continue
        if path.startswith(f"{top}/"):
            name = posixpath.relpath(path, posixpath.join(top, sources.start))
            is_there = os.path.exists(program.folder / name)  # noqa: PTH110 - it may be too long for Path
            is_lacking = name not in sources.all and (is_there or _is_untracked(program, name))
        else:
            name = posixpath.relpath(path, posixpath.join(top, sources.subfolder))
            is_lacking = _is_there_unused(os.path.realpath(program.typed_in / name), runs)
        if is_lacking and not {"__pycache__", ".git"}.intersection(name.split("/")):
            names.append(name)
    return names


def _listed_short(sources: ProgramSources, top: str, runs: Sequence[Seen], opened: set[str]) -> list[str]:
    """Patterns, such as data/*.txt, for what a listed folder of the copy lacks. The names may be private.

    Python and make list the top folder unasked, and it has logs and builds. There, only a file counts that ends as an
    opened one does, or that matches a pattern which the shell passed on because it found nothing.
    """
    program, patterns = sources.program, set()
    known = {path for seen in runs for path in seen.used | seen.written}
    endings = {PurePosixPath(name).suffix for name in opened} - {""}
    unmatched = [posixpath.basename(path) for seen in runs for path in seen.missed if "*" in path]
    for listed in {path for seen in runs for path in seen.listed if f"{path}/".startswith(f"{top}/")}:
        folder = PurePosixPath(posixpath.relpath(listed, top))
        own = program.typed_in / posixpath.relpath(listed, posixpath.join(top, sources.subfolder))
        is_top = listed in (top, posixpath.normpath(f"{top}/{sources.subfolder}"))
        for path in own.glob("[!.]*"):
            name = posixpath.relpath(f"/{folder}/{path.name}", f"/{sources.start}")
            pattern = posixpath.join(posixpath.dirname(name), f"*{path.suffix}")
            is_wanted = not is_top or path.suffix in endings or any(map(path.match, unmatched))
            if pattern in patterns or not is_wanted or "__pycache__" in path.parts or not name.isprintable():
                continue
            is_in_copy = f"{listed}/{path.name}" in known or _holds(sources.copy, str(folder / path.name))
            if not is_in_copy and (not program.chosen_commit or _is_untracked(program, name)):
                patterns.add(pattern)
    return sorted(patterns)


def _holds(tree: Tree, name: str) -> bool:
    """Whether a tree has a file, link or folder of this name."""
    if name in tree.files or name in tree.links:
        return True
    return any(f"{other}/".startswith(f"{name}/") for other in (*tree.files, *tree.links, *tree.empty_folders))


def _is_there_unused(path: str, runs: Sequence[Seen]) -> bool:
    """A tool that searches the folders above its own, as cargo does, may reach ~/.cargo in another way too."""
    if not os.path.exists(path):  # noqa: PTH110
        return False
    return not any(f"{used}/".startswith(f"{path}/") for seen in runs for used in seen.used)


def _is_untracked(program: Program, name: str) -> bool:
    """For a chosen commit: whether the user's folder has this, and not because a later commit added it."""
    from_typed = posixpath.relpath(f"/{name}", f"/{program.subfolder}") if program.subfolder else name
    if not program.chosen_commit or not os.path.exists(program.typed_in / from_typed):  # noqa: PTH110
        return False
    try:
        return not git(program.typed_in, "ls-files", "--recurse-submodules", "--", f":(literal){from_typed}")
    except GitError:  # a worker has no checkout to ask
        return False


def note_own_files_in_place(reads: Reads, sources: ProgramSources, folder: str, runs: Sequence[Seen]) -> None:
    """The same for runs in the user's own folder. There, any file that is not the system's may be the program's."""

    def place(name: str) -> str:
        return posixpath.normpath(posixpath.join(folder, os.path.expanduser(name)))  # noqa: PTH111 - as for ~nobody

    used, really_opened = _used_and_opened(runs)
    tree = Tree(sources.without_library, sources.tree.links)
    opened, looked_at = _sort_out(tree, place, used, really_opened)
    for name in reads.regular_files():
        if place(name) not in really_opened and not system_folder(name):
            looked_at.add(posixpath.normpath(name))
    for seen in runs:
        for path in [*seen.listings, *map(posixpath.dirname, seen.written)]:
            if path.startswith(f"{folder}/") and path not in seen.written and path.isprintable():
                opened.add(posixpath.relpath(path, folder))
    reads.opened, reads.looked_at = sorted(opened), sorted(looked_at)


def add_own_files_of_others(reads: Reads, sources: ProgramSources, build: Reads | None, of_hooks: set[str]) -> None:
    """Add those that a point's build and hooks used."""
    build = build or Reads()
    opened = {*(reads.opened or []), *(build.opened or [])}
    for name, path in sources.without_library.items():
        if os.path.normpath(path) in of_hooks:
            opened.add(name)
    if tree := sources.commit_tree():
        for name in of_hooks:
            if name.startswith(f"{tree}/") and name.isprintable():
                opened.add(os.path.relpath(name, sources.program.folder))
    reads.opened = sorted(opened)
    reads.lacking = sorted({*reads.lacking, *build.lacking})
    reads.looked_at = sorted({*reads.looked_at, *build.looked_at} - opened)


def _used_and_opened(runs: Sequence[Seen]) -> tuple[set[str], set[str]]:
    """A module counts as opened if its cache was, since Python then only looks at the source."""
    used = {path for seen in runs for path in seen.used}
    opened = {path for seen in runs for path in seen.opened}
    cached_in = defaultdict(list)
    for path in opened:
        if match := CACHED_MODULE.fullmatch(path):
            cached_in[f"{match[2]}.py"].append(match[1])
    for path in used:
        folder, name = posixpath.split(path)
        if any(cache.endswith(folder) for cache in cached_in.get(name, ())):
            opened.add(path)
    return used, opened


def _sort_out(tree: Tree, place: Callable[[str], str], used: set[str], opened: set[str]) -> tuple[set[str], set[str]]:
    """The files and links of a tree that were opened, and those only looked at. `place` says where a name was used."""
    names = {name for name in tree.files | tree.links if place(name) in used}
    of_opened = set()
    for name, path in tree.files.items():
        # Where its name leads through a link out of the tree, the user's own file is the one that is opened.
        if place(name) in opened or os.path.realpath(path) in opened:
            of_opened.add(name)
    for name in names - tree.files.keys():
        end = tree.way_to(name)[-1]
        if end in of_opened or end not in tree.files:
            of_opened.add(name)
    return of_opened, names - of_opened
