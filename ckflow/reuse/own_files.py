"""Which of a program's own files were used. That decides what `export` packs."""

import os
import posixpath
from collections.abc import Iterable
from pathlib import PurePosixPath

from ckflow.reuse.observing import Seen
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.reads import Reads


def note_own_files(reads: Reads, sources: ProgramSources, top: str, runs: Iterable[Seen]) -> None:
    """Fill in `opened` and `looked_at`, for runs in a copy of the program whose top folder is `top`."""
    names = set(sources.copy.files)
    for name in sources.copy.files:
        names.update(map(str, PurePosixPath(name).parents))
    used = set()
    for seen in runs:
        for path in [*seen.used, *map(posixpath.dirname, seen.written)]:
            if path.startswith(f"{top}/") and (name := path.removeprefix(f"{top}/")) in names:
                used.add(posixpath.relpath(f"/{name}", f"/{sources.start}"))
    reads.opened = sorted(used)


def note_own_files_in_place(reads: Reads, sources: ProgramSources, folder: str, runs: Iterable[Seen]) -> None:
    """The same for runs in the user's own folder."""
    used = {path for seen in runs for path in seen.used}
    reads.opened = [name for name, path in sources.own.items() if os.path.realpath(path) in used]


def add_own_files_of_others(reads: Reads, sources: ProgramSources, build: Reads | None, of_hooks: set[str]) -> None:
    """Add those that a point's build and hooks used."""
    names = {*(reads.opened or []), *((build and build.opened) or [])}
    for name, path in sources.without_library.items():
        if os.path.normpath(path) in of_hooks:
            names.add(name)
    reads.opened = sorted(names)
