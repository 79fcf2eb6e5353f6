"""Finds Arm NN for any architecture, with everything that it needs beyond the system's own libraries."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from shlex import quote

import msgspec

from ckflow.detect import Found, Search, SharedLibrary, hash_of, log, read_library, shared_libraries

#: A target has its own, and those of an unpacked system must not replace them.
_SYSTEM_LIBRARY = re.compile(r"ld-.*|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+|log|OpenCL)\.so.*")


def detect(search: Search) -> Iterator[Found]:
    """Each libarmnn.so in reach that has its TfLite parser and its headers."""
    for library in shared_libraries(search, "libarmnn.so*"):
        folder = PurePosixPath(library.path).parent
        parsers = _existing(search, f"{quote(str(folder))}/libarmnnTfLiteParser.so*")
        include = _include_folder(search, folder)
        if not parsers or not include:
            lacks = "include/armnnTfLiteParser/ITfLiteParser.hpp" if parsers else "libarmnnTfLiteParser.so"
            log.warning("%s is not usable: there is no %s with it", library.path, lacks)
            continue
        backends = _existing(search, f"{quote(str(folder))}/*_backend.so {quote(str(folder))}/armnn*/*_backend.so")
        files = _with_needed(search, folder, [parsers[0], *backends])
        if any(name.startswith("libarmnn.so") for name in files):
            yield _describe(search, library, include, files)


def _existing(search: Search, globs: str) -> list[str]:
    return search.output(f'for file in {globs}; do [ -f "$file" ] && printf "%s\\n" "$file"; done').splitlines()


def _include_folder(search: Search, folder: PurePosixPath) -> str:
    for parent in [folder, *folder.parents[:2]]:
        if _existing(search, quote(f"{parent}/include/armnnTfLiteParser/ITfLiteParser.hpp")):
            return str(parent / "include")
    return ""


def _with_needed(search: Search, folder: PurePosixPath, paths: list[str]) -> dict[str, SharedLibrary]:
    """These libraries and those in the folder that they load, by the names that they are loaded under."""
    files: dict[str, SharedLibrary] = {}
    waiting = list(paths)
    while waiting:
        path = waiting.pop(0)
        name = PurePosixPath(path).name
        if name in files or not (library := read_library(search, path)):
            continue
        files[library.soname or name] = library
        for needed in library.needed:
            if needed not in files and not _SYSTEM_LIBRARY.fullmatch(needed):
                waiting += _existing(search, quote(str(folder / needed)))
    return files


def _describe(search: Search, library: SharedLibrary, include: str, files: dict[str, SharedLibrary]) -> Found:
    header = search.output(f"cat {quote(include)}/armnn/Version.hpp")
    version = ".".join(re.findall(r"#define ARMNN_(?:MAJOR|MINOR|PATCH)_VERSION +(\d+)", header))
    # One folder of links holds them all, so that it alone need be on the harness's library path.
    links = f"{search.link.file_cache.root}/files/armnn-{hash_of([file.path for file in files.values()])}"
    commands = [f"mkdir -p {quote(links)}"]
    commands += [f"ln -sf {quote(file.path)} {quote(f'{links}/{name}')}" for name, file in files.items()]
    search.link.file_cache.must(" && ".join(commands), "link Arm NN's libraries")
    linked = [f"{links}/{name}" for name in files]
    releases = [file.glibc for file in files.values() if file.glibc]
    return msgspec.structs.replace(
        library.found("armnn", version),
        fingerprint=hash_of({name: file.fingerprint for name, file in files.items()}),
        watched=(*linked, f"{include}/armnn/Version.hpp"),
        data={
            "library": next(path for path in linked if PurePosixPath(path).name.startswith("libarmnn.so")),
            "files": linked,
            "include": include,
            "glibc": max(releases, key=lambda release: int(release.split(".")[1]), default=""),
        },
    )
