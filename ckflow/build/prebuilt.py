"""The shared libraries that a ready-made program finds by its RUNPATH on the host, and so needs on a board."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from shlex import join

from ckflow.build.elf import DynamicFile, read_dynamic
from ckflow.build.harnesses import make_links
from ckflow.build.libraries import Library, libraries_to_send, namesakes, note_replaced, own_drivers
from ckflow.deps.libraries import C_LIBRARY
from ckflow.deps.loader import Need, needs_of
from ckflow.reuse.inputs import Input, files_under, system_folder
from ckflow.transport.link import Link
from ckflow.util.errors import InputError
from ckflow.util.hashing import hash_file, hash_of

#: In this folder beside a library, glibc first looks for builds of it that suit the CPU.
_FOR_CPUS = "glibc-hwcaps"


def library_inputs(inputs: Sequence[Input]) -> list[Input]:
    """The libraries that the programs and libraries among some inputs load, directly or through each other."""
    paths = []
    for _, file in _dynamic(inputs):
        for need in _needs(file):
            if need.library:
                path = need.library.path
                paths += [path, *sorted(path.parent.glob(f"{_FOR_CPUS}/*/{glob.escape(path.name)}"))]
    return [Input(str(path), path, "library") for path in dict.fromkeys(paths)]


def _dynamic(inputs: Sequence[Input]) -> list[tuple[Input, DynamicFile]]:
    """The inputs that are dynamically linked. Each is read where its real file is, since that is its $ORIGIN."""
    found = []
    for given in inputs:
        if given.path.is_dir():
            found += _programs_in(given)
        elif given.path.is_file() and (file := read_dynamic(given.path.resolve())):
            found.append((given, file))
    return found


def _programs_in(folder: Input) -> list[tuple[Input, DynamicFile]]:
    """The programs of a folder that would not find their libraries in a copy of it."""
    found = []
    root = folder.path.resolve()
    for name, path in files_under(folder.path).items():
        file = read_dynamic(path.resolve()) if os.access(path, os.X_OK) and ".so" not in path.name else None
        if file is None:
            continue
        paths = [need.library.path for need in _needs(file) if need.library]
        if paths and (_written_folders(file) or not all(one.is_relative_to(root) for one in paths)):
            found.append((Input(f"{folder.name}/{name}", path, "command"), file))
    return found


def _needs(program: DynamicFile) -> list[Need[DynamicFile]]:
    return list(needs_of([program], _find_as_the_host_does, _own_folders))


def _find_as_the_host_does(user: DynamicFile, name: str, folders: Sequence[str]) -> DynamicFile | None:
    """A library that a RUNPATH finds gives way to its namesake on LD_LIBRARY_PATH."""
    library = _find(user, name, folders)
    if library and user.search_folders and not user.is_rpath:
        return _find(user, name, _library_path()) or library
    return library


def _find(user: DynamicFile, name: str, folders: Sequence[str]) -> DynamicFile | None:
    for folder in [] if "/" in name else folders:
        library = read_dynamic(Path(os.path.realpath(folder), name))
        if library and library.machine == user.machine:
            return library
    return None


def _own_folders(file: DynamicFile) -> list[str]:
    """A folder of the system, if it is written out, means the target's own."""
    written = _written_folders(file)
    return [folder for folder in file.search_folders if not (folder in written and system_folder(folder))]


def send_libraries(inputs: Sequence[Input], link: Link) -> str:
    """A folder on a board with the libraries that some inputs need. Empty if there is no call for one."""
    if link.transport.is_local or not (dynamic := _dynamic(inputs)):
        return ""
    loaded = [(given.path, file) for given, file in dynamic if given.origin == "library"]
    declared = {given.path.name for given in inputs if given.origin == "declared"}
    kept = own_drivers({path.name for path, file in loaded if file.is_driver} - declared, link)
    found = [given.path for given in inputs if given.origin == "library" and given.path.name not in kept]
    files = {} if _keep_their_places(found, inputs, dynamic) else _by_name(found)
    found_names = {path.name for path in found}
    beside = {path.parent for path in files.values()} | {Path(folder).resolve() for folder in _library_path()}
    for name, path in _declared(dynamic, beside, link).items():
        if name not in found_names:
            files[name] = path
    _say_which_are_used(found_names | files.keys(), inputs, dynamic, link)
    if not files:
        return ""
    # Each is sent as its real file, so that a library with two names is loaded once.
    sent = {name: link.file_cache.send(path.resolve()) for name, path in files.items()}
    rpath = [folder for _, file in dynamic if file.is_rpath for folder in _written_folders(file)]
    _refuse_namesakes(sent, list(dict.fromkeys(rpath)), link)
    folder = f"{link.file_cache.root}/files/links-{hash_of(ascii(sent))}"
    make_links(sent, folder, link)
    return folder


def left_on_the_host(inputs: Sequence[Input], link: Link) -> list[str]:
    """A warning for each library that the user's environment gives a command on the host, and a board does not get."""
    if link.transport.is_local:
        return []
    start, warnings = f"missing library: {link.target.name} does not get", []
    if os.environ.get("LD_PRELOAD"):
        warnings.append(f"{start} your LD_PRELOAD. Set it in the command, and give its files to --input.")
    given = {one.path.name for one in inputs}
    for _, file in _dynamic(inputs):
        for need in _needs(file):
            if need.library or need.name in given or C_LIBRARY.fullmatch(need.name):
                continue
            library = _find(need.user, need.name, _library_path())
            if library and not library.is_driver:
                warnings.append(f"{start} {library.path} from your LD_LIBRARY_PATH. Give that file to --input.")
    return list(dict.fromkeys(warnings))


def _library_path() -> list[str]:
    """The folders of the host's LD_LIBRARY_PATH, but for the system's."""
    folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    return [folder for folder in folders if folder and not system_folder(folder)]


def _say_which_are_used(
    sent: set[str], inputs: Sequence[Input], dynamic: Sequence[tuple[Input, DynamicFile]], link: Link
) -> None:
    """Wherever both the host and the board have a library for the command."""
    replacing = set(sent)
    copied = [given.path.resolve() for given in inputs if given.origin != "library"]
    for need in [need for _, file in dynamic for need in _needs(file)]:
        if need.library and any(map(need.library.path.is_relative_to, copied)):
            replacing.add(need.name)
    note_replaced(namesakes(replacing, link), "your", link)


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
    on_library_path = {Path(folder).resolve() for folder in _library_path()}
    if any(path.parent in on_library_path for path in libraries):
        return False
    places = [given.path.resolve() for given in inputs if given.is_relative]
    return all(any(map(path.is_relative_to, places)) for path in libraries)


def _by_name(paths: Sequence[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in paths:
        name = "/".join(path.parts[-3:]) if path.parent.parent.name == _FOR_CPUS else path.name
        earlier = files.setdefault(name, path)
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
