"""A shared library with all that it loads, which together make one env."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from shlex import join

import msgspec

from ckflow.deps.env import Found
from ckflow.deps.libraries import C_LIBRARY, SharedLibrary, read_library
from ckflow.deps.loader import needs_of
from ckflow.deps.search import Search
from ckflow.schema.requirement import version_of
from ckflow.util.hashing import hash_of
from ckflow.util.notices import note_once

#: Those of an unpacked system must not replace a target's own. They go along only where a RUNPATH asks for them.
_COMPILERS_OWN = re.compile(r"lib(gcc_s|stdc\+\+)\.so[.\d]*")


class LibrarySet:
    """Shared libraries on the searched machine, with those that they load beyond the system's own."""

    def __init__(self, search: Search, folders: Sequence[str]) -> None:
        """What a library needs is looked for in `folders`, and then where its RUNPATH or RPATH leads."""
        self._search, self._folders = search, list(folders)
        #: By the names that they are loaded under.
        self.libraries: dict[str, SharedLibrary] = {}
        self._linked: list[str] = []
        #: What they load and that was not found.
        self._left_to_target: set[str] = set()

    def add(self, paths: Iterable[str], *, is_linked: bool = True) -> None:
        """Add libraries, and what they need. Those that are opened with dlopen are not linked, but their needs are."""
        for path in paths:
            name = posixpath.basename(path)
            library = self.libraries.get(name) or read_library(self._search, path)
            if library is None:
                continue
            if is_linked:
                self._link(library.soname or name, library)
            else:
                self.libraries.setdefault(name, library)
            self._add_needed(library)

    def found(self, name: str, version: str, headers: Sequence[str], own_prefixes: Sequence[str] = ()) -> Found:
        """The set as an env, whose `library` is the first that was added.

        `headers` are the files and folders that a harness includes by their names. A harness fails if it loads,
        from elsewhere, any library whose name starts with one of `own_prefixes`.
        """
        main = next(iter(self.libraries.values()))
        files = {name: library.path for name, library in self.libraries.items()}
        releases = [library.glibc for library in self.libraries.values() if library.glibc]
        if left := sorted(self._left_to_target - files.keys()):
            note_once(f"{main.path} also loads {', '.join(left)}. Each target uses its own, outside the fingerprint.")
        return msgspec.structs.replace(
            main.found(name, version),
            fingerprint=hash_of({name: library.fingerprint for name, library in self.libraries.items()}),
            watched=(*files.values(), *headers),
            data={
                "library": main.path,
                "files": list(files.values()),
                "names": files,
                "linked": self._linked,
                "left_to_target": left,
                "drivers": [name for name, library in self.libraries.items() if library.is_driver],
                "own_prefixes": list(own_prefixes),
                "include": posixpath.dirname(headers[0]),
                "headers": list(headers),
                "glibc": max(releases, key=version_of, default=""),
            },
        )

    def _link(self, name: str, library: SharedLibrary) -> None:
        if name in self._linked:
            return
        self._linked.append(name)
        self.libraries.setdefault(name, library)
        # A program that is linked with conda's libgomp.so.1 asks for libomp.so.
        self.libraries.setdefault(library.soname or name, library)

    def _add_needed(self, user: SharedLibrary) -> None:
        for need in needs_of([user], self._find):
            if need.name in self.libraries or C_LIBRARY.fullmatch(need.name):
                continue
            if need.library:
                self._link(need.name, need.library)
            else:
                self._left_to_target.add(need.name)

    def _find(self, user: SharedLibrary, name: str, runpath: Sequence[str]) -> SharedLibrary | None:
        if name in self.libraries:
            return self.libraries[name]
        # A copy of a build tree has the RUNPATH of the original, so that comes last.
        folders = [] if _COMPILERS_OWN.fullmatch(name) else self._folders
        candidates = [posixpath.normpath(f"{folder}/{name}") for folder in [*folders, *runpath]]
        for path in self._search.existing(join(dict.fromkeys(candidates))):
            library = read_library(self._search, path)
            if library and library.abi == user.abi:
                return library
        return None
