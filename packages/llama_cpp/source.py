"""Finds llama.cpp's source on the host, and says how it is built."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from ckflow.detect import Found, InputError, Search, hash_file, hash_of, read_text, source_files

#: All that the libraries are built from. The build gets nothing else, so nothing else can change what it makes.
_PARTS = ("CMakeLists.txt", "LICENSE", "cmake", "common", "ggml", "include", "licenses", "scripts", "src", "vendor")
_SCRIPT = Path(__file__).with_name("build.sh")
_OPTIONS_SUFFIX = ".cmake-options"


def find_sources(search: Search) -> Iterator[Found]:
    """An env for each source folder in reach, and one more for each file of options in it."""
    if not search.link.transport.is_local:
        return
    for path in map(Path, search.paths):
        if path.is_file() and _is_source(path.parent) and path.name.endswith(("CMakeLists.txt", _OPTIONS_SUFFIX)):
            yield _describe(search, path.parent.resolve() / path.name)
    for folder, children, names in search.folders():
        if _is_source(folder):
            children.clear()
            for name in names:
                if name == "CMakeLists.txt" or name.endswith(_OPTIONS_SUFFIX):
                    yield _describe(search, folder / name)


def _is_source(folder: Path) -> bool:
    return all((folder / name).is_file() for name in ("CMakeLists.txt", "include/llama.h", "ggml/CMakeLists.txt"))


def _describe(search: Search, path: Path) -> Found:
    folder = path.parent
    has_options = path.name.endswith(_OPTIONS_SUFFIX)
    options = _read_options(path) if has_options else []
    version = _build_number(search, folder)
    script = read_text(_SCRIPT)
    build = f"set -- {shlex.join(options)}\nbuild_number={version or 0}\n{script}"
    parts = [part for part in _PARTS if (folder / part).exists()]
    hashes = {ascii(name): hash_file(file) for name, file in source_files(folder, parts).items()}
    return Found(
        name="-".join(filter(None, ["llama-cpp-source", version, path.stem if has_options else ""])),
        path=str(path),
        version=version,
        fingerprint=hash_of(hashes, build),
        # A copy that is already built comes first, and a build with options last.
        priority=-2 if has_options else -1,
        watched=(str(_SCRIPT), *(str(folder / part) for part in _PARTS)),
        facts={"cmake_options": shlex.join(options)} if options else {},
        data={"source_parts": parts},
        build=build,
    )


def _read_options(path: Path) -> list[str]:
    fix = "Write words such as -DGGML_VULKAN=ON, as on CMake's command line."
    text = read_text(path).replace("\r\n", "\n").replace("\\\n", " ")
    try:
        options = shlex.split(re.sub(r"(?<!\S)-D\s+", "-D", text), comments=True)
    except ValueError as error:
        raise InputError(f"cannot read {path}: {str(error).lower()}.", fix) from None
    for option in options:
        if not re.fullmatch(r"-D\w+(:[A-Z]+)?=[^“”‘’\xa0]*", option, re.ASCII):  # noqa: RUF001 - a word processor's
            raise InputError(f"{path}: {option!r} is no CMake option.", fix)
    if not options:
        raise InputError(f"{path} holds no option.", fix)
    return options


def _build_number(search: Search, folder: Path) -> str:
    """The count of git's commits, if the folder has them all, or else the tag in the name of a release's archive."""
    git = f"git -C {shlex.quote(str(folder))}"
    if (folder / ".git").exists() and search.output(f"{git} rev-parse --is-shallow-repository").strip() == "false":
        # A folder that was added to a new repository has a history of its own.
        count = search.output(f"{git} rev-list --count HEAD").strip()
        if search.output(f"{git} describe --tags --match 'b[0-9]*' HEAD"):
            return count
    match = re.fullmatch(r"llama\.cpp-b(\d+)", folder.name)
    return match[1] if match else ""
