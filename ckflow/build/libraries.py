"""The shared libraries of a build that is made on the host and runs on a board."""

import os.path
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from shlex import join, quote

import msgspec

from ckflow.build.elf import DynamicFile, read_dynamic
from ckflow.deps.loader import needs_of
from ckflow.transport.link import Link
from ckflow.util.hashing import hash_file
from ckflow.util.notices import note_once, warn_once

#: An NDK has only stubs of the libraries that Android provides.
_NDK_STUB = re.compile(r"/sysroot/usr/lib/[^/]*android[^/]*/\d+/")
_MACHINES = {
    "aarch64": (64, 183),
    "armhf": (32, 40),
    "armv6": (32, 40),
    "armv5": (32, 40),
    "x86_64": (64, 62),
    "x86": (32, 3),
}
# `has NAME BITS MACHINE FOLDERS VERSION...` judges the first file of that name and architecture, as the loader does.
# Zeros mean any architecture.
# BusyBox's grep -F sees nothing of a line after a zero byte.
_HAS = """
usual=$(cat /etc/ld.so.conf /etc/ld.so.conf.d/*.conf /etc/ld-musl-*.path 2>/dev/null | grep '^/' | tr '\\n' :)
for d in "$root"/lib/*-linux-* "$root"/usr/lib/*-linux-* "$root"/lib64 "$root"/usr/lib64 "$root"/lib "$root"/usr/lib \\
  /system/lib64 /system/lib /vendor/lib64 /vendor/lib; do usual=$usual:$d; done
byte() { od -An -tu1 -j$1 -N1 "$2" 2>/dev/null | tr -d ' '; }
has() (
  name=$1 kind=$(($2 / 32)),$3 folders=$LD_LIBRARY_PATH:$4:$usual; shift 4; IFS=:
  for d in $folders; do
    [ -f "$d/$name" ] || continue
    [ $kind = 0,0 ] || case $(byte 4 "$d/$name"),$(byte 18 "$d/$name") in "$kind" | ,) ;; *) continue;; esac
    for version in "$@"; do tr '\\000' '\\n' <"$d/$name" | grep -qF "$version" || exit; done
    printf 'has\\t%s\\n' "$name"; exit
  done
)
"""


class Library(msgspec.Struct):
    """A library that a build needs, and that no RUNPATH finds within the build's folder."""

    machine: tuple[int, int]
    #: On the host. Empty if it is not there, or must not be sent.
    path: str = ""
    #: Whether it is in the build's folder, and so is used even if the board has one of that name.
    is_own: bool = False
    #: The libraries that load it. An empty name stands for the build's own files.
    loaded_by: list[str] = []
    versions: list[str] = []
    #: Folders of a RUNPATH, which the board may have too.
    folders: list[str] = []


def make_portable(
    folder: Path, cache: str, abi: str, read: Iterable[Path], ask_compiler: Callable[[str], str]
) -> dict[str, Library]:
    """Take the host's cache out of a build's ELF files, and list the libraries that they need from elsewhere.

    `read` holds the files that the build read, and `ask_compiler` gives the toolchain's file for a library's name.
    """
    own = []
    for path in sorted(folder.rglob("*")):
        file = read_dynamic(path) if path.is_file() and not path.is_symlink() else None
        if file and file.machine == _MACHINES.get(abi, file.machine):
            own.append(file)
    libraries = _Finder(folder, cache, own, read, ask_compiler).all_needed()
    for file in own:
        _remove_host_paths(file, folder, cache)
    return libraries


