"""Finds Arm NN for any architecture, with everything that it needs beyond the system's own libraries."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from shlex import quote

from ckflow.detect import Found, LibrarySet, Search, log, shared_libraries


def detect(search: Search) -> Iterator[Found]:
    """Each libarmnn.so in reach that has its TfLite parser and its headers."""
    for library in shared_libraries(search, "libarmnn.so*"):
        folder = PurePosixPath(library.path).parent
        parsers = search.existing(f"{quote(str(folder))}/libarmnnTfLiteParser.so*")
        include = _include_folder(search, folder)
        if not parsers or not include:
            lacks = "include/armnnTfLiteParser/ITfLiteParser.hpp" if parsers else "libarmnnTfLiteParser.so"
            log.warning("%s is not usable: there is no %s with it", library.path, lacks)
            continue
        libraries = LibrarySet(search, [str(folder)])
        libraries.add([library.path, parsers[0]])
        if not any(name.startswith("libarmnnTfLiteParser") for name in libraries.libraries):
            continue
        backends = search.existing(f"{quote(str(folder))}/*_backend.so {quote(str(folder))}/armnn*/*_backend.so")
        libraries.add(backends, is_linked=False)
        header = search.output(f"cat {quote(include)}/armnn/Version.hpp")
        version = ".".join(re.findall(r"#define ARMNN_(?:MAJOR|MINOR|PATCH)_VERSION +(\d+)", header))
        yield libraries.found("armnn", version, search.existing(f"{quote(include)}/armnn*"))


def _include_folder(search: Search, folder: PurePosixPath) -> str:
    for parent in [folder, *folder.parents[:2]]:
        if search.existing(quote(f"{parent}/include/armnnTfLiteParser/ITfLiteParser.hpp")):
            return str(parent / "include")
    return ""
