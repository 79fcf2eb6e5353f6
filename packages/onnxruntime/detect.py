"""Finds ONNX Runtime's C library, for any architecture."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from shlex import quote

from ckflow.detect import Found, Search, SharedLibrary, shared_libraries


def detect(search: Search) -> Iterator[Found]:
    """Each libonnxruntime.so that the search reaches, with the execution providers beside it."""
    for library in shared_libraries(search, "libonnxruntime.so*", in_wheel="onnxruntime/capi"):
        found = library.found("onnxruntime", _version(library))
        folder = quote(str(PurePosixPath(library.path).parent))
        found.data["files"] += search.output(f"ls -1d {folder}/libonnxruntime_providers_*.so").splitlines()
        yield found


def _version(library: SharedLibrary) -> str:
    """The release in its symbols' version or, failing that, in its file's name."""
    names = " ".join([*library.symbol_versions, PurePosixPath(library.path).name])
    match = re.search(r"\d+\.\d+\.\d+", names)
    return match[0] if match else ""
