"""A program's source files, with the hashes that points and winners are kept under."""

import functools
import re
from pathlib import Path

from ckflow.build.sources import folder_files, hash_files, tree_files
from ckflow.model.hashing import hash_file, hash_of
from ckflow.model.library import library_files
from ckflow.model.program import Program
from ckflow.model.workspace import Workspace
from ckflow.store.winners import Code

#: A point names each source, so that an edit can be named later, unless there are more than this.
_MOST_LISTED = 100
_CODE_SUFFIXES = (".py", ".h", ".clh", ".inc", ".c")
_KERNEL_TEXT = re.compile(rb"kernel\s+(void|__attribute__)")


class ProgramSources:
    """The files of a program's folder, of those that it shares, and of the parts of ckflow/nn that its hooks import.

    A bare command has none, unless it has a build or commits.
    """

    def __init__(self, program: Program, workspace: Workspace) -> None:
        #: The files of its own folder, by relative name.
        self.own: dict[str, Path] = {}
        if program.has_sources:
            self.own = (tree_files if program.is_copied else folder_files)(program.folder, workspace)
        self.all = dict(self.own)
        hashes = [hash_files(self.own)]
        for share in program.shares:
            shared = folder_files(program.folder.parent / share, workspace)
            self.all |= {f"../{share}/{name}": path for name, path in shared.items()}
            hashes.append(hash_files(shared))
        if program.hooks and (library := library_files(self.with_suffix(".py"), program.folder.parent)):
            self.all |= library
            hashes.append(hash_files(library))
        #: Part of each point's identity.
        self.hash = hash_of(hashes)
        #: A short hash of each file, by name, as points record it.
        self.listed: dict[str, str] = {}
        if len(self.all) <= _MOST_LISTED:
            self.listed = {name: hash_file(path)[:8] for name, path in self.all.items() if name.isprintable()}

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """The sources whose names end in one of the suffixes."""
        return [path for path in self.all.values() if path.suffix in suffixes]

    @functools.cached_property
    def kernel_hash(self) -> str:
        """The hash that winners are kept under: of the .cl files' contents, whatever their names and places."""
        return hash_of(sorted(map(hash_file, self.with_suffix(".cl"))))

    @functools.cached_property
    def code(self) -> Code:
        """The other sources that may make kernels. A winner is dropped when they change."""
        paths = self.with_suffix(*_CODE_SUFFIXES)
        has_kernels = any(_KERNEL_TEXT.search(path.read_bytes()) for path in paths)
        return Code(hash_of(sorted(map(hash_file, paths))), has_kernels)
