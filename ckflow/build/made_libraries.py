"""Making a run load the libraries that its build made, though the target has others of their names."""

import posixpath
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from shlex import quote

import msgspec

from ckflow.build.elf import read_dynamic
from ckflow.build.libraries import namesakes, note_replaced
from ckflow.deps.libraries import C_LIBRARY, library_on
from ckflow.transport.link import Link
from ckflow.util.errors import InputError

_LIST = r"""find . \( -name '*.so' -o -name '*.so.[0-9]*' \) ! -type d"""


class MadeLibraries(msgspec.Struct, frozen=True):
    """The shared libraries that one build made."""

    #: Within the build's folder.
    paths: list[str] = []
    #: The files elsewhere to which a RUNPATH or RPATH leads first, if the target has them.
    ahead: list[str] = []


def list_made(builder: Link, folder: str, sources: Collection[str], written: Collection[str]) -> MadeLibraries:
    """A library among the `sources` counts only if the build has `written` it afresh."""
    paths = []
    for line in sorted(builder.transport.run(f"cd {quote(folder)} && {_LIST}").stdout.splitlines()):
        path = line.removeprefix("./")
        if (path not in sources or f"{folder}/{path}" in written) and not C_LIBRARY.fullmatch(Path(path).name):
            paths.append(path)
    if not paths or not builder.transport.is_local:
        return MadeLibraries(paths)
    return MadeLibraries(paths, _ahead(Path(folder), {Path(path).name for path in paths}))


def _ahead(folder: Path, names: set[str]) -> list[str]:
    paths = []
    for path in sorted(folder.rglob("*")):
        file = read_dynamic(path) if path.is_file() and not path.is_symlink() else None
        if file is None:
            continue
        for name in names & file.needed.keys():
            for place in file.search_folders:
                if not Path(place).resolve().is_relative_to(folder):
                    paths.append(f"{place}/{name}")
                elif Path(place, name).is_file():
                    break
    return sorted(set(paths))


def folders_to_put_first(made: MadeLibraries, folder: str, link: Link) -> list[str]:
    """The folders within a build on the target that must lead the library path. None, unless it has namesakes."""
    _refuse_ahead(made, folder, link)
    copies = Counter(posixpath.basename(path) for path in made.paths)
    contested = namesakes(copies, link)
    wanted, unwanted = [], []
    for path in made.paths:
        name = posixpath.basename(path)
        if copies[name] > 1:  # only a RUNPATH or the command can choose among them
            unwanted.append(path)
        elif name in contested and (library := library_on(link, f"{folder}/{path}")):
            if library.is_driver:  # such as a stub, made only to link with
                unwanted.append(path)
            else:
                wanted.append(path)
    folders = list(dict.fromkeys(posixpath.dirname(path) for path in wanted))
    for path in unwanted:
        if posixpath.dirname(path) in folders:
            raise InputError(
                f"the build's libraries must come before those of {link.target.name}, but {path} would come with them.",
                "Have the build put that one in another folder, or remove it.",
            )
    note_replaced([posixpath.basename(path) for path in wanted], "the build's", link)
    return folders


def _refuse_ahead(made: MadeLibraries, folder: str, link: Link) -> None:
    for other in made.ahead:
        own = _paths_of(posixpath.basename(other), made.paths)
        same = "".join(f" || cmp -s {quote(other)} {quote(f'{folder}/{path}')}" for path in own)
        if link.transport.run(f"[ ! -f {quote(other)} ]{same}").code:
            raise InputError(
                f"the build made {own[0]}, but its RUNPATH or RPATH leads to {other} on {link.target.name}.",
                "Put the build's own folder first, as in -Wl,-rpath,'$ORIGIN'",
            )


def _paths_of(name: str, paths: Sequence[str]) -> list[str]:
    return [path for path in paths if posixpath.basename(path) == name]
