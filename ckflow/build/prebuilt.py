"""The shared libraries that a ready-made program finds by its RUNPATH on the host, and so needs on a board."""

import os.path
from collections.abc import Sequence
from pathlib import Path
from shlex import join

from ckflow.build.elf import DynamicFile, read_dynamic
from ckflow.build.harnesses import make_links
from ckflow.build.libraries import Library, libraries_to_send
from ckflow.deps.libraries import C_LIBRARY, TARGETS_OWN
from ckflow.reuse.inputs import Input, system_folder
from ckflow.transport.link import Link
from ckflow.util.errors import InputError
from ckflow.util.hashing import hash_file, hash_of


def library_inputs(inputs: Sequence[Input]) -> list[Input]:
    """The libraries that the programs and libraries among some inputs load, directly or through each other."""
    paths = [path for _, file in _dynamic(inputs) for path in _loaded_by(file)]
    return [Input(str(path), path, "library") for path in dict.fromkeys(paths)]


def _dynamic(inputs: Sequence[Input]) -> list[tuple[Input, DynamicFile]]:
    """The inputs that are dynamically linked. Each is read where its real file is, since that is its $ORIGIN."""
    files = [(given, read_dynamic(given.path.resolve())) for given in inputs if given.path.is_file()]
    return [(given, file) for given, file in files if file]


def _loaded_by(program: DynamicFile) -> list[Path]:
    """As the loader does, it goes breadth first and looks for each name once."""
    paths = []
    seen = set()
    waiting: list[tuple[DynamicFile, list[str]]] = [(program, [])]
    while waiting:
        user, inherited = waiting.pop(0)
        folders = _own_folders(user)
        if user.is_rpath:  # unlike a RUNPATH, it also serves the libraries that it leads to
            folders = inherited = [*folders, *inherited]
        elif not user.runpath:
            folders = inherited
        for name in user.needed:
            if name in seen or "/" in name or C_LIBRARY.fullmatch(name) or TARGETS_OWN.fullmatch(name):
                continue
            seen.add(name)
            for folder in folders:
                library = read_dynamic(Path(os.path.realpath(folder), name))
                if library and library.machine == program.machine:
                    paths.append(library.path)
                    waiting.append((library, inherited))
                    break
    return paths


def _own_folders(file: DynamicFile) -> list[str]:
    """A folder of the system, if it is written out, means the target's own."""
    written = _written_folders(file)
    return [folder for folder in file.search_folders() if not (folder in written and system_folder(folder))]


def send_libraries(inputs: Sequence[Input], link: Link) -> str:
    """A folder on a board with the libraries that some inputs need. Empty if there is no call for one."""
    if link.transport.is_local or not (dynamic := _dynamic(inputs)):
        return ""
    found = [given.path for given in inputs if given.origin == "library"]
    files = {} if _keep_their_places(found, inputs, dynamic) else _by_name(found)
    found_names = {path.name for path in found}
    for name, path in _declared(dynamic, {path.parent for path in files.values()}, link).items():
        if name not in found_names:
            files[name] = path
    if not files:
        return ""
    # Each is sent as its real file, so that a library with two names is loaded once.
    sent = {name: link.file_cache.send(path.resolve()) for name, path in files.items()}
    rpath = [folder for _, file in dynamic if file.is_rpath for folder in _written_folders(file)]
    _refuse_namesakes(sent, list(dict.fromkeys(rpath)), link)
    folder = f"{link.file_cache.root}/files/links-{hash_of(ascii(sent))}"
    make_links(sent, folder, link)
    return folder


def _written_folders(file: DynamicFile) -> list[str]:
    """The absolute folders of its RUNPATH or RPATH."""
    return [folder for folder in file.runpath.split(":") if folder.startswith("/")]


def _keep_their_places(
    libraries: Sequence[Path], inputs: Sequence[Input], dynamic: Sequence[tuple[Input, DynamicFile]]
) -> bool:
    """Whether other inputs already take all the libraries along, to where $ORIGIN leads."""
    for given, file in dynamic:
        is_moved = given.origin != "library" and (not given.is_relative or given.path.is_symlink())
        if is_moved or _written_folders(file):
            return False
    places = [given.path.resolve() for given in inputs if given.is_relative]
    return all(any(map(path.is_relative_to, places)) for path in libraries)


def _by_name(paths: Sequence[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in paths:
        earlier = files.setdefault(path.name, path)
        if earlier != path and hash_file(earlier) != hash_file(path):
            raise InputError(
                f"the command needs both {earlier} and {path}, and a board would load one for both.",
                "Measure each program in a point of its own: --command '{program}' -s program=ONE,OTHER",
            )
    return files


def _declared(dynamic: Sequence[tuple[Input, DynamicFile]], beside: set[Path], link: Link) -> dict[str, Path]:
    """The libraries of --input that lie in one of the folders `beside`, or that the board lacks.

    No other goes on the library path, where it would displace the one that the command means.
    """
    libraries: dict[str, Library] = {}
    ambiguous = set()
    for given, file in dynamic:
        if given.origin != "declared" or ".so" not in given.path.name or C_LIBRARY.fullmatch(given.path.name):
            continue
        library = Library(file.machine, str(file.path), is_own=given.path.parent.resolve() in beside, loaded_by=[""])
        for name in {given.path.name, file.soname} - {""}:
            if libraries.setdefault(name, library).path != library.path:
                ambiguous.add(name)
    return libraries_to_send({name: libraries[name] for name in sorted(libraries.keys() - ambiguous)}, link)


def _refuse_namesakes(sent: dict[str, str], rpath: Sequence[str], link: Link) -> None:
    """An RPATH wins over $LD_LIBRARY_PATH, so the board's own file of that path would be measured."""
    script = 'differs() { [ ! -f "$1" ] || cmp -s "$1" "$2" || printf "%s\\n" "$1"; }\n'
    for folder in rpath:
        script += "".join(f"{join(['differs', f'{folder}/{name}', path])}\n" for name, path in sent.items())
    if rpath and (others := link.transport.run(script).stdout.splitlines()):
        raise InputError(
            f"{link.target.name} has another {others[0]}, which the command's RPATH would load in place of yours.",
            "Remove it there, or link the program with -Wl,--enable-new-dtags.",
        )