class _Finder:
    """The search of the host for the libraries that a build's files load, directly or through each other."""

    def __init__(
        self, folder: Path, cache: str, own: list[DynamicFile], read: Iterable[Path], ask_compiler: Callable[[str], str]
    ) -> None:
        self._folder, self._cache, self._own, self._ask_compiler = folder, cache, own, ask_compiler
        self._read = [file for path in read if ".so" in path.name and (file := read_dynamic(path))]

    def all_needed(self) -> dict[str, Library]:
        libraries: dict[str, Library] = {}
        # The name by which each file from outside the build is loaded.
        names: dict[Path, str] = {}
        for need in needs_of(self._own, self._find):
            user, file, name = need.user, need.library, Path(need.name).name
            if file and not file.path.is_relative_to(self._folder):
                names.setdefault(file.path, name)
            if self._loads_own(user, need.name):
                continue
            library = libraries.setdefault(name, Library(user.machine))
            if file and not library.path:
                library.path = str(file.path)
                library.is_own = file.path.is_relative_to(self._folder) and not file.is_driver
            library.loaded_by.append(names.get(user.path, ""))
            library.versions = sorted({*library.versions, *user.needed[need.name]})
            library.folders += [place for place in user.search_folders if not _is_under(place, self._cache)]
        return libraries

    def _loads_own(self, user: DynamicFile, needed: str) -> bool:
        """Whether the loader finds it in the build's folder with no help."""
        if "/" in needed:
            return not _is_under(needed, self._cache)
        places = [place for place in user.search_folders if _is_under(place, self._folder)]
        return any(Path(place, needed).is_file() for place in places)

    def _find(self, user: DynamicFile, needed: str, folders: Sequence[str]) -> DynamicFile | None:
        if "/" in needed and not _is_under(needed, self._cache):
            return None
        for path in self._candidates(needed, folders):
            file = read_dynamic(path)
            if file and file.machine == user.machine:
                return None if _NDK_STUB.search(str(path)) else file
        return None

    def _candidates(self, needed: str, folders: Sequence[str]) -> Iterator[Path]:
        if "/" in needed:
            yield Path(needed)
        own = [file.path for file in self._own if needed in (file.soname, file.path.name)]
        if len({hash_file(path) for path in own}) > 1:
            return  # the run command must choose among them
        yield from own
        yield from (Path(place, needed) for place in folders)
        # The linker opens libz.so. A libz.so.1 may have been opened only because the compiler itself loads it.
        yield from (file.path for file in self._read if file.soname == needed != file.path.name)
        if (answer := self._ask_compiler(needed)).startswith("/"):
            yield Path(answer).resolve()
        yield from (file.path for file in self._read if file.path.name == needed)


def _is_under(path: str, folder: Path | str) -> bool:
    return Path(os.path.normpath(path)).is_relative_to(folder)


def _remove_host_paths(file: DynamicFile, folder: Path, cache: str) -> None:
    replacements = {needed: Path(needed).name for needed in file.needed if _is_under(needed, cache)}
    kept = []
    for place in file.runpath.split(":"):
        if _is_under(place, folder):
            kept.append(f"$ORIGIN/{os.path.relpath(place, file.path.parent)}")
        elif not _is_under(place, cache):
            kept.append(place)
    # CMake pads a RUNPATH with empty entries, which would mean the current folder.
    runpath = ":".join(filter(None, kept))
    if len(runpath.encode()) < len(file.runpath.encode()):
        replacements[file.runpath] = runpath
    if replacements:
        file.shorten(replacements)


def libraries_to_send(libraries: dict[str, Library], link: Link) -> dict[str, Path]:
    """The host's file for each library that the board lacks, or has only in too old a release."""
    if not libraries:
        return {}
    present = _on_board(libraries, link)
    files: dict[str, Path] = {}
    waiting = [""]
    while waiting:
        user = waiting.pop()
        for name, library in libraries.items():
            if user not in library.loaded_by or name in files or (name in present and not library.is_own):
                continue
            if library.path:
                files[name] = Path(library.path)
                waiting.append(name)
            elif name == "libc.so.6":
                warn_once(
                    f"{link.target.name} has no glibc as new as the one that this build was linked with, so it may "
                    "not start. Link it with -static, or use a compiler for that system: ckflow detect compiler "
                    "--path DIR"
                )
    return files


def is_for(file: DynamicFile, link: Link) -> bool:
    """Whether a file is of a target's architecture, as far as ckflow knows that."""
    return file.machine == _MACHINES.get(link.abi, file.machine)


def namesakes(names: Collection[str], link: Link) -> set[str]:
    """Those of some libraries' names for which a target's loader finds a file with no help."""
    machine = _MACHINES.get(link.abi, (0, 0))
    return _on_board({name: Library(machine) for name in names}, link) if names else set()


def note_replaced(names: Collection[str], whose: str, link: Link) -> None:
    """Say that a target's own libraries of these names are passed over."""
    if names:
        note_once(f"{link.target.name} uses {whose} {', '.join(sorted(names))} in place of its own")


def own_drivers(names: Collection[str], link: Link) -> set[str]:
    """Those of some drivers that a target has. It keeps them, and is sent only the others."""
    kept = namesakes(names, link)
    if kept:
        note_once(f"{link.target.name} keeps its own driver {', '.join(sorted(kept))}")
    return kept


def _on_board(libraries: dict[str, Library], link: Link) -> set[str]:
    script = f"root={quote(_emulated_root(link.target.launcher))}{_HAS}"
    for name, library in libraries.items():
        bits, machine = library.machine
        folders = ":".join(dict.fromkeys(library.folders))
        script += join(["has", name, str(bits), str(machine), folders, *library.versions]) + "\n"
    return set(re.findall(r"^has\t(\S+)", link.transport.run(script).stdout, re.MULTILINE))


def _emulated_root(launcher: Sequence[str]) -> str:
    """The folder that `qemu-aarch64 -L FOLDER` takes libraries from."""
    if "-L" in launcher[:-1] and "qemu-" in launcher[0]:
        return launcher[launcher.index("-L") + 1]
    return ""
