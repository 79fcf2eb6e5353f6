"""Finds LiteRT's C library, for any architecture."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from shlex import quote

from ckflow.detect import Found, Search, shared_libraries


def detect(search: Search) -> Iterator[Found]:
    """Each libLiteRt.so that the search reaches."""
    for library in shared_libraries(search, "libLiteRt.so", in_wheel="ai_edge_litert"):
        yield library.found("litert", _version(search, library.path))


def _version(search: Search, path: str) -> str:
    """The library does not state its release, so this is its wheel's, or else the one in a folder's name."""
    packages = quote(str(PurePosixPath(path).parent.parent))
    said = search.output(f"cat {packages}/ai_edge_litert*.dist-info/METADATA")
    if match := re.search(r"^Version: (\S+)", said, re.MULTILINE):
        return match[1]
    in_names = re.findall(r"litert[-_]v?(\d+\.\d+\.\d+)", path, re.IGNORECASE)
    return in_names[-1] if in_names else ""
